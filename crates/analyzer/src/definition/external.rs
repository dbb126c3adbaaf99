//! `CREATE EXTERNAL TABLE`.

use collet_syntax::ast;
use collet_types::{Collation, Field, Result, TableName};

use super::{CreateMode, OptionValue};
use crate::Environment;

#[derive(Clone, Debug)]
pub struct CreateExternalTable {
    pub name: TableName,
    pub mode: CreateMode,
    /// Empty where they are to be detected, as are the partition columns.
    pub columns: Vec<Field>,
    pub partition_columns: Option<Vec<Field>>,
    pub options: Vec<OptionValue>,
}

impl Environment<'_> {
    pub fn create_external_table(
        &self,
        create: &ast::CreateExternalTable,
    ) -> Result<CreateExternalTable> {
        let mut analyzer = self.analyzer()?;
        let name = analyzer.new_table_name(&create.head)?;
        let mut fields = |columns: &[ast::FieldDefinition]| -> Result<Vec<Field>> {
            columns.iter().map(|it| analyzer.column_definition(it, Collation::Binary)).collect()
        };
        Ok(CreateExternalTable {
            name,
            mode: CreateMode::of(&create.head),
            columns: fields(&create.columns)?,
            partition_columns: create.partition_columns.as_deref().map(fields).transpose()?,
            options: analyzer.option_values(&create.options)?,
        })
    }
}
