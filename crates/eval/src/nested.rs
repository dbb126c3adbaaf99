//! Builds structs and arrays, and takes structs apart.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{is_null, nullif, take};
use collet_functions::Datum;
use collet_types::{Error, Result, Type, element_field, struct_fields};

use crate::branch::concat_all;

pub(crate) fn make_struct(fields: &[Datum], rows: usize) -> Result<ArrayRef> {
    let columns: Vec<ArrayRef> =
        fields.iter().map(|field| field.clone().into_column(rows)).collect::<Result<_>>()?;
    let fields = struct_fields(columns.iter().map(|column| column.data_type().clone()));
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, None, rows)?))
}

pub(crate) fn make_array(elements: &[Datum], ty: &Type, rows: usize) -> Result<ArrayRef> {
    let lengths = std::iter::repeat_n(elements.len(), rows);
    if elements.is_empty() {
        let element =
            ty.element().ok_or_else(|| Error::internal("an array constructor of another type"))?;
        return make_lists(new_empty_array(&element.arrow_type()), lengths);
    }
    let (mut positions, mut start) = (vec![0u32; rows * elements.len()], 0);
    for (index, element) in elements.iter().enumerate() {
        let step = usize::from(!element.is_constant());
        for row in 0..rows {
            positions[row * elements.len() + index] = (start + row * step) as u32;
        }
        start += element.array().len();
    }
    let all = concat_all(elements.iter().map(Datum::array))?;
    make_lists(take(&all, &UInt32Array::from(positions), None)?, lengths)
}

pub(crate) fn make_lists(
    elements: ArrayRef,
    lengths: impl IntoIterator<Item = usize>,
) -> Result<ArrayRef> {
    let field = element_field(elements.data_type().clone());
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), elements, None)?))
}

pub(crate) fn field(structs: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let field = structs.as_struct().column(index);
    if structs.null_count() == 0 {
        return Ok(field.clone());
    }
    Ok(nullif(field, &is_null(structs)?)?)
}
