//! Statements that change rows.

use collet_analyzer::dml::Insert;
use collet_syntax::ast;
use collet_types::Result;

use super::Execution;
use crate::access::{Action, Resource, authorize};
use crate::destination::Appender;
use crate::{Dml, StatementType};

impl Execution<'_> {
    pub(super) async fn dml(&mut self, ast::Dml::Insert(insert): &ast::Dml) -> Result<()> {
        let Insert { table, query } = self.analyze(|environment| environment.insert(insert))?;
        self.statistics.statement_type = Some(StatementType::Insert);
        authorize(&self.run.principal, Action::Write, Resource::Table(&table))?;
        let target = self.run.transaction.table(&table)?;
        target.definition.require_table(&table)?;
        self.statistics.destination = Some(table);
        let inserted = self.write(query, Appender::new(self.run, &target, target.schema())).await?;
        self.statistics.dml = inserted.map(|inserted| Dml { inserted, ..Dml::default() });
        Ok(())
    }
}
