//! Changes the ids by which a plan knows its columns.

use collet_plan::{Column, ColumnId, ExprKind, IdGenerator, JoinKind, Plan, SharedId};
use foldhash::{HashMap, HashMapExt};

use crate::visit;

pub type Renaming = HashMap<ColumnId, Column>;

/// Gives new ids to all that the plan's operators define, so that it can stand beside a copy.
pub fn refresh(plan: &mut Plan, ids: &mut IdGenerator) -> Renaming {
    let mut columns = Renaming::default();
    let mut shared = HashMap::<SharedId, SharedId>::new();
    visit::operators(plan, &mut |operator| {
        for column in operator.defined_columns() {
            columns.insert(column.id, ids.twin(column));
        }
        if let Plan::With { id, .. } | Plan::Recursive { id, .. } = operator {
            shared.insert(*id, ids.shared());
        }
    });
    visit::operators(plan, &mut |operator| {
        rename(operator, |id| columns.get(&id));
        if let Plan::With { id, .. } | Plan::Recursive { id, .. } | Plan::Shared { id, .. } =
            operator
        {
            *id = shared.get(id).copied().unwrap_or(*id);
        }
    });
    columns
}

/// Renames whatever one operator itself lists or reads.
pub fn rename<'r>(operator: &mut Plan, renamed: impl Fn(ColumnId) -> Option<&'r Column>) {
    let rename_id = |id: &mut ColumnId| *id = renamed(*id).map_or(*id, |column| column.id);
    source_ids(operator).into_iter().for_each(rename_id);
    visit::own_parts(operator, &mut |part| {
        if let ExprKind::Column(id) = &mut part.kind {
            rename_id(id);
        }
    });
    for column in listed_columns(operator) {
        if let Some(renamed) = renamed(column.id).filter(|new| new.id != column.id) {
            *column = renamed.clone();
        }
    }
}

/// The columns that an operator reads by id, outside any expression.
pub fn source_ids(operator: &mut Plan) -> Vec<&mut ColumnId> {
    match operator {
        Plan::SetOperation { inputs, .. } => inputs.iter_mut().flat_map(|(_, ids)| ids).collect(),
        Plan::Shared { columns, .. } => columns.iter_mut().map(|(_, source)| source).collect(),
        Plan::Recursive { base, step, .. } => base.1.iter_mut().chain(&mut step.1).collect(),
        _ => Vec::new(),
    }
}

fn listed_columns(operator: &mut Plan) -> Vec<&mut Column> {
    fn firsts<T>(pairs: &mut [(Column, T)]) -> impl Iterator<Item = &mut Column> {
        pairs.iter_mut().map(|(column, _)| column)
    }
    match operator {
        Plan::Scan(scan) => firsts(&mut scan.columns).collect(),
        Plan::Project { columns, .. } => firsts(columns).collect(),
        Plan::Shared { columns, .. } => firsts(columns).collect(),
        Plan::Values { columns, .. }
        | Plan::SetOperation { columns, .. }
        | Plan::Recursive { columns, .. } => columns.iter_mut().collect(),
        Plan::Unnest(unnest) => {
            std::iter::once(&mut unnest.element).chain(&mut unnest.offset).collect()
        }
        Plan::Aggregate(aggregate) => {
            firsts(&mut aggregate.keys).chain(firsts(&mut aggregate.aggregates)).collect()
        }
        Plan::Window(window) => firsts(&mut window.calls).collect(),
        Plan::Join(join) => match &mut join.kind {
            JoinKind::Mark(mark) => vec![mark],
            _ => Vec::new(),
        },
        Plan::Filter { .. } | Plan::Sort { .. } | Plan::Limit { .. } | Plan::With { .. } => {
            Vec::new()
        }
    }
}
