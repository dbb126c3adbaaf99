//! `CREATE TABLE ... COPY`, `CREATE TABLE ... CLONE` and `CREATE SNAPSHOT TABLE`.

use collet_syntax::ast;
use collet_types::{Result, TableName, Timestamp};

use super::{CreateMode, OptionValue};
use crate::Environment;

#[derive(Clone, Debug)]
pub struct CloneTable {
    pub name: TableName,
    pub mode: CreateMode,
    pub source: TableName,
    pub time: Option<Timestamp>,
    pub options: Vec<OptionValue>,
}

impl Environment<'_> {
    pub fn clone_table(&self, clone: &ast::CloneTable) -> Result<CloneTable> {
        let mut analyzer = self.analyzer()?;
        Ok(CloneTable {
            name: analyzer.new_table_name(&clone.head)?,
            mode: CreateMode::of(&clone.head),
            source: analyzer.table_name(&clone.source)?,
            time: clone.system_time.as_ref().map(|time| analyzer.system_time(time)).transpose()?,
            options: analyzer.option_values(&clone.options)?,
        })
    }
}
