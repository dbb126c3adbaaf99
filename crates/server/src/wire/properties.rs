//! The properties that datasets and tables both have.

use collet_definitions::{About, ColumnDefaults, Labels, rounding_name};
use collet_types::{Collation, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::{read_collation, read_rounding};
use super::{pick, read};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Described {
    description: Option<String>,
    friendly_name: Option<String>,
    labels: Labels,
    resource_tags: Labels,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Defaults {
    default_collation: Option<String>,
    default_rounding_mode: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Clustering {
    pub fields: Vec<String>,
}

/// The fields named in `kept` are stored as they came.
pub fn read_about(message: &Value, kept: &[&str]) -> Result<About> {
    let Described { description, friendly_name, labels, resource_tags: tags } = read(message)?;
    Ok(About { description, friendly_name, labels, tags, other: pick(message, kept) })
}

pub fn read_column_defaults(message: &Value) -> Result<ColumnDefaults> {
    let Defaults { default_collation, default_rounding_mode } = read(message)?;
    Ok(ColumnDefaults {
        collation: read_collation("defaultCollation", default_collation.as_deref())?,
        rounding: read_rounding(default_rounding_mode.as_deref())?,
    })
}

pub fn render_column_defaults(resource: &mut Value, defaults: ColumnDefaults) {
    let ColumnDefaults { collation, rounding } = defaults;
    resource["defaultCollation"] =
        json!((collation != Collation::Binary).then(|| collation.name()));
    resource["defaultRoundingMode"] = json!(rounding.map(rounding_name));
}

/// `resource` with the properties added.
pub fn with_about(mut resource: Value, about: &About) -> Value {
    let About { description, friendly_name, labels, tags, other } = about;
    resource["description"] = json!(description);
    resource["friendlyName"] = json!(friendly_name);
    for (name, pairs) in [("labels", labels), ("resourceTags", tags)] {
        resource[name] = json!(Some(pairs).filter(|pairs| !pairs.is_empty()));
    }
    for (name, value) in other {
        resource[name] = value.clone();
    }
    resource
}
