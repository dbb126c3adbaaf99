//! Replaces operators that can give no row, so that `WHERE FALSE` and `LIMIT 0` read nothing.

use collet_plan::{Expr, JoinKind, Plan, Query};
use collet_types::Value;

use crate::visit;

pub fn remove(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |plan| {
        if gives_no_rows(plan) {
            *plan = Plan::Values { columns: plan.columns(), rows: Vec::new() };
        } else if let Plan::SetOperation { inputs, columns, .. } = plan {
            inputs.retain(|(input, _)| !is_empty(input));
            if let [(input, sources)] = inputs.as_mut_slice() {
                let values = super::set_operations::values(input, sources, columns);
                *plan = input.take().project(columns.iter().cloned().zip(values).collect());
            }
        }
    });
}

fn is_empty(plan: &Plan) -> bool {
    matches!(plan, Plan::Values { rows, .. } if rows.is_empty())
}

fn gives_no_rows(plan: &Plan) -> bool {
    let is_false = |c: &Expr| matches!(c.as_literal(), Some(Value::Null | Value::Bool(false)));
    match plan {
        Plan::Limit { count: 0, .. } => true,
        Plan::Filter { input, conditions } => is_empty(input) || conditions.iter().any(is_false),
        Plan::Aggregate(aggregate) => !aggregate.keys.is_empty() && is_empty(&aggregate.input),
        Plan::Join(join) => match join.kind {
            JoinKind::Inner | JoinKind::Semi => is_empty(&join.left) || is_empty(&join.right),
            JoinKind::Right | JoinKind::Full => false,
            _ => is_empty(&join.left),
        },
        Plan::With { body, .. } => is_empty(body),
        Plan::Project { .. }
        | Plan::Unnest(_)
        | Plan::Window(_)
        | Plan::Sort { .. }
        | Plan::Limit { .. }
        | Plan::SetOperation { .. } => plan.inputs().into_iter().all(is_empty),
        Plan::Scan(_) | Plan::Values { .. } | Plan::Shared { .. } | Plan::Recursive { .. } => false,
    }
}
