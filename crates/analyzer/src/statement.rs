//! What analysis gives: one statement, with every name and type resolved.

use collet_plan::Query;
use collet_types::{Collation, DatasetName, TableName, TableSchema, Type, Value};

#[derive(Clone, Debug)]
pub struct Analysis {
    pub statement: Statement,
    /// The stored tables that it reads, also through views, each once.
    pub referenced_tables: Vec<TableName>,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Query),
    CreateTable(CreateTable),
    CreateView(CreateView),
    CreateSchema(CreateSchema),
    Insert(Insert),
    DropTable { name: TableName, if_exists: bool },
    DropView { name: TableName, if_exists: bool },
    DropSchema { name: DatasetName, if_exists: bool, cascade: bool },
}

/// What a CREATE does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateMode {
    Create,
    OrReplace,
    IfNotExists,
}

/// One entry of `OPTIONS(...)`. Whoever applies it checks its name and type.
#[derive(Clone, Debug, PartialEq)]
pub struct OptionValue {
    /// Lower case.
    pub name: String,
    pub ty: Type,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub name: TableName,
    pub mode: CreateMode,
    pub schema: TableSchema,
    pub options: Vec<OptionValue>,
    /// Has exactly the columns of `schema`.
    pub query: Option<Query>,
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: TableName,
    pub mode: CreateMode,
    /// The text of the body.
    pub sql: String,
    pub schema: TableSchema,
    /// Whether the names in `schema` are from a column list, and not from the body.
    pub names_columns: bool,
    pub options: Vec<OptionValue>,
}

#[derive(Clone, Debug)]
pub struct CreateSchema {
    pub name: DatasetName,
    pub mode: CreateMode,
    pub default_collation: Collation,
    pub options: Vec<OptionValue>,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: TableName,
    /// Has exactly the table's columns.
    pub query: Query,
}
