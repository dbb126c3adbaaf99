//! Statements that define datasets, tables and views, with every name and type resolved.

mod alter;
mod clone;
mod create;
mod default;
mod external;
mod keys;
mod layout;
mod widen;

use collet_definitions::TableDefinition;
use collet_plan::{IdGenerator, Query};
use collet_syntax::ast;
use collet_types::{Collation, DatasetName, Result, TableName, TableSchema, Type, Value};

pub use self::clone::CloneTable;
pub use self::external::CreateExternalTable;
pub use self::layout::Layout;
use crate::Environment;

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
    /// Without what `options` say.
    pub definition: TableDefinition,
    pub options: Vec<OptionValue>,
    /// Has exactly the columns of the table.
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

impl CreateMode {
    pub fn of(head: &ast::CreateHead) -> Self {
        match (head.or_replace, head.if_not_exists) {
            (true, _) => CreateMode::OrReplace,
            (_, true) => CreateMode::IfNotExists,
            _ => CreateMode::Create,
        }
    }
}

impl Environment<'_> {
    /// `like` is the table that the statement's `LIKE` names.
    pub fn create_table(
        &self,
        create: &ast::CreateTable,
        like: Option<&TableDefinition>,
    ) -> Result<CreateTable> {
        self.analyzer()?.create_table(create, like)
    }

    pub fn create_view(&self, create: &ast::CreateView) -> Result<CreateView> {
        self.analyzer()?.create_view(create, self.sql)
    }

    pub fn create_schema(&self, create: &ast::CreateSchema) -> Result<CreateSchema> {
        self.analyzer()?.create_schema(create)
    }

    /// The schema that the view `name` has with this body, and the list `columns` if any.
    pub fn view_schema(
        &self,
        name: &TableName,
        body: &ast::Query,
        columns: &[String],
    ) -> Result<TableSchema> {
        self.analyzer()?.view_schema(name, body, columns)
    }

    /// The rows of the view `name`, with column ids that follow `ids`.
    pub fn view_query(
        &self,
        name: &TableName,
        body: &ast::Query,
        ids: IdGenerator,
    ) -> Result<Query> {
        let mut analyzer = self.analyzer()?;
        analyzer.ids = ids;
        let rows = analyzer.view_body(name, body, &[])?;
        Ok(analyzer.finish(rows))
    }

    pub fn option_values(&self, entries: &[ast::OptionEntry]) -> Result<Vec<OptionValue>> {
        self.analyzer()?.option_values(entries)
    }

    pub fn collation(&self, name: &str, span: collet_syntax::Span) -> Result<Collation> {
        crate::type_name::collation(name, span)
    }

    pub fn new_table_name(&self, head: &ast::CreateHead) -> Result<TableName> {
        self.analyzer()?.new_table_name(head)
    }

    pub fn dataset_name(&self, path: &ast::Path) -> Result<DatasetName> {
        self.analyzer()?.dataset_name(&path.parts, path)
    }
}
