//! Partial state as Arrow columns, one for each number in it.

use std::slice::Iter;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, LargeBinaryArray, PrimitiveArray};
use arrow::datatypes::{Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type, i256};
use num_bigint::BigInt;

pub trait Record: Sized + 'static {
    /// Appends this type's columns.
    fn write<'a>(values: impl Iterator<Item = &'a Self> + Clone, columns: &mut Vec<ArrayRef>);

    /// Consumes the columns that `write` appended.
    fn read(columns: &mut Iter<'_, ArrayRef>) -> Vec<Self>;
}

macro_rules! primitive_records {
    ($($rust:ty: $arrow:ty),*) => {$(
        impl Record for $rust {
            fn write<'a>(values: impl Iterator<Item = &'a Self>, columns: &mut Vec<ArrayRef>) {
                columns.push(Arc::new(PrimitiveArray::<$arrow>::from_iter_values(values.copied())));
            }

            fn read(columns: &mut Iter<'_, ArrayRef>) -> Vec<Self> {
                let values = |column: &ArrayRef| column.as_primitive::<$arrow>().values().to_vec();
                columns.next().map(values).unwrap_or_default()
            }
        }
    )*};
}

primitive_records!(
    i32: Int32Type, i64: Int64Type, i128: Decimal128Type, i256: Decimal256Type, f64: Float64Type
);

impl Record for bool {
    fn write<'a>(values: impl Iterator<Item = &'a Self>, columns: &mut Vec<ArrayRef>) {
        columns.push(Arc::new(BooleanArray::new(values.copied().collect(), None)));
    }

    fn read(columns: &mut Iter<'_, ArrayRef>) -> Vec<Self> {
        let values = |column: &ArrayRef| column.as_boolean().values().iter().collect();
        columns.next().map(values).unwrap_or_default()
    }
}

impl Record for BigInt {
    fn write<'a>(values: impl Iterator<Item = &'a Self>, columns: &mut Vec<ArrayRef>) {
        write_bytes(values.map(|value| Some(value.to_signed_bytes_le())), columns);
    }

    fn read(columns: &mut Iter<'_, ArrayRef>) -> Vec<Self> {
        read_bytes(columns).map(|bytes| Self::from_signed_bytes_le(bytes.unwrap_or(&[]))).collect()
    }
}

pub fn write_bytes(values: impl Iterator<Item = Option<Vec<u8>>>, columns: &mut Vec<ArrayRef>) {
    columns.push(Arc::new(LargeBinaryArray::from_iter(values)));
}

pub fn read_bytes<'a>(columns: &mut Iter<'a, ArrayRef>) -> impl Iterator<Item = Option<&'a [u8]>> {
    columns.next().into_iter().flat_map(|column| column.as_binary::<i64>())
}

/// Implements [`Record`] for a struct whose fields are all listed.
macro_rules! record {
    ($name:ident $(<$parameter:ident>)? { $($field:ident),+ }) => {
        impl$(<$parameter: $crate::record::Record>)? $crate::record::Record for $name$(<$parameter>)? {
            fn write<'a>(
                values: impl Iterator<Item = &'a Self> + Clone,
                columns: &mut Vec<arrow::array::ArrayRef>,
            ) {
                $($crate::record::Record::write(values.clone().map(|value| &value.$field), columns);)+
            }

            fn read(columns: &mut std::slice::Iter<'_, arrow::array::ArrayRef>) -> Vec<Self> {
                $(let mut $field = $crate::record::Record::read(columns).into_iter();)+
                std::iter::from_fn(|| Some(Self { $($field: $field.next()?),+ })).collect()
            }
        }
    };
}

pub(crate) use record;
