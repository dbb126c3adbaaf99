//! `collet query`.

use std::io::{self, BufWriter};

use collet_types::{DatasetName, Reason, Result};
use collet_warehouse::{
    DdlOperation, DdlTarget, JobFilter, JobOptions, Principal, QueryRequest, QueryStatistics,
    Warehouse,
};
use serde_json::json;

use crate::failure;
use crate::output::{Format, print_rows, printable};
use crate::signals::close_at_signal;
use crate::store::{DEFAULT_PROJECT, Store};

#[derive(clap::Args)]
pub struct Arguments {
    /// The statement or script, or - to read it from standard input
    // SQL may start with a `--` comment.
    #[arg(allow_hyphen_values = true)]
    sql: String,
    #[command(flatten)]
    store: Store,
    /// The project of names that state none
    #[arg(long, default_value = DEFAULT_PROJECT)]
    project: String,
    /// The dataset of names that state none
    #[arg(long)]
    dataset: Option<String>,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub async fn run(Arguments { sql, store, project, dataset, format }: Arguments) -> Result<()> {
    let sql = match sql.as_str() {
        "-" => io::read_to_string(io::stdin()).map_err(failure("read standard input"))?,
        _ => sql,
    };
    let default_dataset = dataset.map(|dataset| DatasetName::new(&project, dataset));
    let configuration = json!({ "query": { "query": sql } });
    let options = JobOptions { configuration, ..JobOptions::new(project) };
    let request = QueryRequest { default_dataset, ..QueryRequest::new(sql) };
    let warehouse = store.open()?;
    close_at_signal(warehouse.clone()).map_err(failure("watch for signals"))?;
    let outcome = execute(&warehouse, options, request, format).await;
    // A stopped job may still be tidying up. Closing after any other would only save its result.
    if outcome.as_ref().is_err_and(|error| error.reason == Reason::Stopped) {
        warehouse.close().await?;
    }
    outcome
}

async fn execute(
    warehouse: &Warehouse,
    options: JobOptions,
    request: QueryRequest,
    format: Format,
) -> Result<()> {
    let principal = Principal::local();
    let job = warehouse.start_query(&principal, options, request).await?.done().await;
    // Also after a failure, as what the earlier statements did stands.
    let every = JobFilter::default();
    let children = warehouse.list_child_jobs(&principal, &job.name, &every, usize::MAX).await?;
    let succeeded = children.iter().rev().chain([&job]).filter(|job| job.succeeded());
    for summary in succeeded.filter_map(|job| summary(job.query()?)) {
        eprintln!("{}", printable(&summary));
    }
    if let Some(error) = &job.error {
        return Err(error.clone());
    }
    if let Some(rows) = warehouse.result_rows(&principal, &job, 0).await? {
        return print_rows(rows, format, &mut BufWriter::new(io::stdout().lock())).await;
    }
    Ok(())
}

/// What a statement without rows did.
fn summary(statistics: &QueryStatistics) -> Option<String> {
    if let Some(load) = &statistics.load {
        let notes = load.messages().map(|note| format!(". Note: {}", note.trim_end_matches('.')));
        return Some(format!("Loaded {} rows{}", load.output_rows, notes.collect::<String>()));
    }
    if let Some(dml) = statistics.dml {
        return Some(format!("Number of affected rows: {}", dml.affected()));
    }
    let ddl = statistics.ddl.as_ref()?;
    let verb = match ddl.operation {
        DdlOperation::Create => "Created",
        DdlOperation::Replace => "Replaced",
        DdlOperation::Skip => "Skipped",
        DdlOperation::Alter => "Altered",
        DdlOperation::Drop => "Dropped",
    };
    Some(match &ddl.target {
        DdlTarget::Table(name) | DdlTarget::Routine(name) => format!("{verb} {name}"),
        DdlTarget::RowPolicy(table, name) => format!("{verb} {name} on {table}"),
        DdlTarget::Dataset(name) => format!("{verb} {name}"),
    })
}
