//! SQL values as JSON: `TO_JSON_STRING`, `TO_JSON`, and the encoding that other functions share.

use std::collections::BTreeMap;

use collet_functions::{Call, Shape, builtin};
use collet_types::json::{Json, WideNumbers, indented, write_string};
use collet_types::{Result, TimeZone, Type, Value, ValueResult};

use crate::{canonical, tree};

/// Every integer of up to this magnitude is a float.
const MAX_SAFE_INTEGER: u64 = 1 << 53;

pub fn has_encodings(shape: &Shape<'_>) -> Result<()> {
    shape.require_text_forms()
}

/// The string for a value that JSON has no type for.
fn as_string(value: &Value) -> String {
    let plain = || value.display(&TimeZone::UTC).to_string();
    match value {
        Value::Float64(number) if number.is_nan() => "NaN".into(),
        Value::Float64(number) => if *number < 0.0 { "-Infinity" } else { "Infinity" }.into(),
        Value::Bytes(bytes) => data_encoding::BASE64.encode(bytes),
        Value::DateTime(_) => plain().replace(' ', "T"),
        Value::Timestamp(_) => plain().replace(' ', "T").replace("+00", "Z"),
        Value::Interval(interval) => interval.to_iso8601(),
        _ => plain(),
    }
}

/// The members of the object for a STRUCT or a RANGE.
fn members<'a>(
    value: &'a Value,
    ty: &'a Type,
) -> impl Iterator<Item = (&'a str, &'a Value, &'a Type)> {
    value.children().iter().enumerate().map(move |(index, member)| match ty {
        Type::Struct(fields) => (fields[index].name.as_str(), member, &fields[index].ty),
        Type::Range(bound) => (["start", "end"][index], member, &**bound),
        _ => ("", member, ty.element().unwrap_or(ty)),
    })
}

/// Unlike a JSON value, text escapes the two characters that end a line in JavaScript.
pub fn push_string(out: &mut String, text: &str) {
    let start = out.len();
    _ = write_string(out, text);
    if !text.is_ascii() && text.contains(['\u{2028}', '\u{2029}']) {
        let written = out.split_off(start);
        out.push_str(&written.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029"));
    }
}

/// Unlike a JSON value, the text keeps the order of a struct's fields and their repeated names.
fn write_text(value: &Value, ty: &Type, out: &mut String) {
    let plain = || value.display(&TimeZone::UTC).to_string();
    match value {
        Value::Null => out.push_str("null"),
        Value::String(text) => push_string(out, text),
        Value::Json(text) => out.push_str(text),
        Value::Bool(_) => out.push_str(&plain()),
        Value::Int64(number) if number.unsigned_abs() <= MAX_SAFE_INTEGER => {
            out.push_str(itoa::Buffer::new().format(*number))
        }
        Value::Float64(number) if number.is_finite() => out.push_str(&plain()),
        Value::Int64(_) | Value::Numeric(_) | Value::BigNumeric(_) => match plain() {
            number if is_safe_integer(&number) => out.push_str(&number),
            number => _ = write_string(out, &number),
        },
        Value::Array(_) | Value::Struct(_) | Value::Range(_) => {
            let is_array = matches!(value, Value::Array(_));
            out.push(if is_array { '[' } else { '{' });
            for (index, (name, member, ty)) in members(value, ty).enumerate() {
                out.extend((index > 0).then_some(','));
                if !is_array {
                    _ = write_string(out, name);
                    out.push(':');
                }
                write_text(member, ty, out);
            }
            out.push(if is_array { ']' } else { '}' });
        }
        _ => _ = write_string(out, &as_string(value)),
    }
}

fn is_safe_integer(number: &str) -> bool {
    number.parse().is_ok_and(|whole: i64| whole.unsigned_abs() <= MAX_SAFE_INTEGER)
}

#[builtin("TO_JSON_STRING(ANY, BOOL = FALSE) -> STRING", check = has_encodings)]
fn to_json_string(value: Option<Value>, pretty: bool, call: &Call<'_>, out: &mut String) {
    write_text(&value.unwrap_or(Value::Null), &call.arg_types[0], out);
    if pretty {
        *out = indented(out);
    }
}

/// What becomes of a number that no float holds.
#[derive(Clone, Copy, PartialEq)]
enum Wide {
    Round,
    Refuse,
    Stringify,
}

fn encode(value: &Value, ty: &Type, wide: Wide) -> ValueResult<Json> {
    Ok(match value {
        Value::Null => Json::Null,
        Value::Bool(value) => Json::Bool(*value),
        // Adding zero drops the sign of -0.0.
        Value::Float64(number) if number.is_finite() => Json::Float(*number + 0.0),
        Value::Json(text) => tree(text)?,
        Value::String(text) => Json::String(text.clone()),
        Value::Int64(number) if number.unsigned_abs() <= MAX_SAFE_INTEGER => Json::Int(*number),
        Value::Int64(_) | Value::Numeric(_) | Value::BigNumeric(_) => {
            let number = as_string(value);
            match (wide, Json::parse(&number, WideNumbers::Exact)) {
                (Wide::Stringify, Ok(json @ Json::Float(_))) => json,
                (Wide::Stringify, Ok(json)) if is_safe_integer(&number) => json,
                (Wide::Stringify, _) => Json::String(number),
                (Wide::Round, Err(_)) => tree(&number)?,
                (_, exact) => exact?,
            }
        }
        Value::Array(_) => {
            let items = members(value, ty).map(|(_, item, ty)| encode(item, ty, wide));
            Json::Array(items.collect::<ValueResult<_>>()?)
        }
        Value::Struct(_) | Value::Range(_) => {
            let mut object = BTreeMap::new();
            for (name, member, ty) in members(value, ty) {
                object.entry(name.to_owned()).or_insert(encode(member, ty, wide)?);
            }
            Json::Object(object)
        }
        _ => Json::String(as_string(value)),
    })
}

/// The tree for one row of a call's argument.
pub fn encode_argument(call: &Call<'_>, index: usize, row: usize) -> ValueResult<Json> {
    encode(&call.value(index, row), &call.arg_types[index], Wide::Round)
}

#[builtin("TO_JSON(ANY, *, stringify_wide_numbers => BOOL = FALSE) -> JSON", check = has_encodings)]
fn to_json(value: Option<Value>, stringify: bool, call: &Call<'_>) -> ValueResult<String> {
    let wide = if stringify { Wide::Stringify } else { Wide::Refuse };
    canonical(&encode(&value.unwrap_or(Value::Null), &call.arg_types[0], wide)?)
}
