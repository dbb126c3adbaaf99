//! Lets the calls of one aggregation share work: an average comes from a sum that is wanted anyway,
//! and columns without NULLs need no counts of their own.

use collet_plan::{Aggregate, AggregateCall, Column, Expr, IdGenerator, Plan, Query};
use collet_types::{Result, Type};
use foldhash::HashMap;

use super::aggregates::take_repeated_calls;
use crate::exprs::{aggregate_call, average, is_trivial};
use crate::facts::never_null;
use crate::visit;

pub fn share(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |plan| {
        let Plan::Aggregate(aggregate) = plan else { return };
        let averages = take_averages(aggregate, &mut query.ids);
        for (_, call) in &mut aggregate.aggregates {
            if is_plain(call, "COUNT")
                && is_trivial(&call.args[0])
                && never_null(&call.args[0], &aggregate.input)
                && let Ok(of_rows) = aggregate_call("$COUNT_STAR", Vec::new(), Type::Int64)
            {
                *call = AggregateCall { filter: call.filter.take(), ..of_rows };
            }
        }
        let copies = take_repeated_calls(aggregate);
        *plan = plan.take().extend(copies).extend(averages);
    });
}

fn is_plain(call: &AggregateCall, name: &str) -> bool {
    call.function.name == name && call.is_simple() && !call.distinct && !call.safe
}

/// Puts a count in the place of each AVG that has a SUM beside it, and returns their formulas.
fn take_averages(aggregate: &mut Aggregate, ids: &mut IdGenerator) -> Vec<(Column, Expr)> {
    let sums = aggregate.aggregates.iter().filter(|(_, call)| is_plain(call, "SUM"));
    let sums: HashMap<_, _> = sums.map(|sum| (sum.1.args[0].fingerprint(), sum.clone())).collect();
    let mut formulas = Vec::new();
    for (column, call) in &mut aggregate.aggregates {
        if is_plain(call, "AVG")
            && matches!(call.ty, Type::Float64 | Type::Numeric)
            && !call.exprs().into_iter().any(Expr::is_volatile)
            && let Some((total, sum)) = sums.get(&call.args[0].fingerprint())
            && (&sum.args, &sum.filter) == (&call.args, &call.filter)
            && let Ok((count, formula)) = from_total(call, total, ids)
        {
            formulas.push((column.clone(), formula));
            (*column, *call) = count;
        }
    }
    formulas
}

fn from_total(
    call: &AggregateCall,
    total: &Column,
    ids: &mut IdGenerator,
) -> Result<((Column, AggregateCall), Expr)> {
    let count = ids.column("count", Type::Int64);
    let counting = aggregate_call("COUNT", call.args.clone(), Type::Int64)?;
    let formula = average(Expr::column(total), Expr::column(&count), &call.ty)?;
    Ok(((count, AggregateCall { filter: call.filter.clone(), ..counting }), formula))
}
