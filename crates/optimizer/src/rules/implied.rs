//! Derives, from conditions over many columns, further ones that hold for only some of them.

use collet_plan::{ColumnSet, Expr, ExprKind};

use super::logic;
use crate::exprs::{
    Substitution, as_column_equality, as_conjuncts, compared_with_constants, is_harmless,
    substituted,
};
use crate::facts::equal_means_same;

/// Each takes a pass over the whole condition.
const MAX_COLUMNS: usize = 8;

/// Conditions over `columns` alone that follow from `known`. None of them can fail.
pub fn conditions_on(columns: &ColumnSet, known: &[Expr]) -> Vec<Expr> {
    let from_alternatives = known.iter().filter_map(|condition| weakened(condition, columns));
    from_alternatives.chain(transitive(columns, known)).collect()
}

/// What an OR implies for each column that all its arms test.
pub fn on_each_column(condition: &Expr) -> Vec<Expr> {
    let ExprKind::Or(arms) = &condition.kind else { return Vec::new() };
    if condition.free_columns().len() == 1 {
        return Vec::from_iter(is_harmless(condition).then(|| condition.clone()));
    }
    let columns = arms[0].free_columns().into_iter().take(MAX_COLUMNS);
    columns.filter_map(|id| weakened(condition, &ColumnSet::from([id]))).collect()
}

/// `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` gives `a IN (1, 3)`.
fn weakened(condition: &Expr, columns: &ColumnSet) -> Option<Expr> {
    let ExprKind::Or(arms) = &condition.kind else { return None };
    let is_local = |expr: &Expr| expr.free_columns().is_subset(columns);
    if is_local(condition) {
        return None;
    }
    let arms = arms.iter().map(|arm| {
        let parts = as_conjuncts(arm).iter().filter_map(|part| match is_local(part) {
            true => is_harmless(part).then(|| part.clone()),
            false => weakened(part, columns),
        });
        let parts: Vec<_> = parts.collect();
        (!parts.is_empty()).then(|| logic::and(parts))
    });
    arms.collect::<Option<_>>().map(logic::or)
}

/// `a = b AND a > 5` gives `b > 5`.
fn transitive(columns: &ColumnSet, known: &[Expr]) -> Vec<Expr> {
    let is_local = |column: &Expr| column.as_column().is_some_and(|id| columns.contains(&id));
    let mut derived = Vec::new();
    for [a, b] in known.iter().filter_map(as_column_equality) {
        let (local, other) = if is_local(a) { (a, b) } else { (b, a) };
        let Some(id) = other.as_column().filter(|_| is_local(local) && !is_local(other)) else {
            continue;
        };
        if equal_means_same(&local.ty) {
            let to_local = Substitution::from([(id, local.clone())]);
            let tests = known.iter().filter(|c| compared_with_constants(c) == Some(other));
            derived.extend(tests.map(|test| substituted(test, &to_local)));
        }
    }
    derived
}
