//! Literals and query parameters.

use collet_plan::Expr;
use collet_syntax::Span;
use collet_syntax::ast::{Ident, Literal, TypeName};
use collet_types::json::{Json, WideNumbers};
use collet_types::{BigNumeric, Numeric, Result, Type, Value, decimal_places};

use crate::Parameter;
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, Origin};
use crate::error::{bail, invalid};
use crate::scope::same_name;
use crate::type_name::expression_type;

pub fn literal(literal: &Literal, span: Span) -> Operand {
    let (expr, origin) = match literal {
        Literal::Null => return Operand::null(span),
        Literal::Bool(value) => (Expr::bool(*value), Origin::Literal),
        Literal::Int(value) => (Expr::int(*value), Origin::Literal),
        Literal::Float { value, text } => {
            (Expr::literal(Value::Float64(*value), Type::Float64), Origin::Float(text.clone()))
        }
        Literal::String(text) => (Expr::string(text), Origin::Literal),
        Literal::Bytes(bytes) => {
            (Expr::literal(Value::Bytes(bytes.clone()), Type::Bytes), Origin::Literal)
        }
    };
    Operand { expr, origin, span }
}

impl Analyzer<'_> {
    pub(super) fn typed_literal(&self, ty: &TypeName, text: &str, span: Span) -> Result<Expr> {
        let ty = expression_type(ty)?;
        let value = match ty {
            // Unlike `PARSE_JSON`, a literal rounds its wide numbers.
            Type::Json => {
                Json::parse(text, WideNumbers::Round).map(|json| Value::Json(json.to_string()))
            }
            // Unlike `CAST`, a literal does not round its last digits.
            Type::Numeric if decimal_places(text) > Numeric::SCALE.into() => {
                bail!(span, "Invalid NUMERIC literal: {text:?}")
            }
            Type::BigNumeric if decimal_places(text) > BigNumeric::SCALE.into() => {
                bail!(span, "Invalid BIGNUMERIC literal: {text:?}")
            }
            _ => Value::parse(text, &ty, &self.options.context.time_zone),
        };
        match value {
            Ok(value) => Ok(Expr::literal(value, ty)),
            Err(_) if matches!(ty, Type::Date | Type::Time | Type::DateTime | Type::Timestamp) => {
                bail!(span, "Invalid {ty} literal")
            }
            Err(cause) => bail!(span, "Invalid {} literal: {cause}", ty.kind_name()),
        }
    }

    pub(super) fn named_parameter(&self, name: &Ident, span: Span) -> Result<Operand> {
        let is_named = |parameter: &&Parameter| {
            parameter.name.as_deref().is_some_and(|own| same_name(own, &name.name))
        };
        let found = self.parameters(span)?.iter().find(is_named);
        found
            .map(|parameter| parameter_value(parameter, span))
            .ok_or_else(|| invalid(span, format!("Query parameter '{name}' not found")))
    }

    pub(super) fn positional_parameter(&self, index: usize, span: Span) -> Result<Operand> {
        let parameters = self.parameters(span)?;
        match parameters.get(index) {
            Some(parameter) if parameter.name.is_none() => Ok(parameter_value(parameter, span)),
            Some(_) => bail!(span, "Positional parameters cannot be mixed with named parameters"),
            None => bail!(
                span,
                "Query parameter number {} is not defined ({} provided)",
                index + 1,
                parameters.len()
            ),
        }
    }

    fn parameters(&self, span: Span) -> Result<&[Parameter]> {
        if self.routines.is_in_body() {
            bail!(span, "Query parameters cannot be used inside SQL function bodies");
        }
        if !self.views.is_empty() {
            bail!(span, "Query parameters cannot be used inside SQL view bodies");
        }
        Ok(&self.options.parameters)
    }
}

fn parameter_value(parameter: &Parameter, span: Span) -> Operand {
    let expr = Expr::literal(parameter.value.clone(), parameter.ty.clone());
    Operand { expr, origin: Origin::Parameter, span }
}
