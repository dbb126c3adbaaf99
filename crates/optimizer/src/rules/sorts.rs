//! Drops large sorts whose order the operator above does not keep.
//!
//! SQL promises nothing about the order of a subquery, but people count on it, as in `ARRAY_AGG`
//! over one. A small sort costs little, so it stays.

use collet_plan::{Plan, Query};

use crate::estimate::Estimator;
use crate::visit::any_operator;

const LARGE_ROWS: f64 = 100_000.0;

pub fn drop_unseen(query: &mut Query) {
    if !any_operator(&query.plan, &|plan| matches!(plan, Plan::Sort { .. })) {
        return;
    }
    Estimator::default().rewrite(&mut query.plan, &mut |plan, estimates| {
        if matches!(plan, Plan::Join(_) | Plan::Aggregate(_) | Plan::Window(_) | Plan::Sort { .. })
        {
            let inputs = plan.inputs_mut().into_iter().zip(estimates);
            inputs
                .filter(|(_, estimate)| estimate.rows > LARGE_ROWS)
                .for_each(|(input, _)| unsort(input));
        }
    });
}

fn unsort(plan: &mut Plan) {
    match plan {
        Plan::Sort { input, .. } => *plan = input.take(),
        Plan::Project { input, .. } | Plan::Filter { input, .. } => unsort(input),
        _ => {}
    }
}
