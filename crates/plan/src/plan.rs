//! Relational operators.
//!
//! Rows have an order above a `Sort`, for as long as only `Project`, `Filter`, `Limit` and the body
//! of a `With` stand between. Grouping, joining and sorting follow SQL's equality and order for
//! the key's type, with its collation: making that so is the engine's job.

use std::sync::Arc;

use crate::{AggregateCall, Column, ColumnId, Expr, IdGenerator, SharedId, Table, Window};

/// A whole query.
#[derive(Clone, Debug)]
pub struct Query {
    pub plan: Plan,
    /// Columns of `plan`, in the result's order. One may stand twice.
    pub output: Vec<OutputColumn>,
    pub ids: IdGenerator,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutputColumn {
    /// `None` for an expression without an alias.
    pub name: Option<String>,
    pub column: Column,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Scan(Scan),
    /// Rows of expressions. A SELECT without FROM reads one row of no columns.
    Values {
        columns: Vec<Column>,
        rows: Vec<Vec<Expr>>,
    },
    /// A condition never fails on a row that an earlier one has ruled out.
    Filter {
        input: Box<Plan>,
        conditions: Vec<Expr>,
    },
    /// Exactly these columns. One that passes through keeps its id, paired with a reference to itself.
    Project {
        input: Box<Plan>,
        columns: Vec<(Column, Expr)>,
    },
    Unnest(Box<Unnest>),
    Join(Box<Join>),
    Aggregate(Box<Aggregate>),
    Window(Box<Window>),
    Sort {
        input: Box<Plan>,
        keys: Vec<SortKey>,
    },
    Limit {
        input: Box<Plan>,
        offset: u64,
        count: u64,
    },
    /// Each input comes with its columns that feed `columns`.
    SetOperation {
        operator: SetOperator,
        inputs: Vec<(Plan, Vec<ColumnId>)>,
        columns: Vec<Column>,
    },
    /// The columns of `body`, whose `Shared` nodes read `definition`. It runs once, and only if read.
    With {
        id: SharedId,
        definition: Box<Plan>,
        body: Box<Plan>,
    },
    /// Reads a `With` definition or the previous round of a `Recursive`: new columns, each with its source.
    Shared {
        id: SharedId,
        columns: Vec<(Column, ColumnId)>,
    },
    /// `base`, then `step` on the rows of the round before until a round is empty. Each input comes
    /// with its columns that feed `columns`, which are also the sources for `Shared` nodes in `step`.
    Recursive {
        id: SharedId,
        base: Box<(Plan, Vec<ColumnId>)>,
        step: Box<(Plan, Vec<ColumnId>)>,
        columns: Vec<Column>,
    },
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub table: Arc<dyn Table>,
    pub columns: Vec<(Column, ScanSource)>,
}

impl PartialEq for Scan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table) && self.columns == other.columns
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ScanSource {
    /// The position of a column in the table's schema, then of a field in each STRUCT on the way down.
    Field(Vec<usize>),
    /// The array of structs at `path`, whose elements keep only these fields: paths as above, which
    /// pass through inner arrays, in ascending order.
    Elements { path: Vec<usize>, fields: Vec<Vec<usize>> },
    /// The INT64 that a row keeps for life.
    RowId,
    /// The TIMESTAMP at which the row's partition starts.
    PartitionTime,
}

/// Each input row, once for each element of its array: the input's columns, the element, the offset.
#[derive(Clone, Debug, PartialEq)]
pub struct Unnest {
    pub input: Plan,
    pub array: Expr,
    pub element: Column,
    pub offset: Option<Column>,
    /// The ON clause, over all of the above.
    pub conditions: Vec<Expr>,
    /// LEFT JOIN: a row that is left with no element stays, with NULLs.
    pub outer: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Plan,
    /// May name columns of `left`, in an inner or left join, until decorrelation.
    pub right: Plan,
    /// Two rows match if their keys are equal and then all `conditions` hold.
    pub keys: Vec<JoinKey>,
    pub conditions: Vec<Expr>,
    /// The input that is held in memory.
    pub build: Side,
    /// Keeps an enclosing subquery out of its batch, where a long constant input would be repeated.
    pub is_unbatched: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// The left rows, and a BOOL, never NULL, that says whether each has a match.
    Mark(Column),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// Expressions of one type, each over its own input. Each runs on all of that input's rows.
#[derive(Clone, Debug, PartialEq)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    /// `IS NOT DISTINCT FROM` and not `=`: NULL matches NULL, and NaN matches NaN.
    pub nulls_match: bool,
}

/// The keys, then the aggregates, all new columns. Without keys there is exactly one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub input: Plan,
    pub keys: Vec<(Column, Expr)>,
    pub aggregates: Vec<(Column, AggregateCall)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

/// UNION DISTINCT is an `Aggregate` over `UnionAll`. The other two become joins, unless they run in a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    UnionAll,
    IntersectDistinct,
    ExceptDistinct,
}
