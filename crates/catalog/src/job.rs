//! Job records, whose bodies mean nothing to the catalog.

use collet_types::Result;
use serde::{Deserialize, Serialize};

use crate::database::Cell::{self, Blob, Int};
use crate::database::{Database, Statement, sql};
use crate::seal::{damaged, open, seal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    Pending = 1,
    Running = 2,
    Done = 4,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRecord {
    pub project: String,
    pub id: String,
    pub created_ms: i64,
    pub state: JobState,
    /// JSON text.
    pub body: String,
}

/// Selects jobs of one project. They are listed newest first, by creation time and then id.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Empty for any state.
    pub states: Vec<JobState>,
    pub min_created_ms: Option<i64>,
    pub max_created_ms: Option<i64>,
    /// The creation time and id of the last job on the page before.
    pub after: Option<(i64, String)>,
}

impl JobRecord {
    /// Adds the record, or replaces the one with its id unless that is another job's and final.
    pub(crate) fn statement(&self) -> Statement {
        let (project, id) = (Cell::text(&self.project), Cell::text(&self.id));
        let body = Blob(seal(self.body.as_bytes()));
        sql(
            "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (project, id) DO UPDATE SET created_ms = ?3, state = ?4, body = ?5
             WHERE jobs.state <> ?6 OR (jobs.created_ms = ?3 AND jobs.state = ?4)",
            [
                project,
                id,
                Int(self.created_ms),
                Int(self.state as i64),
                body,
                Int(JobState::Done as i64),
            ],
        )
    }

    fn from_row(row: &[Cell]) -> Result<Self> {
        let code = row[3].as_int()?;
        let states = [JobState::Pending, JobState::Running, JobState::Done];
        let state = states.into_iter().find(|state| *state as i64 == code);
        Ok(Self {
            project: row[0].as_text()?.into(),
            id: row[1].as_text()?.into(),
            created_ms: row[2].as_int()?,
            state: state.ok_or_else(|| damaged("a job has an unknown state"))?,
            body: String::from_utf8(open(row[4].as_blob()?)?).map_err(damaged)?,
        })
    }
}

pub(crate) fn find(
    database: &mut dyn Database,
    project: &str,
    id: &str,
) -> Result<Option<JobRecord>> {
    let query =
        sql("SELECT * FROM jobs WHERE project = ?1 AND id = ?2", [project, id].map(Cell::text));
    database.query(query)?.first().map(|row| JobRecord::from_row(row)).transpose()
}

pub(crate) fn list(
    database: &mut dyn Database,
    project: &str,
    filter: &JobFilter,
    limit: usize,
) -> Result<Vec<JobRecord>> {
    let states = filter.states.iter().map(|state| *state as i64).reduce(|a, b| a | b);
    let (after_ms, after_id) = filter.after.clone().unwrap_or((i64::MAX, String::new()));
    let rows = database.query(sql(
        "SELECT * FROM jobs
         WHERE project = ?1 AND (state & ?2) <> 0 AND created_ms BETWEEN ?3 AND ?4
           AND (created_ms, id) < (?5, ?6)
         ORDER BY created_ms DESC, id DESC LIMIT ?7",
        [
            Cell::text(project),
            Int(states.unwrap_or(!0)),
            Int(filter.min_created_ms.unwrap_or(i64::MIN)),
            Int(filter.max_created_ms.unwrap_or(i64::MAX).min(after_ms)),
            Int(after_ms),
            Cell::Text(after_id),
            Int(limit.try_into().unwrap_or(i64::MAX)),
        ],
    ))?;
    rows.iter().map(|row| JobRecord::from_row(row)).collect()
}

pub(crate) fn deletion(project: &str, id: &str) -> Statement {
    sql("DELETE FROM jobs WHERE project = ?1 AND id = ?2", [project, id].map(Cell::text))
}

pub(crate) fn deletion_before(created_ms: i64) -> Statement {
    sql(
        "DELETE FROM jobs WHERE project IN (SELECT DISTINCT project FROM jobs) AND created_ms < ?1",
        [Int(created_ms)],
    )
}
