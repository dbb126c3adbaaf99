//! The Dataset resource.

use collet_types::{Collation, Result};
use collet_warehouse::{Dataset, Properties};
use serde::Deserialize;
use serde_json::{Value, json};

use super::properties::{read_properties, with_properties};
use super::reference::{self, Reference};
use super::{int64, pick, read, refuse_unbuilt};
use crate::request::invalid_value;

const KEPT: [&str; 5] =
    ["access", "defaultRoundingMode", "maxTimeTravelHours", "resourceTags", "storageBillingModel"];

const UNBUILT: [&str; 7] = [
    "defaultEncryptionConfiguration",
    "defaultPartitionExpirationMs",
    "defaultTableExpirationMs",
    "externalCatalogDatasetOptions",
    "externalDatasetReference",
    "isCaseInsensitive",
    "linkedDatasetSource",
];

const LISTED: [&str; 7] =
    ["kind", "id", "datasetReference", "friendlyName", "labels", "location", "type"];

/// What is fixed when a dataset is created.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub dataset_reference: Reference,
    pub location: Option<String>,
    /// Only its shape is checked.
    #[serde(rename = "access")]
    _access: Vec<serde_json::Map<String, Value>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Defaults {
    default_collation: Option<String>,
}

pub fn parse(message: &Value) -> Result<(Identity, Properties)> {
    refuse_unbuilt(message, "dataset", &UNBUILT)?;
    let name = read::<Defaults>(message)?.default_collation.unwrap_or_default();
    let default_collation =
        Collation::from_name(&name).ok_or_else(|| invalid_value("defaultCollation", &name))?;
    Ok((read(message)?, Properties { default_collation, ..read_properties(message, &KEPT)? }))
}

pub fn render(dataset: &Dataset) -> Value {
    let resource = json!({
        "kind": "bigquery#dataset",
        "etag": dataset.etag,
        "id": dataset.name.to_string(),
        "datasetReference": reference::dataset(&dataset.name),
        "creationTime": int64(dataset.created_ms),
        "lastModifiedTime": int64(dataset.modified_ms),
        "location": dataset.location,
        "type": "DEFAULT",
    });
    with_properties(resource, &dataset.properties)
}

pub fn render_listed(dataset: &Dataset) -> Value {
    pick(&render(dataset), &LISTED).into()
}
