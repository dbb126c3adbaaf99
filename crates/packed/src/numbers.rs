//! Columns of whole numbers of some unit: integers, narrow decimals, dates and times.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{MutableBuffer, ScalarBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal32Type, Decimal64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use collet_types::Numeric;

use crate::slots::primitive;
use crate::{unpack, vectorized};

pub enum Units {
    I8(ScalarBuffer<i8>),
    I16(ScalarBuffer<i16>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
}

/// Evaluates `$body` with `$values` as the slice in `$units`, whichever its width.
#[macro_export]
macro_rules! with_units {
    ($units:expr, $values:ident => $body:expr) => {
        $crate::with_units!(@arms $units, $values, $body, I8, I16, I32, I64)
    };
    (@arms $units:expr, $values:ident, $body:expr, $($variant:ident),*) => {
        match $units {$(
            $crate::Units::$variant(values) => {
                let $values = &values[..];
                $body
            }
        )*}
    };
}

/// Every slot, including those under a NULL.
pub struct Numbers {
    pub units: Units,
    /// The digits after the point, for NUMERIC.
    pub scale: Option<u32>,
}

impl Numbers {
    pub fn of(array: &dyn Array) -> Option<Self> {
        macro_rules! units {
            ($variant:ident, $arrow:ty) => {
                Units::$variant(array.as_primitive::<$arrow>().values().clone())
            };
        }
        let (units, scale) = match array.data_type() {
            DataType::Int8 => (units!(I8, Int8Type), None),
            DataType::Int16 => (units!(I16, Int16Type), None),
            DataType::Int32 => (units!(I32, Int32Type), None),
            DataType::Int64 => (units!(I64, Int64Type), None),
            DataType::Date32 => (units!(I32, Date32Type), None),
            DataType::Time64(TimeUnit::Microsecond) => (units!(I64, Time64MicrosecondType), None),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                (units!(I64, TimestampMicrosecondType), None)
            }
            DataType::Decimal32(_, scale) => (units!(I32, Decimal32Type), Some(*scale as u32)),
            DataType::Decimal64(_, scale) => (units!(I64, Decimal64Type), Some(*scale as u32)),
            _ => return None,
        };
        Some(Self { units, scale })
    }

    /// How many units of the canonical encoding make one of these.
    pub fn unit(&self) -> i64 {
        self.scale.map_or(1, |scale| 10i64.pow(Numeric::SCALE - scale))
    }

    pub fn words(&self) -> ScalarBuffer<i64> {
        fn widen<T: Copy + Into<i64>>(values: &[T]) -> ScalarBuffer<i64> {
            map(values, Into::into).into()
        }
        match &self.units {
            Units::I64(words) => words.clone(),
            narrow => with_units!(narrow, values => widen(values)),
        }
    }

    /// The least and the greatest slot.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        fn bounds<T: Copy + Ord + Into<i64>>(values: &[T]) -> Option<(i64, i64)> {
            let first = *values.first()?;
            Some(vectorized(
                #[inline(always)]
                || {
                    let (mut least, mut most) = (first, first);
                    for value in values {
                        (least, most) = (least.min(*value), most.max(*value));
                    }
                    (least.into(), most.into())
                },
            ))
        }
        with_units!(&self.units, values => bounds(values))
    }

    /// How far each slot lies above `least`, in 32 bits that may have wrapped.
    pub fn distances(&self, least: i64) -> Vec<u32> {
        fn distances<T: Copy + Into<i64>>(values: &[T], least: i64) -> Vec<u32> {
            map(values, move |value| value.into().wrapping_sub(least) as u32)
        }
        with_units!(&self.units, values => distances(values, least))
    }
}

/// `convert` of each value, in a vector loop.
#[inline(always)]
pub fn map<T: Copy, R: Copy + Default>(values: &[T], convert: impl Fn(T) -> R) -> Vec<R> {
    let mut results = vec![R::default(); values.len()];
    let slots = &mut results[..];
    vectorized(
        #[inline(always)]
        move || {
            for (result, value) in slots.iter_mut().zip(values) {
                *result = convert(*value);
            }
        },
    );
    results
}

/// The canonical units of a constant, unless it is NULL or no number.
pub(crate) fn constant_units(constant: &ArrayRef) -> Option<i128> {
    let units = match constant.as_primitive_opt::<arrow::datatypes::Decimal128Type>() {
        Some(decimals) => decimals.value(0),
        None => with_units!(&Numbers::of(constant)?.units, values => values[0].into()),
    };
    constant.is_valid(0).then_some(units)
}

/// The least and the greatest slot of [`Numbers`], in the canonical encoding.
pub fn extremes(array: &ArrayRef) -> Option<ArrayRef> {
    let (least, most) = Numbers::of(array)?.bounds()?;
    let ty = array.data_type();
    let width = ty.primitive_width()?;
    let mut slots = MutableBuffer::new(2 * width);
    [least, most].iter().for_each(|end| slots.extend_from_slice(&end.to_le_bytes()[..width]));
    unpack(&primitive(ty, slots.into(), None)?).ok()
}
