//! Checks of arguments' types and constant values, in BigQuery's words.

use collet_functions::Shape;
use collet_functions::aggregate::Binding;
use collet_types::{Error, Result, Value};

/// The most quantiles or top values that a call may ask for.
pub const MAX_RESULT_COUNT: i64 = 100_000;

pub fn non_null_constant<'a>(
    binding: &Binding<'a>,
    function: &str,
    index: usize,
) -> Result<&'a Value> {
    match binding.constant(function, index)? {
        Value::Null => Err(bad_argument(function, index, "non-NULL")),
        value => Ok(value),
    }
}

pub fn bad_argument(function: &str, index: usize, requirement: &str) -> Error {
    Error::invalid_query(format!("Argument {} to {function} must be {requirement}", index + 1))
}

/// An INT64 constant above zero. `subject` names it in errors.
pub fn positive(constant: &Value, subject: &str) -> Result<usize> {
    match constant {
        Value::Int64(value @ 1..) => Ok(*value as usize),
        Value::Int64(_) => Err(Error::invalid_query(format!("{subject} must be positive"))),
        _ => Err(Error::invalid_query(format!("{subject} must not be NULL"))),
    }
}

/// The last argument of an approximate aggregate: how many results it gives.
pub fn result_count(binding: &Binding<'_>, function: &str) -> Result<usize> {
    let subject = format!("The second argument to {function} function");
    let count = positive(binding.constant(function, binding.arg_types.len() - 1)?, &subject)?;
    if count as i64 > MAX_RESULT_COUNT {
        let message = format!("{subject} cannot be greater than {MAX_RESULT_COUNT}");
        return Err(Error::invalid_query(message));
    }
    Ok(count)
}

pub fn check_groupable(call: &Shape<'_>) -> Result<()> {
    let (function, ty) = (call.name, &call.arg_types[0]);
    if ty.is_groupable() {
        return Ok(());
    }
    Err(Error::invalid_query(format!(
        "The argument to {function} must support grouping; Type {ty} does not"
    )))
}

pub fn check_orderable<const ARGUMENT: usize>(call: &Shape<'_>) -> Result<()> {
    let (function, ty) = (call.name, &call.arg_types[ARGUMENT]);
    if ty.is_orderable() && ty.element().is_none() {
        return Ok(());
    }
    Err(Error::invalid_query(format!("{function} is not defined for arguments of type {ty}")))
}

pub fn check_not_array(call: &Shape<'_>) -> Result<()> {
    let (function, ty) = (call.name, &call.arg_types[0]);
    if ty.element().is_none() {
        return Ok(());
    }
    Err(Error::invalid_query(format!(
        "The argument to {function} must not be an array type but was {ty}"
    )))
}
