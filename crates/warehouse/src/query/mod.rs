//! Query jobs: one statement, from its text to its effect.

mod cost;
mod ddl;
mod options;
mod rows;

use std::sync::Arc;

use collet_analyzer::{Statement, analyze};
use collet_functions::Context;
use collet_types::{DatasetName, Error, Result, TimeZone};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::jobs::{Run, Work};
use crate::lookup::Relations;
use crate::{
    Destination, JobHandle, JobOptions, Parameter, Principal, QueryStatistics, StatementType,
    Statistics, Warehouse,
};

#[derive(Clone, Debug)]
pub struct QueryRequest {
    pub sql: String,
    /// The project of datasets that state none, if that is not the job's.
    pub dataset_project: Option<String>,
    pub default_dataset: Option<DatasetName>,
    pub parameters: Vec<Parameter>,
    pub time_zone: TimeZone,
    /// Without one, a result goes to an anonymous table.
    pub destination: Option<Destination>,
    pub maximum_bytes_billed: Option<u64>,
}

impl QueryRequest {
    pub fn new(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            dataset_project: None,
            default_dataset: None,
            parameters: Vec::new(),
            time_zone: TimeZone::UTC,
            destination: None,
            maximum_bytes_billed: None,
        }
    }
}

impl Warehouse {
    /// An error in the statement is the job's, not this call's, unless the job is a dry run.
    pub async fn start_query(
        &self,
        principal: &Principal,
        options: JobOptions,
        request: QueryRequest,
    ) -> Result<JobHandle> {
        self.start_job(principal, options, Box::new(request)).await
    }
}

impl Work for QueryRequest {
    fn statistics(&self) -> Statistics {
        Statistics::Query(Box::default())
    }

    fn run(self: Box<Self>, run: &mut Run) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut statistics = QueryStatistics::default();
            let outcome = run_statement(&self, run, &mut statistics).await;
            run.statistics = Statistics::Query(Box::new(statistics));
            outcome.map_err(|error| error.locate(&self.sql))
        }
        .boxed()
    }
}

/// A statement while it runs.
struct Execution<'a> {
    run: &'a mut Run,
    request: &'a QueryRequest,
    context: Arc<Context>,
    statistics: &'a mut QueryStatistics,
}

async fn run_statement(
    request: &QueryRequest,
    run: &mut Run,
    statistics: &mut QueryStatistics,
) -> Result<()> {
    let mut relations = Relations::new(&run.shared, &run.transaction, &run.principal);
    relations.location = &run.job.location;
    let mut options =
        relations.options(request.dataset_project.as_ref().unwrap_or(&run.job.name.project));
    options.default_dataset = request.default_dataset.clone();
    options.parameters = request.parameters.clone();
    options.context.time_zone = request.time_zone.clone();
    let analysis = analyze(&request.sql, &relations, &options)?;

    let kind = statement_type(&analysis.statement);
    statistics.statement_type = Some(kind);
    statistics.referenced_tables = analysis.referenced_tables;
    if request.destination.is_some() && kind != StatementType::Select {
        let class = if kind == StatementType::Insert { "DML" } else { "DDL" };
        return Err(Error::invalid(format!(
            "Cannot set destination table in jobs with {class} statements"
        )));
    }
    let mut execution = Execution { run, request, context: Arc::new(options.context), statistics };
    match analysis.statement {
        Statement::Query(query) => execution.select(query).await,
        Statement::Insert(insert) => execution.insert(insert).await,
        Statement::CreateTable(create) => execution.create_table(create).await,
        Statement::CreateView(create) => execution.create_view(create).await,
        Statement::CreateSchema(create) => execution.create_schema(create).await,
        Statement::DropTable { name, if_exists } => {
            execution.drop_table(name, if_exists, false).await
        }
        Statement::DropView { name, if_exists } => {
            execution.drop_table(name, if_exists, true).await
        }
        Statement::DropSchema { name, if_exists, cascade } => {
            execution.drop_schema(name, if_exists, cascade).await
        }
    }
}

fn statement_type(statement: &Statement) -> StatementType {
    match statement {
        Statement::Query(_) => StatementType::Select,
        Statement::Insert(_) => StatementType::Insert,
        Statement::CreateTable(create) if create.query.is_some() => {
            StatementType::CreateTableAsSelect
        }
        Statement::CreateTable(_) => StatementType::CreateTable,
        Statement::CreateView(_) => StatementType::CreateView,
        Statement::CreateSchema(_) => StatementType::CreateSchema,
        Statement::DropTable { .. } => StatementType::DropTable,
        Statement::DropView { .. } => StatementType::DropView,
        Statement::DropSchema { .. } => StatementType::DropSchema,
    }
}
