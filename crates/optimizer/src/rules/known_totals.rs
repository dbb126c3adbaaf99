//! Answers COUNT, MIN and MAX of a whole table from its statistics, where those are exact.

use collet_plan::{AggregateCall, Expr, Plan, Query, Scan, ScanSource};
use collet_types::{Type, Value};

use crate::scale::is_on_calendar;
use crate::visit;

pub fn answer(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |plan| {
        let Plan::Aggregate(aggregate) = plan else { return };
        let (Plan::Scan(scan), []) = (&aggregate.input, aggregate.keys.as_slice()) else { return };
        let mut known = Vec::new();
        aggregate.aggregates.retain(|(column, call)| {
            let Some(value) = known_value(call, scan) else { return true };
            known.push((column.clone(), Expr::literal(value, column.ty.clone())));
            false
        });
        let rest = if aggregate.aggregates.is_empty() { Plan::single_row() } else { plan.take() };
        *plan = rest.extend(known);
    });
}

fn known_value(call: &AggregateCall, scan: &Scan) -> Option<Value> {
    let is_plain = call.is_simple() && !call.distinct && call.filter.is_none();
    let rows = scan.table.exact_row_count().filter(|_| is_plain)?;
    let statistics = || {
        let id = call.args.first()?.as_column()?;
        match scan.columns.iter().find(|(column, _)| column.id == id)? {
            (_, ScanSource::Field(path)) => Some(scan.table.statistics(path)),
            _ => None,
        }
    };
    // The bounds of strings are cut short, and those of floats may have the other zero.
    let has_tight_range = || {
        (matches!(call.ty, Type::Int64 | Type::Numeric) || is_on_calendar(&call.ty))
            && scan.table.has_current_statistics()
    };
    match call.function.name {
        "$COUNT_STAR" => Some(Value::Int64(rows as i64)),
        "COUNT" => Some(Value::Int64((rows - statistics()?.null_count?) as i64)),
        "MIN" if has_tight_range() => Some(statistics()?.range?.0),
        "MAX" if has_tight_range() => Some(statistics()?.range?.1),
        _ => None,
    }
}
