//! Rewrites each expression into a plainer one with the same value.

use collet_functions::Context;
use collet_plan::{Expr, ExprKind, Plan, Query};
use collet_types::{CompareOp, Value};

use super::{fold, logic};
use crate::exprs::{
    Substitution, conjuncts, equals, is_harmless, is_trivial, substitute, take, without_repeats,
};
use crate::visit;

pub fn simplify(query: &mut Query, context: &Context) {
    visit::operators(&mut query.plan, &mut |operator| {
        visit::own_parts(operator, &mut |expr| simplify_node(expr, context));
        let conditions = match operator {
            Plan::Filter { conditions, .. } => conditions,
            Plan::Join(join) => &mut join.conditions,
            Plan::Unnest(unnest) => &mut unnest.conditions,
            Plan::Aggregate(aggregate) => {
                for (_, call) in &mut aggregate.aggregates {
                    call.filter.take_if(|filter| filter.as_literal() == Some(&Value::Bool(true)));
                }
                return;
            }
            _ => return,
        };
        *conditions = without_repeats(conjuncts(std::mem::take(conditions)));
        conditions.retain(|condition| condition.as_literal() != Some(&Value::Bool(true)));
        for condition in conditions {
            if let Some(equality) = logic::as_null_safe_equality(condition) {
                *condition = equality;
            }
        }
        if let Plan::Filter { input, conditions } = operator {
            *operator = input.take().filter(std::mem::take(conditions));
        }
    });
}

/// Simplifies a node whose operands are done.
fn simplify_node(expr: &mut Expr, context: &Context) {
    if expr.as_column().is_some() || fold::fold(expr, context) {
        return;
    }
    if let Some(mut rebuilt) = rebuilt(expr) {
        visit::parts(&mut rebuilt, &mut |part| simplify_node(part, context));
        *expr = rebuilt.cast(&expr.ty);
    } else if let Some(reduced) = reduced(expr) {
        *expr = reduced.cast(&expr.ty);
    }
}

/// Rewrites whose results have new parts, which need simplifying in their turn.
fn rebuilt(expr: &mut Expr) -> Option<Expr> {
    match &mut expr.kind {
        ExprKind::Let { column, value, body } if is_trivial(value) => {
            substitute(body, &Substitution::from([(column.id, take(value))]));
            Some(take(body))
        }
        ExprKind::InList { needle, list } if list.len() == 1 => {
            Some(equals(take(needle), list.pop()?))
        }
        // Fields, unlike structs, can be join keys and have statistics.
        ExprKind::Compare { op: CompareOp::Eq, left, right } => {
            let count = left.ty.fields().filter(|fields| !fields.is_empty())?.len();
            let pairs =
                (0..count).map(|at| Some(equals(field_of(left, at)?, field_of(right, at)?)));
            pairs.collect::<Option<_>>().map(Expr::and)
        }
        _ => None,
    }
}

/// A field of a struct, if reading all of them this way repeats no work and moves no error.
fn field_of(value: &Expr, index: usize) -> Option<Expr> {
    match &value.kind {
        ExprKind::MakeStruct(fields) if is_harmless(&fields[index]) => {
            Some(fields[index].clone().cast(&value.ty.fields()?[index].ty))
        }
        ExprKind::Cast { input, .. } if input.ty.is_equivalent(&value.ty) => {
            Some(field_of(input, index)?.cast(&value.ty.fields()?[index].ty))
        }
        _ if is_trivial(value) => value.clone().field(index),
        _ => None,
    }
}

/// Rewrites that only drop or rearrange parts. Some change `expr` in place and return nothing.
fn reduced(expr: &mut Expr) -> Option<Expr> {
    match &mut expr.kind {
        ExprKind::And(operands) => Some(logic::and(std::mem::take(operands))),
        ExprKind::Or(operands) => Some(logic::or(std::mem::take(operands))),
        ExprKind::Call { .. } => super::fused_calls::split_piece(expr),
        ExprKind::Not(negated) => Some(logic::not(take(negated))),
        ExprKind::Cast { input, .. } if input.ty == expr.ty => Some(take(input)),
        ExprKind::Let { column, value, body }
            if !value.can_fail() && !body.free_columns().contains(&column.id) =>
        {
            Some(take(body))
        }
        ExprKind::Try { attempt, .. } if !attempt.can_fail() => Some(take(attempt)),
        ExprKind::Compare { op, left, right } if left.as_literal().is_some() => {
            Some(Expr::compare(op.flipped(), take(right), take(left)))
        }
        ExprKind::Field { input, index } => match &mut input.kind {
            ExprKind::MakeStruct(fields) => Some(fields.swap_remove(*index)),
            _ => None,
        },
        ExprKind::Coalesce(operands) => {
            operands.retain(|operand| operand.as_literal() != Some(&Value::Null));
            if let Some(at) = operands.iter().position(|operand| operand.as_literal().is_some()) {
                operands.truncate(at + 1);
            }
            (operands.len() < 2).then(|| operands.pop().unwrap_or(Expr::null(expr.ty.clone())))
        }
        ExprKind::Case { branches, otherwise } => {
            branches.retain(|(condition, _)| {
                !matches!(condition.as_literal(), Some(Value::Null | Value::Bool(false)))
            });
            if let Some(at) = branches.iter().position(|(c, _)| c.as_literal().is_some()) {
                **otherwise = take(&mut branches[at].1);
                branches.truncate(at);
            }
            branches.is_empty().then(|| take(otherwise))
        }
        _ => None,
    }
}
