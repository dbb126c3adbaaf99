//! What may be the default value of a column.

use collet_definitions::field_position;
use collet_syntax::ast::{self, ExprKind};
use collet_types::{Error, Field, FieldKind, Mode, Result, TableSchema, Value};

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
    /// A default of NULL is the same as none.
    pub fn set_default(&mut self, field: &mut Field, value: &ast::DefaultValue) -> Result<()> {
        self.check_default(field, &value.expr)?;
        let is_null = value.expr.kind == ExprKind::Literal(ast::Literal::Null);
        field.default = (!is_null).then(|| value.sql.clone());
        Ok(())
    }

    fn check_default(&mut self, field: &Field, value: &ast::Expr) -> Result<()> {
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
        let sample = self.evaluate(&self.coerce(operand, &ty)?, value.span, "A column default")?;
        let is_null_array = field.mode == Mode::Repeated && sample.is_null();
        match violation(field, &sample).or(is_null_array.then(|| "an array cannot be NULL".into()))
        {
            Some(fault) => {
                bail!(value.span, "Invalid default value for column {}: {fault}", field.name)
            }
            None => Ok(()),
        }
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

/// Why `field` cannot hold `value`.
fn violation(field: &Field, value: &Value) -> Option<String> {
    match (field.mode, value) {
        (Mode::Repeated, Value::Array(elements)) if elements.iter().any(Value::is_null) => {
            Some("an array cannot have a NULL element".into())
        }
        (Mode::Repeated, Value::Array(elements)) => {
            elements.iter().find_map(|element| element_violation(field, element))
        }
        (Mode::Required, Value::Null) => Some(format!("{} cannot be NULL", field.name)),
        _ => element_violation(field, value),
    }
}

fn element_violation(field: &Field, value: &Value) -> Option<String> {
    match (&field.kind, value) {
        (FieldKind::Record(fields), Value::Struct(values)) => {
            fields.iter().zip(values).find_map(|(field, value)| violation(field, value))
        }
        (FieldKind::Scalar(ty), _) => {
            let rounding = field.rounding.unwrap_or_default();
            let fitted = field.parameters?.enforce(ty, &value.to_array(ty), rounding);
            fitted.err().map(|error| error.message)
        }
        (FieldKind::Record(_), _) => None,
    }
}
