//! The loops over a batch that all scalar functions share.

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use collet_types::{Error, Native, Raw, Result, ValueResult};

use crate::{Builder, Call};

/// The most elements that `GENERATE_ARRAY` and its kin make, which about fill the largest row.
pub const MAX_GENERATED: usize = 12_500_000;

/// Runs `body`, which pushes one result or fails, on each row that has no NULL argument.
///
/// `receives_null` marks the arguments whose NULLs `body` handles itself; its last entry holds for
/// all later arguments.
pub fn each_row<B: Builder>(
    call: &Call<'_>,
    receives_null: &[bool],
    body: &mut impl FnMut(usize, &mut B) -> ValueResult<()>,
) -> Result<ArrayRef> {
    let nulls = call.nulls_except(receives_null);
    let mut out = B::new(call, call.return_type);
    for row in 0..call.rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            out.push_null();
            continue;
        }
        match body(row, &mut out) {
            Ok(()) if out.bytes() > call.byte_limit => return Err(too_large()),
            Ok(()) => {}
            Err(_) if call.safe => out.push_null(),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(out.finish())
}

#[cold]
fn too_large() -> Error {
    Error::resources_exceeded(
        "Resources exceeded during query execution: \
         the results of one function take more than 1 GiB for one batch of rows",
    )
}

/// Maps the first argument in a tight loop. `None` if `body` declines a row, as when it fails:
/// the caller then takes its general path, which knows of errors and `SAFE.`.
#[inline]
pub fn map_unary<A: Native, R: Native>(
    call: &Call<'_>,
    body: impl Fn(A) -> Option<R>,
) -> Option<ArrayRef> {
    let arg = call.args.first()?;
    let slots = A::slots(arg.array());
    let body = |slot| body(A::from_raw(slot));
    match call.nulls() {
        None if slots.len() == call.rows => dense(slots.iter().map(|a| body(*a))),
        nulls => sparse(call.rows, nulls, |row| body(slots[arg.index(row)])),
    }
}

/// As [`map_unary`], for the first two arguments.
#[inline]
pub fn map_binary<A: Native, B: Native, R: Native>(
    call: &Call<'_>,
    body: impl Fn(A, B) -> Option<R>,
) -> Option<ArrayRef> {
    let [left, right] = call.args.first_chunk()?;
    let body = |a, b| body(A::from_raw(a), B::from_raw(b));
    match (call.nulls(), A::slots(left.array()), B::slots(right.array())) {
        (None, &[a], b) if b.len() == call.rows => dense(b.iter().map(|b| body(a, *b))),
        (None, a, &[b]) if a.len() == call.rows => dense(a.iter().map(|a| body(*a, b))),
        (None, a, b) if a.len() == call.rows => dense(a.iter().zip(b).map(|(a, b)| body(*a, *b))),
        (nulls, a, b) => {
            sparse(call.rows, nulls, |row| body(a[left.index(row)], b[right.index(row)]))
        }
    }
}

/// Has no early exit, so that the compiler can vectorise it.
#[inline(always)]
fn dense<R: Native>(results: impl ExactSizeIterator<Item = Option<R>>) -> Option<ArrayRef> {
    let mut declined = false;
    let mut slots = vec![Raw::<R>::default(); results.len()];
    for (slot, result) in slots.iter_mut().zip(results) {
        declined |= result.is_none();
        *slot = result.unwrap_or_default().to_raw();
    }
    (!declined).then(|| R::array(slots, None))
}

#[inline(always)]
fn sparse<R: Native>(
    rows: usize,
    nulls: Option<NullBuffer>,
    result: impl Fn(usize) -> Option<R>,
) -> Option<ArrayRef> {
    let mut slots = vec![Raw::<R>::default(); rows];
    let valid = nulls.as_ref().map_or_else(|| BooleanBuffer::new_set(rows), |n| n.inner().clone());
    for row in valid.set_indices() {
        slots[row] = result(row)?.to_raw();
    }
    Some(R::array(slots, nulls))
}
