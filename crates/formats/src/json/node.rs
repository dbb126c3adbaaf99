//! JSON values, opened one level at a time so that numbers keep all their digits.

use std::borrow::Cow;
use std::fmt;

use collet_types::Result;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::batches::RowResult;
use crate::text::excerpt;
use crate::text::lines::Lines;

pub enum Node<'a> {
    Null,
    /// A number or a boolean, as it is written.
    Bare(&'a str),
    String(Cow<'a, str>),
    Array(Vec<&'a RawValue>),
    Object(Members<'a>),
}

/// In the order written, with any repeated names.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Node<'a> {
    pub fn of(raw: &'a RawValue) -> RowResult<Self> {
        let json = raw.get();
        match json.as_bytes().first() {
            Some(b'n') => Ok(Node::Null),
            Some(b'"') if memchr::memchr(b'\\', json.as_bytes()).is_none() => {
                Ok(Node::String(json[1..json.len() - 1].into()))
            }
            Some(b'"') => serde_json::from_str(json).map(|Text(text)| Node::String(text)),
            Some(b'[') => serde_json::from_str(json).map(Node::Array),
            Some(b'{') => serde_json::from_str(json).map(Node::Object),
            _ => Ok(Node::Bare(json)),
        }
        .map_err(|error| format!("Invalid JSON: {}.", reason(&error)))
    }
}

/// Hands the object on the next line that is not blank to `visit`, with its line and size.
pub fn next_object<T>(
    lines: &mut Lines,
    visit: impl FnOnce(u64, usize, RowResult<Members>) -> T,
) -> Result<Option<T>> {
    while let Some(line) = lines.next_line()? {
        if !line.text.trim().is_empty() {
            return Ok(Some(visit(line.number, line.text.len(), object(line.text))));
        }
    }
    Ok(None)
}

pub fn object(line: &str) -> RowResult<Members<'_>> {
    const ONE_PER_LINE: &str = "Each line must hold one whole object";
    serde_json::from_str(line).map_err(|error| {
        if line.trim_start().starts_with('[') {
            format!("This is a JSON array. {ONE_PER_LINE}, as `jq -c '.[]'` writes them.")
        } else if error.is_eof() {
            format!("The object does not end: the file is cut off or indented. {ONE_PER_LINE}.")
        } else {
            let at = line.floor_char_boundary(error.column().saturating_sub(1));
            let advice = match ["NaN", "Infinity"].iter().any(|word| line[at..].starts_with(word)) {
                true => "Put NaN and Infinity in quotes",
                false => ONE_PER_LINE,
            };
            format!(
                "Invalid JSON at character {}, {}: {}. {advice}.",
                line[..at].chars().count() + 1,
                excerpt(&line[at..]),
                reason(&error)
            )
        }
    })
}

/// Without the position, whose line is always 1.
fn reason(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ")
        .map_or(text.as_str(), |(reason, _)| reason)
        .chars()
        .take(100)
        .collect()
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}
