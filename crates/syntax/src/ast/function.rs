//! Definitions of functions.

use super::{CreateHead, Expr, FieldDefinition, Ident, OptionEntry, Query, TypeName};
use crate::Span;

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
    /// The text of an expression or a query, to store.
    pub body_span: Span,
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
