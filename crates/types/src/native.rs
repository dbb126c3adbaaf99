//! The fixed-width SQL types as Rust types, so that a kernel is written once for all of them.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Decimal256Type, Float64Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};

use crate::{BigNumeric, Date, DateTime, Numeric, Time, Timestamp, Type, Value};

/// What an Arrow array of `T` holds in each slot.
pub type Raw<T> = <<T as Native>::Arrow as ArrowPrimitiveType>::Native;

/// A Rust type whose SQL type is encoded as an Arrow primitive array.
pub trait Native: Copy + Debug + Default + PartialOrd + Send + Sync + 'static {
    type Arrow: ArrowPrimitiveType;
    const TYPE: Type;

    fn from_raw(raw: Raw<Self>) -> Self;
    fn to_raw(self) -> Raw<Self>;
    /// `None` for NULL and for a value of another type.
    fn from_value(value: &Value) -> Option<Self>;
    fn into_value(self) -> Value;

    /// Every slot of a canonical array, including those under a NULL.
    #[inline]
    fn slots(array: &dyn Array) -> &[Raw<Self>] {
        array.as_primitive::<Self::Arrow>().values()
    }

    /// The slot at `row`, whether or not it is NULL.
    #[inline]
    fn at(array: &dyn Array, row: usize) -> Self {
        Self::from_raw(Self::slots(array)[row])
    }

    /// An array in the canonical encoding.
    fn array(slots: Vec<Raw<Self>>, nulls: Option<NullBuffer>) -> ArrayRef {
        Self::canonical(PrimitiveArray::new(slots.into(), nulls))
    }

    /// Gives an array the precision or the zone of the canonical encoding.
    fn canonical(array: PrimitiveArray<Self::Arrow>) -> ArrayRef {
        Arc::new(array.with_data_type(Self::TYPE.arrow_type()))
    }
}

macro_rules! native {
    ($rust:ty, $variant:ident, $arrow:ty, $raw:ident => $wrapped:expr, $value:ident => $unwrapped:expr) => {
        impl Native for $rust {
            type Arrow = $arrow;
            const TYPE: Type = Type::$variant;

            #[inline(always)]
            fn from_raw($raw: Raw<Self>) -> Self {
                $wrapped
            }

            #[inline(always)]
            fn to_raw(self) -> Raw<Self> {
                let $value = self;
                $unwrapped
            }

            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    Value::$variant(value) => Some(*value),
                    _ => None,
                }
            }

            fn into_value(self) -> Value {
                Value::$variant(self)
            }
        }
    };
    ($newtype:ident, $arrow:ty) => {
        native!($newtype, $newtype, $arrow, raw => $newtype(raw), value => value.0);
    };
}

native!(i64, Int64, Int64Type, raw => raw, value => value);
native!(f64, Float64, Float64Type, raw => raw, value => value);
native!(Numeric, Decimal128Type);
native!(BigNumeric, Decimal256Type);
native!(Date, Date32Type);
native!(Time, Time64MicrosecondType);
native!(DateTime, TimestampMicrosecondType);
native!(Timestamp, TimestampMicrosecondType);

/// Evaluates `$body` with `$T` as the [`Native`] type of `$ty`, or `$other` if it has none.
#[macro_export]
macro_rules! with_native {
    ($ty:expr, $T:ident => $body:expr, _ => $other:expr $(,)?) => {
        $crate::with_native!(@arms $ty, $T, $body, $other,
            Int64 i64, Float64 f64, Numeric $crate::Numeric, BigNumeric $crate::BigNumeric,
            Date $crate::Date, Time $crate::Time, DateTime $crate::DateTime,
            Timestamp $crate::Timestamp)
    };
    (@arms $ty:expr, $T:ident, $body:expr, $other:expr, $($variant:ident $rust:ty),*) => {
        match $ty {
            $($crate::Type::$variant => {
                type $T = $rust;
                $body
            })*
            _ => $other,
        }
    };
}
