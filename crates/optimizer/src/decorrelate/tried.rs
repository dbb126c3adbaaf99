//! Lets `IFERROR` catch the errors of a subquery that becomes a join.
//!
//! An operator that fails ends the query. So the subquery's expressions give NULL instead, further
//! joins look for a row on which each would have failed, and the error is raised in the subquery's
//! own place. An aggregate function's own error is caught only if `defer_overflows` moved it.

use collet_plan::{Expr, JoinKind, Plan, SharedId, Subquery, SubqueryKind};
use collet_types::{Result, Type};

use super::Decorrelator;
use super::lift::{Place, is};
use crate::exprs::{attempt, take};
use crate::rename::refresh;
use crate::rules::shared::with_definitions;

/// `ISERROR(expr)`.
pub fn fails(expr: &Expr) -> Expr {
    attempt(Expr::and(vec![expr.clone().null_test(), Expr::bool(false)]), Expr::bool(true))
}

impl Decorrelator<'_> {
    /// Stops the subquery from failing, and returns tests for the outer rows on which it would have.
    pub(super) fn defuse(
        &mut self,
        subquery: &mut Subquery,
        outer: &mut Plan,
        place: &Place,
    ) -> Result<Vec<Expr>> {
        let mut failed = Vec::new();
        if let SubqueryKind::In(needle) = &mut subquery.kind {
            self.lift(needle, outer, place)?;
            if needle.can_fail() && !needle.is_volatile() {
                failed.push(fails(needle));
                null_on_error(needle);
            }
        }
        if subquery.plan.is_volatile() {
            return Ok(failed);
        }
        let columns = subquery.plan.columns().iter().map(|c| c.passed_through()).collect();
        self.plan(&mut subquery.plan)?;
        let mut searches = Vec::new();
        self.defuse_plan(&mut subquery.plan, &mut Vec::new(), &mut searches);
        subquery.plan = subquery.plan.take().project(columns);
        for mut search in searches {
            refresh(&mut search, self.ids);
            let mark = self.ids.column("failed", Type::Bool);
            failed.push(Expr::column(&mark));
            self.correlate(outer, search, place.guard())?.join_to(outer, JoinKind::Mark(mark));
        }
        Ok(failed)
    }

    fn defuse_plan(
        &mut self,
        plan: &mut Plan,
        enclosing: &mut Vec<(SharedId, Plan)>,
        searches: &mut Vec<Plan>,
    ) {
        let can_fail = plan.exprs().into_iter().any(Expr::can_fail);
        match plan {
            Plan::With { id, definition, body } => {
                self.defuse_plan(definition, enclosing, searches);
                enclosing.push((*id, (**definition).clone()));
                self.defuse_plan(body, enclosing, searches);
                enclosing.pop();
            }
            Plan::Values { columns, rows } if can_fail => {
                *plan = self.values_as_projections(std::mem::take(columns), std::mem::take(rows));
                return self.defuse_plan(plan, enclosing, searches);
            }
            Plan::Recursive { .. } => {}
            _ => {
                for input in plan.inputs_mut() {
                    self.defuse_plan(input, enclosing, searches);
                }
            }
        }
        if can_fail {
            let found = failing_rows(plan).into_iter();
            searches.extend(found.map(|rows| with_definitions(rows, enclosing.clone())));
            plan.exprs_mut().into_iter().for_each(null_on_error);
        }
    }
}

fn null_on_error(expr: &mut Expr) {
    if expr.can_fail() {
        let null = Expr::null(expr.ty.clone());
        *expr = attempt(take(expr), null);
    }
}

/// Plans for the rows on which one of the operator's expressions fails.
fn failing_rows(operator: &Plan) -> Vec<Plan> {
    match operator.clone() {
        Plan::Filter { input, conditions } => vec![input.filter(until_failure(conditions))],
        Plan::Join(join) => {
            vec![join.left.join(JoinKind::Inner, join.right, until_failure(join.conditions))]
        }
        Plan::Unnest(mut unnest) => {
            let on_array = unnest.input.clone().filter(vec![fails(&unnest.array)]);
            null_on_error(&mut unnest.array);
            unnest.outer = false;
            let conditions = until_failure(std::mem::take(&mut unnest.conditions));
            vec![on_array, Plan::Unnest(unnest).filter(conditions)]
        }
        Plan::Aggregate(aggregate) => {
            let mut tests: Vec<_> = aggregate.keys.iter().map(|(_, key)| fails(key)).collect();
            for (_, call) in &aggregate.aggregates {
                let reached = call.filter.iter().map(|filter| is(filter, true));
                let any = Expr::or(call.exprs().into_iter().map(fails).collect());
                tests.push(attempt(Expr::and(reached.chain([any]).collect()), Expr::bool(true)));
            }
            vec![aggregate.input.filter(vec![Expr::or(tests)])]
        }
        mut other => {
            let any = Expr::or(operator.exprs().into_iter().map(fails).collect());
            other
                .inputs_mut()
                .into_iter()
                .map(|input| input.take().filter(vec![any.clone()]))
                .collect()
        }
    }
}

/// Conditions for the rows on which these, run in order, fail.
fn until_failure(mut conditions: Vec<Expr>) -> Vec<Expr> {
    let harmless = conditions.iter().take_while(|condition| !condition.can_fail()).count();
    let rest = conditions.drain(harmless..).map(|condition| is(&condition, true)).collect();
    conditions.push(fails(&Expr::and(rest)));
    conditions
}
