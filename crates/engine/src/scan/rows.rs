//! The rows of a block that passed, copied out one batch at a time while they are in the CPU's cache.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use collet_eval::Selection;
use collet_packed::{Subset, take};
use collet_types::Result;

use crate::operator::{BATCH_ROWS, batch_of};

/// Below one row in this many, fetching the rows costs less than passing over all.
const SPARSE: usize = 12;

pub(super) struct BlockRows {
    all: RecordBatch,
    schema: SchemaRef,
    kept: Kept,
    /// Among all rows, or among those that are listed.
    next: usize,
}

enum Kept {
    All,
    Marked(BooleanBuffer),
    Listed(UInt32Array),
}

impl BlockRows {
    pub(super) fn new(all: RecordBatch, selection: Selection, schema: &SchemaRef) -> Self {
        let kept = match (selection.count(), selection) {
            (count, _) if count == all.num_rows() => Kept::All,
            (count, Selection::Mask(mask)) if count * SPARSE > mask.len() => Kept::Marked(mask),
            (_, selection) => Kept::Listed(selection.to_rows()),
        };
        Self { all, schema: schema.clone(), kept, next: 0 }
    }

    fn batch(&mut self) -> Result<RecordBatch> {
        let (start, columns) = (self.next, self.all.columns().iter());
        let (columns, rows): (Result<_>, _) = match &self.kept {
            Kept::All => {
                self.next = self.all.num_rows().min(start + BATCH_ROWS);
                return Ok(self.all.slice(start, self.next - start));
            }
            Kept::Marked(mask) => {
                let (mut length, mut rows) = (0, 0);
                for word in mask.slice(start, mask.len() - start).bit_chunks().iter_padded() {
                    (length, rows) = (length + 64, rows + word.count_ones() as usize);
                    if rows + 64 > BATCH_ROWS {
                        break;
                    }
                }
                let length = length.min(mask.len() - start);
                let kept = Subset::new(mask.slice(start, length));
                self.next += length;
                (columns.map(|column| kept.apply(&column.slice(start, length))).collect(), rows)
            }
            Kept::Listed(listed) => {
                let kept = listed.slice(start, BATCH_ROWS.min(listed.len() - start));
                self.next += kept.len();
                (columns.map(|column| take(column, &kept)).collect(), kept.len())
            }
        };
        batch_of(&self.schema, columns?, rows)
    }
}

impl Iterator for BlockRows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let end =
            if let Kept::Listed(listed) = &self.kept { listed.len() } else { self.all.num_rows() };
        (self.next < end).then(|| self.batch())
    }
}
