//! Puts a `With` definition in the place of its readers if there is only one, or if it is cheap to
//! repeat. Drops those that nobody reads, and moves the rest to the top, out of the joins' way.

use std::collections::HashMap;

use collet_plan::{Column, ColumnId, Expr, ExprKind, IdGenerator, Plan, Query, SharedId};

use crate::exprs::size;
use crate::rename::{Renaming, refresh};
use crate::visit;

/// The most operators and expression nodes that are copied for each reader.
const MAX_CHEAP_SIZE: usize = 200;

pub fn inline(query: &mut Query) {
    inline_if(query, &is_cheap_to_repeat);
}

pub fn is_cheap_to_repeat(plan: &Plan) -> bool {
    cost_to_repeat(plan).is_some_and(|cost| cost <= MAX_CHEAP_SIZE)
}

/// Gives each reader of a definition its own copy, if `may_repeat` allows that.
pub fn inline_if(query: &mut Query, may_repeat: MayRepeat) {
    inline_within(&mut query.plan, &mut query.ids, may_repeat);
}

type MayRepeat<'a> = &'a dyn Fn(&Plan) -> bool;

fn inline_within(plan: &mut Plan, ids: &mut IdGenerator, may_repeat: MayRepeat) {
    let mut definitions = Vec::new();
    detach(plan, &mut definitions, ids, may_repeat);

    let mut reads = HashMap::new();
    count_reads(plan, 1, &mut reads);
    for (id, definition) in definitions.iter().rev() {
        if reads.contains_key(id) {
            count_reads(definition, 1, &mut reads);
        }
    }

    let (mut inlined, mut kept) = (HashMap::new(), Vec::new());
    for (id, mut definition) in definitions {
        let Some(&count) = reads.get(&id) else { continue };
        replace_readers(&mut definition, &mut inlined, ids);
        if count == 1 || may_repeat(&definition) {
            inlined.insert(id, (definition, count));
        } else {
            kept.push((id, definition));
        }
    }
    replace_readers(plan, &mut inlined, ids);
    *plan = with_definitions(plan.take(), kept);
}

/// Puts definitions in scope, each of which may read those before it.
pub fn with_definitions(body: Plan, definitions: Vec<(SharedId, Plan)>) -> Plan {
    definitions.into_iter().rfold(body, |body, (id, definition)| Plan::With {
        id,
        definition: Box::new(definition),
        body: Box::new(body),
    })
}

/// Takes the definitions out, each after those that it reads.
fn detach(
    plan: &mut Plan,
    definitions: &mut Vec<(SharedId, Plan)>,
    ids: &mut IdGenerator,
    may_repeat: MayRepeat,
) {
    while let Plan::With { id, definition, body } = plan {
        detach(definition, definitions, ids, may_repeat);
        definitions.push((*id, definition.take()));
        *plan = body.take();
    }
    match plan {
        // A definition in the step may read the round before, so it has to stay inside.
        Plan::Recursive { base, step, .. } => {
            detach(&mut base.0, definitions, ids, may_repeat);
            inline_within(&mut step.0, ids, may_repeat);
        }
        _ => plan
            .inputs_mut()
            .into_iter()
            .for_each(|input| detach(input, definitions, ids, may_repeat)),
    }
}

fn count_reads(plan: &Plan, weight: usize, reads: &mut HashMap<SharedId, usize>) {
    match plan {
        Plan::Shared { id, .. } => *reads.entry(*id).or_default() += weight,
        Plan::Recursive { base, step, .. } => {
            count_reads(&base.0, weight, reads);
            count_reads(&step.0, 2, reads);
        }
        _ => plan.inputs().into_iter().for_each(|input| count_reads(input, weight, reads)),
    }
}

/// The size of a plan that only scans, filters and projects. Each reader then prunes its own copy.
fn cost_to_repeat(plan: &Plan) -> Option<usize> {
    let is_plain = matches!(
        plan,
        Plan::Scan(_)
            | Plan::Values { .. }
            | Plan::Filter { .. }
            | Plan::Project { .. }
            | Plan::SetOperation { .. }
    );
    let exprs = plan.exprs();
    if !is_plain || exprs.iter().any(|expr| expr.is_volatile() || expr.has_subquery()) {
        return None;
    }
    let own: usize = exprs.into_iter().map(|expr| size(expr) - 1).sum();
    let inputs: Option<usize> = plan.inputs().into_iter().map(cost_to_repeat).sum();
    Some(1 + own + inputs?)
}

fn replace_readers(
    plan: &mut Plan,
    inlined: &mut HashMap<SharedId, (Plan, usize)>,
    ids: &mut IdGenerator,
) {
    visit::operators(plan, &mut |operator| {
        let Plan::Shared { id, columns } = operator else { return };
        let Some((definition, reads)) = inlined.get_mut(id) else { return };
        let (rows, renaming) = if *reads == 1 {
            (definition.take(), Renaming::default())
        } else {
            let mut copy = definition.clone();
            let renaming = refresh(&mut copy, ids);
            (copy, renaming)
        };
        let read = |(column, source): (Column, ColumnId)| {
            let source = renaming.get(&source).map_or(source, |renamed| renamed.id);
            let value = Expr::new(ExprKind::Column(source), column.ty.clone());
            (column, value)
        };
        *operator = rows.project(std::mem::take(columns).into_iter().map(read).collect());
    });
}
