//! JSON values, opened one level at a time so that numbers keep all their digits.

use std::borrow::Cow;
use std::fmt;

use collet_types::Result;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::usual;
use crate::text::batches::RowResult;
use crate::text::excerpt;
use crate::text::lines::Lines;
use crate::text::usual::trimmed;

pub enum Node<'a> {
    Null,
    /// A number or a boolean, as it is written.
    Bare(&'a str),
    String(Cow<'a, str>),
    Array(Vec<Raw<'a>>),
    Object(Members<'a>),
}

/// In the order written, with any repeated names.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, Raw<'a>)>);

/// The text of one valid value.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub json: &'a str,
    pub may_have_escapes: bool,
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Node<'a> {
    #[inline]
    pub fn of(raw: Raw<'a>) -> RowResult<Self> {
        let json = raw.json;
        match json.as_bytes().first() {
            Some(b'n') => Ok(Node::Null),
            Some(b'"') if !raw.may_have_escapes || !json.contains('\\') => {
                Ok(Node::String(json[1..json.len() - 1].into()))
            }
            Some(b'"' | b'[' | b'{') => Self::parsed(json),
            _ => Ok(Node::Bare(json)),
        }
    }

    fn parsed(json: &'a str) -> RowResult<Self> {
        match json.as_bytes().first() {
            Some(b'"') => serde_json::from_str(json).map(|Text(text)| Node::String(text)),
            Some(b'[') => serde_json::from_str(json).map(Node::Array),
            _ => members(json).map(Node::Object),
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
        if !trimmed(line.text).is_empty() {
            return Ok(Some(visit(line.number, line.text.len(), object(line.text))));
        }
    }
    Ok(None)
}

pub fn object(line: &str) -> RowResult<Members<'_>> {
    const ONE_PER_LINE: &str = "Each line must hold one whole object";
    members(line).map_err(|error| {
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

fn members(json: &str) -> serde_json::Result<Members<'_>> {
    usual::members(json).map_or_else(|| serde_json::from_str(json), Ok)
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

impl<'de> Deserialize<'de> for Raw<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { json: <&RawValue>::deserialize(deserializer)?.get(), may_have_escapes: true })
    }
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
