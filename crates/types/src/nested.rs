//! The children of ARRAY and STRUCT arrays, without what their NULLs and slicing hide.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{nullif, take};

use crate::Result;

/// Exactly the elements of a list's rows, and offsets into them in which a NULL row is empty.
pub fn visible_elements(array: &dyn Array) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let list = array.as_list::<i32>();
    let offsets = list.offsets();
    let lengths =
        || offsets.lengths().enumerate().map(|(row, n)| if list.is_null(row) { 0 } else { n });
    let (start, end) = (offsets[0] as usize, offsets[list.len()] as usize);
    let visible = if start == 0 && list.null_count() == 0 {
        offsets.clone()
    } else {
        OffsetBuffer::from_lengths(lengths())
    };
    if visible[list.len()] as usize == end - start {
        return Ok((visible, list.values().slice(start, end - start)));
    }
    let indices =
        offsets.iter().zip(lengths()).flat_map(|(&at, n)| at as u32..at as u32 + n as u32);
    Ok((visible, take(list.values(), &UInt32Array::from_iter_values(indices), None)?))
}

/// Field `index` of a STRUCT or a RANGE, which is NULL wherever its parent is.
pub fn visible_field(array: &dyn Array, index: usize) -> Result<ArrayRef> {
    with_nulls(array.as_struct().column(index), array.nulls())
}

/// `array`, made NULL also where `nulls` says so.
pub fn with_nulls(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Ok(nullif(array, &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(array.clone()),
    }
}
