//! Drops rows before a sort that needs only the first of each partition.
//!
//! A row that misses the cut among some of its partition's rows misses it among all. So rows are
//! thinned a chunk at a time. Chunks grow while partitions hardly repeat within them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch};
use collet_order::{Cut, order_groups};
use collet_packed::{Subset, concat, detach};
use collet_types::Result;
use datafusion_execution::TaskContext;
use futures::stream::{self, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::arrange::Sorting;
use crate::BatchStream;
use crate::held::Held;
use crate::operator::{BATCH_ROWS, any_batch, join_columns};

const MIN_CHUNK_ROWS: usize = 32 << 10;
const MAX_CHUNK_ROWS: usize = 512 << 10;
/// How many rows pass untouched after the largest chunk has not been worth its time.
const RESTING_ROWS: usize = 8 * MAX_CHUNK_ROWS;
/// If fewer than one row in this many are left, they stay for the next chunk.
const SPARSE: usize = 16;

struct Thinner {
    sorting: Arc<Sorting>,
    cut: Cut,
    input: Fuse<BatchStream>,
    chunk: Held,
    chunk_rows: usize,
    resting_rows: usize,
}

impl Sorting {
    /// The rows that are left keep their order.
    pub(super) fn thinned(self: Arc<Self>, input: BatchStream, task: &TaskContext) -> BatchStream {
        let cut = match self.wanted.cut {
            Some(cut @ (Cut::RowNumber(most) | Cut::Rank(most) | Cut::DenseRank(most)))
                if most < MAX_CHUNK_ROWS / 2 =>
            {
                cut
            }
            _ => return input,
        };
        let thinner = Thinner {
            chunk: Held::new(&self.scratch, task),
            sorting: self,
            cut,
            input: input.fuse(),
            chunk_rows: MIN_CHUNK_ROWS,
            resting_rows: 0,
        };
        let chunks = stream::try_unfold(thinner, |mut thinner| async move {
            let batches = thinner.next().await;
            batches.map(|batches| Some((stream::iter(batches?.into_iter().map(Ok)), thinner)))
        });
        chunks.try_flatten().boxed()
    }
}

impl Thinner {
    async fn next(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        while let Some(batch) = self.input.try_next().await? {
            if self.resting_rows > 0 {
                self.resting_rows = self.resting_rows.saturating_sub(batch.num_rows());
                return Ok(Some(vec![batch]));
            }
            let (has_room, rows) = (self.chunk.add(batch), self.chunk.rows_in_memory());
            if has_room && rows < self.chunk_rows {
                continue;
            }
            let left = self.thin()?;
            let count: usize = left.iter().map(RecordBatch::num_rows).sum();
            if count * SPARSE < rows && has_room {
                let columns = join_columns(&left)?;
                let columns = columns.iter().map(detach).collect::<Result<_>>()?;
                self.chunk.add(any_batch(columns, count)?);
                continue;
            }
            if 2 * count > rows && self.chunk_rows < MAX_CHUNK_ROWS {
                self.chunk_rows *= 4;
            } else if 2 * count > rows {
                self.resting_rows = RESTING_ROWS;
            }
            return Ok(Some(left));
        }
        match self.chunk.rows_in_memory() {
            0 => Ok(None),
            1..BATCH_ROWS => Ok(Some(self.chunk.take())),
            _ => self.thin().map(Some),
        }
    }

    /// Empties the chunk, and gives what is left of each batch.
    fn thin(&mut self) -> Result<Vec<RecordBatch>> {
        let (rows, batches) = (self.chunk.rows_in_memory(), self.chunk.take());
        let (mut table, mut groups) = (self.sorting.key_table(), Vec::with_capacity(rows));
        if !self.sorting.wanted.partition_keys.is_empty() {
            for batch in &batches {
                let numbers = table.insert(&self.sorting.partition_keys(batch.columns()), None)?;
                groups.extend(numbers.iter().map(|number| *number as u32));
            }
        }
        groups.resize(rows, 0);
        let keys = self.sorting.wanted.order.0.iter().map(|(at, options)| {
            let pieces: Vec<_> = batches.iter().map(|batch| batch.column(*at).clone()).collect();
            Ok((concat(&pieces)?, *options))
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let mut is_left = BooleanBufferBuilder::new(rows);
        is_left.append_n(rows, false);
        for row in order_groups(&keys, &groups, table.count().max(1), Some(self.cut))?.rows {
            is_left.set_bit(row as usize, true);
        }
        let (is_left, mut start) = (is_left.finish(), 0);
        let left = batches.iter().map(|batch| {
            let mask = is_left.slice(start, batch.num_rows());
            start += batch.num_rows();
            let (count, subset) = (mask.count_set_bits(), Subset::new(mask));
            let pick = |column: &ArrayRef| subset.apply(column);
            any_batch(batch.columns().iter().map(pick).collect::<Result<_>>()?, count)
        });
        left.collect()
    }
}
