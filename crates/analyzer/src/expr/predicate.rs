//! Comparisons, logic, `IS`, `BETWEEN`, `IN` and the quantified `LIKE`.

use collet_plan::{Expr, ExprKind, Plan, SubqueryKind};
use collet_syntax::Span;
use collet_syntax::ast::{self, IsTest, ValueSet};
use collet_types::{CompareOp, Result, Type, Value};
use itertools::Itertools;

use super::{Place, negate_if, no_signature};
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, Origin, common_type};
use crate::error::bail;
use crate::query::unnest;

/// The type in which the operator called `name` compares `operands` by `op`.
pub fn comparison_type(
    name: &str,
    op: CompareOp,
    operands: &[&Operand],
    span: Span,
) -> Result<Type> {
    let Some(ty) = common_type(operands.iter().copied()) else {
        return Err(no_signature(&format!("operator {name}"), operands.iter().copied(), span));
    };
    let (is_defined, relation) = match op {
        CompareOp::Eq => (ty.is_equatable(), "Equality"),
        CompareOp::NotEq => (ty.is_equatable(), "Inequality"),
        CompareOp::Distinct | CompareOp::NotDistinct => (ty.is_groupable(), name),
        CompareOp::Lt | CompareOp::LtEq => (ty.is_orderable(), "Less than"),
        CompareOp::Gt | CompareOp::GtEq => (ty.is_orderable(), "Greater than"),
    };
    if !is_defined {
        bail!(span, "{relation} is not defined for arguments of type {ty}");
    }
    Ok(ty)
}

impl Analyzer<'_> {
    pub fn compare(
        &self,
        op: CompareOp,
        left: Operand,
        right: Operand,
        span: Span,
    ) -> Result<Expr> {
        let (symbol, operands) = (op.symbol(), [&left, &right]);
        let ty = comparison_type(symbol, op, &operands, span).map_err(|mut error| {
            if common_type(operands).is_none() {
                let types = operands.map(Operand::type_name).into_iter().sorted().join(", ");
                error.message += &format!(
                    "\n  Signature: T1 {symbol} T1\n    Unable to find common supertype for \
                     templated argument <T1>\n      Input types for <T1>: {{{types}}}"
                );
            }
            error
        })?;
        Ok(Expr::compare(op, self.coerce(left, &ty)?, self.coerce(right, &ty)?))
    }

    pub(super) fn booleans(
        &mut self,
        operator: &str,
        operands: &[ast::Expr],
        span: Span,
        place: Place,
    ) -> Result<Vec<Expr>> {
        let operands = self.operands(operands, place)?;
        if !operands.iter().all(|operand| operand.coerces_to(&Type::Bool)) {
            return Err(no_signature(&format!("operator {operator}"), &operands, span));
        }
        self.coerce_all(operands, &Type::Bool)
    }

    pub(super) fn boolean(
        &mut self,
        operator: &str,
        operand: &ast::Expr,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        self.booleans(operator, std::slice::from_ref(operand), span, place).map(Expr::and)
    }

    pub(super) fn is_test(
        &mut self,
        operand: &ast::Expr,
        test: IsTest,
        place: Place,
    ) -> Result<Expr> {
        let span = operand.span;
        let is = |value, truth| Expr::compare(CompareOp::NotDistinct, value, Expr::bool(truth));
        Ok(match test {
            IsTest::Null => self.expr(operand, place)?.null_test(),
            IsTest::Unknown => self.boolean("IS UNKNOWN", operand, span, place)?.null_test(),
            IsTest::True => is(self.boolean("IS TRUE", operand, span, place)?, true),
            IsTest::False => is(self.boolean("IS FALSE", operand, span, place)?, false),
        })
    }

    pub(super) fn between(
        &mut self,
        [value, low, high]: [&ast::Expr; 3],
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let value = self.operand(value, place)?;
        let (low, high) = (self.operand(low, place)?, self.operand(high, place)?);
        let ty = comparison_type("BETWEEN", CompareOp::LtEq, &[&value, &low, &high], span)?;
        let (low, high) = (self.coerce(low, &ty)?, self.coerce(high, &ty)?);
        self.bind(value, |this, value| {
            let value = this.coerce(value, &ty)?;
            let above = Expr::compare(CompareOp::GtEq, value.clone(), low);
            Ok(Expr::and(vec![above, Expr::compare(CompareOp::LtEq, value, high)]))
        })
    }

    pub(super) fn is_in(
        &mut self,
        needle: &ast::Expr,
        set: &ValueSet,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let needle = self.operand(needle, place)?;
        let kind = match set {
            ValueSet::Query(query) => return self.in_subquery(needle, query, span, place),
            ValueSet::List(list) => {
                let list = self.operands(list, place)?;
                let all: Vec<&Operand> = std::iter::once(&needle).chain(&list).collect();
                let ty = comparison_type("IN", CompareOp::Eq, &all, span)?;
                let needle = Box::new(self.coerce(needle, &ty)?);
                ExprKind::InList { needle, list: self.coerce_all(list, &ty)? }
            }
            ValueSet::Unnest(array) => {
                let array = self.operand(array, place)?;
                let elements = elements_of(&array, "IN UNNEST")?;
                let all: Vec<&Operand> = std::iter::once(&needle).chain(&elements).collect();
                let ty = comparison_type("IN UNNEST", CompareOp::Eq, &all, span)?;
                let array_type = Type::array(ty.clone());
                if !array.coerces_to(&array_type) {
                    return Err(no_signature("operator IN UNNEST", [&needle, &array], span));
                }
                let needle = Box::new(self.coerce(needle, &ty)?);
                ExprKind::InArray { needle, array: Box::new(self.coerce(array, &array_type)?) }
            }
        };
        Ok(Expr::new(kind, Type::Bool))
    }

    pub(super) fn quantified_like(
        &mut self,
        text: &ast::Expr,
        negated: bool,
        all: bool,
        patterns: &ValueSet,
        place: Place,
    ) -> Result<Expr> {
        let text = self.operand(text, place)?;
        let span = text.span;
        let like = |this: &mut Self, text: &Operand, pattern| {
            negate_if(negated, this.apply("$LIKE", vec![text.clone(), pattern], span))
        };
        let (plan, pattern) = match patterns {
            ValueSet::List(list) => {
                let list = self.operands(list, place)?;
                let collated = common_type(std::iter::once(&text).chain(&list));
                return self.bind(text, |this, mut text| {
                    // One pattern's collation holds for the others too.
                    if let Some(ty) = collated.filter(Type::has_collation) {
                        text = Operand::computed(this.coerce(text, &ty)?, span);
                    }
                    let tests = list.into_iter().map(|pattern| like(this, &text, pattern));
                    tests.collect::<Result<_>>().map(if all { Expr::and } else { Expr::or })
                });
            }
            ValueSet::Unnest(array) => {
                let array = self.operand(array, place)?;
                let elements = elements_of(&array, "LIKE")?;
                let ty = match elements.iter().all(Operand::is_untyped) {
                    true if text.is_untyped() => Type::STRING,
                    true => text.ty().clone(),
                    false => array.ty().element().cloned().unwrap_or(Type::STRING),
                };
                let array = self.coerce(array, &Type::array(ty.clone()))?;
                let pattern = self.ids.column("pattern", ty);
                (unnest(Plan::single_row(), array, &pattern), pattern)
            }
            ValueSet::Query(_) => bail!(
                span,
                "The patterns of LIKE ANY, SOME or ALL cannot be a subquery. Use a list, or \
                 UNNEST(ARRAY(SELECT ...))"
            ),
        };
        // ANY asks whether some test is TRUE, and ALL whether none is FALSE. NULLs act as in IN.
        self.bind(text, |this, text| {
            let test = like(this, &text, Operand::computed(Expr::column(&pattern), span))?;
            let tests = plan.project(vec![(this.ids.column("matches", Type::Bool), test)]);
            negate_if(
                all,
                Ok(Expr::subquery(SubqueryKind::In(Expr::bool(!all)), tests, Type::Bool)),
            )
        })
    }
}

/// Stand-ins for the elements of an array, good only for questions about types.
fn elements_of(array: &Operand, operator: &str) -> Result<Vec<Operand>> {
    match (&array.origin, array.ty()) {
        (Origin::Untyped, Type::Array(_)) => Ok(Vec::new()),
        // These yield to a decimal as any FLOAT64 literal does, though their array cannot follow.
        (Origin::Literal, Type::Array(element)) if **element == Type::Float64 => {
            let expr = Expr::literal(Value::Float64(0.0), Type::Float64);
            Ok(vec![Operand { expr, origin: Origin::Literal, span: array.span }])
        }
        (_, Type::Array(element)) => {
            Ok(vec![Operand::computed(Expr::null((**element).clone()), array.span)])
        }
        _ => {
            let ty = array.type_name();
            bail!(array.span, "Second argument of {operator} must be an array but was {ty}")
        }
    }
}
