//! Functions that measure a text or return a part of it, which they do without copying.

use collet_functions::{Optional, Text, builtin, short};
use collet_types::{Value, ValueError, ValueResult};

use super::units::Units;

#[builtin("LENGTH(T) -> INT64", for T in [STRING, BYTES])]
#[builtin("CHAR_LENGTH|CHARACTER_LENGTH(T) -> INT64", for T in [STRING])]
fn length<T: Text + ?Sized>(text: &T) -> i64 {
    text.unit_count() as i64
}

#[builtin("BYTE_LENGTH|OCTET_LENGTH(T) -> INT64", for T in [STRING, BYTES])]
fn byte_length<T: Text + ?Sized>(text: &T) -> i64 {
    text.size() as i64
}

#[inline]
fn count(length: i64, argument: &str, function: &str) -> ValueResult<usize> {
    usize::try_from(length).map_err(|_| {
        ValueError::new(format!("{argument} argument in {function}() cannot be negative"))
    })
}

fn may_be_negative<const INDEX: usize>(constants: &[Option<&Value>]) -> bool {
    !matches!(constants.get(INDEX), None | Some(Some(Value::Int64(0..))))
}

#[builtin(
    "SUBSTR|SUBSTRING(T, INT64, [INT64]) -> T COLLATED",
    for T in [STRING, BYTES],
    fails_with = may_be_negative::<2>
)]
#[inline]
fn substr<T: Text + ?Sized>(text: &T, position: i64, length: Optional<i64>) -> ValueResult<&T> {
    let rest = match position {
        0 | 1 => text,
        2.. => text.tail(text.size_of_first(position as usize - 1)),
        _ => text.last_units(position.unsigned_abs() as usize),
    };
    match length.0 {
        Some(length) => Ok(rest.first_units(count(length, "Third", "SUBSTR")?)),
        None => Ok(rest),
    }
}

#[builtin(
    "LEFT(T, INT64) -> T COLLATED",
    for T in [STRING, BYTES],
    fails_with = may_be_negative::<1>
)]
fn left<T: Text + ?Sized>(text: &T, length: i64) -> ValueResult<&T> {
    Ok(text.first_units(count(length, "Second", "LEFT")?))
}

#[builtin(
    "RIGHT(T, INT64) -> T COLLATED",
    for T in [STRING, BYTES],
    fails_with = may_be_negative::<1>
)]
fn right<T: Text + ?Sized>(text: &T, length: i64) -> ValueResult<&T> {
    Ok(text.last_units(count(length, "Second", "RIGHT")?))
}

/// How many bytes the leading `units` take that are among those of `set`.
#[inline]
fn size_in_set<'a, T: Text + ?Sized>(units: impl Iterator<Item = &'a T>, set: &T) -> usize {
    let is_in_set = |unit: &&T| match unit.raw() {
        [byte] => short::find_byte(set.raw(), *byte).is_some(),
        unit => set.raw().windows(unit.len()).any(|member| member == unit),
    };
    units.take_while(is_in_set).map(Units::size).sum()
}

#[builtin("LTRIM(T, T) -> T COLLATED", for T in [STRING, BYTES])]
fn trim_start<'a, T: Text + ?Sized>(text: &'a T, set: &T) -> &'a T {
    text.tail(size_in_set(text.units(), set))
}

#[builtin("RTRIM(T, T) -> T COLLATED", for T in [STRING, BYTES])]
fn trim_end<'a, T: Text + ?Sized>(text: &'a T, set: &T) -> &'a T {
    text.slice(0..text.size() - size_in_set(text.units().rev(), set))
}

#[builtin("TRIM(T, T) -> T COLLATED", for T in [STRING, BYTES])]
fn trim<'a, T: Text + ?Sized>(text: &'a T, set: &T) -> &'a T {
    trim_end(trim_start(text, set), set)
}

#[builtin("LTRIM(STRING) -> STRING COLLATED")]
fn trim_leading_whitespace(text: &str) -> &str {
    text.trim_start()
}

#[builtin("RTRIM(STRING) -> STRING COLLATED")]
fn trim_trailing_whitespace(text: &str) -> &str {
    text.trim_end()
}

#[builtin("TRIM(STRING) -> STRING COLLATED")]
fn trim_whitespace(text: &str) -> &str {
    text.trim()
}
