//! Decodes strings and bytes: a dictionary stays one, and long values stay in their pages.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, PrimitiveArray, StringViewArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, DataType, UInt8Type, UInt16Type, UInt32Type,
};
use collet_packed::dictionary;
use collet_types::{Result, ViewBuilder};
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::nesting::Slots;
use super::pages::Pages;
use super::{malformed, runs};

pub(super) fn decode(
    Pages { mut pages, .. }: Pages,
    ty: &DataType,
    slots: Slots,
) -> Result<ArrayRef> {
    let listed = pages.pop_front_if(|page| page.is_dictionary_page());
    let pages = Vec::from(pages);
    let (coded, plain) =
        pages.split_at(pages.partition_point(|it| it.encoding() != Encoding::PLAIN));
    // A column of NULLs needs a value too, for the codes under them.
    let values = match listed.filter(|page| page.num_values() > 0) {
        Some(page) => views_of(&[], std::slice::from_ref(&page), page.num_values() as usize)?,
        None => BinaryViewArray::from_iter_values([b""]),
    };
    let count = values.views().len();
    if plain.is_empty() {
        let codes = match count {
            ..=0x100 => codes_in::<UInt8Type>(coded, slots),
            ..=0x1_0000 => codes_in::<UInt16Type>(coded, slots),
            _ => codes_in::<UInt32Type>(coded, slots),
        };
        return dictionary(codes?, &finish(values, ty, &Slots { count, nulls: None })?);
    }
    // The writer gave up its dictionary, or had none.
    let first: Vec<_> = read_codes::<UInt32Type>(coded, 0)?;
    let first: Vec<_> = first.into_iter().map(|code| values.value(code as usize)).collect();
    finish(views_of(&first, plain, slots.count)?, ty, &slots)
}

fn codes_in<K: ArrowPrimitiveType>(pages: &[Page], slots: Slots) -> Result<ArrayRef> {
    let mut codes = read_codes::<K>(pages, slots.count + runs::GROUP)?;
    slots.spread(&mut codes, Default::default())?;
    Ok(Arc::new(PrimitiveArray::<K>::new(codes.into(), slots.nulls)))
}

fn read_codes<K: ArrowPrimitiveType>(pages: &[Page], room: usize) -> Result<Vec<K::Native>> {
    let mut codes = Vec::with_capacity(room);
    for page in pages {
        let (width, bytes) = page.buffer().split_first().ok_or_else(malformed)?;
        runs::append(bytes, usize::from(*width), page.num_values() as usize, &mut codes)?;
    }
    Ok(codes)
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
