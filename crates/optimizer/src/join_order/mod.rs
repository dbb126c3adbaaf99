//! Chooses the order of joins and the side that each holds in memory.
//!
//! A run of adjacent joins becomes a `graph`, `search` finds the cheapest tree over it, and
//! `assemble` turns that into operators again.

mod assemble;
mod graph;
mod search;

use collet_plan::{Plan, Query, Side};

use crate::estimate::{Estimate, Estimator};
use crate::visit::has_join;
use graph::Graph;

/// An input this small costs nothing to hold. Holding the right one keeps the left rows in order.
const SMALL_ROWS: f64 = 1024.0;

pub fn order_joins(query: &mut Query) {
    if has_join(&query.plan) {
        order(&mut Estimator::default(), &mut query.plan);
    }
}

fn order(estimator: &mut Estimator, plan: &mut Plan) -> Estimate {
    if !graph::can_reorder(plan) {
        let inputs = estimator.map_inputs(plan, &mut order);
        if let (Plan::Join(join), [left, right]) = (&mut *plan, inputs.as_slice()) {
            join.build = build_side(left.rows, right.rows);
        }
        return estimator.combine(plan, inputs);
    }
    let (graph, mut inputs) = Graph::gather(plan.take(), &mut |input| order(estimator, input));
    let tree = search::cheapest_tree(&graph);
    let (assembled, estimate) = assemble::assemble(&graph, &mut inputs, &tree, estimator);
    *plan = assembled;
    estimate
}

pub fn build_side(left_rows: f64, right_rows: f64) -> Side {
    if right_rows > left_rows.max(SMALL_ROWS) { Side::Left } else { Side::Right }
}
