//! Decodes values of a fixed width, into the narrowest array that their bounds allow.

use std::convert::identity;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, DataType, i256};
use collet_packed::{bits_where, narrowest};
use collet_types::{Error, Numeric, Result};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, DataType as Stored, DoubleType, Int32Type, Int64Type};

use super::leaf::Leaf;
use super::malformed;
use super::nesting::Slots;
use super::pages::{Pages, read_codes};

/// Values are narrowed this many at a time, while they are in the processor's nearest cache.
const STEP: usize = 2048;

pub(super) fn decode(pages: Pages, leaf: &Leaf, slots: Slots) -> Result<ArrayRef> {
    let (physical, count) = (pages.column.physical_type(), slots.count);
    let ty = match (&leaf.ty, physical) {
        (DataType::Int64, _) => narrowest(leaf.bounds, None),
        (DataType::Decimal128(..), Physical::INT64) => {
            let scale = pages.column.type_scale() as u32;
            let unit = 10i128.pow(Numeric::SCALE - scale);
            narrowest(leaf.bounds.map(|(low, high)| (low / unit, high / unit)), Some(scale))
        }
        (canonical, _) => canonical.clone(),
    };
    let values = match (physical, ty.primitive_width()) {
        (Physical::BOOLEAN, _) => {
            let mut flags = read::<BoolType, _>(pages, count, identity)?;
            slots.spread(&mut flags, false)?;
            return Ok(Arc::new(BooleanArray::new(bits_where(&flags, identity), slots.nulls)));
        }
        (Physical::INT32, _) => fill(read::<Int32Type, _>(pages, count, identity)?, &slots),
        (Physical::DOUBLE, _) => fill(read::<DoubleType, _>(pages, count, identity)?, &slots),
        (Physical::INT64, width) => match width {
            Some(1) => fill(read::<Int64Type, _>(pages, count, |word| word as i8)?, &slots),
            Some(2) => fill(read::<Int64Type, _>(pages, count, |word| word as i16)?, &slots),
            Some(4) => fill(read::<Int64Type, _>(pages, count, |word| word as i32)?, &slots),
            _ => fill(read::<Int64Type, _>(pages, count, identity)?, &slots),
        },
        (_, Some(16)) => fill(read_wide(&pages, count, i128::from_be_bytes)?, &slots),
        (_, Some(_)) => fill(read_wide(&pages, count, i256::from_be_bytes)?, &slots),
        // An INTERVAL's bytes stay in their order.
        (_, None) => fill(read_wide(&pages, count, i128::from_ne_bytes)?, &slots),
    };
    Ok(make_array(
        ArrayData::builder(ty).len(count).add_buffer(values?).nulls(slots.nulls).build()?,
    ))
}

/// A NULL's slot gets one of the values, which leaves the bounds of all slots as they are.
fn fill<T: ArrowNativeType>(mut values: Vec<T>, slots: &Slots) -> Result<Buffer> {
    let filler = values.first().copied().unwrap_or_default();
    slots.spread(&mut values, filler)?;
    Ok(Buffer::from_vec(values))
}

fn read<S: Stored, T: Copy + Default>(
    mut pages: Pages,
    room: usize,
    narrow: impl Fn(S::T) -> T,
) -> Result<Vec<T>> {
    let Some((listed, coded)) = pages.take_dictionary() else {
        return extend::<S, T>(Vec::with_capacity(room), pages, &narrow);
    };
    let listed = Pages { column: pages.column.clone(), pages: [listed].into() };
    let listed = &extend::<S, T>(Vec::new(), listed, &narrow)?[..];
    let last = listed.len().checked_sub(1).ok_or_else(malformed)?;
    extend::<S, T>(read_codes(&coded, room, move |code| listed[code.min(last)])?, pages, &narrow)
}

fn extend<S: Stored, T>(
    mut values: Vec<T>,
    pages: Pages,
    narrow: &impl Fn(S::T) -> T,
) -> Result<Vec<T>> {
    let mut reader = ColumnReaderImpl::<S>::new(pages.column.clone(), Box::new(pages));
    let mut step = Vec::with_capacity(STEP);
    while reader.read_records(STEP, None, None, &mut step).map_err(Error::internal)?.0 > 0 {
        values.extend(step.drain(..).map(narrow));
    }
    Ok(values)
}

/// The parquet crate would make a shared buffer of each value.
fn read_wide<const N: usize, T>(
    pages: &Pages,
    room: usize,
    convert: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>> {
    let mut values = Vec::with_capacity(room);
    for page in &pages.pages {
        if page.is_dictionary_page() || page.encoding() != Encoding::PLAIN {
            return Err(malformed());
        }
        values.extend(page.buffer().as_chunks::<N>().0.iter().map(|bytes| convert(*bytes)));
    }
    Ok(values)
}
