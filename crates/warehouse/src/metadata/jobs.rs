//! The views of a project's jobs and sessions.

use std::sync::Arc;
use std::time::Duration;

use collet_types::{Error, Result, Type};

use super::Scope;
use super::grid::{Columns, Grid, time, wire_name};
use crate::warehouse::now_ms;
use crate::{Job, JobFilter, Statistics};

/// As in BigQuery.
const HISTORY_MS: i64 = 180 * 24 * 60 * 60 * 1000;

/// The view is built in memory.
const MAX_JOBS: usize = 200_000;

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

pub(super) fn jobs(scope: &Scope, location: &str, only_own: bool) -> Result<Columns> {
    let (shared, principal) = (scope.relations.shared, scope.relations.principal);
    let filter = JobFilter { min_created_ms: Some(now_ms() - HISTORY_MS), ..JobFilter::default() };
    let mut jobs = shared.list_jobs(principal, scope.project, &filter, MAX_JOBS + 1, |_| true)?;
    if jobs.len() > MAX_JOBS {
        return Err(Error::resources_exceeded(format!(
            "INFORMATION_SCHEMA.JOBS reads at most {MAX_JOBS} jobs of a project. Use jobs.list."
        )));
    }
    jobs.retain(|job| {
        job.location.eq_ignore_ascii_case(location) && (!only_own || job.user == principal.user)
    });
    Ok(columns(&jobs))
}

pub(super) fn sessions(scope: &Scope, location: &str) -> Columns {
    let mut sessions =
        scope.relations.shared.sessions.list(scope.relations.principal, scope.project);
    sessions.retain(|session| session.location.eq_ignore_ascii_case(location));
    Grid::of(&sessions)
        .column("creation_time", |session| time(session.created_ms))
        .column("expiration_time", |session| time(session.expires_ms()))
        .column("is_active", |session| session.is_active())
        .column("last_modified_time", |session| time(session.used_ms))
        .column("project_id", |session| &session.project)
        .nulls(&["project_number"], Type::Int64)
        .column("session_id", |session| &session.id)
        .column("user_email", |session| &session.user)
        .column("principal_subject", |session| format!("user:{}", session.user))
        .done()
}

fn columns(jobs: &[Arc<Job>]) -> Columns {
    Grid::of(jobs)
        .column("creation_time", |job| time(job.created_ms))
        .column("project_id", |job| &job.name.project)
        .nulls(&["project_number"], Type::Int64)
        .column("user_email", |job| &job.user)
        .column("principal_subject", |job| format!("user:{}", job.user))
        .column("job_id", |job| &job.name.job)
        .column("job_type", |job| match job.statistics {
            Statistics::Query(_) => "QUERY",
            Statistics::Load(_) => "LOAD",
            Statistics::Copy(_) => "COPY",
        })
        .column("statement_type", |job| wire_name(job.query()?.statement_type?))
        .column("priority", |job| {
            job.query()
                .map(|_| job.configuration["query"]["priority"].as_str().unwrap_or("INTERACTIVE"))
        })
        .column("start_time", |job| job.started_ms.map(time))
        .column("end_time", |job| job.ended_ms.map(time))
        .column("query", |job| job.configuration["query"]["query"].as_str())
        .column("state", |job| wire_name(job.state).map(|state| state.to_uppercase()))
        .nulls(&["reservation_id", "edition"], Type::STRING)
        .column("total_bytes_processed", |job| job.query().map(|query| query.bytes_processed))
        .column("total_bytes_billed", |job| job.query().map(|query| query.bytes_billed))
        .column("total_slot_ms", |job| job.query().map(|query| millis(query.work())))
        .error("error_result", |job| job.error.as_ref())
        .column("cache_hit", |job| job.query().map(|query| query.cache_hit))
        .record(
            "destination_table",
            |job| job.query()?.destination.as_ref(),
            |grid| grid.table_id(|name| name),
        )
        .records(
            "referenced_tables",
            |job| job.query().into_iter().flat_map(|query| &query.referenced_tables),
            |grid| grid.table_id(|name| name),
        )
        .records(
            "labels",
            |job| &job.labels,
            |grid| grid.column("key", |label| label.0).column("value", |label| label.1),
        )
        .records(
            "job_stages",
            |job| job.query().into_iter().flat_map(|query| query.stages.iter().enumerate()),
            |grid| {
                grid.column("name", |(id, stage)| stage.name(*id))
                    .column("id", |(id, _)| *id)
                    .column("start_ms", |(_, stage)| stage.span_ms.map(|(start, _)| start))
                    .column("end_ms", |(_, stage)| stage.span_ms.map(|(_, end)| end))
                    .list("input_stages", |(_, stage)| stage.inputs.iter().copied())
                    .column("records_read", |(_, stage)| stage.rows_read)
                    .column("records_written", |(_, stage)| stage.rows_written)
                    .column("parallel_inputs", |(_, stage)| stage.work.len())
                    .records(
                        "steps",
                        |(_, stage)| &stage.steps,
                        |grid| {
                            grid.column("kind", |step| &step.0).list("substeps", |step| [&step.1])
                        },
                    )
                    .column("slot_ms", |(_, stage)| millis(stage.work.iter().sum()))
            },
        )
        .column("parent_job_id", |job| job.parent().map(|parent| &parent.job))
        .column("transaction_id", |job| job.query()?.transaction_id.as_ref())
        .record(
            "session_info",
            |job| job.query()?.session_id.as_ref(),
            |grid| grid.column("session_id", |id| id.as_str()),
        )
        .record(
            "dml_statistics",
            |job| job.query()?.dml,
            |grid| {
                grid.column("inserted_row_count", |dml| dml.inserted)
                    .column("deleted_row_count", |dml| dml.deleted)
                    .column("updated_row_count", |dml| dml.updated)
            },
        )
        .done()
}
