//! The queries of `WITH RECURSIVE`, and where one may read itself.

use collet_plan::{Expr, ExprKind, JoinKind, Plan, SetOperator, SharedId};
use collet_syntax::Span;
use collet_syntax::ast::{self, PipeKind, QueryBody, SetKind};
use collet_types::Result;
use itertools::Itertools;

use super::Rows;
use super::set_operation::{Matching, SetInput, columns_of};
use super::with::{Shared, State};
use crate::analyzer::Analyzer;
use crate::error::bail;

const NOT_A_UNION: &str =
    "Recursive query does not have the form <non-recursive-term> UNION ALL <recursive-term>";
const IN_BASE_TERM: &str = "Recursive reference is not allowed in non-recursive UNION term";

impl Analyzer<'_> {
    /// The query of the `WITH` name at `index`, which may or may not read itself.
    pub(super) fn recursive_query(&mut self, index: usize, query: &ast::Query) -> Result<Rows> {
        self.ctes[index].state = State::Closed(NOT_A_UNION);
        let is_bare = query.order_by.is_empty() && query.limit.is_none() && query.pipes.is_empty();
        self.with_ctes(query.with.as_ref(), |this| match &query.body {
            QueryBody::Nested(inner) if is_bare => this.recursive_query(index, inner),
            QueryBody::SetOperation { op, inputs } if is_bare && op.kind == SetKind::Union => {
                this.recursive_union(index, op, inputs)
            }
            _ => match piped_union(query) {
                Some((op, terms)) => this.recursive_union(index, op, &terms),
                None => this.query_after_with(query, None).map(|table| this.rows_of(table)),
            },
        })
    }

    fn recursive_union(
        &mut self,
        index: usize,
        op: &ast::SetOperator,
        terms: &[ast::Query],
    ) -> Result<Rows> {
        let (first_terms, last_term) = terms.split_at(terms.len() - 1);
        self.ctes[index].state = State::Closed(IN_BASE_TERM);
        let mut inputs = self.set_inputs(first_terms, None)?;
        let matching = Matching::new(op, &inputs.iter().collect_vec())?;
        let types = matching.types(op, op.span)?;
        let table = Shared {
            id: self.ids.shared(),
            outputs: self.new_outputs(&matching.names, &types),
            is_value_table: inputs[0].rows.is_value_table,
        };
        self.ctes[index].state = State::Recursing { table: table.clone(), is_read: false };
        let step = SetInput { rows: self.query(&last_term[0], None)?, span: last_term[0].span };
        if matches!(self.ctes[index].state, State::Recursing { is_read: false, .. }) {
            inputs.push(step);
            return self.set_operation(op, inputs);
        }
        if !op.all {
            bail!(op.span, "Only UNION ALL is allowed in a recursive query");
        }
        let Shared { id, outputs, is_value_table } = table;
        if !check_step(&step.rows.plan, id, step.span)? {
            bail!(step.span, "Queries of WITH RECURSIVE cannot refer to each other in a cycle");
        }
        let base = match inputs.len() {
            1 if op.by_name.is_none() => inputs.remove(0),
            _ => SetInput { rows: self.set_operation(op, inputs)?, span: op.span },
        };
        let step_values = Matching::new(op, &[&base, &step])?.values.pop().unwrap_or_default();
        if step_values.len() != types.len() {
            bail!(step.span, "The recursive term must have the columns of the non-recursive term");
        }
        for ((value, ty), position) in step_values.iter().zip(&types).zip(1..) {
            if !value.coerces_to(ty) {
                bail!(
                    step.span,
                    "Cannot coerce column {position} of recursive term ({}) to column type in \
                     non-recursive term ({ty})",
                    value.ty()
                );
            }
        }
        let step = Box::new(self.conform_input(step.rows.plan, step_values, &types)?);
        let base = Box::new(base.rows.into_input());
        let plan = Plan::Recursive { id, base, step, columns: columns_of(&outputs) };
        Ok(Rows { plan, outputs, is_value_table })
    }
}

/// The operator and terms of a query that ends in `|> UNION (step)`, unless `|> WITH` spans them.
fn piped_union(query: &ast::Query) -> Option<(&ast::SetOperator, [ast::Query; 2])> {
    let (last, pipes) = query.pipes.split_last()?;
    let PipeKind::SetOperation { op, inputs } = &last.kind else { return None };
    let [step] = inputs.as_slice() else { return None };
    if op.kind != SetKind::Union || pipes.iter().any(|pipe| matches!(pipe.kind, PipeKind::With(_)))
    {
        return None;
    }
    let first = ast::Query { with: None, pipes: pipes.to_vec(), ..query.clone() };
    Some((op, [first, step.clone()]))
}

fn reads(plan: &Plan, id: SharedId) -> bool {
    matches!(plan, Plan::Shared { id: read, .. } if *read == id)
        || plan.inputs().into_iter().any(|input| reads(input, id))
}

/// Returns whether `plan` reads the previous round, and fails if it does under an operator whose
/// result on one round is no part of its result on all of them.
fn check_step(plan: &Plan, id: SharedId, span: Span) -> Result<bool> {
    let in_subquery =
        |expr: &Expr| matches!(&expr.kind, ExprKind::Subquery(inner) if reads(&inner.plan, id));
    if plan.exprs().into_iter().any(|expr| expr.any(&in_subquery)) {
        bail!(span, "A recursive reference from inside an expression subquery is not allowed");
    }
    let inputs = plan.inputs().into_iter().map(|input| check_step(input, id, span));
    let Some(side) = inputs.collect::<Result<Vec<bool>>>()?.into_iter().position(|reads| reads)
    else {
        return Ok(matches!(plan, Plan::Shared { id: read, .. } if *read == id));
    };
    let obstacle = match plan {
        Plan::Aggregate(_) => "contain DISTINCT, GROUP BY, or any aggregate function",
        Plan::Window(_) => "contain an analytic function",
        Plan::Sort { .. } => "contain an ORDER BY clause",
        Plan::Limit { .. } => "use a LIMIT clause",
        Plan::SetOperation { operator, .. } if *operator != SetOperator::UnionAll => {
            "be an operand of INTERSECT or EXCEPT"
        }
        Plan::Recursive { .. } => "be part of an inner recursive query",
        Plan::With { .. } if side == 0 => "be an entry of an inner WITH clause",
        Plan::Join(join) => match (&join.kind, side) {
            (JoinKind::Full, _) => "be an operand of a FULL JOIN",
            (JoinKind::Left, 1) => "be the right operand of a LEFT JOIN",
            (JoinKind::Right, 0) => "be the left operand of a RIGHT JOIN",
            _ => return Ok(true),
        },
        _ => return Ok(true),
    };
    bail!(span, "A subquery containing a recursive reference must not {obstacle}")
}
