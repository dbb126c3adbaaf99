//! The one Arrow encoding of each SQL type.
//!
//! Invariant: an encoding holds no field name, collation or mode, so equivalent types share it and
//! every Arrow field is nullable.
//! Invariant: what lies under a NULL (a struct's children, a list's range, a number's slot) is
//! arbitrary, and no kernel may fail on it or expose it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use crate::Type;

/// The zone of TIMESTAMP's Arrow type.
pub const UTC: &str = "UTC";

/// INTERVAL is months (i32), days (i32) and microseconds (i64), each little-endian.
pub const INTERVAL_BYTES: i32 = 16;

impl Type {
    pub fn arrow_type(&self) -> DataType {
        match self {
            Type::Bool => DataType::Boolean,
            Type::Int64 => DataType::Int64,
            Type::Float64 => DataType::Float64,
            Type::Numeric => DataType::Decimal128(38, 9),
            // Values use all 256 bits, a little more than the 76 digits that Arrow can declare.
            Type::BigNumeric => DataType::Decimal256(76, 38),
            Type::String(_) | Type::Json => DataType::Utf8View,
            Type::Bytes | Type::Geography => DataType::BinaryView,
            Type::Date => DataType::Date32,
            Type::Time => DataType::Time64(TimeUnit::Microsecond),
            Type::DateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
            Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
            Type::Interval => DataType::FixedSizeBinary(INTERVAL_BYTES),
            // Start and end; NULL is unbounded.
            Type::Range(bound) => {
                DataType::Struct(struct_fields([bound.arrow_type(), bound.arrow_type()]))
            }
            Type::Array(element) => DataType::List(element_field(element.arrow_type())),
            Type::Struct(fields) => {
                DataType::Struct(struct_fields(fields.iter().map(|field| field.ty.arrow_type())))
            }
        }
    }

    /// The schema of a batch whose columns have these types.
    pub fn arrow_schema<'a>(types: impl IntoIterator<Item = &'a Type>) -> SchemaRef {
        Arc::new(Schema::new(struct_fields(types.into_iter().map(Type::arrow_type))))
    }
}

/// The item field of a list.
pub fn element_field(element: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(element, true))
}

/// The fields of a struct or a batch, named by position.
pub fn struct_fields(types: impl IntoIterator<Item = DataType>) -> Fields {
    types
        .into_iter()
        .enumerate()
        .map(|(index, ty)| Field::new(index.to_string(), ty, true))
        .collect()
}
