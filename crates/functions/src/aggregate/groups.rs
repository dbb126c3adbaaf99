//! Rows laid out group after group, and the ways of picking among them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use collet_packed::{Subset, is_packed, set_rows, true_rows, unpack};
use collet_types::{Error, Result, list_array};

/// Group `i` has rows `offsets[i]..offsets[i + 1]` of the columns.
#[derive(Clone, Debug)]
pub struct Groups {
    pub offsets: Vec<usize>,
    pub columns: Vec<ArrayRef>,
}

impl Groups {
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// The group of each row.
    pub fn ids(&self) -> Vec<usize> {
        self.ranges().enumerate().flat_map(|(group, rows)| rows.map(move |_| group)).collect()
    }

    /// `choose` turns each group's row numbers into those of the new group.
    pub fn pick(&self, choose: &mut dyn FnMut(&mut Vec<u32>)) -> Result<Groups> {
        let (mut offsets, mut picked, mut rows) = (vec![0], Vec::new(), Vec::new());
        for range in self.ranges() {
            rows.clear();
            rows.extend(range.map(|row| row as u32));
            if !rows.is_empty() {
                choose(&mut rows);
            }
            picked.extend_from_slice(&rows);
            offsets.push(picked.len());
        }
        Ok(Groups {
            offsets,
            columns: take_arrays(&self.columns, &UInt32Array::from(picked), None)?,
        })
    }

    /// Which groups have a row.
    pub fn inhabited(&self) -> NullBuffer {
        self.ranges().map(|rows| !rows.is_empty()).collect()
    }

    /// `values`, which has an entry for each row, as an ARRAY for each group.
    pub fn lists(&self, values: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        check_row_count(values.len())?;
        let offsets = OffsetBuffer::new(self.offsets.iter().map(|&at| at as i32).collect());
        Ok(list_array(offsets, values, nulls))
    }

    /// Each list as a group. No list may be NULL.
    pub fn from_lists(lists: &[ArrayRef]) -> Groups {
        let elements = |lists: &ArrayRef| {
            let lists = lists.as_list::<i32>();
            let (first, last) = (lists.offsets()[0], lists.offsets()[lists.len()]);
            lists.values().slice(first as usize, (last - first) as usize)
        };
        let offsets = lists[0].as_list::<i32>().offsets();
        Groups {
            offsets: offsets.iter().map(|at| (at - offsets[0]) as usize).collect(),
            columns: lists.iter().map(elements).collect(),
        }
    }
}

/// Lists have 32-bit offsets.
pub(super) fn check_row_count(rows: usize) -> Result<()> {
    i32::try_from(rows).map(drop).map_err(|_| {
        Error::resources_exceeded(format!(
            "Resources exceeded during query execution: an aggregate holds more than {} values",
            i32::MAX
        ))
    })
}

/// The rows for which `keep` is true, with their groups. Canonical columns stay so.
pub fn filter_rows(
    columns: &[ArrayRef],
    groups: &[usize],
    keep: &BooleanArray,
) -> Result<(Vec<ArrayRef>, Vec<usize>)> {
    let mask = true_rows(keep);
    let groups = set_rows(&mask).iter().map(|row| groups[*row as usize]).collect();
    let kept = Subset::new(mask);
    let pick = |column: &ArrayRef| match is_packed(column.data_type()) {
        true => kept.apply(column),
        false => unpack(&kept.apply(column)?),
    };
    Ok((columns.iter().map(pick).collect::<Result<_>>()?, groups))
}

/// The size of an array's own values, however large the buffers that it shares with others.
pub fn retained_bytes(array: &dyn Array) -> usize {
    const VIEW_BYTES: usize = 16;
    let views = array.len() * VIEW_BYTES;
    match array.data_type() {
        DataType::Utf8View => views + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + array.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|child| retained_bytes(child)).sum()
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (first, last) = (lists.offsets()[0], lists.offsets()[lists.len()]);
            let elements = lists.values().slice(first as usize, (last - first) as usize);
            array.len() * size_of::<i32>() + retained_bytes(&elements)
        }
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        other => array.len() * other.primitive_width().unwrap_or(1),
    }
}

/// Lets go of the text of rows that are gone, which `take` leaves in shared buffers.
pub fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::Struct(_) => {
            let (fields, children, nulls) = array.as_struct().clone().into_parts();
            let children = children.iter().map(compact).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields, children, nulls, array.len())?)
        }
        DataType::List(_) => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(field, offsets, compact(&values)?, nulls)?)
        }
        _ => array.clone(),
    })
}
