//! Stops an outer join from padding rows with NULLs when something above it discards those rows.

use collet_plan::{Column, ColumnSet, Expr, JoinKind, Plan, Query};

use crate::facts::{null_rejected, null_sources};

pub fn strengthen(query: &mut Query) {
    visit(&mut query.plan, ColumnSet::new());
}

/// A row with a NULL in any of `rejected` has no effect on the result.
fn visit(plan: &mut Plan, mut rejected: ColumnSet) {
    match plan {
        Plan::Filter { input, conditions } => {
            rejected.extend(null_rejected(conditions));
            visit(input, rejected);
        }
        Plan::Sort { input, .. } => visit(input, rejected),
        Plan::Project { input, columns } => visit(input, sources(columns, &rejected)),
        Plan::Aggregate(aggregate) => {
            visit(&mut aggregate.input, sources(&aggregate.keys, &rejected))
        }
        Plan::Unnest(unnest) => {
            let mut padded = std::iter::once(&unnest.element).chain(&unnest.offset);
            unnest.outer &= !padded.any(|column| rejected.contains(&column.id));
            visit(&mut unnest.input, rejected);
        }
        Plan::Join(join) => {
            let is_required = |input: &Plan| !rejected.is_disjoint(&input.column_ids());
            if join.kind == JoinKind::Full && is_required(&join.left) {
                join.kind = JoinKind::Left;
            }
            join.kind = match &join.kind {
                JoinKind::Full if is_required(&join.right) => JoinKind::Right,
                JoinKind::Left if is_required(&join.right) => JoinKind::Inner,
                JoinKind::Right if is_required(&join.left) => JoinKind::Inner,
                kind => kind.clone(),
            };
            let if_matched = &rejected | &null_rejected(&join.conditions);
            let (left, right) = match join.kind {
                JoinKind::Inner | JoinKind::Semi => (if_matched.clone(), if_matched),
                JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) => (rejected, if_matched),
                JoinKind::Right => (if_matched, rejected),
                JoinKind::Full => (ColumnSet::new(), ColumnSet::new()),
            };
            visit(&mut join.left, left);
            visit(&mut join.right, right);
        }
        _ => plan.inputs_mut().into_iter().for_each(|input| visit(input, ColumnSet::new())),
    }
}

fn sources(columns: &[(Column, Expr)], rejected: &ColumnSet) -> ColumnSet {
    let rejected = columns.iter().filter(|(column, _)| rejected.contains(&column.id));
    rejected.flat_map(|(_, expr)| null_sources(expr)).collect()
}
