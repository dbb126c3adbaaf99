//! Aggregates one input of a join by its join key first, where that leaves far fewer rows to join.
//!
//! To count each customer's orders, count the orders by customer and join the counts. The first step
//! also sees rows that the join will drop, so this is only for aggregates that cannot fail.

use collet_plan::{Aggregate, AggregateCall, Column, Expr, IdGenerator, JoinKind, Plan, Query};

use crate::estimate::{Estimate, Estimator};
use crate::exprs::{aggregate_call, coalesce, inner_sides, into_column, is_harmless, mentions};
use crate::join_order::build_side;

/// The extra step pays if it turns this many rows into one.
const MIN_ROWS_PER_GROUP: f64 = 5.0;
const MIN_ROWS: f64 = 100_000.0;

pub fn aggregate_early(query: &mut Query) {
    visit(&mut Estimator::default(), &mut query.plan, &mut query.ids);
}

fn visit(estimator: &mut Estimator, plan: &mut Plan, ids: &mut IdGenerator) -> Estimate {
    let inputs = estimator.map_inputs(plan, &mut |estimator, input| visit(estimator, input, ids));
    let joined_rows = inputs.first().map_or(0.0, |input| input.rows);
    let estimate = estimator.combine(plan, inputs);
    if let Plan::Aggregate(aggregate) = plan
        && joined_rows >= MIN_ROWS
        && aggregate.aggregates.iter().all(|(_, call)| final_step(call).is_some())
        && let Some(early) = [false, true]
            .into_iter()
            .find_map(|flip| split(aggregate, flip, joined_rows, estimator, ids))
    {
        *plan = early;
    }
    estimate
}

/// The aggregate that combines the results of `call` on parts of a group.
fn final_step(call: &AggregateCall) -> Option<&'static str> {
    let is_plain = !call.distinct && call.filter.is_none() && call.having.is_none();
    match call.function.name {
        _ if !is_plain || !call.args.iter().all(is_harmless) => None,
        "COUNT" | "COUNTIF" | "$COUNT_STAR" => Some("SUM"),
        name @ ("MIN" | "MAX") => Some(name),
        _ => None,
    }
}

/// The plan that first aggregates the join's right input, or with `flip` its left.
fn split(
    aggregate: &Aggregate,
    flip: bool,
    joined_rows: f64,
    estimator: &mut Estimator,
    ids: &mut IdGenerator,
) -> Option<Plan> {
    let Plan::Join(join) = &aggregate.input else { return None };
    let (other, many) = if flip { (&join.right, &join.left) } else { (&join.left, &join.right) };
    let (other_ids, many_ids) = (other.column_ids(), many.column_ids());
    let fits = |(_, call): &(Column, AggregateCall)| {
        // A row that a left join pads must count for nothing, as it does with a plain column.
        let ignores_padding = matches!(call.args.as_slice(), [arg] if arg.as_column().is_some());
        !call.args.iter().any(|arg| mentions(arg, &other_ids))
            && (join.kind == JoinKind::Inner || ignores_padding)
    };
    if !(join.kind == JoinKind::Inner || join.kind == JoinKind::Left && !flip)
        || !aggregate.aggregates.iter().all(fits)
        || aggregate.keys.iter().any(|(_, key)| mentions(key, &many_ids) || key.is_volatile())
        || join.conditions.iter().any(Expr::is_volatile)
    {
        return None;
    }
    let mut conditions = join.conditions.clone();
    let join_keys =
        inner_sides(&mut conditions, &many_ids, &other_ids).filter(|keys| !keys.is_empty())?;
    let before = estimator.estimate(many);
    let groups = before.groups(join_keys.iter().map(|key| &**key));
    // A join that drops most of the rows does better by going first.
    if groups * MIN_ROWS_PER_GROUP > before.rows || 2.0 * joined_rows < before.rows {
        return None;
    }

    let keys = join_keys.into_iter().map(|key| into_column(key, "key", ids)).collect();
    let (mut partial, mut totals) = (Vec::new(), Vec::new());
    let mut outputs: Vec<_> = aggregate.keys.iter().map(|(key, _)| key.passed_through()).collect();
    for (column, call) in &aggregate.aggregates {
        let (part, total, name) = (ids.twin(column), ids.twin(column), final_step(call)?);
        let value = Expr::column(&total);
        outputs.push((
            column.clone(),
            if name == "SUM" { coalesce(value, Expr::int(0)) } else { value },
        ));
        totals
            .push((total, aggregate_call(name, vec![Expr::column(&part)], call.ty.clone()).ok()?));
        partial.push((part, call.clone()));
    }
    let mut joined =
        other.clone().join(join.kind.clone(), many.clone().aggregate(keys, partial), conditions);
    if let Plan::Join(join) = &mut joined {
        join.build = build_side(estimator.estimate(other).rows, groups);
    }
    Some(joined.aggregate(aggregate.keys.clone(), totals).project(outputs))
}
