//! Walks JSON text without building a tree.
//!
//! It is as forgiving as BigQuery is with a STRING: it reads no further than it must, and allows
//! single quotes and a trailing comma. Every method gives `None` where the text is malformed.

use std::borrow::Cow;

use collet_types::json::{MAX_DEPTH, number_length};
use memchr::memchr2;

use crate::encode::push_string;
use crate::path::Step;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

/// The text between a string's quotes.
struct Quoted<'a> {
    raw: &'a str,
    has_escapes: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte after white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Whether another item follows, in a container that ends with `close`.
    #[inline]
    fn has_item(&mut self, close: u8, is_first: bool) -> Option<bool> {
        if !is_first && self.peek()? != close {
            self.expect(b',')?;
        }
        Some(self.expect(close).is_none())
    }

    #[inline]
    fn quoted(&mut self) -> Option<Quoted<'a>> {
        let quote = self.peek().filter(|byte| matches!(byte, b'"' | b'\''))?;
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let (mut end, mut has_escapes) = (start, false);
        loop {
            end += memchr2(quote, b'\\', bytes.get(end..)?)?;
            if bytes[end] == quote {
                self.at = end + 1;
                return Some(Quoted { raw: &self.text[start..end], has_escapes });
            }
            (end, has_escapes) = (end + 2, true);
        }
    }

    #[inline]
    fn key(&mut self) -> Option<Quoted<'a>> {
        let key = self.quoted()?;
        self.expect(b':').map(|()| key)
    }

    /// A number, `true`, `false` or `null`, as it is written.
    #[inline]
    fn word(&mut self) -> Option<&'a str> {
        self.peek()?;
        let rest = &self.text[self.at..];
        let length = match rest.as_bytes() {
            number @ [b'0'..=b'9' | b'-', ..] => number_length(number)?,
            _ => ["true", "false", "null"].iter().find(|word| rest.starts_with(**word))?.len(),
        };
        self.at += length;
        Some(&rest[..length])
    }

    /// Passes one value, and writes it without white space if `out` is given.
    fn pass(&mut self, depth: usize, out: &mut Option<&mut String>) -> Option<()> {
        let emit =
            |out: &mut Option<&mut String>, text| _ = out.as_mut().map(|out| out.push_str(text));
        let (open, close) = match self.peek()? {
            b'"' | b'\'' => return self.quoted()?.copy_to(out),
            b'[' | b'{' if depth == MAX_DEPTH => return None,
            b'[' => ("[", "]"),
            b'{' => ("{", "}"),
            _ => return self.word().map(|word| emit(out, word)),
        };
        self.at += 1;
        emit(out, open);
        let mut is_first = true;
        while self.has_item(close.as_bytes()[0], is_first)? {
            if !std::mem::take(&mut is_first) {
                emit(out, ",");
            }
            if open == "{" {
                self.key()?.copy_to(out)?;
                emit(out, ":");
            }
            self.pass(depth + 1, out)?;
        }
        emit(out, close);
        Some(())
    }

    /// Passes one value and returns its text.
    pub fn raw(&mut self) -> Option<&'a str> {
        let start = self.peek().map(|_| self.at)?;
        self.pass(0, &mut None).map(|()| &self.text[start..self.at])
    }

    /// Passes one value and returns it without white space.
    pub fn compact(&mut self) -> Option<String> {
        let mut out = String::new();
        self.pass(0, &mut Some(&mut out)).map(|()| out)
    }

    /// Passes a scalar and returns its content, which `null` lacks. `None` for a container.
    #[inline]
    pub fn scalar(&mut self) -> Option<Option<Cow<'a, str>>> {
        match self.peek()? {
            b'"' | b'\'' => self.quoted()?.content().map(Some),
            _ => self.word().map(|word| (word != "null").then_some(word.into())),
        }
    }

    /// Reads each element of an array with `read`, which must pass it.
    pub fn elements<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.expect(b'[')?;
        let mut elements = Vec::new();
        while self.has_item(b']', elements.is_empty())? {
            elements.push(read(self)?);
        }
        Some(elements)
    }

    /// The value of an object's first member with this key.
    #[inline]
    pub fn member(mut self, key: &str) -> Option<Self> {
        self.expect(b'{')?;
        let mut is_first = true;
        while self.has_item(b'}', std::mem::take(&mut is_first))? {
            if self.key()?.content()? == key {
                return Some(self);
            }
            self.pass(0, &mut None)?;
        }
        None
    }

    pub fn element(mut self, index: usize) -> Option<Self> {
        self.expect(b'[')?;
        let mut passed = 0;
        while self.has_item(b']', passed == 0)? {
            if passed == index {
                return Some(self);
            }
            self.pass(0, &mut None)?;
            passed += 1;
        }
        None
    }

    #[inline]
    pub fn follow(self, steps: &[Step]) -> Option<Self> {
        steps.iter().try_fold(self, |mut cursor, step| match cursor.peek()? {
            b'[' => cursor.element(step.index?),
            _ => cursor.member(&step.key),
        })
    }
}

impl<'a> Quoted<'a> {
    fn copy_to(&self, out: &mut Option<&mut String>) -> Option<()> {
        if let Some(out) = out {
            push_string(out, &self.content()?);
        }
        Some(())
    }

    #[inline]
    fn content(&self) -> Option<Cow<'a, str>> {
        if self.has_escapes { unescape(self.raw).map(Cow::Owned) } else { Some(self.raw.into()) }
    }
}

/// An unknown escape stands for its character, and half a surrogate pair for U+FFFD.
fn unescape(raw: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), raw);
    while let Some(at) = rest.find('\\') {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut units = Vec::new();
        while let Some(digits) = rest.strip_prefix("\\u") {
            units.push(u16::from_str_radix(digits.get(..4)?, 16).ok()?);
            rest = &digits[4..];
        }
        if !units.is_empty() {
            out.push_str(&String::from_utf16_lossy(&units));
            continue;
        }
        let mut characters = rest[1..].chars();
        out.push(match characters.next()? {
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        });
        rest = characters.as_str();
    }
    Some(out + rest)
}

#[cfg(test)]
mod tests {
    use collet_types::json::Json;
    use rand::prelude::*;

    use super::Cursor;

    fn random_json(random: &mut StdRng, depth: u32) -> Json {
        let text = |random: &mut StdRng| -> String {
            (0..3)
                .map(|_| *['a', '"', '\\', '\n', '\x01', '😀', ']', ':'].choose(random).unwrap())
                .collect()
        };
        let size = random.random_range(0..4);
        match random.random_range(0..if depth == 0 { 4 } else { 6 }) {
            0 => Json::Null,
            1 => Json::Float(random.random_range(-1e20..1e20)),
            2 => Json::Bool(random.random()),
            3 => Json::String(text(random)),
            4 => Json::Array((0..size).map(|_| random_json(random, depth - 1)).collect()),
            _ => Json::Object(
                (0..size).map(|_| (text(random), random_json(random, depth - 1))).collect(),
            ),
        }
    }

    #[test]
    fn finds_what_the_tree_holds_and_survives_any_cut() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let json = random_json(&mut random, 3);
            let spaced = collet_types::json::indented(&json.to_string());
            assert_eq!(Cursor::new(&spaced).compact(), Some(json.to_string()));
            if let Json::Object(members) = &json {
                for (key, value) in members {
                    let found = Cursor::new(&spaced).member(key).unwrap().compact();
                    assert_eq!(found, Some(value.to_string()));
                }
                for (cut, _) in spaced.char_indices() {
                    assert_eq!(Cursor::new(&spaced[..cut]).compact(), None);
                }
            }
        }
    }
}
