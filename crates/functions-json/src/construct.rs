//! `JSON_ARRAY` and `JSON_OBJECT`.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use collet_functions::{Call, Ret, builtin, each_row};
use collet_types::json::Json;
use collet_types::{Result, Value, ValueError, ValueResult};

use crate::canonical;
use crate::encode::{encode_argument, has_encodings};

fn build(call: &Call<'_>, json: impl Fn(usize) -> ValueResult<Json>) -> Result<ArrayRef> {
    each_row(call, &[true], &mut |row, out| canonical(&json(row)?).map(|text| text.push_to(out)))
}

#[builtin("JSON_ARRAY(ANY...) -> JSON", check = has_encodings, raw)]
fn json_array(call: &Call<'_>) -> Result<ArrayRef> {
    build(call, |row| {
        let items = (0..call.args.len()).map(|index| encode_argument(call, index, row));
        items.collect::<ValueResult<_>>().map(Json::Array)
    })
}

fn invalid(reason: &str) -> ValueError {
    ValueError::new(format!("Invalid input to JSON_OBJECT: {reason}"))
}

/// Of a repeated key, the first value stays.
fn object(pairs: impl Iterator<Item = (Value, ValueResult<Json>)>) -> ValueResult<Json> {
    let mut members = BTreeMap::new();
    for (key, value) in pairs {
        let Value::String(key) = key else { return Err(invalid("A key cannot be NULL")) };
        members.entry(key).or_insert(value?);
    }
    Ok(Json::Object(members))
}

#[builtin("JSON_OBJECT((STRING, ANY)...) -> JSON", check = has_encodings, raw)]
fn object_of_pairs(call: &Call<'_>) -> Result<ArrayRef> {
    build(call, |row| {
        let keys = (0..call.args.len()).step_by(2);
        object(keys.map(|key| (call.value(key, row), encode_argument(call, key + 1, row))))
    })
}

#[builtin("JSON_OBJECT(ARRAY<STRING>, ARRAY<ANY>) -> JSON", check = has_encodings, raw)]
fn object_of_arrays(call: &Call<'_>) -> Result<ArrayRef> {
    build(call, |row| match (call.value(0, row), encode_argument(call, 1, row)?) {
        (Value::Null, _) => Err(invalid("The keys array cannot be NULL")),
        (_, Json::Null) => Err(invalid("The values array cannot be NULL")),
        (Value::Array(keys), Json::Array(values)) if keys.len() == values.len() => {
            object(keys.into_iter().zip(values.into_iter().map(Ok)))
        }
        _ => Err(invalid("The number of keys and values must match")),
    })
}
