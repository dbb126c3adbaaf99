//! Measures a block's fields: value counts, logical sizes, ranges and distinct-value sketches.

use std::sync::Arc;

use arrow::array::downcast_primitive_array;
use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, PrimitiveArray, RecordBatch};
use arrow::compute::{self, max_binary_view, max_string_view, min_binary_view, min_string_view};
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, ByteViewType, DataType, Decimal128Type, Decimal256Type,
    Float64Type, ToByteSlice, i256,
};
use collet_catalog::{FieldStatistics, Sketch, Sketches, Statistics};
use collet_types::{
    Collation, Field, FieldKind, Mode, Result, Type, Value, logical_bytes, visible_elements,
    visible_field,
};
use twox_hash::XxHash3_64;

/// Bounds on strings are cut to this many characters, and on bytes to this many bytes.
const BOUND_LENGTH: usize = 32;

#[derive(Default)]
pub(crate) struct Measures {
    pub statistics: Statistics,
    pub sketches: Sketches,
}

pub(crate) fn measure(fields: &[Field], batch: &RecordBatch) -> Result<Measures> {
    let mut measures = Measures::default();
    for (field, column) in fields.iter().zip(batch.columns()) {
        measures.add(field, column)?;
    }
    Ok(measures)
}

impl Measures {
    fn add(&mut self, field: &Field, column: &ArrayRef) -> Result<()> {
        let values =
            if field.mode == Mode::Repeated { visible_elements(column)?.1 } else { column.clone() };
        let value_count = (values.len() - values.null_count()) as u64;
        if value_count == 0 {
            return Ok(());
        }
        let mut statistics = FieldStatistics { value_count, ..Default::default() };
        match &field.kind {
            FieldKind::Record(fields) => {
                for (index, field) in fields.iter().enumerate() {
                    self.add(field, &visible_field(&values, index)?)?;
                }
            }
            FieldKind::Scalar(ty) => {
                statistics.logical_bytes = logical_bytes(ty, &values);
                statistics.range = range(ty, &values);
                self.sketches.extend(sketch(ty, &values).map(|found| (field.id, Arc::new(found))));
            }
        }
        self.statistics.0.insert(field.id, statistics);
        Ok(())
    }
}

fn range(ty: &Type, values: &dyn Array) -> Option<(Value, Value)> {
    match ty {
        Type::Bool => {
            let values = values.as_boolean();
            Some((Value::Bool(values.false_count() == 0), Value::Bool(values.true_count() > 0)))
        }
        Type::String(Collation::Binary) => {
            let values = values.as_string_view();
            let (min, max) = match values.data_buffers().is_empty() {
                true => (min_string_view(values)?, max_string_view(values)?),
                false => least_and_greatest(values.iter().flatten())?,
            };
            let max = upper_bound(max.chars(), |last| (last..=char::MAX).nth(1))?;
            let min = min.chars().take(BOUND_LENGTH).collect();
            Some((Value::String(min), Value::String(max.into_iter().collect())))
        }
        Type::Bytes => {
            let values = values.as_binary_view();
            let (min, max) = (min_binary_view(values)?, max_binary_view(values)?);
            let max = upper_bound(max.iter().copied(), |last| last.checked_add(1))?;
            Some((Value::Bytes(min[..min.len().min(BOUND_LENGTH)].into()), Value::Bytes(max)))
        }
        _ => {
            let ends = downcast_primitive_array!(values => extremes(values), _ => return None);
            let ends = [0, 1].map(|row| Value::from_array(&ends, row, ty));
            // Arrow orders NaNs outside the infinities, so any NaN is at one end.
            let has_nan = ends.iter().any(|end| matches!(end, Value::Float64(x) if x.is_nan()));
            (!has_nan).then(|| ends.into())
        }
    }
}

/// In one pass. Arrow's two are quicker only for strings that lie in their views.
fn least_and_greatest<'a>(mut texts: impl Iterator<Item = &'a str>) -> Option<(&'a str, &'a str)> {
    let first = texts.next()?;
    // Most texts differ from the ends within eight bytes, which compare as one number.
    let keyed = |text: &'a str| {
        let padded = || std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0));
        (u64::from_be_bytes(text.as_bytes().first_chunk().copied().unwrap_or_else(padded)), text)
    };
    let (mut least, mut greatest) = (keyed(first), keyed(first));
    for text in texts.map(keyed) {
        if text > greatest {
            greatest = text;
        } else if text < least {
            least = text;
        }
    }
    Some((least.1, greatest.1))
}

fn extremes<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>) -> ArrayRef {
    let ends = PrimitiveArray::<T>::from_iter([compute::min(values), compute::max(values)]);
    Arc::new(ends.with_data_type(values.data_type().clone()))
}

/// A short sequence that is not less than `units`.
fn upper_bound<T>(units: impl Iterator<Item = T>, next: fn(T) -> Option<T>) -> Option<Vec<T>> {
    let mut bound: Vec<T> = units.take(BOUND_LENGTH + 1).collect();
    if bound.len() > BOUND_LENGTH {
        bound.pop();
        let raised = std::iter::from_fn(|| bound.pop()).find_map(next)?;
        bound.push(raised);
    }
    Some(bound)
}

fn sketch(ty: &Type, values: &dyn Array) -> Option<Sketch> {
    match ty {
        Type::Json | Type::Geography => return None,
        Type::Float64 => {
            let floats = values.as_primitive::<Float64Type>().values();
            return Some(sketch_rows(values, |row| hash_number(floats[row])));
        }
        Type::Numeric => {
            let units = values.as_primitive::<Decimal128Type>().values();
            return Some(sketch_rows(values, |row| hash_numeric(units[row])));
        }
        Type::BigNumeric => {
            let units = values.as_primitive::<Decimal256Type>().values();
            return Some(sketch_rows(values, |row| hash_bignumeric(units[row])));
        }
        _ => {}
    }
    Some(downcast_primitive_array!(
        values => sketch_words(values, values.values()),
        DataType::Utf8View => sketch_views(values.as_string_view()),
        DataType::BinaryView => sketch_views(values.as_binary_view()),
        DataType::Boolean => {
            let flags = values.as_boolean();
            let counts = [flags.false_count(), flags.true_count()];
            Sketch::of_hashes((0..2).filter(|flag| counts[*flag] > 0).map(|flag| mix(flag as u64)))
        }
        DataType::FixedSizeBinary(_) => {
            Sketch::of_hashes(values.as_fixed_size_binary().iter().flatten().map(hash_words))
        }
        _ => return None
    ))
}

/// A number hashes alike in each type that holds it, so widening a field leaves its sketch valid.
fn hash_number(number: f64) -> u64 {
    let whole = number as i64;
    mix(if whole as f64 == number { whole as u64 } else { number.to_bits() })
}

fn hash_numeric(units: i128) -> u64 {
    const ONE: i64 = 1_000_000_000;
    match i64::try_from(units) {
        Ok(units) if units % ONE == 0 => mix((units / ONE) as u64),
        Ok(units) => hash_number(units as f64 / ONE as f64),
        Err(_) if units % i128::from(ONE) == 0 => mix((units / i128::from(ONE)) as u64),
        Err(_) => hash_words(&units.to_le_bytes()),
    }
}

fn hash_bignumeric(units: i256) -> u64 {
    const NUMERIC_UNIT: i256 = i256::from_i128(10i128.pow(29));
    let narrow = units.wrapping_div(NUMERIC_UNIT);
    match narrow.to_i128().filter(|_| narrow.wrapping_mul(NUMERIC_UNIT) == units) {
        Some(narrow) => hash_numeric(narrow),
        None => hash_words(&units.to_le_bytes()),
    }
}

fn sketch_words<T: ArrowNativeType>(array: &dyn Array, values: &[T]) -> Sketch {
    sketch_rows(array, |row| hash_words(values[row].to_byte_slice()))
}

fn sketch_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Sketch {
    let views = array.views();
    sketch_rows(array, |row| match views[row] as u32 {
        // A short value lies in its view, padded with zeros.
        0..=12 => hash_words(&views[row].to_le_bytes()),
        _ => XxHash3_64::oneshot(array.value(row).as_ref()),
    })
}

fn sketch_rows(array: &dyn Array, hash: impl Fn(usize) -> u64) -> Sketch {
    match array.nulls() {
        Some(nulls) => Sketch::of_hashes(nulls.valid_indices().map(hash)),
        None => Sketch::of_hashes((0..array.len()).map(hash)),
    }
}

/// For values of a fixed width, whose loop unrolls.
#[inline]
fn hash_words(bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(0, |hash, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        mix(hash ^ u64::from_le_bytes(word))
    })
}

/// One step of SplitMix64.
#[inline]
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
