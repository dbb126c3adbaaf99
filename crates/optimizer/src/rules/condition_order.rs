//! Puts first the conditions of a filter that discard the most rows for their cost.

use collet_plan::{Expr, ExprKind, Plan, Query};
use collet_types::Type;

use crate::estimate::{Estimate, Estimator};
use crate::exprs::{compared_with_constants, is_harmless};

pub fn order(query: &mut Query) {
    Estimator::default().rewrite(&mut query.plan, &mut |plan, inputs| {
        let (Plan::Filter { conditions, .. }, [input]) = (plan, inputs) else { return };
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
    cost(condition) / (1.01 - input.selectivity(&together))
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
