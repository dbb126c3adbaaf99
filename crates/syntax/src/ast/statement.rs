//! The kinds of statement.

use super::{
    Alter, CloneTable, CreateFunction, CreateMaterializedView, CreateRowPolicy, CreateSchema,
    CreateTable, CreateView, Dml, DropObject, DropRowPolicy, OptionEntry, Query, UndropSchema,
};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Query(Box<Query>),
    Dml(Box<Dml>),
    CreateTable(Box<CreateTable>),
    CloneTable(Box<CloneTable>),
    CreateView(Box<CreateView>),
    CreateMaterializedView(Box<CreateMaterializedView>),
    CreateSchema(Box<CreateSchema>),
    UndropSchema(Box<UndropSchema>),
    CreateFunction(Box<CreateFunction>),
    CreateRowPolicy(Box<CreateRowPolicy>),
    DropRowPolicy(Box<DropRowPolicy>),
    Alter(Box<Alter>),
    Drop(Box<DropObject>),
    ExportData(Box<ExportData>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExportData {
    pub options: Vec<OptionEntry>,
    pub query: Query,
}
