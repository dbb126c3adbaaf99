//! The properties that describe a dataset or a table.

use collet_definitions::{About, Labels};
use collet_types::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::check_rounding_mode;
use super::{pick, read};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Described {
    description: Option<String>,
    friendly_name: Option<String>,
    labels: Labels,
    default_rounding_mode: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Clustering {
    pub fields: Vec<String>,
}

/// The fields named in `kept` are stored as they came.
pub fn read_about(message: &Value, kept: &[&str]) -> Result<About> {
    let Described { description, friendly_name, labels, default_rounding_mode } = read(message)?;
    check_rounding_mode(default_rounding_mode.as_deref())?;
    Ok(About { description, friendly_name, labels, other: pick(message, kept) })
}

/// `resource` with the properties added.
pub fn with_about(mut resource: Value, about: &About) -> Value {
    let About { description, friendly_name, labels, other } = about;
    resource["description"] = json!(description);
    resource["friendlyName"] = json!(friendly_name);
    if !labels.is_empty() {
        resource["labels"] = json!(labels);
    }
    for (name, value) in other {
        resource[name] = value.clone();
    }
    resource
}
