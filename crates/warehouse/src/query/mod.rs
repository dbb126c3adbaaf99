//! Query jobs: from the text of SQL to its effect.

mod alter;
mod built_in;
mod cost;
mod ddl;
mod dml;
mod execution;
mod options;
mod pruning;
mod select;

use collet_analyzer::{TemporaryFunction, from_syntax};
use collet_syntax::ast::StatementKind;
use collet_types::{DatasetName, Error, Result, TimeZone};
use futures::FutureExt;
use futures::future::BoxFuture;

pub(crate) use self::dml::ChangeQueues;
use self::execution::Execution;
use crate::jobs::{Run, Work};
use crate::lookup;
use crate::{
    Destination, JobHandle, JobOptions, Parameter, Principal, QueryStatistics, Statistics,
    Warehouse,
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

async fn run_statement(
    request: &QueryRequest,
    run: &mut Run,
    statistics: &mut QueryStatistics,
) -> Result<()> {
    let project = request.dataset_project.as_ref().unwrap_or(&run.job.name.project);
    let mut options = lookup::options(&run.principal, project);
    options.default_dataset = request.default_dataset.clone();
    options.parameters = request.parameters.clone();
    options.context.time_zone = request.time_zone.clone();
    let script = collet_syntax::parse_script(&request.sql).map_err(from_syntax)?;
    let functions = script.iter().map_while(|statement| match &statement.kind {
        StatementKind::CreateFunction(create) if create.head.temporary => {
            Some(TemporaryFunction { create: create.clone().into(), span: statement.span })
        }
        _ => None,
    });
    options.temporary_functions = functions.collect();
    let rest = &script[options.temporary_functions.len()..];
    let mut execution = Execution {
        run,
        request,
        sql: &request.sql,
        options: &mut options,
        statistics,
        meters: Vec::new(),
    };
    match rest {
        [statement] => execution.statement(statement).await,
        [] => Err(Error::invalid_query(
            "CREATE TEMPORARY FUNCTION statements must be followed by an actual query.",
        )),
        _ => Err(Error::not_implemented("scripts of several statements")),
    }
}
