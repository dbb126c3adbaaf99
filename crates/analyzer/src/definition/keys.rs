//! Primary and foreign keys as statements write them.

use collet_definitions::{ForeignKey, TableDefinition};
use collet_syntax::{Span, ast};
use collet_types::{Result, TableSchema};

use super::layout::column;
use crate::analyzer::Analyzer;
use crate::error::{bail, invalid};

impl Analyzer<'_> {
    /// The table that a foreign key refers to is for the caller to check.
    pub(super) fn declare_key(
        &self,
        TableDefinition { schema, properties, .. }: &mut TableDefinition,
        key: &ast::Constraint,
        span: Span,
    ) -> Result<()> {
        match key {
            ast::Constraint::PrimaryKey(_) if !properties.primary_key.is_empty() => {
                bail!(span, "Multiple PRIMARY KEY definitions found: a table can have only one")
            }
            ast::Constraint::PrimaryKey(columns) => {
                properties.primary_key = spelled(columns, schema)?;
                Ok(())
            }
            ast::Constraint::ForeignKey { name, columns, table, referenced } => {
                if columns.len() != referenced.len() {
                    bail!(
                        table.span,
                        "Foreign key definition must include the same number of columns as it \
                         refers to"
                    );
                }
                let referenced = referenced.iter().map(|column| column.name.clone());
                let key = ForeignKey {
                    name: name.as_ref().map(|name| name.name.clone()).unwrap_or_default(),
                    table: self.table_name(table)?,
                    columns: spelled(columns, schema)?.into_iter().zip(referenced).collect(),
                };
                properties.add_foreign_key(key).map_err(|error| invalid(span, error.message))
            }
        }
    }
}

fn spelled(names: &[ast::Ident], schema: &TableSchema) -> Result<Vec<String>> {
    names.iter().map(|name| Ok(column(name, schema)?.name.clone())).collect()
}
