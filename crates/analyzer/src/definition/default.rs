//! What may be the default value of a column.

use collet_definitions::field_position;
use collet_plan::{Expr, ExprKind as Planned};
use collet_syntax::ast::{self, ExprKind};
use collet_types::{Error, Field, Mode, Result, TableSchema, Value};

use super::layout::{bare_name, plain_call};
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::{Environment, from_syntax};

const FUNCTIONS: [&str; 8] = [
    "CURRENT_DATE",
    "CURRENT_DATETIME",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
    "GENERATE_UUID",
    "RAND",
    "SESSION_USER",
    "ST_GEOGPOINT",
];

impl Environment<'_> {
    /// Checks `self.sql` as the default of `field`, in a table that had the columns `old`.
    pub fn check_default(&self, field: &Field, old: Option<&TableSchema>) -> Result<()> {
        if old.is_some_and(|old| field_position(&old.fields, &field.name).is_none()) {
            return Err(added_with_default(field));
        }
        let value = collet_syntax::parse_expression(self.sql).map_err(from_syntax)?;
        self.analyzer()?.check_default(field, &value)
    }
}

impl Analyzer<'_> {
    pub fn check_default(&mut self, field: &Field, value: &ast::Expr) -> Result<()> {
        if let Some(part) = forbidden_part(value) {
            bail!(
                part.span,
                "The default value of column {} must be made of literals and the functions {}",
                field.name,
                FUNCTIONS.join(", ")
            );
        }
        let (operand, ty) = (self.standalone_operand(value, "a column default")?, field.ty());
        if !operand.coerces_to(&ty) {
            bail!(
                value.span,
                "Column default value has type {} which cannot be assigned to column {}, which has \
                 type {ty}",
                operand.ty(),
                field.name
            );
        }
        let coerced = self.coerce(operand, &ty)?;
        if field.mode == Mode::Repeated && has_null(&coerced) {
            bail!(value.span, "The default value of an array cannot be NULL or hold NULL");
        }
        Ok(())
    }
}

pub(super) fn added_with_default(field: &Field) -> Error {
    Error::invalid(format!(
        "Add field with default value to an existing table schema is not supported. Add the column \
         {} without one, and then use ALTER COLUMN SET DEFAULT.",
        field.name
    ))
}

fn forbidden_part(value: &ast::Expr) -> Option<&ast::Expr> {
    let is_allowed = |name: &str| FUNCTIONS.contains(&name.to_uppercase().as_str());
    let parts: Vec<&ast::Expr> = match &value.kind {
        ExprKind::Literal(_) | ExprKind::TypedLiteral { .. } => Vec::new(),
        ExprKind::Interval { value, .. } => vec![value],
        ExprKind::Unary { op: ast::UnaryOp::Minus | ast::UnaryOp::Plus, expr } => vec![expr],
        ExprKind::Cast(cast) if cast.format.is_none() => vec![&cast.expr],
        ExprKind::Array { elements, .. } | ExprKind::Tuple(elements) => elements.iter().collect(),
        ExprKind::Struct { fields, .. } => fields.iter().map(|field| &field.expr).collect(),
        // A script's variable could have one of the other names.
        _ if bare_name(value).is_some_and(|name| {
            is_allowed(&name.name) && name.name.to_uppercase().starts_with("CURRENT_")
        }) =>
        {
            Vec::new()
        }
        _ => match plain_call(value) {
            Some((name, arguments)) if is_allowed(&name) => arguments,
            _ => return Some(value),
        },
    };
    parts.into_iter().find_map(forbidden_part)
}

fn has_null(array: &Expr) -> bool {
    match &array.kind {
        Planned::Literal(Value::Array(elements)) => elements.iter().any(Value::is_null),
        Planned::MakeArray(elements) => {
            elements.iter().any(|element| element.as_literal().is_some_and(Value::is_null))
        }
        _ => array.as_literal().is_some_and(Value::is_null),
    }
}
