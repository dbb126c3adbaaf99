//! The `REGEXP_` functions. A pattern for BYTES reads each byte as one character.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;

use arrow::array::ArrayRef;
use collet_functions::{Call, Elements, Prepare, Text, builtin, prepared};
use collet_types::{ValueError, ValueResult};
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

use super::build::written;
use super::column::{ColumnSearch, column_and_constant, test_rows};
use super::flat_regex::FlatRegex;
use super::units::Units;
use super::{check_size, re2};
use crate::require;

/// A shorter literal is in too many texts for a search of the column to pay.
const MIN_REQUIRED_BYTES: usize = 3;

pub struct Pattern<T: ?Sized> {
    regex: Regex,
    flat: Option<FlatRegex>,
    /// A literal that is in every match.
    required: Vec<u8>,
    /// The bounds of the groups in the last search that asked for them.
    slots: RefCell<Vec<Option<usize>>>,
    locations: RefCell<CaptureLocations>,
    text: PhantomData<T>,
}

impl<T: Text + ?Sized> Prepare for Pattern<T> {
    type Source = T;

    fn prepare(source: &T) -> ValueResult<Self> {
        let source: String = match T::IS_STRING {
            true => String::from_utf8_lossy(source.raw()).into_owned(),
            false => source.raw().iter().map(|byte| char::from(*byte)).collect(),
        };
        let invalid =
            |reason| ValueError::new(format!("Cannot parse regular expression: {reason}"));
        let translated = re2::translate(&source, !T::IS_STRING).map_err(invalid)?;
        let regex = RegexBuilder::new(&translated).unicode(T::IS_STRING).build();
        let regex = regex.map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => invalid("pattern too large - compile failed".into()),
            _ => invalid(format!("invalid pattern: {source}")),
        })?;
        let hir = ParserBuilder::new().utf8(false).unicode(T::IS_STRING).build().parse(&translated);
        let hir = hir.map_err(|_| invalid(format!("invalid pattern: {source}")))?;
        Ok(Self {
            flat: FlatRegex::new(&hir),
            required: required_literal(&hir).to_vec(),
            slots: RefCell::new(vec![None; 2 * regex.captures_len()]),
            locations: RefCell::new(regex.capture_locations()),
            regex,
            text: PhantomData,
        })
    }
}

fn required_literal(hir: &Hir) -> &[u8] {
    match hir.kind() {
        HirKind::Literal(literal) => &literal.0,
        HirKind::Capture(group) => required_literal(&group.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => required_literal(&repetition.sub),
        HirKind::Concat(parts) => {
            parts.iter().map(required_literal).max_by_key(|literal| literal.len()).unwrap_or(&[])
        }
        _ => &[],
    }
}

impl<T: Text + ?Sized> Pattern<T> {
    #[inline]
    fn is_in(&self, text: &T) -> bool {
        let flat = self.flat.as_ref().filter(|flat| flat.skips_ahead());
        match flat.map(|flat| flat.find(text.raw(), 0, &mut self.slots.borrow_mut())) {
            Some(Ok(found)) => found.is_some(),
            _ => self.regex.is_match(text.raw()),
        }
    }

    /// The first match at or after `from` that splits no character.
    #[inline]
    pub fn find(&self, text: &T, mut from: usize, with_groups: bool) -> Option<Range<usize>> {
        while from <= text.size() {
            let flat = self.flat.as_ref();
            let found = match flat.map(|it| it.find(text.raw(), from, &mut self.slots.borrow_mut()))
            {
                Some(Ok(found)) => found,
                _ => self.find_by_automaton(text.raw(), from, with_groups),
            }?;
            if text.is_boundary(found.start) && text.is_boundary(found.end) {
                return Some(found);
            }
            from = found.start + 1;
        }
        None
    }

    fn find_by_automaton(
        &self,
        text: &[u8],
        from: usize,
        with_groups: bool,
    ) -> Option<Range<usize>> {
        if !with_groups {
            return Some(self.regex.find_at(text, from)?.range());
        }
        let mut locations = self.locations.borrow_mut();
        let found = self.regex.captures_read_at(&mut locations, text, from);
        for (index, bounds) in self.slots.borrow_mut().chunks_mut(2).enumerate() {
            (bounds[0], bounds[1]) = locations.get(index).unzip();
        }
        Some(found?.range())
    }

    /// One of the numbered groups of the last match.
    #[inline]
    fn group(&self, text: &T, index: usize) -> Option<Range<usize>> {
        let slots = self.slots.borrow();
        let (start, end) = (slots[2 * index]?, slots[2 * index + 1]?);
        (text.is_boundary(start) && text.is_boundary(end)).then_some(start..end)
    }
}

/// A pattern with at most one group, which if present is what a match yields.
struct Extractor<T: ?Sized>(Pattern<T>);

impl<T: Text + ?Sized> Prepare for Extractor<T> {
    type Source = T;

    fn prepare(source: &T) -> ValueResult<Self> {
        let pattern = Pattern::prepare(source)?;
        require(
            pattern.regex.captures_len() <= 2,
            "Regular expressions passed into extraction functions \
             must not have more than 1 capturing group",
        )?;
        Ok(Self(pattern))
    }
}

impl<T: Text + ?Sized> Extractor<T> {
    /// What each match yields: `None` if the group took no part in it.
    fn all(&self, text: &T) -> impl Iterator<Item = Option<Range<usize>>> {
        let (has_group, mut next) = (self.0.slots.borrow().len() > 2, Some(0));
        std::iter::from_fn(move || {
            let found = self.0.find(text, next?, has_group)?;
            let skipped = text.tail(found.end).size_of_first(found.is_empty().into());
            next = Some(found.end + skipped).filter(|at| *at < text.size());
            Some(if has_group { self.0.group(text, 1) } else { Some(found) })
        })
    }

    /// What one match yields. The text is cut at `position`, so `^` matches there.
    #[inline]
    fn nth(&self, text: &T, position: i64, occurrence: i64) -> ValueResult<Option<Range<usize>>> {
        require(position > 0, "Position must be positive")?;
        require(occurrence > 0, "Occurrence must be positive")?;
        let start = text.size_of_first(position as usize - 1);
        if position > 1 && start == text.size() {
            return Ok(None);
        }
        let found = self.all(text.tail(start)).nth(occurrence as usize - 1).flatten();
        Ok(found.map(|found| start + found.start..start + found.end))
    }
}

#[builtin(
    "REGEXP_CONTAINS(T UNCOLLATED, T UNCOLLATED) -> BOOL",
    for T in [STRING, BYTES],
    fast = contains_required_literal::<T>
)]
fn regexp_contains<T: Text + ?Sized>(text: &T, pattern: &Pattern<T>) -> bool {
    pattern.is_in(text)
}

/// Tries the pattern only on the rows that have its literal.
fn contains_required_literal<T: Text + ?Sized>(call: &Call<'_>) -> Option<ArrayRef> {
    let (texts, pattern) = column_and_constant::<T>(call)?;
    let pattern = prepared::<Pattern<T>>(pattern).ok()?;
    let is_anchored = pattern.flat.as_ref().is_some_and(FlatRegex::is_anchored);
    (pattern.required.len() >= MIN_REQUIRED_BYTES && !is_anchored).then(|| {
        let mut search = ColumnSearch::<T>::new(texts, &pattern.required);
        test_rows(texts, |row| search.find(row).is_some() && pattern.is_in(texts.value(row)))
    })
}

#[builtin(
    "REGEXP_EXTRACT|REGEXP_SUBSTR(T UNCOLLATED, T UNCOLLATED, INT64 = 1, INT64 = 1) -> T",
    for T in [STRING, BYTES]
)]
fn regexp_extract<'a, T: Text + ?Sized>(
    text: &'a T,
    pattern: &Extractor<T>,
    position: i64,
    occurrence: i64,
) -> ValueResult<Option<&'a T>> {
    Ok(pattern.nth(text, position, occurrence)?.map(|found| text.slice(found)))
}

#[builtin("REGEXP_EXTRACT_ALL(T UNCOLLATED, T UNCOLLATED) -> ARRAY<T>", for T in [STRING, BYTES])]
fn regexp_extract_all<'a, T: Text + ?Sized>(
    text: &'a T,
    pattern: &Extractor<T>,
) -> Elements<impl Iterator<Item = &'a T>> {
    Elements(pattern.all(text).map(|found| text.slice(found.unwrap_or_default())))
}

#[builtin(
    "REGEXP_INSTR(T UNCOLLATED, T UNCOLLATED, INT64 = 1, INT64 = 1, INT64 = 0) -> INT64",
    for T in [STRING, BYTES]
)]
fn regexp_instr<T: Text + ?Sized>(
    text: &T,
    pattern: &Extractor<T>,
    position: i64,
    occurrence: i64,
    at_end: i64,
) -> ValueResult<i64> {
    require(matches!(at_end, 0 | 1), "Invalid return_position_after_match; it must be 0 or 1")?;
    let is_searched = text.size() > 0 && !pattern.0.regex.as_str().is_empty();
    let found = pattern.nth(text, position, occurrence)?.filter(|_| is_searched);
    let offset = found.map(|found| if at_end == 1 { found.end } else { found.start });
    Ok(offset.map_or(0, |offset| text.units_before(offset) as i64 + 1))
}

/// The replacement of `REGEXP_REPLACE`.
struct Rewrite<T: Text + ?Sized> {
    /// Literal text, and the group that follows it.
    pieces: Vec<(T::Owned, usize)>,
    end: T::Owned,
    highest_group: usize,
}

fn invalid_rewrite(reason: &str) -> ValueError {
    ValueError::new(format!("Invalid REGEXP_REPLACE pattern: Rewrite schema {reason}"))
}

impl<T: Text + ?Sized> Prepare for Rewrite<T> {
    type Source = T;

    fn prepare(source: &T) -> ValueResult<Self> {
        let (mut pieces, mut literal, mut units) =
            (Vec::new(), T::Owned::default(), source.units());
        while let Some(unit) = units.next() {
            if unit.raw() != b"\\" {
                unit.append_to(&mut literal);
                continue;
            }
            match units.next().map(Text::raw) {
                Some(b"\\") => unit.append_to(&mut literal),
                Some([digit @ b'0'..=b'9']) => {
                    pieces.push((std::mem::take(&mut literal), usize::from(digit - b'0')));
                }
                _ => {
                    return Err(invalid_rewrite(r"error: '\' must be followed by a digit or '\'."));
                }
            }
        }
        let highest_group = pieces.iter().map(|(_, group)| *group).max().unwrap_or(0);
        Ok(Self { pieces, end: literal, highest_group })
    }
}

#[builtin(
    "REGEXP_REPLACE(T UNCOLLATED, T UNCOLLATED, T UNCOLLATED) -> T",
    for T in [STRING, BYTES]
)]
fn regexp_replace<T: Text + ?Sized>(
    text: &T,
    pattern: &Pattern<T>,
    rewrite: &Rewrite<T>,
    out: &mut T::Owned,
) -> ValueResult<()> {
    let (wanted, groups) = (rewrite.highest_group, pattern.regex.captures_len() - 1);
    if wanted > groups {
        return Err(invalid_rewrite(&format!(
            "requests {wanted} matches, but the regexp only has {groups} parenthesized subexpressions."
        )));
    }
    let append =
        |literal: &T::Owned, out: &mut _| std::borrow::Borrow::<T>::borrow(literal).append_to(out);
    let (mut from, mut last_end) = (0, None);
    while let Some(found) = pattern.find(text, from, wanted > 0) {
        from = found.end + usize::from(found.is_empty());
        // An empty match right after another match does not count.
        if last_end == Some(found.end) {
            continue;
        }
        text.slice(last_end.replace(found.end).unwrap_or(0)..found.start).append_to(out);
        for (literal, group) in &rewrite.pieces {
            append(literal, out);
            let piece = if *group == 0 { Some(found.clone()) } else { pattern.group(text, *group) };
            text.slice(piece.unwrap_or_default()).append_to(out);
            check_size(written::<T>(out))?;
        }
        append(&rewrite.end, out);
        check_size(written::<T>(out))?;
    }
    text.tail(last_end.unwrap_or(0)).append_to(out);
    Ok(())
}
