//! Moves limits down, to meet a sort and to stop inputs early.

use collet_plan::{JoinKind, Plan, Query};

use crate::visit;

pub fn push(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |plan| {
        if let Plan::Limit { input, offset, count } = plan {
            *plan = limited(input.take(), *offset, *count);
        }
    });
}

fn limited(mut plan: Plan, offset: u64, count: u64) -> Plan {
    let cap = |input: &mut Plan| *input = limited(input.take(), 0, offset.saturating_add(count));
    match &mut plan {
        Plan::Project { input, .. } | Plan::With { body: input, .. } => {
            **input = limited(input.take(), offset, count);
            return plan;
        }
        Plan::Limit { offset: skipped, count: kept, .. } => {
            *skipped = skipped.saturating_add(offset);
            *kept = kept.saturating_sub(offset).min(count);
            return plan;
        }
        Plan::SetOperation { inputs, .. } => inputs.iter_mut().for_each(|(input, _)| cap(input)),
        // Each left row gives at least one row.
        Plan::Join(join) if matches!(join.kind, JoinKind::Left | JoinKind::Mark(_)) => {
            cap(&mut join.left);
        }
        _ => {}
    }
    Plan::Limit { input: Box::new(plan), offset, count }
}
