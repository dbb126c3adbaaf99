//! Makes a join of a subquery that searches or joins a long constant list.
//!
//! In its batch, `EXISTS(SELECT 1 FROM UNNEST(list) e WHERE e = t.k)` would compute and hash the
//! list again for each batch of `t`. Once the subquery is decorrelated, that happens once.

use collet_plan::{Expr, ExprKind, JoinKind, Plan, Query};

use crate::exprs::{as_equality, conjuncts, mentions};
use crate::{estimate_rows, visit};

/// A shorter list is searched sooner than a join is set up.
const MIN_ROWS: f64 = 32.0;

pub fn to_joins(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |operator| {
        visit::own_parts(operator, &mut |part| {
            if let ExprKind::Subquery(subquery) = &mut part.kind {
                visit::operators(&mut subquery.plan, &mut unbatch);
            }
        });
    });
}

fn unbatch(operator: &mut Plan) {
    let list = match operator {
        Plan::Join(join) => {
            join.is_unbatched |= is_long_list(&join.left) || is_long_list(&join.right);
            return;
        }
        Plan::With { definition, .. } => definition,
        Plan::Filter { input, conditions } => {
            if !conjuncts(conditions.clone()).iter().any(|test| is_lookup(test, input)) {
                return;
            }
            input
        }
        _ => return,
    };
    if is_long_list(list) {
        **list = list.take().join(JoinKind::Inner, Plan::single_row(), Vec::new());
        unbatch(list);
    }
}

fn is_long_list(plan: &Plan) -> bool {
    plan.runs_in_batch()
        && plan.free_columns().is_empty()
        && !plan.is_volatile()
        && estimate_rows(plan) >= MIN_ROWS
}

/// Whether `condition` equates something of `list` with something of an enclosing query.
fn is_lookup(condition: &Expr, list: &Plan) -> bool {
    let Some((left, right, _)) = as_equality(condition) else { return false };
    let own = list.column_ids();
    let is_outer = |side: &Expr| !mentions(side, &own) && !side.free_columns().is_empty();
    mentions(left, &own) && is_outer(right) || mentions(right, &own) && is_outer(left)
}
