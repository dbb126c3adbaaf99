//! The properties that describe a dataset or a table.

use collet_types::{Collation, Result};
use collet_warehouse::{Labels, Properties};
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
pub fn read_properties(message: &Value, kept: &[&str]) -> Result<Properties> {
    let Described { description, friendly_name, labels, default_rounding_mode } = read(message)?;
    check_rounding_mode(default_rounding_mode.as_deref())?;
    Ok(Properties {
        description,
        friendly_name,
        labels,
        other: pick(message, kept),
        ..Properties::default()
    })
}

/// `resource` with the properties added.
pub fn with_properties(mut resource: Value, properties: &Properties) -> Value {
    let Properties { description, friendly_name, labels, clustering, default_collation, other } =
        properties;
    resource["description"] = json!(description);
    resource["friendlyName"] = json!(friendly_name);
    if !labels.is_empty() {
        resource["labels"] = json!(labels);
    }
    if !clustering.is_empty() {
        resource["clustering"] = json!({ "fields": clustering });
    }
    if *default_collation != Collation::Binary {
        resource["defaultCollation"] = json!(default_collation.name());
    }
    for (name, value) in other {
        resource[name] = value.clone();
    }
    resource
}
