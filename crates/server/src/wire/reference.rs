//! References to datasets, tables and jobs.

use collet_types::{DatasetName, Result, RoutineName, TableName};
use collet_warehouse::Job;
use serde::Deserialize;
use serde_json::{Value, json};

use super::required;

/// A reference of any kind, of which each use reads its own parts.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub project_id: Option<String>,
    pub dataset_id: Option<String>,
    pub table_id: Option<String>,
    pub job_id: Option<String>,
    pub location: Option<String>,
}

impl Reference {
    /// `project` stands in for one that is not stated.
    pub fn dataset(&self, project: &str) -> Result<DatasetName> {
        let project = self.project_id.as_deref().filter(|id| !id.is_empty()).unwrap_or(project);
        Ok(DatasetName::new(project, required(self.dataset_id.as_ref(), "datasetId")?))
    }

    pub fn table(&self, project: &str) -> Result<TableName> {
        Ok(self.dataset(project)?.table(required(self.table_id.as_ref(), "tableId")?))
    }
}

pub fn dataset(name: &DatasetName) -> Value {
    json!({ "projectId": name.project, "datasetId": name.dataset })
}

pub fn table(name: &TableName) -> Value {
    json!({ "projectId": name.project, "datasetId": name.dataset, "tableId": name.table })
}

/// A dry run has no id.
pub fn job(job: &Job) -> Value {
    let id = Some(&job.name.job).filter(|_| !job.dry_run);
    json!({ "projectId": job.name.project, "jobId": id, "location": job.location })
}

pub fn routine(name: &RoutineName) -> Value {
    json!({ "projectId": name.project, "datasetId": name.dataset, "routineId": name.table })
}
