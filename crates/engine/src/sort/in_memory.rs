//! Sorts rows that memory can hold.
//!
//! Many rows are first divided into ranges of their first key. The ranges are then sorted side by
//! side, each within the processor's cache, and only as their rows are asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use collet_order::{Cut, Ordered, into_ranges, order_rows};
use collet_packed::copy;
use collet_types::Result;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::Order;
use super::arrange::Sorting;
use crate::BatchStream;
use crate::held::Held;
use crate::operator::{BATCH_ROWS, any_batch, bytes_of, join_columns};
use crate::pace::take_turns;
use crate::tasks::in_task;

/// For a row's number, group and words.
const WORKING_BYTES_PER_ROW: usize = 32;
const RANGE_ROWS: usize = 64 << 10;
const MAX_RANGES: usize = 256;

/// The memory in which rows are joined and sorted.
pub(super) struct SortSpace {
    copies: usize,
    memory: MemoryReservation,
}

impl SortSpace {
    /// Rows from disk take room before they are joined, too.
    pub(super) fn new(is_from_disk: bool, task: &TaskContext) -> Self {
        let memory = MemoryConsumer::new("Sort").with_can_spill(true).register(task.memory_pool());
        Self { copies: 1 + usize::from(is_from_disk), memory }
    }

    pub(super) fn admit(&self, batch: &RecordBatch) -> bool {
        let working = WORKING_BYTES_PER_ROW * batch.num_rows();
        self.memory.try_grow(self.copies * bytes_of(batch.columns()) + working).is_ok()
    }

    pub(super) fn kept_for(self, sorted: BatchStream) -> BatchStream {
        sorted.inspect(move |_| _ = &self).boxed()
    }
}

impl Sorting {
    pub(super) async fn sort_whole(
        &self,
        mut held: Vec<Held>,
        task: &Arc<TaskContext>,
    ) -> Result<BatchStream> {
        let space = SortSpace::new(false, task);
        let has_room = !held.iter().any(Held::has_spilled)
            && held.iter().flat_map(Held::in_memory).all(|batch| space.admit(batch))
            && u32::try_from(held.iter().map(Held::rows_in_memory).sum::<usize>()).is_ok();
        if !has_room {
            drop(space);
            held.iter_mut().try_for_each(Held::spill)?;
            return self.sort_on_disk(held, task);
        }
        let batches: Vec<_> = held.iter_mut().flat_map(Held::take).collect();
        if batches.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let (columns, order) = (join_columns(&batches)?, self.whole_order());
        drop(batches);
        take_turns().await;
        let cut = self.wanted.cut.filter(|_| self.wanted.partition_keys.is_empty());
        Ok(space.kept_for(match columns[0].len() / RANGE_ROWS {
            0 | 1 => sorted(columns, &order, cut)?,
            ranges => sorted_by_ranges(columns, order, ranges.min(MAX_RANGES), self.threads)?,
        }))
    }
}

fn sorted(columns: Vec<ArrayRef>, order: &Order, cut: Option<Cut>) -> Result<BatchStream> {
    let rows = order_rows(&order.keys(&columns), columns[0].len(), cut)?;
    Ok(picked(columns, rows))
}

fn sorted_by_ranges(
    columns: Vec<ArrayRef>,
    order: Order,
    ranges: usize,
    threads: usize,
) -> Result<BatchStream> {
    let Ordered { rows, offsets } = into_ranges(&order.keys(&columns)[0], ranges)?;
    let (rows, shared) = (UInt32Array::from(rows), Arc::new((columns, order)));
    let sort = move |range: usize| {
        let rows = rows.slice(offsets[range], offsets[range + 1] - offsets[range]);
        let shared = shared.clone();
        in_task(async move {
            let columns = shared.0.iter().map(|column| copy(column, &rows));
            sorted(columns.collect::<Result<_>>()?, &shared.1, None)
        })
    };
    Ok(stream::iter(0..ranges).map(sort).buffered(threads + 1).try_flatten().boxed())
}

/// These rows, which do not repeat, a batch at a time.
pub(super) fn picked(columns: Vec<ArrayRef>, rows: Vec<u32>) -> BatchStream {
    let is_unchanged = rows.len() == columns[0].len() && rows.is_sorted();
    let rows = UInt32Array::from(rows);
    let batches = (0..rows.len()).step_by(BATCH_ROWS).map(move |start| {
        let rows = rows.slice(start, BATCH_ROWS.min(rows.len() - start));
        let pick = |column: &ArrayRef| match is_unchanged {
            true => Ok(column.slice(start, rows.len())),
            false => copy(column, &rows),
        };
        any_batch(columns.iter().map(pick).collect::<Result<_>>()?, rows.len())
    });
    stream::iter(batches).boxed()
}
