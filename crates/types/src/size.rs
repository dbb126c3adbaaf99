//! The logical sizes by which BigQuery reports storage and bytes processed.

use arrow::array::{Array, AsArray};

use crate::{Type, visible_elements, visible_field};

/// The size of all the values of a canonical array. NULL has none.
pub fn logical_bytes(ty: &Type, array: &dyn Array) -> u64 {
    let values = (array.len() - array.null_count()) as u64;
    match ty {
        Type::Bool => values,
        Type::Int64
        | Type::Float64
        | Type::Date
        | Type::Time
        | Type::DateTime
        | Type::Timestamp => 8 * values,
        Type::Numeric | Type::Interval | Type::Range(_) => 16 * values,
        Type::BigNumeric => 32 * values,
        Type::String(_) => 2 * values + total_length(array, array.as_string_view().views()),
        Type::Json => total_length(array, array.as_string_view().views()),
        Type::Bytes => 2 * values + total_length(array, array.as_binary_view().views()),
        // A vertex counts for 24 bytes, and takes 16 in well-known binary.
        Type::Geography => {
            let shapes = array.as_binary_view().iter().flatten();
            shapes.map(|shape| 16 + shape.len() as u64 / 16 * 24).sum()
        }
        Type::Array(element) => {
            visible_elements(array).map_or(0, |(_, elements)| logical_bytes(element, &elements))
        }
        Type::Struct(fields) => {
            let size = |index, ty| visible_field(array, index).map_or(0, |c| logical_bytes(ty, &c));
            fields.iter().enumerate().map(|(index, field)| size(index, &field.ty)).sum()
        }
    }
}

fn total_length(array: &dyn Array, views: &[u128]) -> u64 {
    let length = |view: &u128| u64::from(*view as u32);
    match array.nulls() {
        Some(nulls) => nulls.valid_indices().map(|row| length(&views[row])).sum(),
        None => views.iter().map(length).sum(),
    }
}
