//! Statements that compute rows, and where those rows go.

use collet_analyzer::{Insert, result_schema};
use collet_engine::BatchStream;
use collet_plan::Query;
use collet_types::Result;
use futures::TryStreamExt;

use super::{Execution, cost};
use crate::Dml;
use crate::access::{Action, Resource, authorize};
use crate::destination::TableWriter;
use crate::results::QueryResult;

impl Execution<'_> {
    pub(super) async fn select(&mut self, query: Query) -> Result<()> {
        let schema = result_schema(&query);
        schema.validate()?;
        self.statistics.schema = Some(schema.clone());
        if let Some(destination) = &self.request.destination {
            let writer = self.run.open_destination(destination, &schema)?;
            self.statistics.destination = Some(destination.table.clone());
            self.write(query, writer).await?;
        } else if let Some(batches) = self.start(query)? {
            let result = QueryResult::collect(self.run, schema, batches).await?;
            self.statistics.destination = Some(result.name.clone());
            self.run.result = Some(result);
        }
        Ok(())
    }

    pub(super) async fn insert(&mut self, Insert { table, query }: Insert) -> Result<()> {
        authorize(&self.run.principal, Action::Write, Resource::Table(&table))?;
        let target = self.run.transaction.table(&table)?;
        if !self.statistics.referenced_tables.contains(&table) {
            self.statistics.referenced_tables.push(table.clone());
        }
        self.statistics.destination = Some(table);
        let writer = TableWriter::new(self.run, &target, target.schema());
        self.statistics.dml = self.write(query, writer).await?.map(|inserted| Dml { inserted });
        Ok(())
    }

    /// How many rows it wrote, unless this is a dry run.
    pub(super) async fn write(
        &mut self,
        query: Query,
        mut writer: TableWriter,
    ) -> Result<Option<u64>> {
        let Some(mut batches) = self.start(query)? else { return Ok(None) };
        while let Some(batch) = batches.try_next().await? {
            writer.write(batch).await?;
        }
        Ok(Some(writer.finish(self.run).await?.rows))
    }

    /// Plans the query and, unless this is a dry run, starts it.
    fn start(&mut self, query: Query) -> Result<Option<BatchStream>> {
        let query = match self.run.shared.optimize {
            true => collet_optimizer::optimize(query, &self.context)?,
            false => collet_optimizer::make_executable(query)?,
        };
        let cost = cost::of(&query.plan);
        self.statistics.bytes_processed = cost.processed;
        if self.run.job.dry_run {
            return Ok(None);
        }
        cost.check(self.request.maximum_bytes_billed)?;
        self.statistics.bytes_billed = cost.billed;
        self.run.shared.engine.execute(&query, self.context.clone()).map(Some)
    }
}
