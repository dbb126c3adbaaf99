//! Takes nested Arrow arrays apart and puts them together again, without copying their values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericByteViewArray, ListArray, RecordBatch,
    RecordBatchOptions, StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, is_not_null, nullif};
use arrow::datatypes::{ByteViewType, DataType, Decimal128Type, SchemaRef};
use collet_types::Result;

/// Relabels `array` as `target`, which may differ in field names, in decimal precision and by
/// trailing struct fields. Also lets go of list elements and string bytes that no row uses, so
/// that the size of the result is honest.
pub(crate) fn reshape(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(match target {
        DataType::Struct(fields) => {
            let (parent, rows) = (array.as_struct(), array.len());
            let children =
                fields.iter().enumerate().map(|(index, field)| match parent.columns().get(index) {
                    Some(child) => reshape(child, field.data_type()),
                    None => Ok(new_null_array(field.data_type(), rows)),
                });
            let (children, nulls) = (children.collect::<Result<_>>()?, parent.nulls().cloned());
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?)
        }
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let offsets = match list.offsets()[0] {
                0 => list.offsets().clone(),
                _ => OffsetBuffer::from_lengths(list.offsets().lengths()),
            };
            let values = reshape(&values_in_range(list), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, values, list.nulls().cloned())?)
        }
        DataType::Decimal128(..) => {
            Arc::new(array.as_primitive::<Decimal128Type>().clone().with_data_type(target.clone()))
        }
        DataType::Utf8View => compact_views(array.as_string_view()),
        DataType::BinaryView => compact_views(array.as_binary_view()),
        _ => array.clone(),
    })
}

/// Views that share a dictionary's bytes are left alone, since copying would multiply those.
fn compact_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
    let held: usize = views.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
    let is_wasteful = held > 0 && views.total_buffer_bytes_used() * 4 < held * 3;
    Arc::new(if is_wasteful { views.gc() } else { views.clone() })
}

fn values_in_range(list: &ListArray) -> ArrayRef {
    let (start, end) = (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
    list.values().slice(start, end - start)
}

/// The elements of the lists that are not NULL.
pub(crate) fn elements(lists: &ArrayRef) -> Result<ArrayRef> {
    Ok(match lists.null_count() {
        0 => values_in_range(lists.as_list()),
        _ => values_in_range(filter(lists, &is_not_null(lists)?)?.as_list()),
    })
}

/// Follows `path` down through structs. The result is NULL wherever an ancestor is.
pub(crate) fn descend(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef> {
    path.iter().try_fold(array.clone(), |parent, index| {
        let child = parent.as_struct().column(*index);
        match parent.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => Ok(nullif(child, &BooleanArray::new(!nulls.inner(), None))?),
            None => Ok(child.clone()),
        }
    })
}

/// A batch that may have no columns.
pub(crate) fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// [`reshape`] for each column.
pub(crate) fn reshape_batch(rows: &RecordBatch, schema: SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| reshape(column, field.data_type()));
    let columns = columns.collect::<Result<_>>()?;
    batch(schema, columns, rows.num_rows())
}
