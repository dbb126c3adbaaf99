//! Functions that assemble a text from pieces.

use std::borrow::Borrow;
use std::collections::HashMap;

use arrow::array::{ArrayRef, AsArray};
use collet_functions::{Call, List, Optional, Text, TextBuilder, builtin, each_row};
use collet_types::{Result, ValueError, ValueResult};

use super::column::Texts;
use super::units::Units;
use super::{MAX_GENERATED_BYTES, check_size};
use crate::require;

#[builtin(
    "CONCAT(CAST STRING, CAST STRING...) -> STRING COLLATED",
    "$CONCAT(CAST STRING, CAST STRING) -> STRING COLLATED",
    raw,
    strict,
    infallible
)]
fn concat_strings(call: &Call<'_>) -> Result<ArrayRef> {
    concat::<str>(call)
}

#[builtin(
    "CONCAT(BYTES, BYTES...) -> BYTES",
    "$CONCAT(BYTES, BYTES) -> BYTES",
    raw,
    strict,
    infallible
)]
fn concat_bytes(call: &Call<'_>) -> Result<ArrayRef> {
    concat::<[u8]>(call)
}

fn concat<T: Text + ?Sized>(call: &Call<'_>) -> Result<ArrayRef> {
    let args: Vec<_> =
        call.args.iter().map(|arg| (arg.array().as_byte_view::<T::Arrow>(), arg)).collect();
    each_row(call, &[], &mut |row, out: &mut TextBuilder<T>| {
        let parts = args.iter().map(|(texts, arg)| (*texts, arg.index(row)));
        let size = parts.clone().map(|(texts, row)| texts.views()[row] as u32 as usize).sum();
        check_size(size).map(|()| out.concatenate(parts, size))
    })
}

#[builtin("ARRAY_TO_STRING(ARRAY<T>, T, [T]) -> T COLLATED", for T in [STRING, BYTES])]
fn array_to_string<T: Text + ?Sized>(
    array: List<'_, Texts<T>>,
    delimiter: &T,
    null_text: Optional<&T>,
    out: &mut T::Owned,
) -> ValueResult<()> {
    for (index, element) in array.iter().filter_map(|element| element.or(null_text.0)).enumerate() {
        if index > 0 {
            delimiter.append_to(out);
        }
        element.append_to(out);
        check_size(written::<T>(out))?;
    }
    Ok(())
}

/// How many bytes a result has so far.
pub fn written<T: Text + ?Sized>(out: &T::Owned) -> usize {
    Borrow::<T>::borrow(out).size()
}

#[builtin("REPEAT(T, INT64) -> T COLLATED", for T in [STRING, BYTES])]
fn repeat<T: Text + ?Sized>(text: &T, count: i64, out: &mut T::Owned) -> ValueResult<()> {
    require(count >= 0, "Second argument (repeat count) for REPEAT cannot be negative")?;
    let size = text.size().saturating_mul(count as usize);
    require(
        size <= MAX_GENERATED_BYTES,
        "Output of REPEAT exceeds max allowed output size of 1MB",
    )?;
    for _ in 0..size.min(count as usize) {
        text.append_to(out);
    }
    Ok(())
}

/// Writes what brings `text` up to `length` units, and returns the part of `text` that fits.
fn write_padding<'a, T: Text + ?Sized>(
    text: &'a T,
    length: i64,
    pattern: &T,
    out: &mut T::Owned,
) -> ValueResult<&'a T> {
    require(length >= 0, "Second argument (output size) for LPAD/RPAD cannot be negative")?;
    require(pattern.size() > 0, "Third argument (pad pattern) for LPAD/RPAD cannot be empty")?;
    let missing = (length as usize).saturating_sub(text.unit_count());
    let (whole, rest) = (missing / pattern.unit_count(), missing % pattern.unit_count());
    let size = whole.saturating_mul(pattern.size()).max(length as usize);
    require(
        size <= MAX_GENERATED_BYTES,
        "Output of LPAD/RPAD exceeds max allowed output size of 1MB",
    )?;
    for _ in 0..whole {
        pattern.append_to(out);
    }
    pattern.first_units(rest).append_to(out);
    Ok(text.first_units(length as usize))
}

#[builtin("LPAD(T, INT64, T = ' ') -> T COLLATED", for T in [STRING])]
#[builtin("LPAD(T, INT64, T = b' ') -> T", for T in [BYTES])]
fn lpad<T: Text + ?Sized>(
    text: &T,
    length: i64,
    pattern: &T,
    out: &mut T::Owned,
) -> ValueResult<()> {
    write_padding(text, length, pattern, out).map(|kept| kept.append_to(out))
}

#[builtin("RPAD(T, INT64, T = ' ') -> T COLLATED", for T in [STRING])]
#[builtin("RPAD(T, INT64, T = b' ') -> T", for T in [BYTES])]
fn rpad<T: Text + ?Sized>(
    text: &T,
    length: i64,
    pattern: &T,
    out: &mut T::Owned,
) -> ValueResult<()> {
    text.first_units(length.max(0) as usize).append_to(out);
    write_padding(text, length, pattern, out).map(drop)
}

#[builtin("REVERSE(STRING) -> STRING COLLATED")]
fn reverse(text: &str, out: &mut String) {
    out.extend(text.chars().rev());
}

#[builtin("REVERSE(BYTES) -> BYTES")]
fn reverse_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.iter().rev());
}

#[builtin("TRANSLATE(T UNCOLLATED, T UNCOLLATED, T UNCOLLATED) -> T", for T in [STRING, BYTES])]
fn translate<T: Text + ?Sized>(text: &T, from: &T, to: &T, out: &mut T::Owned) -> ValueResult<()> {
    let (mut mapping, mut targets) = (HashMap::new(), to.units());
    for source in from.units() {
        if mapping.insert(source.raw(), targets.next()).is_some() {
            let (kind, shown) = match T::IS_STRING {
                true => ("character", format!("\"{}\"", String::from_utf8_lossy(source.raw()))),
                false => ("byte", format!("0x{:02x}", source.raw()[0])),
            };
            let message = format!("Duplicate {kind} {shown} in TRANSLATE source {kind}s");
            return Err(ValueError::new(message));
        }
    }
    let translated =
        text.units().filter_map(|unit| *mapping.get(unit.raw()).unwrap_or(&Some(unit)));
    translated.for_each(|unit| unit.append_to(out));
    Ok(())
}
