//! Statements that change rows.

use super::{Expr, Ident, Path, Query};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Dml {
    Insert(Insert),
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
