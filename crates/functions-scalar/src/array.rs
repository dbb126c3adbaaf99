//! Functions that pick elements out of arrays of any type. They compute positions and then gather.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{interleave, take};
use collet_functions::{Call, Reader, Ret, Shape, builtin, each_row};
use collet_types::{Error, Result, ValueError, ValueResult, list_array};

use crate::require;

/// The most elements that one call may gather for one batch.
const MAX_GATHERED: usize = 1 << 26;

#[builtin("ARRAY_LENGTH(ARRAY<T>) -> INT64")]
fn array_length(elements: Range<usize>) -> i64 {
    elements.len() as i64
}

fn elements_of<'a>(call: &Call<'a>, argument: usize) -> &'a dyn Array {
    call.args[argument].array().as_list::<i32>().values().as_ref()
}

/// For each row, the element of the first argument at the position that `choose` gives.
fn pick(
    call: &Call<'_>,
    mut choose: impl FnMut(usize, Range<usize>) -> ValueResult<Option<usize>>,
) -> Result<ArrayRef> {
    let mut arrays = Reader::<Range<usize>>::new(call, 0)?;
    let positions = each_row(call, &[], &mut |row, out| {
        choose(row, arrays.get(row)?)?.map(|position| position as i64).push_to(out);
        Ok(())
    })?;
    let elements = elements_of(call, 0);
    if elements.is_empty() {
        return Ok(new_null_array(elements.data_type(), call.rows));
    }
    Ok(take(elements, &positions, None)?)
}

fn subscript(call: &Call<'_>, first_index: i64, safe: bool) -> Result<ArrayRef> {
    let mut indexes = Reader::<i64>::new(call, 1)?;
    pick(call, |row, elements| element(elements, indexes.get(row)?, first_index, safe))
}

#[inline(always)]
pub fn element<I: Iterator>(
    mut elements: I,
    index: i64,
    first_index: i64,
    allows_missing: bool,
) -> ValueResult<Option<I::Item>> {
    let offset = usize::try_from(index.saturating_sub(first_index)).ok();
    match offset.and_then(|offset| elements.nth(offset)) {
        None if !allows_missing => {
            let side = if offset.is_some() { "overflow" } else { "underflow" };
            Err(ValueError::new(format!("Array index {index} is out of bounds ({side})")))
        }
        element => Ok(element),
    }
}

#[builtin("$OFFSET(ARRAY<T>, INT64) -> T", raw, strict)]
fn offset(call: &Call<'_>) -> Result<ArrayRef> {
    subscript(call, 0, false)
}

#[builtin("$ORDINAL(ARRAY<T>, INT64) -> T", raw, strict)]
fn ordinal(call: &Call<'_>) -> Result<ArrayRef> {
    subscript(call, 1, false)
}

#[builtin("$SAFE_OFFSET(ARRAY<T>, INT64) -> T", raw, strict, infallible)]
fn safe_offset(call: &Call<'_>) -> Result<ArrayRef> {
    subscript(call, 0, true)
}

#[builtin("$SAFE_ORDINAL(ARRAY<T>, INT64) -> T", raw, strict, infallible)]
fn safe_ordinal(call: &Call<'_>) -> Result<ArrayRef> {
    subscript(call, 1, true)
}

#[builtin("ARRAY_FIRST(ARRAY<T>) -> T", raw, strict)]
fn array_first(call: &Call<'_>) -> Result<ArrayRef> {
    let message = "ARRAY_FIRST cannot get the first element of an empty array";
    pick(call, |_, elements| require(!elements.is_empty(), message).map(|()| elements.min()))
}

#[builtin("ARRAY_LAST(ARRAY<T>) -> T", raw, strict)]
fn array_last(call: &Call<'_>) -> Result<ArrayRef> {
    let message = "ARRAY_LAST cannot get the last element of an empty array";
    pick(call, |_, elements| require(!elements.is_empty(), message).map(|()| elements.max()))
}

/// An argument's index, and a position among its elements.
type Element = (usize, usize);

/// For each row, an array of the elements that `choose` lists from the first `arrays` arguments.
fn gather(
    call: &Call<'_>,
    arrays: usize,
    mut choose: impl FnMut(usize, &mut Vec<Element>) -> ValueResult<()>,
) -> Result<ArrayRef> {
    let (nulls, mut chosen, mut offsets) = (call.nulls(), Vec::new(), vec![0]);
    for row in 0..call.rows {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            choose(row, &mut chosen)?;
        }
        if chosen.len() > MAX_GATHERED {
            return Err(Error::resources_exceeded(format!(
                "Resources exceeded during query execution: \
                 the arrays of one batch of rows have more than {MAX_GATHERED} elements"
            )));
        }
        offsets.push(chosen.len() as i32);
    }
    let sources: Vec<_> = (0..arrays).map(|argument| elements_of(call, argument)).collect();
    Ok(list_array(OffsetBuffer::new(offsets.into()), interleave(&sources, &chosen)?, nulls))
}

fn check_no_bare_null(shape: &Shape<'_>) -> Result<()> {
    if (0..shape.given.len()).any(|index| shape.given_type(index).is_none()) {
        let message = "The argument to ARRAY_CONCAT must be an array type but was NULL";
        return Err(Error::invalid_query(message));
    }
    Ok(())
}

#[builtin(
    "ARRAY_CONCAT(ARRAY<T>, ARRAY<T>...) -> ARRAY<T>",
    "$CONCAT(ARRAY<T>, ARRAY<T>) -> ARRAY<T>",
    check = check_no_bare_null,
    raw,
    strict,
    infallible
)]
fn array_concat(call: &Call<'_>) -> Result<ArrayRef> {
    let mut arrays = Reader::<Range<usize>>::all(call, 0..call.args.len())?;
    gather(call, arrays.len(), |row, chosen| {
        for (argument, array) in arrays.iter_mut().enumerate() {
            chosen.extend(array.get(row)?.map(|position| (argument, position)));
        }
        Ok(())
    })
}

#[builtin("ARRAY_REVERSE(ARRAY<T>) -> ARRAY<T>", raw, strict, infallible)]
fn array_reverse(call: &Call<'_>) -> Result<ArrayRef> {
    let mut arrays = Reader::<Range<usize>>::new(call, 0)?;
    gather(call, 1, |row, chosen| {
        chosen.extend(arrays.get(row)?.rev().map(|position| (0, position)));
        Ok(())
    })
}

#[builtin("ARRAY_SLICE(ARRAY<T>, INT64, INT64) -> ARRAY<T>", raw, strict, infallible)]
fn array_slice(call: &Call<'_>) -> Result<ArrayRef> {
    let mut arrays = Reader::<Range<usize>>::new(call, 0)?;
    let (mut starts, mut ends) = (Reader::<i64>::new(call, 1)?, Reader::<i64>::new(call, 2)?);
    gather(call, 1, |row, chosen| {
        let elements = arrays.get(row)?;
        let length = elements.len() as i64;
        let from_start = |offset: i64| if offset < 0 { offset + length } else { offset };
        let offsets =
            from_start(starts.get(row)?).max(0)..=from_start(ends.get(row)?).min(length - 1);
        chosen.extend(offsets.map(|offset| (0, elements.start + offset as usize)));
        Ok(())
    })
}
