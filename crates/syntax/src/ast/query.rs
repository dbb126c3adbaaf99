//! Queries: `WITH`, `SELECT`, set operations and pipe operators.

use super::{
    Aliased, Expr, FromItem, Ident, Join, OrderItem, SortOrder, TableFunction, TableOperator,
    WindowSpec,
};
use crate::Span;

/// The parts apply in the order of the fields; `with` is in scope for all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Option<With>,
    pub body: QueryBody,
    pub order_by: Vec<OrderItem>,
    pub limit: Option<Box<Limit>>,
    pub pipes: Vec<Pipe>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    Select(Box<Select>),
    /// `(query)`
    Nested(Box<Query>),
    /// Two or more inputs, each a `Select` or `Nested` body with no other part.
    SetOperation {
        op: SetOperator,
        inputs: Vec<Query>,
    },
    /// A query that starts with `FROM`.
    From(Box<FromItem>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct With {
    pub recursive: bool,
    pub ctes: Vec<Cte>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cte {
    pub name: Ident,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub count: Expr,
    pub offset: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperator {
    pub kind: SetKind,
    /// `ALL`, as against `DISTINCT`.
    pub all: bool,
    pub by_name: Option<ByName>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    Union,
    Intersect,
    Except,
}

/// `BY NAME` or `CORRESPONDING`.
#[derive(Clone, Debug, PartialEq)]
pub struct ByName {
    /// With the default filled in: `Strict` for `BY NAME`, `Inner` for `CORRESPONDING`.
    pub mode: ByNameMode,
    /// The list after `ON` or `BY`; empty without one.
    pub columns: Vec<Ident>,
    /// Which spelling was used, for messages.
    pub corresponding: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByNameMode {
    Strict,
    Inner,
    Left,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub distinct: bool,
    pub select_as: Option<SelectAs>,
    pub items: Vec<SelectItem>,
    pub from: Option<FromItem>,
    pub filter: Option<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub windows: Vec<NamedWindow>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectAs {
    Struct,
    Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SelectItem {
    Expr(Aliased),
    Star(Star),
}

/// `[expr.]* [EXCEPT (...)] [REPLACE (...)]`
#[derive(Clone, Debug, PartialEq)]
pub struct Star {
    pub expr: Option<Expr>,
    pub except: Vec<Ident>,
    pub replace: Vec<(Ident, Expr)>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedWindow {
    pub name: Ident,
    pub spec: WindowSpec,
}

/// `GROUP BY ALL` has no items.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupBy {
    pub all: bool,
    /// `GROUP AND ORDER BY`, only in `|> AGGREGATE`.
    pub and_order: bool,
    pub items: Vec<GroupItem>,
    pub span: Span,
}

impl GroupBy {
    /// Whether it has `ROLLUP`, `CUBE` or `GROUPING SETS`.
    pub fn has_sets(&self) -> bool {
        !self.items.iter().all(|item| matches!(item, GroupItem::Expr(_) | GroupItem::Empty))
    }
}

/// Inside `ROLLUP`, `CUBE` and `GROUPING SETS`, a list such as `(a, b)` is an `ExprKind::Tuple`.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupItem {
    /// It has an alias or an order only in `|> AGGREGATE`.
    Expr(Box<AggregateItem>),
    /// `()`
    Empty,
    Rollup(Vec<Expr>),
    Cube(Vec<Expr>),
    /// Never nested in itself.
    GroupingSets(Vec<GroupItem>),
}

/// `expr [[AS] alias] [ASC | DESC [NULLS ...]]`
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateItem {
    pub expr: Expr,
    pub alias: Option<Ident>,
    pub order: Option<SortOrder>,
}

/// `|> ...`
#[derive(Clone, Debug, PartialEq)]
pub struct Pipe {
    pub kind: PipeKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PipeKind {
    /// It has only `distinct`, `select_as`, `items` and `windows`.
    Select(Box<Select>),
    Extend {
        items: Vec<SelectItem>,
        windows: Vec<NamedWindow>,
    },
    /// The older spelling of `EXTEND` for window functions.
    Window(Vec<SelectItem>),
    Set(Vec<(Ident, Expr)>),
    Drop(Vec<Ident>),
    /// Pairs of the old name and the new.
    Rename(Vec<(Ident, Ident)>),
    As(Ident),
    Where(Expr),
    Aggregate {
        items: Vec<(SelectItem, Option<SortOrder>)>,
        group_by: Option<GroupBy>,
    },
    Distinct,
    Join(Box<Join>),
    Call {
        function: TableFunction,
        alias: Option<Ident>,
    },
    OrderBy(Vec<OrderItem>),
    Limit(Box<Limit>),
    /// `inputs` are the operands after the piped table.
    SetOperation {
        op: SetOperator,
        inputs: Vec<Query>,
    },
    With(With),
    /// `PIVOT`, `UNPIVOT`, `TABLESAMPLE` or `MATCH_RECOGNIZE`.
    Operator {
        operator: Box<TableOperator>,
        alias: Option<Ident>,
    },
}
