//! Whether one condition holding means that another does.

use collet_plan::{Expr, ExprKind};
use collet_types::{CompareOp, Type, Value};

use CompareOp::{Eq, Gt, GtEq, Lt, LtEq};

/// Whether values of this type are the same whenever they are equal. Unlike these, -0 equals 0,
/// and a month equals 30 days.
pub(super) fn has_exact_equality(ty: &Type) -> bool {
    !ty.has_collation() && !ty.contains(&|ty| matches!(ty, Type::Float64 | Type::Interval))
}

pub(super) fn is_same(a: &Expr, b: &Expr) -> bool {
    match (&a.kind, &b.kind) {
        _ if a == b => true,
        (
            ExprKind::Compare { op, left, right },
            ExprKind::Compare { op: other, left: l, right: r },
        ) => op.flipped() == *other && left == r && right == l,
        _ => false,
    }
}

/// `holds` evaluates a condition without columns.
pub(super) fn implies(known: &Expr, wanted: &Expr, holds: &dyn Fn(Expr) -> bool) -> bool {
    match (&known.kind, &wanted.kind) {
        _ if is_same(known, wanted) => return true,
        (ExprKind::Or(each), _) => return each.iter().all(|it| implies(it, wanted, holds)),
        (_, ExprKind::Or(each)) => return each.iter().any(|it| implies(known, it, holds)),
        _ => {}
    }
    let Some((tested, op, constants)) = as_test(known) else { return false };
    if *wanted == tested.clone().null_test().negated() {
        return true;
    }
    let Some((subject, wanted_op, bounds)) = as_test(wanted) else { return false };
    let needed = match (op, wanted_op) {
        (Eq, _) | (GtEq, Gt | GtEq) | (LtEq, Lt | LtEq) => wanted_op,
        (Gt, Gt | GtEq) => GtEq,
        (Lt, Lt | LtEq) => LtEq,
        _ => return false,
    };
    let is_within = |constant: &Expr| {
        bounds.iter().any(|bound| holds(Expr::compare(needed, constant.clone(), bound.clone())))
    };
    subject == tested && constants.iter().all(is_within)
}

/// A comparison that NULL never passes: what it tests, how, and the constants of which one must fit.
fn as_test(condition: &Expr) -> Option<(&Expr, CompareOp, &[Expr])> {
    let is_constant = |expr: &Expr| expr.as_literal().is_some_and(|value| *value != Value::Null);
    let (tested, op, constants) = match &condition.kind {
        ExprKind::Compare { op: CompareOp::Distinct | CompareOp::NotDistinct, .. } => return None,
        ExprKind::Compare { op, left, right } if is_constant(left) => {
            (right, op.flipped(), std::slice::from_ref(&**left))
        }
        ExprKind::Compare { op, left, right } => (left, *op, std::slice::from_ref(&**right)),
        ExprKind::InList { needle, list } => (needle, Eq, list.as_slice()),
        _ => return None,
    };
    let is_simple = tested.ty.is_orderable() && constants.iter().all(is_constant);
    is_simple.then_some((tested, op, constants))
}
