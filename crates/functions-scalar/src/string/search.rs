//! Functions that look for one text inside another.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use collet_functions::{Call, Elements, Text, builtin, short};
use collet_types::{Collation, Native, Value, ValueResult};
use memchr::memmem;

use super::build::written;
use super::check_size;
use super::collated::Folded;
use super::column::{ColumnSearch, column_and_constant};
use super::units::Units;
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

/// The places of a needle in a text. An empty one is at every boundary.
struct Matches<'a, T: ?Sized> {
    text: &'a T,
    needle: &'a [u8],
    from: usize,
    /// From the start of a match to where the next may start.
    step: usize,
    /// Under a collation, all are found beforehand.
    collated: Option<std::vec::IntoIter<Range<usize>>>,
}

#[inline(always)]
fn matches<'a, T: Text + ?Sized>(
    text: &'a T,
    needle: &'a T,
    collation: Collation,
    overlaps: bool,
) -> Matches<'a, T> {
    let is_exact = collation == Collation::Binary || needle.size() == 0;
    let collated =
        (!is_exact).then(|| collated_matches(fold(text), fold(needle), overlaps).into_iter());
    let step = if overlaps { 1 } else { needle.size().max(1) };
    Matches { text, needle: needle.raw(), from: 0, step, collated }
}

fn collated_matches(text: Folded, needle: Folded, overlaps: bool) -> Vec<Range<usize>> {
    let found = matches(text.text.as_str(), &needle.text, Collation::Binary, overlaps);
    found.filter_map(|range| text.source_of(range)).collect()
}

impl<T: Text + ?Sized> Iterator for Matches<'_, T> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        if let Some(collated) = &mut self.collated {
            return collated.next();
        }
        loop {
            let start = self.from + find(self.text.raw().get(self.from..)?, self.needle)?;
            self.from = start + self.step;
            if self.text.is_boundary(start) {
                return Some(start..start + self.needle.len());
            }
        }
    }
}

/// The parts of a text between its separators, or its units if the separator is empty.
struct Pieces<'a, T: ?Sized> {
    separators: Matches<'a, T>,
    start: Option<usize>,
}

#[inline(always)]
fn pieces<'a, T: Text + ?Sized>(
    text: &'a T,
    separator: &'a T,
    collation: Collation,
) -> Pieces<'a, T> {
    let mut separators = matches(text, separator, collation, false);
    separators.from = usize::from(separator.size() == 0);
    Pieces { separators, start: Some(0) }
}

impl<'a, T: Text + ?Sized> Iterator for Pieces<'a, T> {
    type Item = &'a T;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a T> {
        let (start, text) = (self.start?, self.separators.text);
        let is_by_unit = self.separators.needle.is_empty();
        let found = self.separators.next().filter(|found| !is_by_unit || found.start < text.size());
        self.start = found.as_ref().map(|found| found.end);
        Some(text.slice(start..found.map_or(text.size(), |found| found.start)))
    }
}

#[builtin("STARTS_WITH(T, T) -> BOOL", for T in [STRING, BYTES])]
#[inline(always)]
fn starts_with<T: Text + ?Sized>(text: &T, prefix: &T, collation: Collation) -> bool {
    has_affix(text, prefix, collation, short::starts_with)
}

#[builtin("ENDS_WITH(T, T) -> BOOL", for T in [STRING, BYTES])]
#[inline(always)]
fn ends_with<T: Text + ?Sized>(text: &T, suffix: &T, collation: Collation) -> bool {
    has_affix(text, suffix, collation, short::ends_with)
}

#[inline(always)]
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
#[inline(always)]
fn split<'a, T: Text + ?Sized>(
    text: &'a T,
    delimiter: &'a T,
    collation: Collation,
) -> Elements<Pieces<'a, T>> {
    Elements(pieces(text, delimiter, collation))
}

fn may_be_missing(constants: &[Option<&Value>]) -> bool {
    !matches!(constants, [.., Some(Value::Bool(true))])
}

/// A subscript of a `SPLIT`, for the optimizer.
#[builtin("$SPLIT_PIECE(STRING, STRING, INT64, INT64, BOOL) -> STRING", fails_with = may_be_missing)]
#[inline(always)]
fn split_piece<'a>(
    text: &'a str,
    delimiter: &'a str,
    index: i64,
    first_index: i64,
    allows_missing: bool,
    collation: Collation,
) -> ValueResult<Option<&'a str>> {
    let pieces = pieces(text, delimiter, collation);
    crate::array::element(pieces, index, first_index, allows_missing)
}
