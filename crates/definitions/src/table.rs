//! The definition of a table, a view or a snapshot.

use std::sync::Arc;

use collet_types::{Collation, Error, Interval, Result, Rounding, TableName, TableSchema};
use serde::{Deserialize, Serialize};

use crate::{About, MaterializedView, Partitioning, check_labels};

const MAX_CLUSTERING_FIELDS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub kind: TableKind,
    pub schema: Arc<TableSchema>,
    pub properties: TableProperties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TableKind {
    Table,
    View(View),
    MaterializedView(MaterializedView),
    Snapshot(Origin),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub sql: String,
    /// Whether the names in the schema replace those that `sql` gives.
    pub names_columns: bool,
}

/// The table that a snapshot or a clone was made from, and the time that it shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub table: TableName,
    pub time_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableProperties {
    pub about: About,
    pub partitioning: Option<Partitioning>,
    pub require_partition_filter: bool,
    pub partition_expiration_ms: Option<i64>,
    /// Names of columns.
    pub clustering: Vec<String>,
    pub expires_ms: Option<i64>,
    /// For columns that are added later.
    pub default_collation: Collation,
    pub default_rounding: Option<Rounding>,
    /// Keys are never enforced.
    pub primary_key: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    pub enable_change_history: bool,
    pub max_staleness: Option<Interval>,
    pub cloned_from: Option<Origin>,
    pub row_policies: Vec<RowPolicy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub table: TableName,
    /// Each column of this table, with the one that it refers to.
    pub columns: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowPolicy {
    pub name: String,
    /// The SQL of a condition on the table's columns.
    pub filter: String,
    pub grantees: Vec<String>,
    pub created_ms: i64,
    pub modified_ms: i64,
}

impl TableKind {
    /// The REST API's name for it.
    pub fn name(&self) -> &'static str {
        match self {
            TableKind::Table => "TABLE",
            TableKind::View(_) => "VIEW",
            TableKind::MaterializedView(_) => "MATERIALIZED_VIEW",
            TableKind::Snapshot(_) => "SNAPSHOT",
        }
    }

    /// The error for an operation that does not apply to `table`, which is of this kind.
    pub fn refusal(&self, table: &TableName) -> Error {
        Error::invalid(format!(
            "{table} is not allowed for this operation because it currently has type {}.",
            self.name()
        ))
    }
}

impl TableDefinition {
    pub fn new(kind: TableKind, schema: TableSchema) -> Self {
        Self { kind, schema: Arc::new(schema), properties: TableProperties::default() }
    }

    pub fn table(schema: TableSchema) -> Self {
        Self::new(TableKind::Table, schema)
    }

    pub fn view(&self) -> Option<&View> {
        match &self.kind {
            TableKind::View(view) => Some(view),
            _ => None,
        }
    }

    /// Fails unless users may write rows to it.
    pub fn require_table(&self, name: &TableName) -> Result<()> {
        match &self.kind {
            TableKind::Table => Ok(()),
            other => Err(other.refusal(name)),
        }
    }

    /// The catalog stores none that fail this.
    pub fn validate(&self) -> Result<()> {
        self.schema.validate()?;
        check_labels(&self.properties.about.labels)?;
        if let Some(partitioning) = &self.properties.partitioning {
            partitioning.validate(&self.schema)?;
        }
        check_clustering(&self.properties.clustering, &self.schema)
    }
}

pub fn check_clustering(columns: &[String], schema: &TableSchema) -> Result<()> {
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
