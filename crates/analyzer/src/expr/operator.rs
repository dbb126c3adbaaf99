//! Operators and keyword forms that are calls of functions in the registry.

use collet_plan::Expr;
use collet_syntax::Span;
use collet_syntax::ast::{self, BinaryOp, Ident, UnaryOp};
use collet_types::{CompareOp, Result, Type};

use super::call::{Given, date_part};
use super::{Place, no_signature};
use crate::analyzer::Analyzer;

impl Analyzer<'_> {
    pub(super) fn operator(
        &mut self,
        function: &str,
        operands: &[&ast::Expr],
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let operands = self.operands(operands.iter().copied(), place)?;
        self.apply(function, operands, span)
    }

    pub(super) fn unary(
        &mut self,
        op: UnaryOp,
        operand: &ast::Expr,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        match op {
            UnaryOp::Minus => self.operator("$NEGATE", &[operand], span, place),
            UnaryOp::BitNot => self.operator("$BIT_NOT", &[operand], span, place),
            UnaryOp::Not => Ok(self.boolean("NOT", operand, span, place)?.negated()),
            UnaryOp::Plus => match self.operand(operand, place)? {
                number if number.ty().is_numeric() => Ok(number.expr),
                other => Err(no_signature("operator +", [&other], span)),
            },
        }
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        left: &ast::Expr,
        right: &ast::Expr,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let (left, right) = (self.operand(left, place)?, self.operand(right, place)?);
        let function = match op {
            BinaryOp::Add => "$ADD",
            BinaryOp::Subtract => "$SUBTRACT",
            BinaryOp::Multiply => "$MULTIPLY",
            BinaryOp::Divide => "$DIVIDE",
            BinaryOp::Concat => "$CONCAT",
            BinaryOp::BitAnd => "$BIT_AND",
            BinaryOp::BitOr => "$BIT_OR",
            BinaryOp::BitXor => "$BIT_XOR",
            BinaryOp::ShiftLeft => "$SHIFT_LEFT",
            BinaryOp::ShiftRight => "$SHIFT_RIGHT",
            _ => return self.compare(comparison(op), left, right, span),
        };
        self.apply(function, vec![left, right], span)
    }

    pub(super) fn extract(
        &mut self,
        part: &ast::Expr,
        source: &ast::Expr,
        zone: Option<&ast::Expr>,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let part_name = date_part(part)?;
        let mut args = vec![Given::from(self.operand(source, place)?)];
        let function = match part_name.as_str() {
            "DATE" => "$EXTRACT_DATE",
            "TIME" => "$EXTRACT_TIME",
            "DATETIME" => "$EXTRACT_DATETIME",
            _ => {
                args.push(Given::date_part(part_name, part.span));
                "$EXTRACT"
            }
        };
        args.extend(self.operands(zone, place)?.into_iter().map(Given::from));
        self.apply_to(function, args, span)
    }

    pub(super) fn interval(
        &mut self,
        value: &ast::Expr,
        part: &Ident,
        to: Option<&Ident>,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let value = self.operand(value, place)?;
        let is_text = matches!(value.ty(), Type::String(_)) || to.is_some();
        let parts = std::iter::once(part).chain(to).map(Given::named_date_part);
        let args = std::iter::once(value.into()).chain(parts).collect();
        self.apply_to(if is_text { "$PARSE_INTERVAL" } else { "$INTERVAL" }, args, span)
    }
}

fn comparison(op: BinaryOp) -> CompareOp {
    match op {
        BinaryOp::NotEq => CompareOp::NotEq,
        BinaryOp::Lt => CompareOp::Lt,
        BinaryOp::LtEq => CompareOp::LtEq,
        BinaryOp::Gt => CompareOp::Gt,
        BinaryOp::GtEq => CompareOp::GtEq,
        BinaryOp::IsDistinctFrom => CompareOp::Distinct,
        BinaryOp::IsNotDistinctFrom => CompareOp::NotDistinct,
        _ => CompareOp::Eq,
    }
}
