//! Conversions between text and the numbers of its characters or bytes.

use arrow::array::Int64Array;
use collet_functions::{List, builtin};
use collet_types::{ValueError, ValueResult};

#[builtin("ASCII(STRING) -> INT64")]
fn ascii(text: &str) -> ValueResult<i64> {
    match unicode(text) {
        code @ 0..0x80 => Ok(code),
        _ => Err(ValueError::new(format!(
            "Argument to ASCII is not a structurally valid ASCII string: '{text}'"
        ))),
    }
}

#[builtin("ASCII(BYTES) -> INT64")]
fn first_byte(bytes: &[u8]) -> i64 {
    bytes.first().map_or(0, |byte| i64::from(*byte))
}

#[builtin("UNICODE(STRING) -> INT64")]
fn unicode(text: &str) -> i64 {
    text.chars().next().map_or(0, |c| c as i64)
}

#[builtin("CHR(INT64) -> STRING")]
fn chr(code: i64, out: &mut String) -> ValueResult<()> {
    let character = u32::try_from(code).ok().and_then(char::from_u32);
    out.push(character.ok_or_else(|| ValueError::new(format!("Invalid codepoint {code}")))?);
    Ok(())
}

#[builtin("TO_CODE_POINTS(STRING) -> ARRAY<INT64>")]
fn to_code_points(text: &str) -> Vec<i64> {
    text.chars().map(|c| c as i64).collect()
}

#[builtin("TO_CODE_POINTS(BYTES) -> ARRAY<INT64>")]
fn to_byte_values(bytes: &[u8]) -> Vec<i64> {
    bytes.iter().map(|byte| i64::from(*byte)).collect()
}

/// Runs `write` on each code. A NULL among them makes the result NULL.
fn write_codes(
    codes: List<'_, Int64Array>,
    write: impl FnMut(i64) -> ValueResult<()>,
) -> ValueResult<Option<()>> {
    if codes.iter().any(|code| code.is_none()) {
        return Ok(None);
    }
    codes.iter().flatten().try_for_each(write).map(Some)
}

#[builtin("CODE_POINTS_TO_STRING(ARRAY<INT64>) -> STRING")]
fn code_points_to_string(codes: List<'_, Int64Array>, out: &mut String) -> ValueResult<Option<()>> {
    write_codes(codes, |code| chr(code, out))
}

#[builtin("CODE_POINTS_TO_BYTES(ARRAY<INT64>) -> BYTES")]
fn code_points_to_bytes(codes: List<'_, Int64Array>, out: &mut Vec<u8>) -> ValueResult<Option<()>> {
    write_codes(codes, |code| {
        let invalid = |_| ValueError::new(format!("Invalid ASCII value {code}"));
        u8::try_from(code).map(|byte| out.push(byte)).map_err(invalid)
    })
}

/// Replaces each invalid byte, where Rust's lossy conversion replaces each invalid sequence.
#[builtin("SAFE_CONVERT_BYTES_TO_STRING(BYTES) -> STRING")]
fn safe_convert_bytes_to_string(bytes: &[u8], out: &mut String) {
    for chunk in bytes.utf8_chunks() {
        out.push_str(chunk.valid());
        out.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
}
