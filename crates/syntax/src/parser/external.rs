//! `CREATE EXTERNAL TABLE`.

use super::Parser;
use crate::ast::{CreateExternalTable, CreateHead, StatementKind};
use crate::{Error, Result};

impl Parser<'_> {
    pub(super) fn create_external_table(&mut self, head: CreateHead) -> Result<StatementKind> {
        let (columns, keys) = self.table_elements()?;
        if !keys.is_empty() {
            return Err(Error::invalid("An external table cannot have keys", head.name.span));
        }
        // People write these two clauses in either order.
        self.skip_connection()?;
        let partition_columns = self.partition_columns()?;
        self.skip_connection()?;
        let create =
            CreateExternalTable { head, columns, partition_columns, options: self.options()? };
        Ok(StatementKind::CreateExternalTable(Box::new(create)))
    }

    /// The server's own credentials serve every connection.
    pub(super) fn skip_connection(&mut self) -> Result<()> {
        if self.eat_all(&["WITH", "CONNECTION"]) && !self.eat("DEFAULT") {
            self.object_name()?;
        }
        Ok(())
    }
}
