//! Takes nested Arrow arrays apart and puts them together again, without copying their values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions,
};
use arrow::datatypes::{ByteViewType, DataType, SchemaRef};
use collet_types::{Result, list_array, struct_array, visible_elements, visible_field};

/// Lets go of list elements and string bytes that no row uses, so that the size of the result is
/// honest.
fn trim(array: &ArrayRef) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(trim);
            struct_array(fields.collect::<Result<_>>()?, nulls, array.len())
        }
        DataType::List(_) => {
            let (offsets, elements) = visible_elements(array)?;
            list_array(offsets, trim(&elements)?, nulls)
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

/// Follows `path` down through structs. The result is NULL wherever an ancestor is. Where the path
/// meets an array, the result is that array's [`strand`].
pub(crate) fn descend(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef> {
    match (path, array.data_type()) {
        ([index, rest @ ..], DataType::Struct(_)) => descend(&visible_field(array, *index)?, rest),
        _ => Ok(strand(array, path)),
    }
}

/// `array`, with each struct along `path` cut down to the one field that lies on it.
fn strand(array: &ArrayRef, path: &[usize]) -> ArrayRef {
    let [index, rest @ ..] = path else { return array.clone() };
    let nulls = array.nulls().cloned();
    match array.as_list_opt::<i32>() {
        Some(list) => list_array(list.offsets().clone(), strand(list.values(), path), nulls),
        None => {
            struct_array(vec![strand(array.as_struct().column(*index), rest)], nulls, array.len())
        }
    }
}

/// Joins strands of one array, each with its path. The paths ascend, and none starts with another.
pub(crate) fn weave(strands: &[(&[usize], &ArrayRef)]) -> ArrayRef {
    let (_, first) = strands[0];
    if strands.len() == 1 {
        return first.clone();
    }
    let nulls = first.nulls().cloned();
    if let Some(list) = first.as_list_opt::<i32>() {
        let elements: Vec<_> =
            strands.iter().map(|(path, array)| (*path, array.as_list::<i32>().values())).collect();
        return list_array(list.offsets().clone(), weave(&elements), nulls);
    }
    let fields = strands.chunk_by(|a, b| a.0[0] == b.0[0]).map(|same_field| {
        let inner: Vec<_> = same_field
            .iter()
            .map(|(path, array)| (&path[1..], array.as_struct().column(0)))
            .collect();
        weave(&inner)
    });
    struct_array(fields.collect(), nulls, first.len())
}

/// A batch that may have no columns.
pub(crate) fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// [`trim`] for each column.
pub(crate) fn trim_batch(rows: &RecordBatch) -> Result<RecordBatch> {
    batch(rows.schema(), rows.columns().iter().map(trim).collect::<Result<_>>()?, rows.num_rows())
}
