//! Turns `SUM(x) OVER (PARTITION BY k)` over a large table into a join with its groups.
//!
//! The table is read twice, but its rows are neither held nor moved.

use std::mem::take;

use collet_functions::Body;
use collet_functions::aggregate::Over;
use collet_plan::{Column, Expr, Frame, IdGenerator, JoinKind, Plan, Query, Window, WindowCall};
use collet_types::{CompareOp, Type};

use super::shared::is_cheap_to_repeat;
use crate::estimate_rows;
use crate::exprs::{is_harmless, is_pinned};
use crate::facts::never_null;
use crate::rename::{refresh, rename};
use crate::visit;

const LARGE_ROWS: f64 = 100_000.0;

pub fn to_joins(query: &mut Query) {
    rewrite(&mut query.plan, &mut query.ids);
}

/// From the top, so that each of several windows still finds the table below the others.
fn rewrite(plan: &mut Plan, ids: &mut IdGenerator) {
    if let Plan::Window(window) = plan
        && is_totals(window)
        && let Some(rows) = source(plan).cloned()
        && let Plan::Window(window) = plan
    {
        *plan = joined(window, rows, ids);
    }
    plan.inputs_mut().into_iter().for_each(|input| rewrite(input, ids));
}

fn is_totals(window: &Window) -> bool {
    let is_total = |(_, WindowCall { call, frame }): &(Column, WindowCall)| {
        *frame == Frame::WHOLE_PARTITION
            && matches!(&call.function.body, Body::Aggregate(body)
                if !body.ordered && body.over == Over::AnyFrame)
            && !call.args.iter().any(is_pinned)
    };
    let is_key = |key: &Expr| {
        is_harmless(key) && key.ty != Type::Float64 && !key.ty.arrow_type().is_nested()
    };
    window.order.is_empty()
        && window.calls.iter().all(is_total)
        && window.partition.iter().all(is_key)
}

/// A large plan with the window's rows and the columns that it names, which can be run again.
fn source(window: &Plan) -> Option<&Plan> {
    let mut plan = window;
    while !is_cheap_to_repeat(plan) {
        plan = match plan {
            Plan::Window(window) => &window.input,
            Plan::Project { input, .. } => input,
            _ => return None,
        };
    }
    let reads_files =
        |plan: &Plan| matches!(plan, Plan::Scan(scan) if scan.table.exact_row_count().is_none());
    let columns = plan.column_ids();
    let is_fit = window.exprs().iter().all(|expr| expr.free_columns().is_subset(&columns))
        && !visit::any_operator(plan, &reads_files)
        && estimate_rows(plan) > LARGE_ROWS;
    is_fit.then_some(plan)
}

fn joined(window: &mut Window, mut rows: Plan, ids: &mut IdGenerator) -> Plan {
    let (mut keys, mut conditions) = (Vec::new(), Vec::new());
    for key in take(&mut window.partition) {
        let column = ids.column("key", key.ty.clone());
        let op = if never_null(&key, &rows) { CompareOp::Eq } else { CompareOp::NotDistinct };
        conditions.push(Expr::compare(op, key.clone(), Expr::column(&column)));
        keys.push((column, key));
    }
    let calls = take(&mut window.calls).into_iter().map(|(column, call)| (column, call.call));
    let renaming = refresh(&mut rows, ids);
    let mut totals = rows.aggregate(keys, calls.collect());
    rename(&mut totals, |id| renaming.get(&id));
    window.input.take().join(JoinKind::Inner, totals, conditions)
}
