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

/// Five times this is one, in 64 bits.
const INVERSE_OF_FIVE: i64 = 0xcccc_cccc_cccc_cccd_u64 as i64;

/// `array` has the canonical encoding.
pub fn pack(array: &ArrayRef) -> Result<ArrayRef> {
    let packed = match array.data_type() {
        DataType::Int64 => narrow(array),
        DataType::Decimal128(..) => {
            with_fewest_decimals(array).map(|wide| narrow(&wide).unwrap_or(wide))
        }
        DataType::Utf8View | DataType::BinaryView => texts(array)?,
        _ => Some(map_parts(array, pack)?),
    };
    Ok(packed.unwrap_or_else(|| array.clone()))
}

/// The smallest type for units within `bounds`: of integers, or of decimals with this `scale`.
pub fn narrowest(bounds: Option<(i128, i128)>, scale: Option<u32>) -> DataType {
    let fits = |bits: u32| {
        bounds.is_some_and(|(least, most)| -(1 << (bits - 1)) <= least && most < 1 << (bits - 1))
    };
    match scale {
        Some(scale) if fits(32) => DataType::Decimal32(9, scale as i8),
        Some(scale) => DataType::Decimal64(18, scale as i8),
        None if fits(8) => DataType::Int8,
        None if fits(16) => DataType::Int16,
        None if fits(32) => DataType::Int32,
        None => DataType::Int64,
    }
}

fn narrow(array: &ArrayRef) -> Option<ArrayRef> {
    let numbers = Numbers::of(array)?;
    let (words, nulls) = (numbers.words(), array.nulls().cloned());
    let bounds = numbers.bounds().map(|(least, most)| (least.into(), most.into()));
    Some(match narrowest(bounds, numbers.scale) {
        DataType::Int8 => Arc::new(Int8Array::new(map(&words, |word| word as i8).into(), nulls)),
        DataType::Int16 => Arc::new(Int16Array::new(map(&words, |word| word as i16).into(), nulls)),
        DataType::Int32 => Arc::new(Int32Array::new(map(&words, |word| word as i32).into(), nulls)),
        ty @ DataType::Decimal32(..) => {
            let units = map(&words, |word| word as i32);
            Arc::new(Decimal32Array::new(units.into(), nulls).with_data_type(ty))
        }
        _ => return None,
    })
}

/// A canonical NUMERIC column as Decimal64 with the least scale, if its values fit 18 digits then.
pub fn with_fewest_decimals(array: &ArrayRef) -> Option<ArrayRef> {
    let values = array.as_primitive_opt::<Decimal128Type>()?;
    let mut words = Vec::with_capacity(array.len());
    'scales: for scale in 0..=Numeric::SCALE {
        // An exact division is a shift for the twos, and a multiplication for the fives.
        let zeros = Numeric::SCALE - scale;
        let (unit, inverse) = (10i64.pow(zeros), INVERSE_OF_FIVE.wrapping_pow(zeros));
        words.clear();
        for (row, units) in values.values().iter().enumerate() {
            let word = ((units >> zeros) as i64).wrapping_mul(inverse);
            let is_exact = i128::from(word) * i128::from(unit) == *units;
            if !(is_exact && word.unsigned_abs() < 10u64.pow(18) || values.is_null(row)) {
                continue 'scales;
            }
            words.push(if is_exact { word } else { 0 });
        }
        return Some(decimals(words.into(), scale, array.nulls().cloned()));
    }
    None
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
        1..=0x100 => Arc::new(UInt8Array::new(map(&codes, |code| code as u8).into(), nulls)),
        0x101..=0x1_0000 => {
            Arc::new(UInt16Array::new(map(&codes, |code| code as u16).into(), nulls))
        }
        _ => Arc::new(UInt32Array::new(codes.into(), nulls)),
    };
    Ok(Some(Coded { codes, values: detach(&copy(array, &firsts.into())?)? }.into_array()))
}
