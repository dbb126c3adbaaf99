//! A short cut through the plain members of an object. `None` leaves the text to serde_json, which
//! also says what is wrong with it.

use serde::Deserialize;

use super::node::{Members, Raw};
use crate::text::words::{below, equal, first, word_at};

pub fn members(json: &str) -> Option<Members<'_>> {
    let mut cursor = Cursor { json, at: 0 };
    let mut members = Vec::with_capacity(16);
    cursor.take(b'{')?;
    loop {
        cursor.take(b'"')?;
        let start = cursor.at;
        cursor.at = plain_string_end(json.as_bytes(), start)?;
        let name = &json[start..cursor.at - 1];
        cursor.take(b':')?;
        members.push((name.into(), cursor.value()?));
        if cursor.take(b',').is_none() {
            cursor.take(b'}')?;
            return cursor.peek().is_none().then_some(Members(members));
        }
    }
}

struct Cursor<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// The next byte that is not a space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    #[inline]
    fn value(&mut self) -> Option<Raw<'a>> {
        let (next, start, bytes) = (self.peek()?, self.at, self.json.as_bytes());
        let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
        let end = match next {
            b'"' => plain_string_end(bytes, start + 1),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            b'n' => word(b"null"),
            _ => plain_number_end(bytes, start),
        };
        let raw = match end {
            Some(end) => Raw { json: &self.json[start..end], may_have_escapes: false },
            None => any_value(&self.json[start..])?,
        };
        self.at += raw.json.len();
        Some(raw)
    }
}

/// The value that `json` starts with, if no white space is before it.
#[inline(never)]
fn any_value(json: &str) -> Option<Raw<'_>> {
    let raw = Raw::deserialize(&mut serde_json::Deserializer::from_str(json)).ok()?;
    (raw.json.as_ptr() == json.as_ptr()).then_some(raw)
}

/// The place after the closing quote, if no escape or control character comes first.
#[inline]
fn plain_string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    while at < bytes.len() {
        let word = word_at(bytes, at);
        let marks = equal(word, b'"') | equal(word, b'\\') | below(word, b' ');
        if marks != 0 {
            at += first(marks);
            return (bytes[at] == b'"').then_some(at + 1);
        }
        at += 8;
    }
    None
}

/// The place after a number such as `-12.5`.
#[inline]
fn plain_number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits_end = |from: usize| {
        let count = bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let whole = start + usize::from(bytes[start] == b'-');
    let mut end = digits_end(whole).filter(|&end| end == whole + 1 || bytes[whole] != b'0')?;
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1)?;
    }
    (!matches!(bytes.get(end), Some(b'e' | b'E'))).then_some(end)
}
