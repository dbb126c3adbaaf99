//! `CAST` and `SAFE_CAST`.

use collet_plan::{Expr, ExprKind};
use collet_syntax::ast;
use collet_types::{Result, Type, can_cast};

use super::Place;
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, Origin};
use crate::error::bail;
use crate::type_name::expression_type;

impl Analyzer<'_> {
    pub(super) fn cast(&mut self, cast: &ast::Cast, place: Place) -> Result<Expr> {
        let (input, to) = (self.operand(&cast.expr, place)?, expression_type(&cast.ty)?);
        if let Some(format) = &cast.format {
            return self.cast_with_format(input, &to, format, cast, place);
        }
        if !castable(&input, &to) {
            bail!(input.span, "Invalid cast from {} to {to}", input.ty());
        }
        // A literal that does not convert fails only if some row reaches it.
        if input.expr.as_literal().is_some()
            && let Ok(converted) = self.coerce(input.clone(), &to)
        {
            return Ok(converted);
        }
        if input.is_untyped() || !cast.safe && !can_cast(input.ty(), &to) {
            return self.coerce(input, &to);
        }
        if !cast.safe || input.ty().is_equivalent(&to) {
            return Ok(input.expr.cast(&to));
        }
        if !can_cast(input.ty(), &to) {
            let attempt = self.coerce(input, &to).unwrap_or_else(|_| Expr::null(to.clone()));
            return Ok(super::conditional::or_on_error(attempt, Expr::null(to)));
        }
        Ok(Expr::new(ExprKind::Cast { input: Box::new(input.expr), safe: true }, to))
    }

    fn cast_with_format(
        &mut self,
        input: Operand,
        to: &Type,
        format: &ast::Expr,
        cast: &ast::Cast,
        place: Place,
    ) -> Result<Expr> {
        let (from, span) = (input.ty(), input.span);
        let (other, is_read) = match (from, to) {
            (Type::String(_), other) => (Some(other), true),
            (other, Type::String(_)) => (Some(other), false),
            _ => (None, false),
        };
        if !other.is_some_and(|ty| is_read_by_format(ty) || ty.is_numeric() && !is_read) {
            bail!(format.span, "FORMAT is not allowed for cast from {from} to {to}");
        }
        if cast.zone.is_some() && other != Some(&Type::Timestamp) {
            bail!(format.span, "AT TIME ZONE is not allowed for cast from {from} to {to}");
        }
        let mut operands = vec![input];
        operands.extend(self.operands(std::iter::once(format).chain(&cast.zone), place)?);
        let mut call = self.apply(&format!("$CAST_TO_{}", to.kind_name()), operands, span)?;
        if let ExprKind::Call { safe, .. } = &mut call.kind {
            *safe = cast.safe;
        }
        Ok(call)
    }
}

fn is_read_by_format(ty: &Type) -> bool {
    matches!(ty, Type::Bytes | Type::Date | Type::Time | Type::DateTime | Type::Timestamp)
}

fn castable(input: &Operand, to: &Type) -> bool {
    match (&input.origin, input.ty(), to) {
        (Origin::Parts(parts), Type::Struct(_), Type::Struct(fields)) => {
            parts.len() == fields.len()
                && parts.iter().zip(fields.iter()).all(|(part, field)| castable(part, &field.ty))
        }
        _ => input.coerces_to(to) || can_cast(input.ty(), to),
    }
}
