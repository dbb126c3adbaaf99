//! The kinds of statement.

use super::{
    Alter, Assert, CloneTable, CreateFunction, CreateMaterializedView, CreateProcedure,
    CreateRowPolicy, CreateSchema, CreateTable, CreateView, Dml, DropObject, DropRowPolicy,
    OptionEntry, Procedural, Query, TransactionControl, UndropSchema,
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
    CreateProcedure(Box<CreateProcedure>),
    Assert(Box<Assert>),
    Transaction(TransactionControl),
    Procedural(Box<Procedural>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExportData {
    pub options: Vec<OptionEntry>,
    pub query: Query,
}
