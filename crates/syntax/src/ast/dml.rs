//! Statements that change rows.

use super::{Expr, FromItem, Ident, Path, Query};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Dml {
    pub table: Path,
    pub alias: Option<Ident>,
    pub kind: DmlKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DmlKind {
    /// `columns` is empty without a column list.
    Insert {
        columns: Vec<Ident>,
        source: InsertSource,
    },
    Update {
        assignments: Vec<UpdateItem>,
        from: Option<FromItem>,
        condition: Expr,
    },
    Delete {
        condition: Expr,
    },
    Truncate,
    Merge(Merge),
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

/// `column[.field...] = value`
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateItem {
    pub target: Path,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub source: FromItem,
    pub condition: Expr,
    pub clauses: Vec<MergeClause>,
}

/// `WHEN rows [AND condition] THEN action`
#[derive(Clone, Debug, PartialEq)]
pub struct MergeClause {
    pub rows: MergeRows,
    pub condition: Option<Expr>,
    pub action: MergeAction,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeRows {
    Matched,
    /// `NOT MATCHED [BY TARGET]`
    SourceOnly,
    /// `NOT MATCHED BY SOURCE`
    TargetOnly,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    /// `values` is `None` for `ROW`.
    Insert {
        columns: Vec<Ident>,
        values: Option<ValuesRow>,
    },
    Update(Vec<UpdateItem>),
    Delete,
}
