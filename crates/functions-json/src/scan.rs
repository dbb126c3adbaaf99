//! Walks JSON text without building a tree.
//!
//! It is as forgiving as BigQuery is with a STRING: it reads no further than it must, and allows
//! single quotes and a trailing comma. Every method gives `None` where the text is malformed.

use std::borrow::Cow;
use std::ops::Range;

use collet_functions::short;
use collet_types::json::{MAX_DEPTH, number_length};

use crate::encode::push_string;
use crate::path::Step;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

/// The text between a string's quotes.
struct Quoted<'a> {
    text: &'a str,
    range: Range<usize>,
    has_escapes: bool,
}

/// Where a passed value is written, without white space. `()` drops it, at no cost.
trait Output {
    fn emit(&mut self, _text: &str) {}

    fn emit_string(&mut self, _string: Quoted<'_>) -> Option<()> {
        Some(())
    }
}

impl Output for () {}

impl Output for String {
    fn emit(&mut self, text: &str) {
        self.push_str(text);
    }

    fn emit_string(&mut self, string: Quoted<'_>) -> Option<()> {
        string.content().map(|content| push_string(self, &content))
    }
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte after white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        let is_next = self.text.as_bytes().get(self.at) == Some(&byte);
        (is_next || self.peek()? == byte).then(|| self.at += 1)
    }

    /// Whether another item follows, in a container that ends with `close`.
    #[inline(always)]
    fn has_item(&mut self, close: u8, is_first: bool) -> Option<bool> {
        let is_separated = is_first || self.expect(b',').is_some();
        if self.peek()? == close {
            self.at += 1;
            return Some(false);
        }
        is_separated.then_some(true)
    }

    #[inline(always)]
    fn quoted(&mut self) -> Option<Quoted<'a>> {
        // The usual string, whose end is sought without waiting to learn its quote.
        if let Some([b'"', rest @ ..]) = self.text.as_bytes().get(self.at..)
            && let Some(length) = short::find_either(rest, b'"', b'\\')
            && rest[length] == b'"'
        {
            let range = self.at + 1..self.at + 1 + length;
            self.at = range.end + 1;
            return Some(Quoted { text: self.text, range, has_escapes: false });
        }
        self.any_quoted().inspect(|quoted| self.at = quoted.range.end + 1)
    }

    #[inline(never)]
    fn any_quoted(mut self) -> Option<Quoted<'a>> {
        let quote = self.peek().filter(|byte| matches!(byte, b'"' | b'\''))?;
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let (mut end, mut has_escapes) = (start, false);
        loop {
            end += short::find_either(bytes.get(end..)?, quote, b'\\')?;
            if bytes[end] == quote {
                return Some(Quoted { text: self.text, range: start..end, has_escapes });
            }
            (end, has_escapes) = (end + 2, true);
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Option<Quoted<'a>> {
        let key = self.quoted()?;
        self.expect(b':').map(|()| key)
    }

    /// A number, `true`, `false` or `null` that starts right here, as it is written.
    #[inline(always)]
    fn word(&mut self) -> Option<&'a str> {
        let start = self.at;
        self.at += match &self.text.as_bytes()[start..] {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            number => number_length(number)?,
        };
        self.text.get(start..self.at)
    }

    /// Passes one value.
    #[inline(always)]
    fn pass(&mut self, depth: usize, out: &mut impl Output) -> Option<()> {
        match self.peek()? {
            b'"' | b'\'' => out.emit_string(self.quoted()?),
            open @ (b'[' | b'{') => {
                self.end_of_container(open == b'{', depth, out).map(|end| self.at = end)
            }
            _ => self.word().map(|word| out.emit(word)),
        }
    }

    /// It takes the cursor by value, so that the caller's can stay in registers.
    fn end_of_container(
        mut self,
        is_object: bool,
        depth: usize,
        out: &mut impl Output,
    ) -> Option<usize> {
        if depth == MAX_DEPTH {
            return None;
        }
        let (open, close) = if is_object { ("{", "}") } else { ("[", "]") };
        self.at += 1;
        out.emit(open);
        let mut is_first = true;
        while self.has_item(close.as_bytes()[0], is_first)? {
            if !std::mem::take(&mut is_first) {
                out.emit(",");
            }
            if is_object {
                out.emit_string(self.key()?)?;
                out.emit(":");
            }
            self.pass(depth + 1, out)?;
        }
        out.emit(close);
        Some(self.at)
    }

    /// Passes one value and returns its text.
    pub fn raw(&mut self) -> Option<&'a str> {
        let start = self.peek().map(|_| self.at)?;
        self.pass(0, &mut ()).map(|()| &self.text[start..self.at])
    }

    /// Passes one value and returns it without white space.
    pub fn compact(&mut self) -> Option<String> {
        let mut out = String::new();
        self.pass(0, &mut out).map(|()| out)
    }

    /// Passes a scalar and returns its content, which `null` lacks. `None` for a container.
    #[inline(always)]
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
    #[inline(always)]
    pub fn member(mut self, key: &str) -> Option<Self> {
        self.expect(b'{')?;
        let mut is_first = true;
        while self.has_item(b'}', std::mem::take(&mut is_first))? {
            if self.key()?.is(key)? {
                return Some(self);
            }
            self.pass(0, &mut ())?;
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
            self.pass(0, &mut ())?;
            passed += 1;
        }
        None
    }

    #[inline]
    pub fn follow(self, steps: &[Step]) -> Option<Self> {
        steps.iter().try_fold(self, |mut cursor, step| match cursor.peek()? {
            b'[' => cursor.element(step.index?),
            _ => {
                let rest = &cursor.text.as_bytes()[cursor.at..];
                step.absence.unless_absent(rest, || cursor.member(&step.key))
            }
        })
    }
}

impl<'a> Quoted<'a> {
    #[inline(always)]
    fn is(&self, key: &str) -> Option<bool> {
        if self.has_escapes {
            return Some(self.content()? == key);
        }
        let is_as_long = self.range.len() == key.len();
        Some(
            is_as_long
                && short::starts_with(&self.text.as_bytes()[self.range.start..], key.as_bytes()),
        )
    }

    #[inline(always)]
    fn content(&self) -> Option<Cow<'a, str>> {
        let raw = &self.text[self.range.clone()];
        if self.has_escapes { unescape(raw).map(Cow::Owned) } else { Some(raw.into()) }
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
    use collet_functions::Prepare;
    use collet_types::json::Json;
    use rand::prelude::*;

    use super::Cursor;
    use crate::path::Path;

    fn random_json(random: &mut StdRng, depth: u32) -> Json {
        let text = |random: &mut StdRng| -> String {
            (0..random.random_range(0..12))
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
    fn a_key_that_is_often_absent_is_found_however_it_is_written() {
        let path = <Path>::prepare("$.key").unwrap();
        let find = |text| Cursor::new(text).follow(&path.0).and_then(|mut found| found.raw());
        for text in [r#"{"a":0,"key":1}"#, r#"{"k\u0065y":1}"#, r"{'\key' : 1}"] {
            for _ in 0..20 {
                assert_eq!([find(r#"{"a":1}"#), find(r#"{"a":{"key":1}}"#)], [None; 2]);
            }
            assert_eq!(find(text), Some("1"));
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
