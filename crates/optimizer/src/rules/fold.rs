//! Evaluates ahead of time what does not depend on any row. An error is left for run time.

use collet_eval::evaluate_constant;
use collet_functions::{Context, Volatility};
use collet_plan::{Expr, ExprKind, Plan};

use crate::visit::any_operator;

/// Replaces `expr`, whose operands are already folded, with its value. Returns whether it did.
pub fn fold(expr: &mut Expr, context: &Context) -> bool {
    is_worth_folding(expr)
        && evaluate_constant(expr, context)
            .map(|value| expr.kind = ExprKind::Literal(value))
            .is_ok()
}

fn is_worth_folding(expr: &Expr) -> bool {
    let itself = match &expr.kind {
        ExprKind::Literal(_) | ExprKind::Column(_) => false,
        // GENERATE_ARRAY can make millions of values, which belong in a batch and not in a plan.
        ExprKind::Call { function, .. } => {
            function.volatility != Volatility::Volatile && expr.ty.element().is_none()
        }
        ExprKind::Subquery(subquery) => {
            let plan = &subquery.plan;
            !any_operator(plan, &|operator| matches!(operator, Plan::Unnest(_)))
                && plan.runs_in_batch()
                && !plan.is_volatile()
                && plan.free_columns().is_empty()
        }
        _ => true,
    };
    itself && expr.operands().iter().all(|operand| operand.as_literal().is_some())
}
