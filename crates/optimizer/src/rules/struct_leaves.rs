//! Scans only the fields of a STRUCT column that the query reads, unless it also reads the whole.

use std::collections::{BTreeMap, HashMap};

use collet_plan::{Column, ColumnId, ColumnSet, Expr, ExprKind, Plan, Query, ScanSource};

use crate::rename::source_ids;
use crate::visit;

pub fn read_leaves(query: &mut Query) {
    // Each round goes one level down.
    while split_structs(query) {}
}

fn split_structs(query: &mut Query) -> bool {
    let mut fields = HashMap::<ColumnId, (Column, BTreeMap<usize, Column>)>::new();
    visit::operators(&mut query.plan, &mut |operator| {
        if let Plan::Scan(scan) = operator {
            let structs = scan.columns.iter().filter(|(column, _)| column.ty.fields().is_some());
            fields
                .extend(structs.map(|(column, _)| (column.id, (column.clone(), BTreeMap::new()))));
        }
    });
    if !fields.is_empty() {
        let whole = read_whole(query);
        fields.retain(|id, _| !whole.contains(id));
    }
    if fields.is_empty() {
        return false;
    }

    visit::operators(&mut query.plan, &mut |operator| {
        visit::own_parts(operator, &mut |part| {
            if let ExprKind::Field { input, index } = &part.kind
                && let Some((parent, read)) = input.as_column().and_then(|id| fields.get_mut(&id))
            {
                let name = parent.ty.fields().map_or("", |all| &all[*index].name);
                let new = || query.ids.column(&format!("{}.{name}", parent.name), part.ty.clone());
                *part = Expr::column(read.entry(*index).or_insert_with(new));
            }
        });
    });
    visit::operators(&mut query.plan, &mut |operator| match operator {
        Plan::Scan(scan) => {
            let split =
                |(column, source): (Column, ScanSource)| match (fields.get(&column.id), source) {
                    (Some((_, read)), ScanSource::Field(path)) => read
                        .iter()
                        .map(|(at, field)| {
                            (field.clone(), ScanSource::Field([&path[..], &[*at]].concat()))
                        })
                        .collect(),
                    (_, source) => vec![(column, source)],
                };
            scan.columns = std::mem::take(&mut scan.columns).into_iter().flat_map(split).collect();
        }
        Plan::Project { columns, .. } => {
            let split = |(column, expr): (Column, Expr)| match fields.get(&column.id) {
                Some((_, read)) => read.values().map(Column::passed_through).collect(),
                None => vec![(column, expr)],
            };
            *columns = std::mem::take(columns).into_iter().flat_map(split).collect();
        }
        _ => {}
    });
    true
}

/// The columns that are used otherwise than by taking a field or passing them on.
fn read_whole(query: &mut Query) -> ColumnSet {
    let mut balance = HashMap::<ColumnId, isize>::new();
    let mut count = |id, change| *balance.entry(id).or_default() += change;
    query.output.iter().for_each(|output| count(output.column.id, 1));
    visit::operators(&mut query.plan, &mut |operator| {
        source_ids(operator).into_iter().for_each(|id| count(*id, 1));
        if let Plan::Project { columns, .. } = operator {
            let passed =
                columns.iter().filter(|(column, expr)| expr.as_column() == Some(column.id));
            passed.for_each(|(column, _)| count(column.id, -1));
        }
        visit::own_parts(operator, &mut |part| match &part.kind {
            ExprKind::Column(id) => count(*id, 1),
            ExprKind::Field { input, .. } => {
                input.as_column().into_iter().for_each(|id| count(id, -1))
            }
            _ => {}
        });
    });
    balance.into_iter().filter(|(_, uses)| *uses > 0).map(|(id, _)| id).collect()
}
