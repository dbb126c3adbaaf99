//! Functions that describe a JSON value.

use std::collections::BTreeSet;

use collet_functions::{Prepare, builtin};
use collet_types::json::{Json, write_string};
use collet_types::{ValueError, ValueResult};

use crate::path::Mode;
use crate::tree;

#[builtin("JSON_TYPE(JSON) -> STRING")]
fn json_type(json: &str) -> &'static str {
    match json.bytes().next() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

#[builtin(
    "JSON_KEYS(JSON, max_depth => INT64 = NULL, *, mode => STRING = 'strict') -> ARRAY<STRING>"
)]
fn json_keys(
    json: Option<&str>,
    max_depth: Option<i64>,
    mode: Option<&str>,
) -> ValueResult<Option<Vec<String>>> {
    let max_depth = max_depth.unwrap_or(i64::MAX);
    if max_depth <= 0 {
        return Err(ValueError::new("max_depth must be positive."));
    }
    let (Some(json), Some(mode)) = (json, mode.map(Mode::prepare).transpose()?) else {
        return Ok(None);
    };
    let mut keys = Keys { mode, found: BTreeSet::new() };
    keys.collect(&tree(json)?, "", max_depth, 0);
    Ok(Some(keys.found.into_iter().collect()))
}

struct Keys {
    mode: Mode,
    found: BTreeSet<String>,
}

impl Keys {
    /// `arrays` counts those that lie directly around `json`.
    fn collect(&mut self, json: &Json, prefix: &str, depth_left: i64, arrays: usize) {
        match json {
            Json::Array(items) if arrays < self.mode.unwrapped_levels() => {
                items.iter().for_each(|item| self.collect(item, prefix, depth_left, arrays + 1));
            }
            Json::Object(members) if depth_left > 0 => {
                for (key, value) in members {
                    let mut path = prefix.to_owned();
                    if key.contains(|c| matches!(c, '.' | '"' | '\\' | ..' ')) {
                        _ = write_string(&mut path, key);
                    } else {
                        path.push_str(key);
                    }
                    let dot = if path.is_empty() { "" } else { "." };
                    self.collect(value, &format!("{path}{dot}"), depth_left - 1, 0);
                    self.found.insert(path);
                }
            }
            _ => {}
        }
    }
}
