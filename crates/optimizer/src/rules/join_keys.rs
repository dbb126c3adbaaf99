//! Moves equalities between a join's conditions, where rules see them, and its hash keys.

use collet_functions::Volatility;
use collet_plan::{ColumnSet, Expr, ExprKind, Join, JoinKey, JoinKind, Plan, Query, Side};
use collet_types::{CompareOp, Result};

use crate::estimate::{Estimate, Estimator, key_selectivity};
use crate::exprs::{as_equality, conjuncts, is_harmless, lenient_key, mentions};
use crate::facts::at_most_one_row;
use crate::visit;

/// More pairs of rows than a join should test one by one.
pub const MANY_PAIRS: f64 = 1e7;

pub fn dissolve(query: &mut Query) -> Result<()> {
    visit::nested_operators(&mut query.plan, &mut |plan| {
        if let Plan::Join(join) = plan {
            let equalities = join.keys.drain(..).map(|key| {
                let op = if key.nulls_match { CompareOp::NotDistinct } else { CompareOp::Eq };
                Expr::compare(op, key.left, key.right)
            });
            join.conditions.splice(0..0, equalities);
        }
    });
    Ok(())
}

pub fn extract(query: &mut Query) -> Result<()> {
    if !visit::has_join(&query.plan) {
        return Ok(());
    }
    visit::operators(&mut query.plan, &mut |plan| {
        if let Plan::Filter { input, conditions } = plan
            && let Plan::Join(join) = &mut **input
            && join.kind == JoinKind::Inner
        {
            join.conditions.append(conditions);
            *plan = input.take();
        }
    });
    Estimator::default().rewrite(&mut query.plan, &mut |plan, inputs| {
        if let (Plan::Join(join), [left, right]) = (plan, inputs) {
            extract_keys(join, left, right);
        }
    });
    Ok(())
}

fn extract_keys(join: &mut Join, left: &Estimate, right: &Estimate) {
    let (left_ids, right_ids) = (join.left.column_ids(), join.right.column_ids());
    // A key runs on all rows of its input, so one that can fail must have had nothing before it.
    let mut guarded = Vec::new();
    for (index, condition) in
        conjuncts(std::mem::take(&mut join.conditions)).into_iter().enumerate()
    {
        match as_key(&condition, &left_ids, &right_ids) {
            Some(key) if index == 0 || !condition.can_fail() => join.keys.push(key),
            Some(mut key)
                if join.keys.is_empty()
                    && !key.right.can_fail()
                    && join
                        .conditions
                        .iter()
                        .all(|c| is_harmless(c) && !mentions(c, &right_ids)) =>
            {
                // What came before it is known from the left row, and so can be part of the key.
                let (reached, null) =
                    (Expr::and(join.conditions.clone()), Expr::null(key.left.ty.clone()));
                key.left = Expr::case(vec![(reached, key.left)], null);
                join.keys.push(key);
            }
            key => {
                guarded.extend(key);
                join.conditions.push(condition);
            }
        }
    }

    let known = join.keys.iter().map(|key| (left.values(&key.left), right.values(&key.right)));
    let pairs = left.rows * right.rows * key_selectivity(&known.collect::<Vec<_>>());
    if pairs > MANY_PAIRS.max(10.0 * (left.rows + right.rows)) {
        for key in guarded {
            if let Some((left, right)) = lenient_key(&key.left).zip(lenient_key(&key.right)) {
                let key = JoinKey { left, right, ..key };
                if !join.keys.contains(&key) {
                    join.keys.push(key);
                }
            }
        }
    }

    // Where only the existence of a right row matters, one is enough.
    if matches!(join.kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))
        && join.keys.is_empty()
        && !join.conditions.iter().any(|condition| mentions(condition, &right_ids))
    {
        if !at_most_one_row(&join.right) {
            join.right = Plan::Limit { input: Box::new(join.right.take()), offset: 0, count: 1 };
        }
        join.build = Side::Right;
    }
}

/// A call such as `RAND()`. One of JavaScript is volatile too, but its result belongs to a row, and
/// it would otherwise run for every pair.
fn is_random(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Call { function, .. }
        if function.volatility == Volatility::Volatile && !function.name.starts_with('$'))
}

fn as_key(condition: &Expr, left_ids: &ColumnSet, right_ids: &ColumnSet) -> Option<JoinKey> {
    let (a, b, nulls_match) = as_equality(condition)?;
    // `=` on structs is NULL for a NULL field, which a hash table would take as a match.
    if condition.any(&is_random)
        || !a.ty.is_groupable()
        || (a.ty.fields().is_some() && !nulls_match)
    {
        return None;
    }
    let is_only_over = |expr, own, other| mentions(expr, own) && !mentions(expr, other);
    let (left, right) = [(a, b), (b, a)].into_iter().find(|(left, right)| {
        is_only_over(left, left_ids, right_ids) && is_only_over(right, right_ids, left_ids)
    })?;
    Some(JoinKey { left: left.clone(), right: right.clone().cast(&left.ty), nulls_match })
}
