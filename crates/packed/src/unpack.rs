//! Gives packed columns their canonical encoding.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::DataType;
use collet_types::{Native, Numeric, Result, list_array, struct_array, visible_elements};

use crate::{Coded, Numbers, copy, with_units};

pub fn is_packed(ty: &DataType) -> bool {
    match ty {
        DataType::Int8 | DataType::Int16 | DataType::Int32 => true,
        DataType::Decimal32(..) | DataType::Decimal64(..) | DataType::Dictionary(..) => true,
        DataType::List(element) => is_packed(element.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| is_packed(field.data_type())),
        _ => false,
    }
}

pub fn unpack(array: &ArrayRef) -> Result<ArrayRef> {
    fn numerics<T: Copy + Into<i128>>(values: &[T], unit: i64) -> Vec<i128> {
        values.iter().map(|value| (*value).into() * i128::from(unit)).collect()
    }
    if !is_packed(array.data_type()) {
        return Ok(array.clone());
    }
    let nulls = array.nulls().cloned();
    Ok(match Numbers::of(array) {
        Some(numbers) if numbers.scale.is_some() => {
            Numeric::array(with_units!(&numbers.units, it => numerics(it, numbers.unit())), nulls)
        }
        Some(numbers) => Arc::new(Int64Array::new(numbers.words(), nulls)),
        None => map_parts(array, unpack)?,
    })
}

pub fn unpack_all(arrays: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    arrays.iter().map(unpack).collect()
}

/// The same rows with no dictionary, and with text of their own, so that they keep no other row's
/// alive. Narrow numbers stay so.
pub fn detach(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Utf8View => Ok(Arc::new(array.as_string_view().gc())),
        DataType::BinaryView => Ok(Arc::new(array.as_binary_view().gc())),
        _ => map_parts(array, detach),
    }
}

/// Applies `change` to a struct's fields, a list's elements, or the values of a dictionary's rows.
pub(crate) fn map_parts(
    array: &ArrayRef,
    change: fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    if let Some(coded) = Coded::of(array) {
        return change(&copy(&coded.values, &coded.rows())?);
    }
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(change);
            struct_array(fields.collect::<Result<_>>()?, nulls, array.len())
        }
        DataType::List(_) => {
            let (offsets, elements) = visible_elements(array)?;
            list_array(offsets, change(&elements)?, nulls)
        }
        _ => array.clone(),
    })
}
