//! Full names of datasets and tables. They print as BigQuery's messages do: `project:dataset.table`.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DatasetName {
    pub project: String,
    pub dataset: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub project: String,
    pub dataset: String,
    pub table: String,
}

impl DatasetName {
    pub fn new(project: impl Into<String>, dataset: impl Into<String>) -> Self {
        Self { project: project.into(), dataset: dataset.into() }
    }

    pub fn table(&self, table: impl Into<String>) -> TableName {
        TableName {
            project: self.project.clone(),
            dataset: self.dataset.clone(),
            table: table.into(),
        }
    }
}

impl TableName {
    pub fn dataset_name(&self) -> DatasetName {
        DatasetName::new(&self.project, &self.dataset)
    }
}

impl fmt::Display for DatasetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.project, self.dataset)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}.{}", self.project, self.dataset, self.table)
    }
}

/// Routines are named as tables are, and one may have a table's name.
pub type RoutineName = TableName;
