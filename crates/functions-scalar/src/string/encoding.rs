//! Bytes as text in some base: the `TO_` and `FROM_` functions, and `CAST` with a format.

use std::sync::LazyLock;

use collet_functions::{Prepare, builtin};
use collet_types::{ValueError, ValueResult};
use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER, HEXLOWER_PERMISSIVE};

#[builtin("TO_HEX(BYTES) -> STRING")]
fn to_hex(bytes: &[u8], out: &mut String) {
    HEXLOWER.encode_append(bytes, out);
}

#[builtin("TO_BASE32(BYTES) -> STRING")]
fn to_base32(bytes: &[u8], out: &mut String) {
    BASE32.encode_append(bytes, out);
}

#[builtin("TO_BASE64(BYTES) -> STRING")]
fn to_base64(bytes: &[u8], out: &mut String) {
    BASE64.encode_append(bytes, out);
}

#[builtin("FROM_HEX(STRING) -> BYTES")]
fn from_hex(text: &str) -> ValueResult<Vec<u8>> {
    let padding = &"0"[..text.len() % 2];
    HEXLOWER_PERMISSIVE.decode([padding, text].concat().as_bytes()).map_err(|error| {
        let offset = error.position.saturating_sub(padding.len());
        ValueError::new(format!(
            "Failed to decode invalid hexadecimal string due to character at offset {offset}: {text}"
        ))
    })
}

/// A decoder that skips white space and spare bits, takes no padding, and reads `from` as `to`.
fn lenient(encoding: &Encoding, from: &str, to: &str) -> Encoding {
    let mut rules = encoding.specification();
    (rules.padding, rules.check_trailing_bits) = (None, false);
    rules.ignore.push_str(" \t\r\n");
    (rules.translate.from, rules.translate.to) = (from.into(), to.into());
    rules.encoding().expect("the rules are consistent")
}

/// Padding may be left out, but if present it must complete the last group of `group` digits.
fn decode(text: &str, decoder: &Encoding, group: usize, name: &str) -> ValueResult<Vec<u8>> {
    let digits = text.trim_end_matches(|c: char| c == '=' || c.is_ascii_whitespace());
    let count = |text: &str| text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count();
    let padding = count(&text[digits.len()..]);
    let is_padded_well = padding == 0 || (padding < group && count(text) % group == 0);
    let bytes = decoder.decode(digits.as_bytes()).ok().filter(|_| is_padded_well);
    bytes.ok_or_else(|| ValueError::new(format!("Failed to decode invalid {name} string")))
}

#[builtin("FROM_BASE32(STRING) -> BYTES")]
fn from_base32(text: &str) -> ValueResult<Vec<u8>> {
    static DECODER: LazyLock<Encoding> = LazyLock::new(|| {
        let lower: String = ('a'..='z').collect();
        lenient(&BASE32, &lower, &lower.to_uppercase())
    });
    decode(text, &DECODER, 8, "base32")
}

#[builtin("FROM_BASE64(STRING) -> BYTES")]
fn from_base64(text: &str) -> ValueResult<Vec<u8>> {
    static DECODER: LazyLock<Encoding> = LazyLock::new(|| lenient(&BASE64, "", ""));
    decode(text, &DECODER, 4, "base64")
}

/// A format of `CAST` between BYTES and STRING.
enum Format {
    Standard(Encoding, fn(&str) -> ValueResult<Vec<u8>>),
    /// Base 2 or 8, by its bits for a digit: from the end, so many bytes make eight digits.
    Grouped(usize),
    /// Base64 in lines of 76 characters.
    Mime,
    Ascii,
    Utf8,
}

impl Prepare for Format {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "base2" => Format::Grouped(1),
            "base8" => Format::Grouped(3),
            "base16" | "hex" => Format::Standard(HEXLOWER, from_hex),
            "base32" => Format::Standard(BASE32, from_base32),
            "base64" => Format::Standard(BASE64, from_base64),
            "base64m" => Format::Mime,
            "ascii" => Format::Ascii,
            "utf8" | "utf-8" => Format::Utf8,
            _ => return Err(ValueError::new(format!("Invalid format '{name}'"))),
        })
    }
}

impl Format {
    /// For the formats in which the bytes are the text.
    fn verbatim<'a>(&self, bytes: &'a [u8]) -> ValueResult<&'a str> {
        let is_allowed = !matches!(self, Format::Ascii) || bytes.is_ascii();
        crate::require(is_allowed, "Failed to decode invalid ASCII string")?;
        str::from_utf8(bytes).map_err(|_| ValueError::new("Failed to decode invalid UTF-8 string"))
    }
}

fn group_digits(group: &[u8], bits: usize) -> impl Iterator<Item = char> {
    let number = group.iter().fold(0, |number, byte| number << 8 | u32::from(*byte));
    let places = (0..(group.len() * 8).div_ceil(bits)).rev();
    places.map(move |place| char::from(b'0' + (number >> (place * bits) & ((1 << bits) - 1)) as u8))
}

/// A digit that straddles two bytes adds no byte of its own.
fn group_bytes(digits: &[u8], bits: usize) -> Option<Vec<u8>> {
    let append =
        |number, digit: &u8| Some(number << bits | char::from(*digit).to_digit(1 << bits)?);
    let number: u32 = digits.iter().try_fold(0, append)?;
    let size = (digits.len() * bits + 1 - bits).div_ceil(8);
    Some(number.to_be_bytes()[4 - size..].to_vec())
}

#[builtin("$CAST_TO_STRING(BYTES, STRING) -> STRING")]
fn cast_to_string(bytes: &[u8], format: &Format) -> ValueResult<String> {
    const BYTES_IN_LINE: usize = 76 / 4 * 3;
    Ok(match format {
        Format::Standard(base, _) => base.encode(bytes),
        Format::Grouped(bits) => {
            bytes.rchunks(*bits).rev().flat_map(|group| group_digits(group, *bits)).collect()
        }
        Format::Mime => {
            let lines: Vec<_> =
                bytes.chunks(BYTES_IN_LINE).map(|line| BASE64.encode(line)).collect();
            lines.join("\n")
        }
        Format::Ascii | Format::Utf8 => format.verbatim(bytes)?.to_owned(),
    })
}

#[builtin("$CAST_TO_BYTES(STRING, STRING) -> BYTES")]
fn cast_to_bytes(text: &str, format: &Format) -> ValueResult<Vec<u8>> {
    match format {
        Format::Standard(_, decode) => decode(text),
        Format::Grouped(bits) => {
            let groups: Option<Vec<_>> =
                text.as_bytes().rchunks(8).rev().map(|digits| group_bytes(digits, *bits)).collect();
            let invalid =
                || ValueError::new(format!("Failed to decode invalid base{} string", 1 << bits));
            Ok(groups.ok_or_else(invalid)?.concat())
        }
        Format::Mime => from_base64(text),
        Format::Ascii | Format::Utf8 => format.verbatim(text.as_bytes()).map(Vec::from),
    }
}
