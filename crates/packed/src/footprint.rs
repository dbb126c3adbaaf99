//! Counts the memory that arrays keep alive, and that they would take once unpacked.

use arrow::array::{Array, ArrayData, AsArray, UInt32Array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use hashbrown::HashSet;

use crate::Coded;

/// Each allocation counts once, however many share it. The arrays must stay alive for as long as
/// it is added to.
#[derive(Default)]
pub struct Footprint {
    allocations: HashSet<usize>,
    bytes: usize,
}

impl Footprint {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, array: &dyn Array) {
        self.add_data(&array.to_data());
    }

    fn add_data(&mut self, data: &ArrayData) {
        let nulls = data.nulls().map(|nulls| nulls.buffer());
        data.buffers().iter().chain(nulls).for_each(|buffer| self.add_buffer(buffer));
        data.child_data().iter().for_each(|child| self.add_data(child));
    }

    pub(crate) fn add_buffer(&mut self, buffer: &Buffer) {
        if self.allocations.insert(buffer.data_ptr().addr().get()) {
            self.bytes += buffer.capacity().max(buffer.len());
        }
    }
}

/// About the size of the canonical array, without the text that its views would share. That of a
/// dictionary of arrays has no bound in its own size, since each row gets a copy of its elements.
pub fn unpacked_bytes(array: &dyn Array) -> usize {
    bytes_at(array, None)
}

/// Of these rows, or of all. Elements are taken to be of one size.
fn bytes_at(array: &dyn Array, rows: Option<&UInt32Array>) -> usize {
    let count = rows.map_or(array.len(), Array::len);
    let average = |array: &dyn Array| unpacked_bytes(array).div_ceil(array.len().max(1));
    match array.data_type() {
        DataType::Dictionary(_, values) if values.is_nested() => match (Coded::of(array), rows) {
            (Some(coded), None) => bytes_at(&coded.values, Some(&coded.rows())),
            _ => count * average(array),
        },
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| bytes_at(field, rows)).sum()
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let offsets = lists.value_offsets();
            let length = |row: u32| lists.value_length(row as usize) as usize;
            let elements = match rows {
                Some(rows) => rows.iter().flatten().map(length).sum(),
                None => (offsets[count] - offsets[0]) as usize,
            };
            count * size_of::<i32>() + elements * average(lists.values())
        }
        DataType::Int8 | DataType::Int16 | DataType::Int32 => count * size_of::<i64>(),
        DataType::Decimal32(..) | DataType::Decimal64(..) => count * size_of::<i128>(),
        DataType::Boolean => count.div_ceil(8),
        other => count * other.primitive_width().unwrap_or(size_of::<u128>()),
    }
}
