//! `CONTAINS_SUBSTR`: a normalized, caseless search through a value of any type.

use collet_functions::{Context, Prepare, Shape, builtin};
use collet_types::json::{Json, WideNumbers};
use collet_types::{Error, Result, TimeZone, Type, Value, ValueError, ValueResult};

use super::case::normalize_and_casefold;

fn fold(text: &str) -> String {
    let mut folded = String::new();
    normalize_and_casefold(text, "NFKC", &mut folded);
    folded
}

struct Needle(String);

impl Prepare for Needle {
    type Source = str;

    fn prepare(source: &str) -> ValueResult<Self> {
        Ok(Needle(fold(source)))
    }
}

/// Which parts of a JSON value are searched.
struct Scope {
    keys: bool,
    values: bool,
}

impl Prepare for Scope {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        match name {
            "JSON_VALUES" => Ok(Scope { keys: false, values: true }),
            "JSON_KEYS" => Ok(Scope { keys: true, values: false }),
            "JSON_KEYS_AND_VALUES" => Ok(Scope { keys: true, values: true }),
            _ => Err(ValueError::new(format!("Invalid json_scope for CONTAINS_SUBSTR: {name}"))),
        }
    }
}

impl Needle {
    fn is_in(&self, text: &str) -> bool {
        fold(text).contains(&self.0)
    }

    /// NULL if it is not found but some part of the value is NULL.
    fn is_in_value(&self, value: &Value, scope: &Scope, zone: &TimeZone) -> Option<bool> {
        match value {
            Value::Null => None,
            Value::String(text) => Some(self.is_in(text)),
            Value::Json(text) => {
                Some(self.is_in_json(&Json::parse(text, WideNumbers::Round).ok()?, scope))
            }
            Value::Array(parts) | Value::Struct(parts) => {
                let mut found = parts.iter().map(|part| self.is_in_value(part, scope, zone));
                let mut otherwise = Some(false);
                let any = found.any(|found| {
                    otherwise = found.and(otherwise);
                    found == Some(true)
                });
                if any { Some(true) } else { otherwise }
            }
            _ => Some(self.is_in(&value.display(zone).to_string())),
        }
    }

    fn is_in_json(&self, json: &Json, scope: &Scope) -> bool {
        match json {
            Json::Array(items) => items.iter().any(|item| self.is_in_json(item, scope)),
            Json::Object(members) => members
                .iter()
                .any(|(key, value)| scope.keys && self.is_in(key) || self.is_in_json(value, scope)),
            Json::Null => false,
            Json::String(text) => scope.values && self.is_in(text),
            _ => scope.values && self.is_in(&json.to_string()),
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

#[builtin(
    "CONTAINS_SUBSTR(ANY, STRING, *, json_scope => STRING = 'JSON_VALUES') -> BOOL",
    check = check
)]
fn contains_substr(
    value: Value,
    needle: &Needle,
    scope: &Scope,
    context: &Context,
) -> Option<bool> {
    needle.is_in_value(&value, scope, &context.time_zone)
}
