//! Walks that rewrite a tree in place, from the leaves up.

use collet_plan::{Expr, ExprKind, Plan};

/// Every operator outside subqueries.
pub fn operators(plan: &mut Plan, visit: &mut dyn FnMut(&mut Plan)) {
    for input in plan.inputs_mut() {
        operators(input, visit);
    }
    visit(plan);
}

/// Every operator, those of subqueries too.
pub fn nested_operators(plan: &mut Plan, visit: &mut dyn FnMut(&mut Plan)) {
    fn in_expr(expr: &mut Expr, visit: &mut dyn FnMut(&mut Plan)) {
        if expr.as_column().is_some() {
            return;
        }
        for operand in expr.operands_mut() {
            in_expr(operand, visit);
        }
        if let ExprKind::Subquery(subquery) = &mut expr.kind {
            nested_operators(&mut subquery.plan, visit);
        }
    }
    operators(plan, &mut |operator| {
        for expr in operator.exprs_mut() {
            in_expr(expr, visit);
        }
        visit(operator);
    });
}

/// Every part of an expression, those in its subqueries too.
pub fn parts(expr: &mut Expr, visit: &mut dyn FnMut(&mut Expr)) {
    if expr.as_column().is_some() {
        return visit(expr);
    }
    for operand in expr.operands_mut() {
        parts(operand, visit);
    }
    if let ExprKind::Subquery(subquery) = &mut expr.kind {
        operators(&mut subquery.plan, &mut |operator| own_parts(operator, visit));
    }
    visit(expr);
}

/// Every part of one operator's own expressions.
pub fn own_parts(operator: &mut Plan, visit: &mut dyn FnMut(&mut Expr)) {
    for expr in operator.exprs_mut() {
        parts(expr, visit);
    }
}

/// Whether `test` holds for any operator outside subqueries.
pub fn any_operator(plan: &Plan, test: &dyn Fn(&Plan) -> bool) -> bool {
    test(plan) || plan.inputs().into_iter().any(|input| any_operator(input, test))
}

pub fn has_join(plan: &Plan) -> bool {
    any_operator(plan, &|operator| matches!(operator, Plan::Join(_)))
}
