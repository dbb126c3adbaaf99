//! Puts the values of a joined row of constants in the place of its columns, so that they can
//! filter scans: `WHERE day >= (SELECT start FROM parameters)`.

use collet_plan::{Expr, JoinKind, Plan, Query};

use crate::exprs::{Substitution, substitute};
use crate::visit::has_join;

pub fn propagate(query: &mut Query) -> bool {
    let mut is_changed = false;
    if has_join(&query.plan) {
        constants(&mut query.plan, &mut is_changed);
    }
    is_changed
}

/// The columns of a plan that is one row of literals.
fn constant_row(plan: &Plan) -> Option<Substitution> {
    let entries: Vec<_> = match plan {
        Plan::Project { input, columns } if **input == Plan::single_row() => {
            columns.iter().map(|(column, value)| (column, value)).collect()
        }
        Plan::Values { columns, rows } if rows.len() == 1 => columns.iter().zip(&rows[0]).collect(),
        _ => return None,
    };
    let literal = |value: &Expr| value.as_literal().map(|_| value.clone());
    entries.into_iter().map(|(column, value)| Some((column.id, literal(value)?))).collect()
}

/// Rewrites `plan`, and returns those of its columns that come from such rows.
fn constants(plan: &mut Plan, is_changed: &mut bool) -> Substitution {
    if let Some(row) = constant_row(plan) {
        return row;
    }
    let inputs = plan.inputs_mut().into_iter().map(|input| constants(input, is_changed));
    let inputs: Vec<_> = inputs.collect();
    let mut known: Substitution =
        inputs.iter().flatten().map(|(id, it)| (*id, it.clone())).collect();
    if known.is_empty() {
        return known;
    }
    let readers = match plan {
        Plan::Filter { .. } | Plan::Join(_) => plan.exprs_mut(),
        Plan::Project { columns, .. } => {
            let computed = columns.iter_mut().filter(|(own, it)| it.as_column() != Some(own.id));
            computed.map(|(_, value)| value).collect()
        }
        _ => return Substitution::new(),
    };
    for reader in readers {
        *is_changed |= reader.free_columns().iter().any(|id| known.contains_key(id));
        substitute(reader, &known);
    }
    if let Plan::Join(join) = plan {
        let always_matches = join.conditions.is_empty() && constant_row(&join.right).is_some();
        if join.kind == JoinKind::Left && always_matches {
            join.kind = JoinKind::Inner;
        }
        match join.kind {
            JoinKind::Inner => {}
            JoinKind::Right | JoinKind::Full => known.clear(),
            _ => known.retain(|id, _| inputs[0].contains_key(id)),
        }
    }
    known
}
