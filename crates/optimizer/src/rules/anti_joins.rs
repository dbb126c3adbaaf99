//! Turns `LEFT JOIN r ON ... WHERE r.key IS NULL` into an anti join, which pairs no rows.

use collet_plan::{Expr, ExprKind, Join, JoinKind, Plan, Query};

use crate::facts::{never_null, null_rejected};
use crate::rename::{refresh, rename};
use crate::visit;

pub fn from_left_joins(query: &mut Query) -> bool {
    let mut is_changed = false;
    visit::operators(&mut query.plan, &mut |plan| {
        let Plan::Filter { input, conditions } = plan else { return };
        let Plan::Join(join) = &mut **input else { return };
        let Some(at) = conditions.iter().position(|test| keeps_unmatched(test, join)) else {
            return;
        };
        conditions.remove(at);
        let nulls = join.right.columns().into_iter().map(|own| (own.clone(), Expr::null(own.ty)));
        let nulls = nulls.collect();
        let renaming = refresh(&mut join.right, &mut query.ids);
        join.kind = JoinKind::Anti;
        rename(input, |id| renaming.get(&id));
        *plan = input.take().extend(nulls).filter(std::mem::take(conditions));
        is_changed = true;
    });
    is_changed
}

/// Whether `condition` holds for just the rows that the join pads.
fn keeps_unmatched(condition: &Expr, join: &Join) -> bool {
    let (ExprKind::IsNull(tested), JoinKind::Left) = (&condition.kind, &join.kind) else {
        return false;
    };
    tested.as_column().is_some_and(|id| {
        join.right.column_ids().contains(&id)
            && (null_rejected(&join.conditions).contains(&id) || never_null(tested, &join.right))
    })
}
