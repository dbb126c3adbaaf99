//! Decorrelates by pulling the conditions that name outer columns up to the join.
//!
//! An equality passes an aggregate, window or limit by becoming one of its keys. The operators that
//! a condition passes see more rows than before, so their expressions and calls must be unable to fail.

use collet_plan::{ColumnSet, Expr, JoinKind, Plan};

use super::Decorrelator;
use super::order::pass_through;
use crate::exprs::{conjuncts, inner_sides, into_column, mentions};

impl Decorrelator<'_> {
    /// The conditions taken out of `plan`. On `None` the plan is spoilt.
    pub(super) fn pull(&mut self, plan: &mut Plan, outer: &ColumnSet) -> Option<Vec<Expr>> {
        let is_correlated = |plan: &Plan| !plan.free_columns().is_disjoint(outer);
        if !is_correlated(plan) {
            return Some(Vec::new());
        }
        match plan {
            Plan::Filter { input, conditions } => {
                let mut pulled = self.pull(input, outer)?;
                let kept = keep_uncorrelated(std::mem::take(conditions), &mut pulled, outer);
                *plan = input.take().filter(kept);
                return Some(pulled);
            }
            Plan::Join(join) if join.kind == JoinKind::Inner => {
                let mut pulled = self.pull(&mut join.left, outer)?;
                pulled.extend(self.pull(&mut join.right, outer)?);
                let conditions = std::mem::take(&mut join.conditions);
                join.conditions = keep_uncorrelated(conditions, &mut pulled, outer);
                return Some(pulled);
            }
            _ => {}
        }
        if plan.has_failing_call()
            || plan.exprs().into_iter().any(|expr| expr.can_fail() || mentions(expr, outer))
        {
            return None;
        }
        match plan {
            Plan::Sort { input, .. } => self.pull(input, outer),
            Plan::Unnest(unnest) => self.pull(&mut unnest.input, outer),
            Plan::With { definition, body, .. } if !is_correlated(definition) => {
                self.pull(body, outer)
            }
            Plan::Join(join)
                if !matches!(join.kind, JoinKind::Right | JoinKind::Full)
                    && !is_correlated(&join.right) =>
            {
                self.pull(&mut join.left, outer)
            }
            Plan::Project { input, columns } => {
                let pulled = self.pull(input, outer)?;
                pass_through(input, columns, pulled.iter());
                Some(pulled)
            }
            Plan::Aggregate(aggregate) if !aggregate.keys.is_empty() => {
                let mut pulled = self.pull(&mut aggregate.input, outer)?;
                let keys = inner_sides(&mut pulled, &aggregate.input.column_ids(), outer)?;
                aggregate
                    .keys
                    .extend(keys.into_iter().map(|key| into_column(key, "key", self.ids)));
                Some(pulled)
            }
            Plan::Window(window) => {
                let mut pulled = self.pull(&mut window.input, outer)?;
                let keys = inner_sides(&mut pulled, &window.input.column_ids(), outer)?;
                window.partition.extend(keys.into_iter().map(|key| key.clone()));
                Some(pulled)
            }
            Plan::Limit { input, offset, count } => {
                let order = self.expose_order(input);
                let mut pulled = self.pull(input, outer)?;
                let keys = inner_sides(&mut pulled, &input.column_ids(), outer)?;
                let partition = keys.into_iter().map(|key| key.clone()).collect();
                *plan = self.limit_each(input.take(), partition, order, (*offset, *count)).ok()?;
                Some(pulled)
            }
            _ => None,
        }
    }
}

/// Moves into `pulled` the conditions that are correlated, or could fail without those before them.
fn keep_uncorrelated(
    conditions: Vec<Expr>,
    pulled: &mut Vec<Expr>,
    outer: &ColumnSet,
) -> Vec<Expr> {
    let mut kept = Vec::new();
    for condition in conjuncts(conditions) {
        if mentions(&condition, outer) || (!pulled.is_empty() && condition.can_fail()) {
            pulled.push(condition);
        } else {
            kept.push(condition);
        }
    }
    kept
}
