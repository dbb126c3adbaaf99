//! Counts the memory that arrays keep alive, with each allocation once however many share it.

use arrow::array::{Array, ArrayData};
use arrow::buffer::Buffer;
use hashbrown::HashSet;

/// The arrays must stay alive for as long as it is added to.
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
