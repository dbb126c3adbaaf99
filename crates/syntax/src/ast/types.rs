//! Types as they are written.

use super::{Expr, Ident, OptionEntry};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct TypeName {
    pub kind: TypeKind,
    /// The `10, 2` of `NUMERIC(10, 2)`.
    pub parameters: Vec<u64>,
    /// The string of `COLLATE 'und:ci'`.
    pub collation: Option<String>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeKind {
    /// Any name; the parser does not know which exist.
    Named(Ident),
    Array(Box<TypeName>),
    Struct(Vec<FieldDefinition>),
    Range(Box<TypeName>),
}

/// A table's column or a struct's field. Only inside a table's definition can it have attributes.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldDefinition {
    /// Always present inside a table's definition.
    pub name: Option<Ident>,
    pub ty: TypeName,
    pub not_null: bool,
    pub default: Option<DefaultValue>,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefaultValue {
    pub expr: Expr,
    /// The text to store.
    pub sql: String,
}
