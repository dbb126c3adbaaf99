//! Records which rows of an array under construction are NULL.

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};

/// Unlike Arrow's builder, it hears only of the NULLs, so that other rows cost nothing.
#[derive(Default)]
pub struct NullRows(Vec<u8>);

impl NullRows {
    #[inline]
    pub fn add(&mut self, row: usize) {
        if row / 8 >= self.0.len() {
            self.0.resize((row / 8 + 1).next_power_of_two(), u8::MAX);
        }
        self.0[row / 8] &= !(1 << (row % 8));
    }

    pub fn finish(mut self, rows: usize) -> Option<NullBuffer> {
        (!self.0.is_empty()).then(|| {
            self.0.resize(rows.div_ceil(8), u8::MAX);
            NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(self.0), 0, rows))
        })
    }
}
