//! Datasets and tables, as one commit sees them.

use std::sync::Arc;

use collet_types::{DatasetName, TableName, TableSchema};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Contents;

/// Commits are numbered from 1, in the order in which they took effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommitId(pub i64);

/// Tells a dataset or table from earlier and later ones of the same name.
pub(crate) type ObjectId = i64;

/// The REST properties that have no field of their own, such as `description` and `labels`.
pub type Properties = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dataset {
    pub(crate) id: ObjectId,
    pub name: DatasetName,
    pub properties: Properties,
    pub created_ms: i64,
    pub modified_ms: i64,
    pub version: CommitId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TableKind {
    Table,
    /// If it `names_columns`, the names in its schema replace those that `sql` gives.
    View {
        sql: String,
        names_columns: bool,
    },
}

/// What users choose about a table or a view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub kind: TableKind,
    pub schema: Arc<TableSchema>,
    pub properties: Properties,
}

/// What creating a table does when its name is taken, at once or by the time of the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
    /// Uses the table that is there, so that loads which race to create it all succeed.
    Share,
}

/// One version of a table or a view.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) id: ObjectId,
    pub name: TableName,
    pub definition: Arc<TableDefinition>,
    pub created_ms: i64,
    pub modified_ms: i64,
    /// The last commit that changed its definition or its rows.
    pub version: CommitId,
    pub(crate) next_field_id: u32,
    pub(crate) next_row_id: i64,
    /// Empty until first used. Versions with the same segments share the cell.
    pub(crate) contents: Arc<Mutex<Option<Arc<Contents>>>>,
}

impl Dataset {
    /// Final once the dataset is committed.
    pub fn etag(&self) -> String {
        etag(self.id, self.version)
    }
}

impl TableDefinition {
    pub fn table(schema: TableSchema) -> Self {
        Self { kind: TableKind::Table, schema: Arc::new(schema), properties: Properties::new() }
    }

    pub fn view(sql: impl Into<String>, schema: TableSchema) -> Self {
        let kind = TableKind::View { sql: sql.into(), names_columns: false };
        Self { kind, ..Self::table(schema) }
    }
}

impl Table {
    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.definition.schema
    }

    /// Final once the table is committed.
    pub fn etag(&self) -> String {
        etag(self.id, self.version)
    }

    pub(crate) fn set_contents(&mut self, contents: Contents) {
        self.contents = Arc::new(Mutex::new(Some(Arc::new(contents))));
    }
}

fn etag(id: ObjectId, version: CommitId) -> String {
    format!("{id:08x}{:08x}", version.0)
}
