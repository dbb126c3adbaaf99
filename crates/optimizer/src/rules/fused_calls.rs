//! Replaces a call of a call by one that skips the value between them.

use collet_functions::lookup;
use collet_plan::{Expr, ExprKind};
use collet_types::{Type, Value};

use crate::exprs::take;

/// `SPLIT(text, delimiter)[OFFSET(n)]` stops at that piece and builds no array.
pub fn split_piece(expr: &mut Expr) -> Option<Expr> {
    let ExprKind::Call { function, args, safe } = &mut expr.kind else { return None };
    let safe = *safe;
    let (first_index, allows_missing) = match function.name {
        "$OFFSET" => (0, false),
        "$ORDINAL" => (1, false),
        "$SAFE_OFFSET" => (0, true),
        "$SAFE_ORDINAL" => (1, true),
        _ => return None,
    };
    let [array, index] = args.as_mut_slice() else { return None };
    let ExprKind::Call { function: inner, args: split, .. } = &mut array.kind else { return None };
    if inner.name != "SPLIT" || split[0].ty != Type::STRING || expr.ty != Type::STRING {
        return None;
    }
    let function = *lookup("$SPLIT_PIECE").first()?;
    let mut args = std::mem::take(split);
    args.push(take(index));
    args.push(Expr::literal(Value::Int64(first_index), Type::Int64));
    args.push(Expr::literal(Value::Bool(allows_missing), Type::Bool));
    expr.kind = ExprKind::Call { function, args, safe };
    Some(expr.clone())
}
