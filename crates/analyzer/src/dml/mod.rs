//! Statements that change rows.

mod insert;

use collet_plan::Query;
use collet_syntax::ast;
use collet_types::{Result, TableName};

use crate::Environment;

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: TableName,
    /// Has exactly the table's columns.
    pub query: Query,
}

impl Environment<'_> {
    pub fn insert(&self, insert: &ast::Insert) -> Result<Insert> {
        self.analyzer()?.insert(insert)
    }
}
