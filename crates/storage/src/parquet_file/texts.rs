//! Decodes strings and bytes: a dictionary stays one, and long values stay in their pages.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, PrimitiveArray, StringViewArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, BinaryViewType, DataType, UInt8Type, UInt16Type,
    UInt32Type,
};
use collet_packed::dictionary;
use collet_types::{Result, ViewBuilder};
use parquet::column::page::Page;

use super::malformed;
use super::nesting::Slots;
use super::pages::{Pages, read_codes};

pub(super) fn decode(mut pages: Pages, ty: &DataType, slots: Slots) -> Result<ArrayRef> {
    let (values, coded) = match pages.take_dictionary() {
        Some((listed, coded)) => {
            let count = listed.num_values() as usize;
            (views_of(&[], &[listed], count)?, coded)
        }
        // A column of NULLs needs a value too, for the codes under them.
        None => (BinaryViewArray::from_iter_values([b""]), Vec::new()),
    };
    let (count, plain) = (values.views().len(), Vec::from(pages.pages));
    if plain.is_empty() {
        let codes = match count {
            ..=0x100 => codes_in::<UInt8Type>(&coded, slots),
            0x101..=0x1_0000 => codes_in::<UInt16Type>(&coded, slots),
            _ => codes_in::<UInt32Type>(&coded, slots),
        };
        return dictionary(codes?, &finish(values, ty, &Slots { count, nulls: None })?);
    }
    let first = read_codes(&coded, 0, |code| values.value(code.min(count - 1)))?;
    finish(views_of(&first, &plain, slots.count)?, ty, &slots)
}

fn codes_in<K: ArrowPrimitiveType>(pages: &[Page], slots: Slots) -> Result<ArrayRef> {
    let mut codes = read_codes(pages, slots.count, K::Native::usize_as)?;
    slots.spread(&mut codes, Default::default())?;
    Ok(Arc::new(PrimitiveArray::<K>::new(codes.into(), slots.nulls)))
}

/// `first`, and then the values of `pages`, each of which follows its length.
fn views_of(first: &[&[u8]], pages: &[Page], room: usize) -> Result<BinaryViewArray> {
    let buffers: Vec<Buffer> = pages.iter().map(|page| page.buffer().clone().into()).collect();
    let mut views = ViewBuilder::<BinaryViewType>::sharing(room, &buffers);
    first.iter().for_each(|value| views.copy(value));
    for mut rest in buffers.iter().map(Buffer::as_slice) {
        while let Some((length, after)) = rest.split_first_chunk() {
            let parts = after.split_at_checked(u32::from_le_bytes(*length) as usize);
            let (value, after) = parts.ok_or_else(malformed)?;
            views.share(value);
            rest = after;
        }
    }
    Ok(views.finish())
}

/// Gives the values their slots and their type.
#[allow(unsafe_code, reason = "checking the views would read all of their text again")]
fn finish(values: BinaryViewArray, ty: &DataType, slots: &Slots) -> Result<ArrayRef> {
    let (views, buffers, _) = values.into_parts();
    let mut views = Vec::from(views);
    slots.spread(&mut views, 0)?;
    let held: usize = buffers.iter().map(Buffer::capacity).sum();
    // SAFETY: each view is empty or comes from a valid array with these buffers, and there is one
    // for each slot.
    let mut bytes =
        unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, slots.nulls.clone()) };
    // A few long values must not keep pages of short ones, which lie in their views.
    if held > 0 && 2 * bytes.total_buffer_bytes_used() < held {
        bytes = bytes.gc();
    }
    if *ty == DataType::BinaryView {
        return Ok(Arc::new(bytes));
    }
    // SAFETY: the values were written from strings, and their checksum says that they are the same.
    let text: StringViewArray = unsafe { bytes.to_string_view_unchecked() };
    Ok(Arc::new(text))
}
