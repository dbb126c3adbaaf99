//! Statements: queries, definitions, `INSERT` and `DROP`.

use super::{Expr, FieldDefinition, Ident, OptionEntry, Path, Query, TypeName};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Query(Box<Query>),
    CreateTable(Box<CreateTable>),
    CreateView(Box<CreateView>),
    CreateSchema(Box<CreateSchema>),
    CreateFunction(Box<CreateFunction>),
    Insert(Box<Insert>),
    Drop(Box<DropObject>),
}

/// `CREATE [OR REPLACE] [TEMP] ... [IF NOT EXISTS] name`; never with both of the first and last.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateHead {
    pub or_replace: bool,
    pub temporary: bool,
    pub if_not_exists: bool,
    pub name: Path,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub head: CreateHead,
    pub columns: Vec<FieldDefinition>,
    /// Those written on a column are here too.
    pub constraints: Vec<Constraint>,
    pub default_collation: Option<String>,
    pub partition_by: Option<Expr>,
    pub cluster_by: Vec<Ident>,
    pub options: Vec<OptionEntry>,
    pub query: Option<Query>,
}

/// A key, which is always `NOT ENFORCED`.
#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    PrimaryKey(Vec<Ident>),
    ForeignKey { name: Option<Ident>, columns: Vec<Ident>, table: Path, referenced: Vec<Ident> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub head: CreateHead,
    pub columns: Vec<ViewColumn>,
    pub options: Vec<OptionEntry>,
    /// Its span is the text to store.
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ViewColumn {
    pub name: Ident,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateSchema {
    pub head: CreateHead,
    pub default_collation: Option<String>,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateFunction {
    pub head: CreateHead,
    pub kind: FunctionKind,
    pub parameters: Vec<FunctionParameter>,
    pub returns: Option<ParameterType>,
    /// `DETERMINISTIC` or `NOT DETERMINISTIC`.
    pub deterministic: Option<bool>,
    pub language: Option<Ident>,
    pub options: Vec<OptionEntry>,
    pub body: FunctionBody,
    /// How many levels of [`crate::MAX_DEPTH`] the body takes.
    pub body_depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    Scalar,
    Aggregate,
    Table,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionParameter {
    pub name: Ident,
    pub ty: ParameterType,
    pub not_aggregate: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ParameterType {
    Value(TypeName),
    /// `TABLE<name type, ...>`
    Table(Vec<FieldDefinition>),
    AnyType,
    AnyTable,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FunctionBody {
    Expr(Expr),
    Query(Query),
    /// Source in another language.
    Code(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub table: Path,
    /// Empty without a column list.
    pub columns: Vec<Ident>,
    pub source: InsertSource,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsertSource {
    Values(Vec<ValuesRow>),
    Query(Box<Query>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValuesRow {
    pub values: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DropObject {
    pub kind: ObjectKind,
    pub if_exists: bool,
    pub name: Path,
    /// Only for a schema.
    pub cascade: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
    Schema,
    Function,
    TableFunction,
}
