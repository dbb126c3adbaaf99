//! The Dataset resource.

use collet_definitions::DatasetProperties;
use collet_types::{Collation, Result};
use collet_warehouse::Dataset;
use serde::Deserialize;
use serde_json::{Value, json};

use super::properties::{read_about, with_about};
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

pub fn parse(message: &Value) -> Result<(Identity, DatasetProperties)> {
    refuse_unbuilt(message, "dataset", &UNBUILT)?;
    let name = read::<Defaults>(message)?.default_collation.unwrap_or_default();
    let default_collation =
        Collation::from_name(&name).ok_or_else(|| invalid_value("defaultCollation", &name))?;
    let (identity, about) = (read::<Identity>(message)?, read_about(message, &KEPT)?);
    let location = identity.location.clone();
    Ok((identity, DatasetProperties { about, location, default_collation, ..Default::default() }))
}

pub fn render(dataset: &Dataset) -> Value {
    let collation = dataset.properties.default_collation;
    let resource = json!({
        "kind": "bigquery#dataset",
        "etag": dataset.etag(),
        "id": dataset.name.to_string(),
        "datasetReference": reference::dataset(&dataset.name),
        "creationTime": int64(dataset.created_ms),
        "lastModifiedTime": int64(dataset.version.time_ms()),
        "location": dataset.properties.location(),
        "defaultCollation": (collation != Collation::Binary).then(|| collation.name()),
        "type": "DEFAULT",
    });
    with_about(resource, &dataset.properties.about)
}

pub fn render_listed(dataset: &Dataset) -> Value {
    pick(&render(dataset), &LISTED).into()
}
