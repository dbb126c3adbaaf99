//! Queries: the choice among their kinds, and the rows that one gives.

mod block;
mod from;
mod group;
mod grouping_sets;
mod join;
mod order;
mod pivot;
mod recursive;
mod select;
mod select_list;
mod set_operation;
mod table;
mod table_function;
mod unpivot;
mod with;

use collet_plan::{Column, ColumnId, Expr, Plan};
use collet_syntax::Span;
use collet_syntax::ast::{self, QueryBody};
use collet_types::Result;

pub use block::{Block, Over};
pub use from::unnest;
pub use group::Grouping;
pub use with::Cte;

use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::not_implemented;
use crate::scope::Scope;

/// A query's result. `plan` has exactly the columns of `outputs`, in order.
pub struct Rows {
    pub plan: Plan,
    pub outputs: Vec<Output>,
    /// Whether each row is one value without a name.
    pub is_value_table: bool,
}

#[derive(Clone)]
pub struct Output {
    pub name: Option<String>,
    pub column: Column,
    /// The literal that every row holds, which set operations and `INSERT` may still coerce.
    pub literal: Option<Operand>,
}

impl Rows {
    pub fn new(plan: Plan, outputs: Vec<Output>) -> Self {
        Self { plan, outputs, is_value_table: false }
    }

    fn into_input(self) -> (Plan, Vec<ColumnId>) {
        (self.plan, self.outputs.iter().map(|output| output.column.id).collect())
    }
}

impl Output {
    pub fn new(name: Option<String>, column: Column) -> Self {
        Self { name, column, literal: None }
    }

    pub fn operand(&self, span: Span) -> Operand {
        self.literal.clone().unwrap_or_else(|| Operand::computed(Expr::column(&self.column), span))
    }
}

impl Analyzer<'_> {
    /// `outer` holds the names of enclosing queries that it may use.
    pub fn query(&mut self, query: &ast::Query, outer: Option<&Scope>) -> Result<Rows> {
        self.with_ctes(query.with.as_ref(), |this| this.query_after_with(query, outer))
    }

    fn query_after_with(&mut self, query: &ast::Query, outer: Option<&Scope>) -> Result<Rows> {
        if let Some(pipe) = query.pipes.first() {
            return Err(not_implemented(pipe.span, "pipe syntax"));
        }
        let rows = match &query.body {
            QueryBody::Select(select) => return self.select(select, query, outer),
            QueryBody::Nested(inner) => self.query(inner, outer)?,
            QueryBody::SetOperation { op, inputs } => {
                let inputs = self.set_inputs(inputs, outer)?;
                self.set_operation(op, inputs)?
            }
            QueryBody::From(item) => {
                let source = self.source(item, outer)?;
                let columns = source.names.columns.into_iter();
                self.project(source.plan, columns.map(|column| (column.name, column.expr)))
            }
        };
        self.order_and_limit(rows, query, outer)
    }

    /// Rows of new columns, computed from those of `plan`.
    pub fn project(
        &mut self,
        plan: Plan,
        columns: impl IntoIterator<Item = (Option<String>, Expr)>,
    ) -> Rows {
        let (mut outputs, mut computed) = (Vec::new(), Vec::new());
        for (name, expr) in columns {
            let column = self.ids.column(name.as_deref().unwrap_or("expr"), expr.ty.clone());
            outputs.push(Output::new(name, column.clone()));
            computed.push((column, expr));
        }
        Rows::new(plan.project(computed), outputs)
    }
}
