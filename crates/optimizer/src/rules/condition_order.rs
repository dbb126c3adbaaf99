//! Puts first the conditions of a filter that discard the most rows for their cost. Those that
//! follow from an OR for single columns are among them.

use collet_plan::{Expr, ExprKind, Plan, Query};
use collet_types::Type;

use super::implied;
use crate::estimate::{Estimate, Estimator};
use crate::exprs::{compared_with_constants, is_harmless};
use crate::visit::any_operator;

/// A function of a column with no more values than this runs once for each, and not for each row.
const FEW_VALUES: f64 = 50_000.0;
/// A condition that only follows from another must discard this share of rows to be worth testing.
const MIN_DISCARDED: f64 = 0.5;

pub fn order(query: &mut Query) {
    if !any_operator(&query.plan, &|plan| matches!(plan, Plan::Filter { .. })) {
        return;
    }
    Estimator::default().rewrite(&mut query.plan, &mut |plan, inputs| {
        let (Plan::Filter { conditions, .. }, [input]) = (plan, inputs) else { return };
        let mixed = conditions.iter().filter(|condition| condition.free_columns().len() > 1);
        let mut simpler: Vec<_> = mixed.flat_map(implied::on_each_column).collect();
        simpler
            .retain(|it| !conditions.contains(it) && input.selectivity(it) < 1.0 - MIN_DISCARDED);
        conditions.extend(simpler);

        let mut ranked: Vec<(f64, Expr)> = Vec::new();
        let ranks: Vec<_> = conditions.iter().map(|c| rank(c, conditions, input)).collect();
        for (condition, rank) in conditions.drain(..).zip(ranks) {
            // Only a harmless condition may overtake others.
            let overtaken = match is_harmless(&condition) {
                true => ranked.iter().rev().take_while(|(other, _)| *other > rank).count(),
                false => 0,
            };
            ranked.insert(ranked.len() - overtaken, (rank, condition));
        }
        conditions.extend(ranked.into_iter().map(|(_, condition)| condition));
    });
}

/// The two ends of a range are ranked as one, since together they may discard far more.
fn rank(condition: &Expr, all: &[Expr], input: &Estimate) -> f64 {
    let together = match compared_with_constants(condition) {
        None => condition.clone(),
        tested => {
            let alike = all.iter().filter(|other| compared_with_constants(other) == tested);
            Expr::and(alike.take(2).cloned().collect())
        }
    };
    let cost = if tests_few_values(condition, input) { 2.0 } else { cost(condition) };
    cost / (1.01 - input.selectivity(&together))
}

fn tests_few_values(condition: &Expr, input: &Estimate) -> bool {
    let columns = Vec::from_iter(condition.free_columns());
    let [id] = columns.as_slice() else { return false };
    condition.any(&|part| part.as_column().is_some() && matches!(part.ty, Type::String(_)))
        && input.columns.get(id).is_some_and(|it| it.is_measured && it.distinct <= FEW_VALUES)
}

/// Roughly, in comparisons of integers.
fn cost(expr: &Expr) -> f64 {
    let own = match &expr.kind {
        ExprKind::Literal(_) => 0.0,
        ExprKind::Column(_) if matches!(expr.ty, Type::String(_) | Type::Bytes) => 3.0,
        ExprKind::Column(_) => 0.5,
        ExprKind::Call { args, .. } if args.iter().all(|arg| arg.ty.is_numeric()) => 2.0,
        ExprKind::Call { .. } => 20.0,
        ExprKind::InList { .. } | ExprKind::Cast { .. } => 3.0,
        ExprKind::Subquery(_) | ExprKind::InArray { .. } => 50.0,
        _ => 1.0,
    };
    own + expr.operands().into_iter().map(cost).sum::<f64>()
}
