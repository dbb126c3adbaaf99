//! Queries, and where their rows go.

use collet_analyzer::result_schema;
use collet_syntax::ast;
use collet_types::Result;

use super::Execution;
use crate::StatementType;
use crate::results::QueryResult;

impl Execution<'_> {
    pub(super) async fn select(&mut self, query: &ast::Query) -> Result<()> {
        let query = self.analyze(|environment| environment.query(query))?;
        self.statistics.statement_type = Some(StatementType::Select);
        let schema = result_schema(&query);
        collet_definitions::check_result_schema(&schema)?;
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
}
