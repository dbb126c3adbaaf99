//! Values as the JSON of a job's configuration or a table's definition states them.

use collet_types::{Error, Result};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// Reads a message from JSON that has no null fields.
pub fn read<T: DeserializeOwned>(message: &Value) -> Result<T> {
    serde_path_to_error::deserialize(message).map_err(|error| {
        Error::invalid(format!("Invalid value at '{}': {}", error.path(), error.inner()))
    })
}

pub fn invalid_value(name: &str, value: &str) -> Error {
    Error::invalid(format!("Invalid value for {name}: {value} is not a valid value"))
}

/// The choice that `text` names, in any letter case, or `None` if it is absent or unspecified.
pub fn choose<T: Copy>(name: &str, text: Option<&str>, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some(text) = text.filter(|text| !text.is_empty() && !text.ends_with("_UNSPECIFIED")) else {
        return Ok(None);
    };
    let choice = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text));
    choice.map(|(_, value)| Some(*value)).ok_or_else(|| invalid_value(name, text))
}

/// A whole number that is not negative, which arrives as a JSON number or string.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Count(pub u64);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let count = value.as_u64().or_else(|| value.as_str()?.parse().ok());
        count.map(Count).ok_or_else(|| D::Error::custom(format!("{value} is not a valid count")))
    }
}
