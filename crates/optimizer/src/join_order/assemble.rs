//! Turns a tree over a join graph into operators.

use collet_plan::{JoinKind, Plan};

use super::build_side;
use super::graph::Graph;
use super::search::Tree;
use crate::estimate::{Estimate, Estimator};
use crate::exprs::equals;

pub fn assemble(
    graph: &Graph,
    relations: &mut [(Plan, Estimate)],
    tree: &Tree,
    estimator: &Estimator,
) -> (Plan, Estimate) {
    let Some([left, right]) = tree.inputs.as_deref() else {
        let (plan, estimate) = &mut relations[tree.set.ilog2() as usize];
        return (plan.take(), std::mem::take(estimate));
    };
    let predicates = graph.predicates_between(left.set, right.set).map(|p| p.expr.clone());
    let (kind, conditions, filter) = match graph.attachment(right.set) {
        Some(attached) => {
            (attached.kind.clone(), attached.conditions.clone(), predicates.collect())
        }
        None => {
            let keys = graph.keys_between(left.set, right.set).into_iter();
            let keys = keys.map(|(left, right)| equals(left.column.clone(), right.column.clone()));
            (JoinKind::Inner, keys.chain(predicates).collect(), Vec::new())
        }
    };
    let (left_plan, left_estimate) = assemble(graph, relations, left, estimator);
    let (right_plan, right_estimate) = assemble(graph, relations, right, estimator);
    let mut plan = left_plan.join(kind, right_plan, conditions);
    if let Plan::Join(join) = &mut plan {
        join.build = build_side(left.rows, right.rows);
    }
    let estimate = estimator.combine(&plan, vec![left_estimate, right_estimate]);
    (plan.filter(filter), Estimate { rows: tree.rows, ..estimate })
}
