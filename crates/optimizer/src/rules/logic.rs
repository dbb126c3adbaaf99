//! Builds AND, OR and NOT in their plainest forms, true to three-valued logic and to laziness.

use collet_plan::{Expr, ExprKind};
use collet_types::{CompareOp, Type, Value};

use crate::exprs::{as_conjuncts, as_equality, conjuncts, is_harmless};

pub fn and(operands: Vec<Expr>) -> Expr {
    Expr::and(without_constants(conjuncts(operands), false))
}

pub fn or(operands: Vec<Expr>) -> Expr {
    let flat = operands.into_iter().flat_map(|operand| match operand.kind {
        ExprKind::Or(nested) => nested,
        _ => vec![operand],
    });
    let arms = without_constants(flat.collect(), true);
    let common = common_conjuncts(&arms);
    if common.is_empty() {
        return as_in_list(&arms).unwrap_or_else(|| Expr::or(arms));
    }
    // `(a AND b) OR (a AND c)` is `a AND (b OR c)`, where `a` can be a join key or be pushed down.
    let rest = arms.into_iter().map(|arm| {
        Expr::and(conjuncts([arm]).into_iter().filter(|part| !common.contains(part)).collect())
    });
    let rest = or(rest.collect());
    and(common.into_iter().chain([rest]).collect())
}

pub fn not(negated: Expr) -> Expr {
    let opposite = match &negated.kind {
        ExprKind::Compare { op, left, .. } => opposite(*op, &left.ty),
        _ => None,
    };
    match (negated.kind, opposite) {
        (ExprKind::Not(inner), _) => *inner,
        (ExprKind::Literal(Value::Bool(value)), _) => Expr::bool(!value),
        (ExprKind::Compare { left, right, .. }, Some(op)) => Expr::compare(op, *left, *right),
        (ExprKind::Or(operands), _) => and(operands.into_iter().map(not).collect()),
        (kind, _) => Expr::new(kind, negated.ty).negated(),
    }
}

/// As a condition, `a = b OR (a IS NULL AND b IS NULL)` is `a IS NOT DISTINCT FROM b`: a join key.
pub fn as_null_safe_equality(condition: &Expr) -> Option<Expr> {
    let ExprKind::Or(arms) = &condition.kind else { return None };
    let [first, second] = arms.as_slice() else { return None };
    [(first, second), (second, first)].into_iter().find_map(|(equality, both_null)| {
        let (a, b, false) = as_equality(equality)? else { return None };
        let tests = as_conjuncts(both_null);
        // NaN and NULL fields are not distinct from themselves, and yet not equal.
        let differs = a.ty.contains(&|ty| matches!(ty, Type::Float64 | Type::Struct(_)));
        let is_tested = |side: &Expr| tests.contains(&side.clone().null_test());
        (tests.len() == 2
            && a != b
            && is_tested(a)
            && is_tested(b)
            && !differs
            && !equality.is_volatile())
        .then(|| Expr::compare(CompareOp::NotDistinct, a.clone(), b.clone()))
    })
}

fn opposite(op: CompareOp, ty: &Type) -> Option<CompareOp> {
    Some(match op {
        CompareOp::Eq => CompareOp::NotEq,
        CompareOp::NotEq => CompareOp::Eq,
        CompareOp::Distinct => CompareOp::NotDistinct,
        CompareOp::NotDistinct => CompareOp::Distinct,
        // NaN is neither below nor above anything.
        _ if ty.contains(&|part| *part == Type::Float64) => return None,
        CompareOp::Lt => CompareOp::GtEq,
        CompareOp::LtEq => CompareOp::Gt,
        CompareOp::Gt => CompareOp::LtEq,
        CompareOp::GtEq => CompareOp::Lt,
    })
}

/// Drops the constants that change nothing, and what one that is `decisive` makes needless.
fn without_constants(mut operands: Vec<Expr>, decisive: bool) -> Vec<Expr> {
    let is = |operand: &Expr, value| operand.as_literal() == Some(&Value::Bool(value));
    operands.retain(|operand| !is(operand, !decisive));
    if let Some(at) = operands.iter().position(|operand| is(operand, decisive)) {
        operands.truncate(at + 1);
        if !operands.iter().any(Expr::can_fail) {
            operands.drain(..at);
        }
    }
    operands
}

fn common_conjuncts(arms: &[Expr]) -> Vec<Expr> {
    let [first, others @ ..] = arms else { return Vec::new() };
    let is_common = |part: &&Expr| {
        !others.is_empty()
            && others.iter().all(|arm| as_conjuncts(arm).contains(part))
            && is_harmless(part)
    };
    as_conjuncts(first).iter().filter(is_common).cloned().collect()
}

/// `x = 1 OR x IN (2, 3)` is `x IN (1, 2, 3)`.
fn as_in_list(arms: &[Expr]) -> Option<Expr> {
    let (mut tested, mut values) = (None, Vec::new());
    for arm in arms {
        let (needle, list) = match &arm.kind {
            ExprKind::Compare { op: CompareOp::Eq, left, right } => {
                (left, std::slice::from_ref(&**right))
            }
            ExprKind::InList { needle, list } => (needle, list.as_slice()),
            _ => return None,
        };
        let is_constant = |value: &Expr| value.as_literal().is_some() && value.ty == needle.ty;
        if *tested.get_or_insert(needle) != needle || !list.iter().all(is_constant) {
            return None;
        }
        values.extend_from_slice(list);
    }
    let needle = tested.filter(|needle| arms.len() > 1 && !needle.is_volatile())?.clone();
    Some(Expr::new(ExprKind::InList { needle, list: values }, Type::Bool))
}
