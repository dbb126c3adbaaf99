//! The typed relational tree, with its validator and printer.
//!
//! Invariant: a column id is defined once in a query, and operators name columns by id alone.
//! Invariant: every coercion is an explicit cast, so operands already have the types that their
//! operator takes.

mod aggregate;
mod build;
mod column;
mod expr;
mod fingerprint;
mod plan;
mod print;
mod properties;
mod table;
mod validate;
mod walk;
mod window;

pub use aggregate::{AggregateCall, Having};
pub use column::{Column, ColumnId, ColumnSet, IdGenerator, SharedId, SharedSet};
pub use expr::{Expr, ExprKind, Subquery, SubqueryKind};
pub use plan::{
    Aggregate, Join, JoinKey, JoinKind, OutputColumn, Plan, Query, Scan, ScanSource, SetOperator,
    Side, SortKey, Unnest,
};
pub use print::Printer;
pub use table::{ColumnStatistics, Table};
pub use validate::validate;
pub use window::{Frame, FrameBound, FrameUnit, Window, WindowCall};
