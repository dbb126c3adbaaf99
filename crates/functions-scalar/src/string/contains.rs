//! `CONTAINS_SUBSTR`: a normalized, caseless search through a value of any type.

use arrow::array::{ArrayRef, AsArray};
use collet_functions::{Call, Context, Prepare, Shape, builtin, prepared};
use collet_types::{Error, Result, TimeZone, Type, Value, ValueResult, read_ahead};
use memchr::memmem::Finder;

use super::case::normalize_and_casefold;
use super::column::test_rows;
use super::json_scope::Scope;

fn fold(text: &str) -> String {
    let mut folded = String::new();
    normalize_and_casefold(text, "NFKC", &mut folded);
    folded
}

struct Needle(Finder<'static>);

impl Prepare for Needle {
    type Source = str;

    fn prepare(source: &str) -> ValueResult<Self> {
        Ok(Needle(Finder::new(&fold(source)).into_owned()))
    }
}

/// SQL's OR: NULL if none is true and some is NULL.
pub fn any_of(mut findings: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut otherwise = Some(false);
    let any = findings.any(|found| {
        otherwise = found.and(otherwise);
        found == Some(true)
    });
    if any { Some(true) } else { otherwise }
}

impl Needle {
    fn is_in(&self, text: &str) -> bool {
        self.0.find(fold(text).as_bytes()).is_some()
    }

    /// NULL if it is not found but some part of the value is NULL.
    fn is_in_value(&self, value: &Value, scope: &Scope, zone: &TimeZone) -> Option<bool> {
        match value {
            Value::Null => None,
            Value::String(text) => Some(self.is_in(text)),
            Value::Json(json) => Some(scope.any(json, &|text| self.is_in(text))),
            Value::Array(parts) | Value::Struct(parts) => {
                any_of(parts.iter().map(|part| self.is_in_value(part, scope, zone)))
            }
            _ => Some(self.is_in(&value.display(zone).to_string())),
        }
    }
}

fn check(shape: &Shape<'_>) -> Result<()> {
    let fault = match (&shape.arg_types[0], &shape.constants[1]) {
        (_, Some(Value::Null)) => "The second argument of CONTAINS_SUBSTR must not be NULL".into(),
        (ty @ (Type::Bytes | Type::Geography), _) => format!("CONTAINS_SUBSTR cannot search {ty}"),
        _ => return Ok(()),
    };
    Err(Error::invalid_query(fault))
}

/// A column of STRING, which needs no `Value` and no new text for each row.
fn search_strings(call: &Call<'_>) -> Option<ArrayRef> {
    if !matches!(call.arg_types[0], Type::String(_)) || call.args[0].is_constant() {
        return None;
    }
    let needle = prepared::<Needle>(call.constant(1)?.as_str()?).ok()?;
    prepared::<Scope>(call.constant(2)?.as_str()?).ok()?;
    let (texts, mut folded) = (call.args[0].array().as_string_view(), String::new());
    Some(test_rows(texts, |row| {
        folded.clear();
        normalize_and_casefold(read_ahead(texts, row), "NFKC", &mut folded);
        needle.0.find(folded.as_bytes()).is_some()
    }))
}

#[builtin(
    "CONTAINS_SUBSTR(ANY, STRING, *, json_scope => STRING = 'JSON_VALUES') -> BOOL",
    check = check,
    fast = search_strings
)]
fn contains_substr(
    value: Value,
    needle: &Needle,
    scope: &Scope,
    context: &Context,
) -> Option<bool> {
    needle.is_in_value(&value, scope, &context.time_zone)
}
