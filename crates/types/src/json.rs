//! JSON as a tree, with BigQuery's parsing and canonical text.
//!
//! Canonical text has no white space and sorted keys; of a repeated key, the first value stays.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::decimal_text::split_digits;
use crate::number::{format_shortest, shortest_digits, significant_digits};
use crate::{ValueError, ValueResult};

/// How deeply arrays and objects may nest.
pub const MAX_DEPTH: usize = 500;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// Above the range of `Int`.
    UInt(u64),
    /// Finite.
    Float(f64),
    String(String),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

/// What to do with a number that neither a 64-bit integer nor a float holds without loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WideNumbers {
    Exact,
    Round,
}

/// The canonical text of a document. Numbers that would lose digits are errors.
pub fn canonicalize(text: &str) -> ValueResult<String> {
    Ok(Json::parse(text, WideNumbers::Exact)?.to_text())
}

impl Json {
    pub fn parse(text: &str, wide_numbers: WideNumbers) -> ValueResult<Json> {
        let mut parser = Parser { rest: text, wide_numbers };
        let json = parser.value(0)?;
        match parser.peek() {
            None => Ok(json),
            Some(_) => Err(parser.unexpected("end of input")),
        }
    }

    /// The levels of arrays and objects; 0 for a scalar.
    pub fn depth(&self) -> usize {
        match self {
            Json::Array(items) => 1 + items.iter().map(Json::depth).max().unwrap_or(0),
            Json::Object(members) => 1 + members.values().map(Json::depth).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// The error for a document of more than [`MAX_DEPTH`] levels.
pub fn too_deep() -> ValueError {
    ValueError::new(format!(
        "Max nesting of {MAX_DEPTH} has been exceeded while parsing JSON document"
    ))
}

struct Parser<'a> {
    rest: &'a str,
    wide_numbers: WideNumbers,
}

impl Parser<'_> {
    /// The next byte after white space.
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[1..];
        }
        self.rest.bytes().next()
    }

    #[inline(always)]
    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, token: &str) -> ValueResult<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("'{token}'"))) }
    }

    #[cold]
    fn unexpected(&self, expected: &str) -> ValueError {
        let found = match self.rest {
            "" => "end of input".into(),
            rest => format!("'{}'", rest.chars().take(20).collect::<String>()),
        };
        ValueError::new(format!(
            "syntax error while parsing value - unexpected {found}; expected {expected}"
        ))
    }

    fn value(&mut self, depth: usize) -> ValueResult<Json> {
        match self.peek() {
            Some(b'[' | b'{') if depth == MAX_DEPTH => Err(too_deep()),
            Some(b'"') => self.string().map(Json::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ if self.eat("[") => self.array(depth + 1),
            _ if self.eat("{") => self.object(depth + 1),
            _ if self.eat("null") => Ok(Json::Null),
            _ if self.eat("true") => Ok(Json::Bool(true)),
            _ if self.eat("false") => Ok(Json::Bool(false)),
            _ => Err(self.unexpected("'[', '{', or a literal")),
        }
    }

    fn array(&mut self, depth: usize) -> ValueResult<Json> {
        let mut items = Vec::new();
        while !self.eat("]") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.value(depth)?);
        }
        Ok(Json::Array(items))
    }

    fn object(&mut self, depth: usize) -> ValueResult<Json> {
        let mut members = BTreeMap::new();
        while !self.eat("}") {
            if !members.is_empty() {
                self.expect(",")?;
            }
            let key = self.string()?;
            self.expect(":")?;
            members.entry(key).or_insert(self.value(depth)?);
        }
        Ok(Json::Object(members))
    }

    fn string(&mut self) -> ValueResult<String> {
        if self.peek() == Some(b'"')
            && let Some(length) = first_special(&self.rest[1..])
            && let (plain, rest) = self.rest[1..].split_at(length)
            && let Some(rest) = rest.strip_prefix('"')
        {
            self.rest = rest;
            return Ok(plain.into());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            return Err(self.unexpected("a valid string literal"));
        };
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(text)
    }

    fn number(&mut self) -> ValueResult<Json> {
        let length =
            number_length(self.rest.as_bytes()).ok_or_else(|| self.unexpected("a number"))?;
        let text;
        (text, self.rest) = self.rest.split_at(length);
        if let Ok(integer) = text.parse().map(Json::Int).or_else(|_| text.parse().map(Json::UInt)) {
            return Ok(integer);
        }
        let value = text.parse().ok().filter(|value: &f64| value.is_finite());
        let value =
            value.ok_or_else(|| ValueError::new(format!("number overflow parsing '{text}'")))?;
        if self.wide_numbers == WideNumbers::Exact
            && significant_digits(text) != shortest_digits(value)
        {
            return Err(ValueError::new(format!(
                "Input number: {text} cannot round-trip through string representation"
            )));
        }
        Ok(Json::Float(value))
    }
}

/// The length of the JSON number that starts `text`.
#[inline(always)]
pub fn number_length(text: &[u8]) -> Option<usize> {
    #[inline(always)]
    fn digits(text: &[u8]) -> Option<&[u8]> {
        Some(split_digits(text)).filter(|(digits, _)| !digits.is_empty()).map(|(_, rest)| rest)
    }
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut rest = unsigned.strip_prefix(b"0").or_else(|| digits(unsigned))?;
    if let [b'.', fraction @ ..] = rest {
        rest = digits(fraction)?;
    }
    if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
        rest = digits(exponent)?;
    }
    Some(text.len() - rest.len())
}

/// The first byte that cannot stand for itself in a JSON string.
#[inline]
fn first_special(text: &str) -> Option<usize> {
    text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
}

/// Writes `text` as a JSON string.
pub fn write_string(out: &mut (impl Write + ?Sized), text: &str) -> fmt::Result {
    out.write_char('"')?;
    let mut rest = text;
    while let Some(at) = first_special(rest) {
        out.write_str(&rest[..at])?;
        match rest.as_bytes()[at] {
            8 => out.write_str("\\b"),
            12 => out.write_str("\\f"),
            byte @ (b'\n' | b'\r' | b'\t' | b'"' | b'\\') => write!(out, "{}", byte.escape_ascii()),
            byte => write!(out, "\\u{byte:04x}"),
        }?;
        rest = &rest[at + 1..];
    }
    out.write_str(rest)?;
    out.write_char('"')
}

impl Json {
    /// The canonical text.
    pub fn to_text(&self) -> String {
        let mut text = String::with_capacity(128);
        self.write(&mut text);
        text
    }

    fn write(&self, out: &mut String) {
        let separate = |out: &mut String, index| out.extend((index > 0).then_some(','));
        match self {
            Json::Null => out.push_str("null"),
            Json::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Json::Int(value) => out.push_str(itoa::Buffer::new().format(*value)),
            Json::UInt(value) => out.push_str(itoa::Buffer::new().format(*value)),
            Json::Float(value) => out.push_str(&format_shortest(*value)),
            Json::String(text) => _ = write_string(out, text),
            Json::Array(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    separate(out, index);
                    item.write(out);
                }
                out.push(']');
            }
            Json::Object(members) => {
                out.push('{');
                for (index, (key, value)) in members.iter().enumerate() {
                    separate(out, index);
                    _ = write_string(out, key);
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

/// Spreads JSON text that has no white space over lines, two spaces deeper for each level.
pub fn indented(compact: &str) -> String {
    let mut out = String::new();
    let (mut depth, mut in_string, mut is_escaped, mut previous) = (0usize, false, false, ' ');
    for c in compact.chars() {
        if in_string {
            (in_string, is_escaped) = (is_escaped || c != '"', !is_escaped && c == '\\');
        } else {
            let (opened, closes) = (matches!(previous, '[' | '{'), matches!(c, ']' | '}'));
            depth = (depth + usize::from(opened)).saturating_sub(closes.into());
            if opened != closes || previous == ',' {
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth));
            } else if previous == ':' {
                out.push(' ');
            }
            (in_string, previous) = (c == '"', c);
        }
        out.push(c);
    }
    out
}
