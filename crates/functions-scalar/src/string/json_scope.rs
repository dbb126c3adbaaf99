//! The `json_scope` argument: which texts of a JSON value a search looks at.

use collet_functions::Prepare;
use collet_types::json::{Json, WideNumbers};
use collet_types::{ValueError, ValueResult};

pub struct Scope {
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
            _ => Err(ValueError::new(format!("Invalid json_scope: {name}"))),
        }
    }
}

impl Scope {
    /// Whether `test` holds for some text of a JSON value.
    pub fn any(&self, json: &str, test: &dyn Fn(&str) -> bool) -> bool {
        Json::parse(json, WideNumbers::Round).is_ok_and(|json| self.any_within(&json, test))
    }

    fn any_within(&self, json: &Json, test: &dyn Fn(&str) -> bool) -> bool {
        match json {
            Json::Array(items) => items.iter().any(|item| self.any_within(item, test)),
            Json::Object(members) => members
                .iter()
                .any(|(key, value)| self.keys && test(key) || self.any_within(value, test)),
            Json::Null => false,
            Json::String(text) => self.values && test(text),
            _ => self.values && test(&json.to_string()),
        }
    }
}
