//! Bytes as hexadecimal, base32 and base64 text.

use std::sync::LazyLock;

use collet_functions::builtin;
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
