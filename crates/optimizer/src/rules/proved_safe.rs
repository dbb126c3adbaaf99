//! Frees the conditions around joins that could fail on other data, but not on the stored data.
//!
//! `l.quantity * l.price > 1000` may overflow, so it would wait for every join below it.

use collet_plan::ExprKind::{Call, Cast};
use collet_plan::{Expr, Plan, Query};

use crate::ranges::Ranges;
use crate::visit;

pub fn mark(query: &mut Query) {
    let can_fail = |plan: &Plan| {
        matches!(plan, Plan::Filter { .. } | Plan::Join(_))
            && plan.exprs().iter().any(|condition| condition.can_fail())
    };
    if visit::has_join(&query.plan) && visit::any_operator(&query.plan, &can_fail) {
        set(&mut query.plan, true);
    }
}

/// The engine's short cuts are for plain calls.
pub fn unmark(query: &mut Query) {
    let is_safe =
        |part: &Expr| matches!(part.kind, Call { safe: true, .. } | Cast { safe: true, .. });
    if query.plan.any_expr(&is_safe) {
        set(&mut query.plan, false);
    }
}

fn set(plan: &mut Plan, as_safe: bool) {
    let mut ranges = Ranges::default();
    ranges.learn(plan);
    visit::operators(plan, &mut |operator| {
        if matches!(operator, Plan::Filter { .. } | Plan::Join(_)) {
            operator.exprs_mut().into_iter().for_each(|expr| ranges.mark(expr, as_safe));
        }
    });
}
