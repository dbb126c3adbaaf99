//! Computes a call once, in a projection below, if a projection or aggregate makes it repeatedly.

use collet_plan::{Expr, ExprKind, Plan, Query};

use crate::exprs::{into_column, occurrences, size};
use crate::visit;

/// Each candidate is compared with every part, so only so many are tried.
const MAX_CANDIDATES: usize = 200;

pub fn compute_once(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |operator| {
        let mut common = Vec::new();
        for mut part in repeated_calls(operator) {
            let (column, definition) = into_column(&mut part, "common", &mut query.ids);
            visit::own_parts(operator, &mut |other| {
                if *other == definition {
                    *other = part.clone();
                }
            });
            common.push((column, definition));
        }
        if let Some(input) = operator.inputs_mut().pop() {
            *input = input.take().extend(common);
        }
    });
}

/// The largest repeated calls among those that run on every input row anyway.
fn repeated_calls(operator: &Plan) -> Vec<Expr> {
    let mut unconditional: Vec<&Expr> = match operator {
        Plan::Project { .. } => operator.exprs(),
        Plan::Aggregate(aggregate) => {
            let unfiltered = aggregate.aggregates.iter().filter(|(_, call)| call.filter.is_none());
            let args = unfiltered.flat_map(|(_, call)| &call.args);
            aggregate.keys.iter().map(|(_, key)| key).chain(args).collect()
        }
        _ => return Vec::new(),
    };
    let (all, mut repeated, mut tried) = (operator.exprs(), Vec::new(), 0);
    while let Some(expr) = unconditional.pop().filter(|_| tried < MAX_CANDIDATES) {
        if matches!(expr.kind, ExprKind::Call { .. }) && !expr.is_volatile() {
            tried += 1;
            let uses: usize = all.iter().map(|root| occurrences(root, &|part| part == expr)).sum();
            // A constant that is still a call fails, or is large. Either way it is best left alone.
            if uses > 1 && !expr.free_columns().is_empty() {
                if !repeated.contains(expr) {
                    repeated.push(expr.clone());
                }
                continue;
            }
        }
        let operands = expr.operands();
        let always_run = match expr.kind {
            ExprKind::Try { .. } => 0,
            ExprKind::Call { .. } | ExprKind::Compare { .. } | ExprKind::MakeStruct(_) => {
                operands.len()
            }
            _ => 1,
        };
        unconditional.extend(operands.into_iter().take(always_run));
    }
    // One may lie within another, which must be replaced first.
    repeated.sort_by_cached_key(|call| std::cmp::Reverse(size(call)));
    repeated
}
