//! Implicit conversions, which depend on how a value was written as well as on its type.

use collet_functions::Argument;
use collet_plan::{Expr, ExprKind};
use collet_syntax::Span;
use collet_types::{BigNumeric, Numeric, Result, Type, Value, cast_value};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::error::invalid;

/// An expression that has not yet met the type that its place asks for.
#[derive(Clone, Debug)]
pub struct Operand {
    pub expr: Expr,
    pub origin: Origin,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Computed,
    Literal,
    /// A floating point literal, with the digits that a decimal type keeps.
    Float(String),
    Parameter,
    /// `NULL`, `[]` or a call of `ERROR`, which take the type that is asked of them.
    Untyped,
    /// A struct that states no type. It coerces part by part.
    Parts(Vec<Operand>),
}

impl Operand {
    pub fn computed(expr: Expr, span: Span) -> Self {
        Self { expr, origin: Origin::Computed, span }
    }

    pub fn null(span: Span) -> Self {
        Self { expr: Expr::null(Type::Int64), origin: Origin::Untyped, span }
    }

    pub fn ty(&self) -> &Type {
        &self.expr.ty
    }

    /// Whether it is a constant that coerces more freely than other values of its type.
    pub fn is_literal(&self) -> bool {
        !matches!(self.origin, Origin::Computed) && self.expr.as_literal().is_some()
    }

    /// Whether it is a literal that states no type, which is no key to group or sort by.
    pub fn is_bare_literal(&self) -> bool {
        match &self.origin {
            Origin::Parameter => false,
            Origin::Parts(parts) => parts.iter().all(Operand::is_bare_literal),
            _ => self.is_literal(),
        }
    }

    pub fn is_untyped(&self) -> bool {
        matches!(self.origin, Origin::Untyped)
    }

    pub fn is_untyped_null(&self) -> bool {
        self.is_untyped() && self.ty().element().is_none()
    }

    /// As errors name it.
    pub fn type_name(&self) -> String {
        if self.is_untyped_null() { "NULL".to_owned() } else { self.ty().to_string() }
    }

    pub fn argument(&self) -> Argument {
        let literal = match self.origin {
            // Stated in a literal or a cast of one, a decimal is still a constant.
            Origin::Computed if matches!(self.ty(), Type::Numeric | Type::BigNumeric) => {
                self.expr.as_literal().cloned()
            }
            Origin::Computed | Origin::Parameter => None,
            Origin::Untyped => Some(self.expr.as_literal().cloned().unwrap_or(Value::Null)),
            _ => self.expr.as_literal().cloned(),
        };
        let fields = match (&self.origin, self.ty()) {
            (Origin::Parts(fields), Type::Struct(_)) => {
                Some(fields.iter().map(Operand::argument).collect())
            }
            _ => None,
        };
        Argument {
            literal,
            fields,
            untyped: self.is_untyped(),
            parameter: matches!(self.origin, Origin::Parameter),
            cast_constant: matches!(self.origin, Origin::Computed)
                && self.expr.as_literal().is_some(),
            ..Argument::of_type(self.ty().clone())
        }
    }

    pub fn coerces_to(&self, to: &Type) -> bool {
        match (&self.origin, self.ty(), to) {
            (_, from, _) if from.is_equivalent(to) => true,
            (Origin::Parts(fields), Type::Struct(_), Type::Struct(to)) => {
                fields.len() == to.len()
                    && fields.iter().zip(to.iter()).all(|(field, to)| field.coerces_to(&to.ty))
            }
            _ => collet_functions::coerces(&self.argument(), to),
        }
    }
}

/// The type that all of `operands` coerce to, with any collation that one of them has.
pub fn common_type<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Option<Type> {
    let typed: Vec<&Operand> = operands.into_iter().filter(|o| !o.is_untyped_null()).collect();
    if let Ok(only) = typed.iter().map(|operand| operand.ty()).unique().at_most_one() {
        return Some(only.cloned().unwrap_or(Type::Int64));
    }
    let arguments: Vec<Argument> = typed.iter().map(|operand| operand.argument()).collect();
    collet_functions::supertype(&arguments)
}

/// The struct or array of type `ty` that has these parts. It is a literal if they all are.
pub fn assemble(parts: Vec<Expr>, ty: Type) -> Expr {
    let is_array = ty.element().is_some();
    if parts.iter().any(|part| part.as_literal().is_none()) {
        let kind = if is_array { ExprKind::MakeArray(parts) } else { ExprKind::MakeStruct(parts) };
        return Expr::new(kind, ty);
    }
    let values = parts.into_iter().filter_map(|part| match part.kind {
        ExprKind::Literal(value) => Some(value),
        _ => None,
    });
    let values = values.collect();
    Expr::literal(if is_array { Value::Array(values) } else { Value::Struct(values) }, ty)
}

impl Analyzer<'_> {
    /// Converts to a type that the caller has found to be allowed. Literals convert at once.
    pub fn coerce(&self, operand: Operand, to: &Type) -> Result<Expr> {
        let Operand { expr, origin, span } = operand;
        if expr.ty == *to {
            return Ok(expr);
        }
        let value = match (origin, expr.as_literal(), to) {
            (Origin::Untyped, ..) => return Ok(Expr::new(expr.kind, to.clone())),
            (Origin::Parts(parts), _, Type::Struct(fields)) => {
                let parts = parts.into_iter().zip(fields.iter());
                let parts = parts.map(|(part, field)| self.coerce(part, &field.ty));
                return Ok(assemble(parts.collect::<Result<_>>()?, to.clone()));
            }
            (_, None, _) => return Ok(expr.cast(to)),
            (_, Some(value), _) if value.is_null() || expr.ty.is_equivalent(to) => {
                Ok(value.clone())
            }
            (Origin::Float(text), _, Type::Numeric) => Numeric::parse(&text).map(Value::Numeric),
            (Origin::Float(text), _, Type::BigNumeric) => {
                BigNumeric::parse(&text).map(Value::BigNumeric)
            }
            (_, Some(value), _) => cast_value(value, &expr.ty, to, &self.options.context.time_zone),
        };
        value.map(|value| Expr::literal(value, to.clone())).map_err(|_| {
            let text = expr.as_literal().map(|value| value.to_sql(&expr.ty)).unwrap_or_default();
            invalid(span, format!("Could not cast literal {text} to type {to}"))
        })
    }

    pub fn coerce_all(&self, operands: Vec<Operand>, to: &Type) -> Result<Vec<Expr>> {
        operands.into_iter().map(|operand| self.coerce(operand, to)).collect()
    }
}
