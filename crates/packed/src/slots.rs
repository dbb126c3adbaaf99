//! Rearranges the slots of fixed-width arrays, with one loop for each width and not for each type.
#![allow(
    unsafe_code,
    reason = "rearranged slots are as valid as before, and checking them is slow"
)]

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, GenericByteViewArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, ByteViewType, DataType};

use crate::compress;

#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// A number past the end, as may lie under a NULL, stands for the last row.
    At(&'a [u32]),
    Where(&'a BooleanBuffer),
}

impl Rows<'_> {
    fn of<T: ArrowNativeType>(self, values: &[T]) -> Vec<T> {
        match self {
            Rows::At(rows) => {
                let Some(last) = values.len().checked_sub(1) else {
                    return vec![T::default(); rows.len()];
                };
                rows.iter().map(|row| values[last.min(*row as usize)]).collect()
            }
            Rows::Where(mask) => compress(values, mask),
        }
    }
}

/// Evaluates `$body` with `$T` as an integer of `$width` bytes, or returns `None`.
macro_rules! with_width {
    ($width:expr, $T:ident => $body:expr) => {
        with_width!(@arms $width, $T, $body, 1 u8, 2 u16, 4 u32, 8 u64, 16 i128)
    };
    (@arms $width:expr, $T:ident, $body:expr, $($bytes:literal $ty:ty),*) => {
        match $width {
            $($bytes => {
                type $T = $ty;
                $body
            })*
            _ => return None,
        }
    };
}

pub(crate) use with_width;

/// `None` unless the array holds views, or numbers of up to 16 bytes.
pub(crate) fn rearrange(
    array: &dyn Array,
    rows: Rows<'_>,
    nulls: Option<NullBuffer>,
) -> Option<ArrayRef> {
    match array.data_type() {
        DataType::Utf8View => Some(views(array.as_string_view(), rows, nulls)),
        DataType::BinaryView => Some(views(array.as_binary_view(), rows, nulls)),
        ty => {
            let (width, data) = (ty.primitive_width()?, array.to_data());
            let slots = with_width!(width, T => Buffer::from_vec(rows.of(&data.buffer::<T>(0)[..data.len()])));
            primitive(ty, slots, nulls)
        }
    }
}

fn views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    rows: Rows<'_>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let (views, buffers, _) = array.clone().into_parts();
    let views = rows.of(&views);
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()));
    // SAFETY: each view is empty, or one of an array with the same buffers.
    Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), buffers, nulls) })
}

pub(crate) fn primitive(
    ty: &DataType,
    slots: Buffer,
    nulls: Option<NullBuffer>,
) -> Option<ArrayRef> {
    let rows = slots.len() / ty.primitive_width()?;
    let data = ArrayData::builder(ty.clone()).len(rows).add_buffer(slots).nulls(nulls);
    // SAFETY: any bytes are valid numbers, and `make_array` checks lengths and alignment.
    Some(make_array(unsafe { data.build_unchecked() }))
}
