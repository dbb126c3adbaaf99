//! Conversions from JSON to SQL values, and from text to JSON.

use std::borrow::Cow;

use collet_functions::{Prepare, builtin};
use collet_types::json::{Json, WideNumbers};
use collet_types::{
    BigNumeric, ValueError, ValueResult, float_to_int64, format_float, parse_bool, parse_float,
};

use crate::scan::Cursor;
use crate::tree;

struct WideNumberMode(WideNumbers);

impl Prepare for WideNumberMode {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        match name {
            "exact" => Ok(Self(WideNumbers::Exact)),
            "round" => Ok(Self(WideNumbers::Round)),
            _ => Err(ValueError::new(format!("Invalid `wide_number_mode` specified: {name}"))),
        }
    }
}

#[builtin("PARSE_JSON(STRING, *, wide_number_mode => STRING = 'exact') -> JSON")]
fn parse_json(text: &str, mode: &WideNumberMode) -> ValueResult<String> {
    let invalid = |error| ValueError::new(format!("Invalid input to PARSE_JSON: {error}"));
    Ok(Json::parse(text, mode.0).map_err(invalid)?.to_text())
}

fn is_not(kind: &str) -> ValueError {
    ValueError::new(format!("The provided JSON input is not {kind}"))
}

#[builtin("BOOL(JSON) -> BOOL")]
fn to_bool(json: &str) -> ValueResult<bool> {
    json.parse().map_err(|_| is_not("a boolean"))
}

#[builtin("STRING(JSON) -> STRING")]
fn to_string(json: &str) -> ValueResult<Cow<'_, str>> {
    let content = json.starts_with('"').then(|| Cursor::new(json).scalar());
    content.flatten().flatten().ok_or_else(|| is_not("a string"))
}

#[builtin("INT64(JSON) -> INT64")]
fn to_int64(json: &str) -> ValueResult<i64> {
    if let Ok(number) = json.parse() {
        return Ok(number);
    }
    let whole = match tree(json)? {
        Json::UInt(_) => None,
        Json::Float(number) => float_to_int64(number).ok().filter(|_| number.fract() == 0.0),
        _ => return Err(is_not("an integer")),
    };
    whole.ok_or_else(|| {
        ValueError::new(format!("The provided JSON number: {json} cannot be converted to an int64"))
    })
}

#[builtin("FLOAT64(JSON, *, wide_number_mode => STRING = 'round') -> FLOAT64")]
fn to_float64(json: &str, mode: &WideNumberMode) -> ValueResult<f64> {
    let number: f64 = json.parse().map_err(|_| is_not("a number"))?;
    if mode.0 == WideNumbers::Exact && json.parse().is_ok_and(|whole: i128| whole != number as i128)
    {
        return Err(ValueError::new(format!(
            "JSON number: {json} cannot be converted to FLOAT64 without loss of precision"
        )));
    }
    Ok(number)
}

#[builtin("LAX_BOOL(JSON) -> BOOL")]
fn lax_bool(json: &str) -> Option<bool> {
    match tree(json).ok()? {
        Json::Bool(value) => Some(value),
        Json::String(text) => parse_bool(&text).ok(),
        _ => lax_float64(json).map(|number| number != 0.0),
    }
}

#[builtin("LAX_INT64(JSON) -> INT64")]
fn lax_int64(json: &str) -> Option<i64> {
    match tree(json).ok()? {
        Json::Bool(value) => Some(value.into()),
        Json::Int(number) => Some(number),
        Json::Float(number) => float_to_int64(number).ok(),
        Json::String(text) => BigNumeric::parse(&text).and_then(BigNumeric::to_i64).ok(),
        _ => None,
    }
}

#[builtin("LAX_FLOAT64(JSON) -> FLOAT64")]
fn lax_float64(json: &str) -> Option<f64> {
    parse_float(&Cursor::new(json).scalar()??).ok()
}

#[builtin("LAX_STRING(JSON) -> STRING")]
fn lax_string(json: &str) -> Option<Cow<'_, str>> {
    match (json.parse::<i128>(), json.parse()) {
        (Err(_), Ok(number)) => Some(format_float(number).into()),
        _ => Cursor::new(json).scalar()?,
    }
}
