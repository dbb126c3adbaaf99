//! Takes expressions apart and puts them together, in the ways that several rules share.

use std::cell::Cell;
use std::collections::HashMap;

use collet_functions::{Argument, resolve};
use collet_plan::{AggregateCall, Column, ColumnId, ColumnSet, Expr, ExprKind, IdGenerator};
use collet_types::{CompareOp, Result, Type};
use foldhash::HashSet;

use crate::visit;

/// What to put in place of columns.
pub type Substitution = HashMap<ColumnId, Expr>;

/// How many nodes `expand` may copy. Without a bound, a chain of projections doubles at each step.
const MAX_COPIED_NODES: usize = 200;

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::bool(true))
}

/// Leaves a new column in the place of `expr`, and returns that column with its definition.
pub fn into_column(expr: &mut Expr, name: &str, ids: &mut IdGenerator) -> (Column, Expr) {
    let column = ids.column(name, expr.ty.clone());
    let definition = std::mem::replace(expr, Expr::column(&column));
    (column, definition)
}

/// Splits nested ANDs, keeping their order.
pub fn conjuncts(conditions: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let mut all = Vec::new();
    for condition in conditions {
        match condition.kind {
            ExprKind::And(operands) => all.extend(conjuncts(operands)),
            _ => all.push(condition),
        }
    }
    all
}

/// The operands of an AND, or else the expression alone.
pub fn as_conjuncts(expr: &Expr) -> &[Expr] {
    match &expr.kind {
        ExprKind::And(operands) => operands,
        _ => std::slice::from_ref(expr),
    }
}

pub fn equals(left: Expr, right: Expr) -> Expr {
    Expr::compare(CompareOp::Eq, left, right)
}

/// The sides of `=` or of `IS NOT DISTINCT FROM`, and whether it is the latter.
pub fn as_equality(expr: &Expr) -> Option<(&Expr, &Expr, bool)> {
    match &expr.kind {
        ExprKind::Compare { op: op @ (CompareOp::Eq | CompareOp::NotDistinct), left, right } => {
            Some((left, right, *op == CompareOp::NotDistinct))
        }
        _ => None,
    }
}

/// The sides of `=` between two columns of one type.
pub fn as_column_equality(expr: &Expr) -> Option<[&Expr; 2]> {
    let (left, right, nulls_match) = as_equality(expr)?;
    (!nulls_match && left.as_column()? != right.as_column()? && left.ty == right.ty)
        .then_some([left, right])
}

/// The expressions over `inner` that the conditions equate with outer values, if that is all they do.
pub fn inner_sides<'e>(
    conditions: &'e mut [Expr],
    inner: &ColumnSet,
    outer: &ColumnSet,
) -> Option<Vec<&'e mut Expr>> {
    let mut sides = Vec::new();
    for condition in conditions.iter_mut().filter(|condition| mentions(condition, inner)) {
        as_equality(condition)?;
        let ExprKind::Compare { left, right, .. } = &mut condition.kind else { return None };
        let (own, other) = if mentions(left, inner) { (left, right) } else { (right, left) };
        if mentions(other, inner)
            || mentions(own, outer)
            || own.can_fail()
            || !own.ty.is_groupable()
        {
            return None;
        }
        sides.push(&mut **own);
    }
    Some(sides)
}

/// What a comparison with a literal, or with a list of them, tests.
pub fn compared_with_constants(condition: &Expr) -> Option<&Expr> {
    let (tested, constants) = match &condition.kind {
        ExprKind::Compare { left, right, .. } => (left, std::slice::from_ref(&**right)),
        ExprKind::InList { needle, list } => (needle, list.as_slice()),
        _ => return None,
    };
    constants.iter().all(|constant| constant.as_literal().is_some()).then_some(tested)
}

pub fn attempt(attempt: Expr, fallback: Expr) -> Expr {
    let ty = attempt.ty.clone();
    Expr::new(ExprKind::Try { attempt: Box::new(attempt), fallback: Box::new(fallback) }, ty)
}

pub fn coalesce(first: Expr, second: Expr) -> Expr {
    let ty = first.ty.clone();
    Expr::new(ExprKind::Coalesce(vec![first, second]), ty)
}

/// A copy of a join key that cannot fail: it is NULL, and so matches nothing, where the key would.
/// A key that raises an error on purpose has none.
pub fn lenient_key(key: &Expr) -> Option<Expr> {
    if !key.can_fail() {
        return Some(key.clone());
    }
    let raises = |part: &Expr| as_call(part).is_some_and(|(name, _)| name == "ERROR");
    (!key.any(&raises)).then(|| attempt(key.clone(), Expr::null(key.ty.clone())))
}

pub fn as_call(expr: &Expr) -> Option<(&'static str, &[Expr])> {
    match &expr.kind {
        ExprKind::Call { function, args, .. } => Some((function.name, args)),
        _ => None,
    }
}

/// `ERROR(message)`, in the place of a value of type `ty`.
pub fn raise(message: &str, ty: Type) -> Result<Expr> {
    let function = resolve("ERROR", &[Argument::of_type(Type::STRING)])?.function;
    Ok(Expr::call(function, vec![Expr::string(message)], ty))
}

/// A call of the built-in aggregate or window function `name`.
pub fn aggregate_call(name: &str, args: Vec<Expr>, ty: Type) -> Result<AggregateCall> {
    let arguments: Vec<_> = args.iter().map(|arg| Argument::of_type(arg.ty.clone())).collect();
    Ok(AggregateCall::new(resolve(name, &arguments)?.function, args, ty))
}

/// `total / count`, as AVG gives it in the type `ty`.
pub fn average(total: Expr, count: Expr, ty: &Type) -> Result<Expr> {
    let function = resolve("$DIVIDE", &[ty, ty].map(|ty| Argument::of_type(ty.clone())))?.function;
    // The count is zero only where the total is NULL.
    let kind = ExprKind::Call { function, args: vec![total.cast(ty), count.cast(ty)], safe: true };
    Ok(Expr::new(kind, ty.clone()))
}

pub fn without_repeats(conditions: Vec<Expr>) -> Vec<Expr> {
    let (mut kept, mut fingerprints) = (Vec::new(), HashSet::default());
    for condition in conditions {
        let is_new = fingerprints.insert(condition.fingerprint());
        if is_new || !kept.contains(&condition) || condition.is_volatile() {
            kept.push(condition);
        }
    }
    kept
}

/// Whether it may run on any row, any number of times.
pub fn is_harmless(expr: &Expr) -> bool {
    !expr.can_fail() && !is_pinned(expr)
}

/// Whether it must stay in its operator.
pub fn is_pinned(expr: &Expr) -> bool {
    expr.as_column().is_none() && (expr.is_volatile() || !expr.runs_in_batch())
}

/// Whether evaluating it twice costs no more than once.
pub fn is_trivial(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Literal(_) | ExprKind::Column(_) => true,
        ExprKind::Field { input, .. } => is_trivial(input),
        _ => false,
    }
}

pub fn mentions(expr: &Expr, columns: &ColumnSet) -> bool {
    expr.any(&|part| part.as_column().is_some_and(|id| columns.contains(&id)))
}

pub fn size(expr: &Expr) -> usize {
    let nodes = Cell::new(0);
    expr.any(&|_| {
        nodes.set(nodes.get() + 1);
        false
    });
    nodes.get()
}

pub fn substitute(expr: &mut Expr, substitution: &Substitution) {
    visit::parts(expr, &mut |part| {
        if let Some(replacement) = part.as_column().and_then(|id| substitution.get(&id)) {
            *part = replacement.clone();
        }
    });
}

pub fn substituted(expr: &Expr, substitution: &Substitution) -> Expr {
    let mut copy = expr.clone();
    substitute(&mut copy, substitution);
    copy
}

/// The definitions of computed columns, by id.
pub fn definitions(columns: &[(Column, Expr)]) -> HashMap<ColumnId, &Expr> {
    let computed = columns.iter().filter(|(column, expr)| expr.as_column() != Some(column.id));
    computed.map(|(column, expr)| (column.id, expr)).collect()
}

/// `expr` with definitions in place of their columns, unless one is pinned or much would be copied.
pub fn expand(expr: &Expr, definitions: &HashMap<ColumnId, &Expr>) -> Option<Expr> {
    let mut expanded = expr.clone();
    let (mut seen, mut copied, mut pinned) = (ColumnSet::new(), 0, false);
    visit::parts(&mut expanded, &mut |part| {
        let Some((id, definition)) = part.as_column().and_then(|id| definitions.get_key_value(&id))
        else {
            return;
        };
        if seen.insert(*id) {
            pinned |= is_pinned(definition);
        } else {
            copied += size(definition) - 1;
        }
        if copied <= MAX_COPIED_NODES {
            *part = (*definition).clone();
        }
    });
    (!pinned && copied <= MAX_COPIED_NODES).then_some(expanded)
}
