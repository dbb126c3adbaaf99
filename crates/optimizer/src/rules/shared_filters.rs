//! Filters a shared input by what all its readers ask for.
//!
//! If one reads `year = 2023` and the other `year = 2024`, it needs only `year IN (2023, 2024)`.

use collet_plan::{Expr, ExprKind, Plan, Query, SharedId};
use foldhash::HashMap;

use super::{implied, logic};
use crate::exprs::{Substitution, is_harmless, substituted};
use crate::visit;

/// For each reader, its conditions in terms of the definition.
type Readers = HashMap<SharedId, Vec<Vec<Expr>>>;

pub fn add(query: &mut Query) -> bool {
    let (mut readers, mut is_changed) = (Readers::default(), false);
    gather(&query.plan, &[], &mut readers);
    readers.retain(|_, all| all.iter().all(|conditions| !conditions.is_empty()));
    visit::operators(&mut query.plan, &mut |plan| {
        let Plan::With { id, definition, .. } = plan else { return };
        let Some(all) = readers.remove(id) else { return };
        let wanted = Expr::or(all.into_iter().map(logic::and).collect());
        let conditions = implied::on_each_column(&wanted);
        is_changed |= !conditions.is_empty();
        **definition = definition.take().filter(conditions);
    });
    is_changed
}

fn gather(plan: &Plan, above: &[Expr], readers: &mut Readers) {
    match plan {
        Plan::Filter { input, conditions } => gather(input, conditions, readers),
        Plan::Shared { id, .. } if above.is_empty() => {
            readers.entry(*id).or_default().push(Vec::new());
        }
        Plan::Shared { id, columns } => {
            let sources = columns.iter().map(|(column, source)| {
                (column.id, Expr::new(ExprKind::Column(*source), column.ty.clone()))
            });
            let sources: Substitution = sources.collect();
            let harmless = above.iter().filter(|condition| is_harmless(condition));
            let conditions = harmless.map(|condition| substituted(condition, &sources));
            readers.entry(*id).or_default().push(conditions.collect());
        }
        _ => plan.inputs().into_iter().for_each(|input| gather(input, &[], readers)),
    }
}
