//! Finds the smallest encoding of a column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal32Array, Int8Array, Int16Array, Int32Array, UInt8Array,
    UInt16Array, UInt32Array,
};
use arrow::datatypes::{DataType, Decimal128Type};
use collet_types::{Numeric, Result};
use hashbrown::HashMap;

use crate::arithmetic::decimals;
use crate::numbers::map;
use crate::unpack::map_parts;
use crate::{Coded, Numbers, Views, copy, detach};

/// Text is left as it is once this many rows have shown too few repeats.
const TRIAL_ROWS: usize = 4096;

/// `array` has the canonical encoding.
pub fn pack(array: &ArrayRef) -> Result<ArrayRef> {
    let packed = match array.data_type() {
        DataType::Int64 => integers(array),
        DataType::Decimal128(..) => numerics(array),
        DataType::Utf8View | DataType::BinaryView => texts(array)?,
        _ => Some(map_parts(array, pack)?),
    };
    Ok(packed.unwrap_or_else(|| array.clone()))
}

fn fits<T: TryFrom<i64>>((least, most): (i64, i64)) -> bool {
    T::try_from(least).is_ok() && T::try_from(most).is_ok()
}

fn integers(array: &ArrayRef) -> Option<ArrayRef> {
    let numbers = Numbers::of(array)?;
    let (bounds, words, nulls) = (numbers.bounds()?, numbers.words(), array.nulls().cloned());
    Some(if fits::<i8>(bounds) {
        Arc::new(Int8Array::new(map(&words, |word| word as i8).into(), nulls))
    } else if fits::<i16>(bounds) {
        Arc::new(Int16Array::new(map(&words, |word| word as i16).into(), nulls))
    } else if fits::<i32>(bounds) {
        Arc::new(Int32Array::new(map(&words, |word| word as i32).into(), nulls))
    } else {
        return None;
    })
}

fn numerics(array: &ArrayRef) -> Option<ArrayRef> {
    let units = array.as_primitive::<Decimal128Type>().iter();
    let words = units.map(|units| i64::try_from(units.unwrap_or(0)).ok());
    let (mut words, mut scale) = (words.collect::<Option<Vec<_>>>()?, 0);
    let mut unit = 10i64.pow(Numeric::SCALE);
    for word in &words {
        while word % unit != 0 {
            (unit, scale) = (unit / 10, scale + 1);
        }
    }
    words.iter_mut().for_each(|word| *word /= unit);
    let nulls = array.nulls().cloned();
    let wide = decimals(words.into(), scale, nulls.clone());
    let numbers = Numbers::of(&wide)?;
    if !fits::<i32>(numbers.bounds()?) {
        return Some(wide);
    }
    let narrow = Decimal32Array::new(map(&numbers.words(), |word| word as i32).into(), nulls);
    Some(Arc::new(narrow.with_data_type(DataType::Decimal32(9, scale as i8))))
}

/// A dictionary, if it has at most half as many values as there are rows.
fn texts(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let Some(views) = Views::of(array) else { return Ok(None) };
    let (mut known, mut firsts) = (HashMap::new(), Vec::new());
    let (mut codes, mut seen) = (vec![0; array.len()], 0);
    let (count, nulls) = (array.len() - array.null_count(), array.nulls());
    for row in (0..array.len()).filter(|row| nulls.is_none_or(|nulls| nulls.is_valid(*row))) {
        codes[row] = *known.entry(views.bytes(row)).or_insert_with(|| {
            firsts.push(row as u32);
            firsts.len() as u32 - 1
        });
        seen += 1;
        if 2 * firsts.len() > count || (seen == TRIAL_ROWS && 8 * firsts.len() > 7 * seen) {
            return Ok(None);
        }
    }
    let nulls = nulls.cloned();
    let codes: ArrayRef = match firsts.len() {
        0 => return Ok(None),
        ..=0x100 => Arc::new(UInt8Array::new(map(&codes, |code| code as u8).into(), nulls)),
        ..=0x1_0000 => Arc::new(UInt16Array::new(map(&codes, |code| code as u16).into(), nulls)),
        _ => Arc::new(UInt32Array::new(codes.into(), nulls)),
    };
    Ok(Some(Coded { codes, values: detach(&copy(array, &firsts.into())?)? }.into_array()))
}
