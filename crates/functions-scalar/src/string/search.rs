//! Functions that look for one text inside another.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use collet_functions::{Call, Elements, Text, builtin};
use collet_types::{Collation, Native, Value, ValueResult};
use itertools::Either;
use memchr::memmem;

use super::build::written;
use super::collated::Folded;
use super::column::{ColumnSearch, column_and_constant};
use super::units::Units;
use super::{check_size, short};
use crate::require;

/// Up to this size, a text is searched for the first byte of a needle, which needs no set-up.
const SHORT_TEXT_BYTES: usize = 256;

#[inline(always)]
fn find(text: &[u8], needle: &[u8]) -> Option<usize> {
    let (first, rest) = match needle {
        [byte] => return short::find_byte(text, *byte),
        [first, rest @ ..] if text.len() <= SHORT_TEXT_BYTES => (*first, rest),
        _ => return memmem::find(text, needle),
    };
    let mut after = 0;
    loop {
        after += short::find_byte(&text[after..], first)? + 1;
        if short::starts_with(&text[after..], rest) {
            return Some(after - 1);
        }
    }
}

fn fold<T: Text + ?Sized>(text: &T) -> Folded {
    Folded::new(&String::from_utf8_lossy(text.raw()))
}

/// Where `needle` is, byte for byte. An empty one is at every boundary.
#[inline]
fn exact_matches<T: Text + ?Sized>(
    text: &T,
    needle: &T,
    overlaps: bool,
) -> impl Iterator<Item = Range<usize>> {
    let (mut from, step) = (0, if overlaps { 1 } else { needle.size().max(1) });
    let starts = std::iter::from_fn(move || {
        from += step + find(text.raw().get(from..)?, needle.raw())?;
        Some(from - step)
    });
    starts.filter(|start| text.is_boundary(*start)).map(|start| start..start + needle.size())
}

/// As `exact_matches`, under a collation.
#[inline]
fn matches<T: Text + ?Sized>(
    text: &T,
    needle: &T,
    collation: Collation,
    overlaps: bool,
) -> impl Iterator<Item = Range<usize>> {
    if collation == Collation::Binary || needle.size() == 0 {
        return Either::Left(exact_matches(text, needle, overlaps));
    }
    Either::Right(collated_matches(fold(text), fold(needle), overlaps).into_iter())
}

fn collated_matches(text: Folded, needle: Folded, overlaps: bool) -> Vec<Range<usize>> {
    let found = exact_matches(text.text.as_str(), &needle.text, overlaps);
    found.filter_map(|range| text.source_of(range)).collect()
}

/// The parts of `text` between occurrences of `separator`, which is not empty.
#[inline]
fn pieces<'a, T: Text + ?Sized>(
    text: &'a T,
    separator: &T,
    collation: Collation,
) -> impl Iterator<Item = &'a T> {
    let (mut from, end) = (0, text.size());
    let separators = matches(text, separator, collation, false).chain(std::iter::once(end..end));
    separators.map(move |found| text.slice(std::mem::replace(&mut from, found.end)..found.start))
}

#[builtin("STARTS_WITH(T, T) -> BOOL", for T in [STRING, BYTES])]
fn starts_with<T: Text + ?Sized>(text: &T, prefix: &T, collation: Collation) -> bool {
    has_affix(text, prefix, collation, short::starts_with)
}

#[builtin("ENDS_WITH(T, T) -> BOOL", for T in [STRING, BYTES])]
fn ends_with<T: Text + ?Sized>(text: &T, suffix: &T, collation: Collation) -> bool {
    has_affix(text, suffix, collation, short::ends_with)
}

#[inline]
fn has_affix<T: Text + ?Sized>(
    text: &T,
    affix: &T,
    collation: Collation,
    test: impl Fn(&[u8], &[u8]) -> bool,
) -> bool {
    match collation {
        Collation::Binary => test(text.raw(), affix.raw()),
        Collation::CaseInsensitive => test(fold(text).text.as_bytes(), fold(affix).text.as_bytes()),
    }
}

fn position_of<T: Text + ?Sized>(text: &T, found: Option<Range<usize>>) -> i64 {
    found.map_or(0, |found| text.units_before(found.start) as i64 + 1)
}

fn positions_of_constant<T: Text + ?Sized>(call: &Call<'_>) -> Option<ArrayRef> {
    let (texts, needle) = column_and_constant::<T>(call)?;
    (2..call.args.len()).all(|index| call.constant(index) == Some(Value::Int64(1))).then(|| {
        let mut search = ColumnSearch::<T>::new(texts, needle.raw());
        let position = |row| search.find(row).map_or(0, |at| texts.value(row).units_before(at) + 1);
        let positions = (0..call.rows).map(position).map(|position| position as i64);
        i64::array(positions.collect(), texts.nulls().cloned())
    })
}

#[builtin("STRPOS(T, T) -> INT64", for T in [STRING, BYTES], fast = positions_of_constant::<T>)]
fn strpos<T: Text + ?Sized>(text: &T, needle: &T, collation: Collation) -> i64 {
    position_of(text, matches(text, needle, collation, false).next())
}

#[builtin("INSTR(T, T, INT64 = 1, INT64 = 1) -> INT64", for T in [STRING, BYTES],
    fast = positions_of_constant::<T>)]
fn instr<T: Text + ?Sized>(
    text: &T,
    needle: &T,
    position: i64,
    occurrence: i64,
    collation: Collation,
) -> ValueResult<i64> {
    require(position != 0, "Position must be non-zero")?;
    require(occurrence > 0, "Occurrence must be positive")?;
    let (passed, skipped) = (position.unsigned_abs() as usize - 1, occurrence as usize - 1);
    if passed > text.unit_count() {
        return Ok(0);
    }
    let all = matches(text, needle, collation, true);
    let found = if position > 0 {
        let from = text.size_of_first(passed);
        all.filter(|found| found.start >= from).nth(skipped)
    } else {
        let limit = text.size() - text.last_units(passed).size();
        let before = |found: &Range<usize>| found.start < limit || found.end == limit;
        all.filter(before).collect::<Vec<_>>().into_iter().nth_back(skipped)
    };
    Ok(position_of(text, found))
}

#[builtin("REPLACE(T, T, T) -> T COLLATED", for T in [STRING, BYTES])]
fn replace<T: Text + ?Sized>(
    text: &T,
    from: &T,
    to: &T,
    collation: Collation,
    out: &mut T::Owned,
) -> ValueResult<()> {
    if from.size() == 0 {
        text.append_to(out);
        return Ok(());
    }
    for (index, piece) in pieces(text, from, collation).enumerate() {
        if index > 0 {
            to.append_to(out);
            check_size(written::<T>(out))?;
        }
        piece.append_to(out);
    }
    Ok(())
}

#[builtin("SPLIT(T, T = ',') -> ARRAY<T COLLATED>", for T in [STRING])]
#[builtin("SPLIT(T, T) -> ARRAY<T>", for T in [BYTES])]
fn split<'a, T: Text + ?Sized>(
    text: &'a T,
    delimiter: &T,
    collation: Collation,
) -> Elements<impl Iterator<Item = &'a T>> {
    Elements(match delimiter.size() {
        0 if text.size() > 0 => Either::Left(text.units()),
        0 => Either::Right(Either::Left(std::iter::once(text))),
        _ => Either::Right(Either::Right(pieces(text, delimiter, collation))),
    })
}
