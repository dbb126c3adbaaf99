//! What describes a dataset or a table, and its form in the catalog.

use std::collections::BTreeMap;

use collet_types::{Collation, Error, Result, TableSchema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type Labels = BTreeMap<String, String>;

pub(crate) const DEFAULT_LOCATION: &str = "US";

const MAX_LABELS: usize = 64;
const MAX_LABEL_CHARS: usize = 63;
const MAX_CLUSTERING_FIELDS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub description: Option<String>,
    pub friendly_name: Option<String>,
    pub labels: Labels,
    /// Columns of a table.
    pub clustering: Vec<String>,
    /// Of a dataset: what the strings of its new tables get if they state none.
    pub default_collation: Collation,
    /// Kept for the interface that set them.
    pub other: Map<String, Value>,
}

/// All that the catalog keeps for us about a dataset or a table.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    pub properties: Properties,
    /// Of a dataset.
    pub location: Option<String>,
    /// Of a query's result.
    pub expires_ms: Option<i64>,
}

impl Stored {
    pub fn read(stored: &collet_catalog::Properties) -> Result<Self> {
        Self::deserialize(stored).map_err(Error::internal)
    }

    pub fn write(&self) -> Result<collet_catalog::Properties> {
        serde_json::to_value(self).and_then(serde_json::from_value).map_err(Error::internal)
    }
}

impl Properties {
    /// Their form in the catalog, for a table of this schema.
    pub(crate) fn for_table(self, schema: &TableSchema) -> Result<collet_catalog::Properties> {
        check_labels(&self.labels)?;
        check_clustering(&self.clustering, schema)?;
        Stored { properties: self, ..Stored::default() }.write()
    }

    /// Their form in the catalog, for a dataset.
    pub(crate) fn for_dataset(
        self,
        location: Option<String>,
    ) -> Result<collet_catalog::Properties> {
        check_labels(&self.labels)?;
        let location = location.filter(|location| !location.is_empty());
        Stored { properties: self, location, expires_ms: None }.write()
    }
}

pub(crate) fn check_labels(labels: &Labels) -> Result<()> {
    let is_letter = |c: char| c.is_alphabetic() && !c.is_uppercase();
    let is_valid = |text: &str| {
        text.chars().count() <= MAX_LABEL_CHARS
            && text.chars().all(|c| is_letter(c) || c.is_numeric() || c == '_' || c == '-')
    };
    if labels.len() > MAX_LABELS {
        return Err(Error::invalid(format!("Too many labels: the limit is {MAX_LABELS}.")));
    }
    for (key, value) in labels {
        let (part, text) = match (is_valid(key) && key.starts_with(is_letter), is_valid(value)) {
            (true, true) => continue,
            (false, _) => ("key", key),
            (true, false) => ("value", value),
        };
        return Err(Error::invalid(format!(
            "Label {part} \"{text}\" has invalid characters. Labels hold up to {MAX_LABEL_CHARS} \
             lowercase letters, digits, underscores and dashes, and a key starts with a letter."
        )));
    }
    Ok(())
}

pub(crate) fn check_clustering(columns: &[String], schema: &TableSchema) -> Result<()> {
    if columns.len() > MAX_CLUSTERING_FIELDS {
        return Err(Error::invalid(format!(
            "{} clustering fields specified, exceeding the limit of {MAX_CLUSTERING_FIELDS}.",
            columns.len()
        )));
    }
    let exists =
        |name: &str| schema.fields.iter().any(|field| field.name.eq_ignore_ascii_case(name));
    match columns.iter().find(|name| !exists(name)) {
        Some(name) => Err(Error::invalid(format!(
            "The field specified for clustering cannot be found in the schema. Invalid field: {name}"
        ))),
        None => Ok(()),
    }
}
