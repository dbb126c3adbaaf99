//! Makes a join of a subquery that looks up each outer row in a long constant list.
//!
//! In its batch, `EXISTS(SELECT 1 FROM UNNEST(list) e WHERE e = t.k)` would pair every row with
//! every element. A subquery that holds a join is decorrelated instead, and the list is hashed.

use collet_plan::{Expr, JoinKind, Plan, Query};

use crate::exprs::{as_equality, conjuncts, mentions};
use crate::{estimate_rows, visit};

/// A shorter list is searched sooner than a join is set up.
const MIN_ROWS: f64 = 32.0;

pub fn to_joins(query: &mut Query) {
    visit::nested_operators(&mut query.plan, &mut |operator| {
        if let Plan::Filter { input, conditions } = operator
            && input.runs_in_batch()
            && conjuncts(conditions.clone()).iter().any(|test| is_lookup(test, input))
            && input.free_columns().is_empty()
            && !input.is_volatile()
            && estimate_rows(input) >= MIN_ROWS
        {
            **input = input.take().join(JoinKind::Inner, Plan::single_row(), Vec::new());
        }
    });
}

/// Whether `condition` equates something of `list` with something of an enclosing query.
fn is_lookup(condition: &Expr, list: &Plan) -> bool {
    let Some((left, right, _)) = as_equality(condition) else { return false };
    let own = list.column_ids();
    let is_outer = |side: &Expr| !mentions(side, &own) && !side.free_columns().is_empty();
    mentions(left, &own) && is_outer(right) || mentions(right, &own) && is_outer(left)
}
