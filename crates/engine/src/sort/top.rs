//! The operator that gives the first N rows of an order.
//!
//! Each task keeps its best rows, and all share one threshold. A batch is tested against that by
//! its keys alone, so that most batches are never unpacked or copied. If memory cannot hold N rows,
//! the contenders are sorted on disk.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use collet_order::{Cut, Key, order_rows};
use collet_packed::{copy, detach, set_rows, unpack};
use collet_types::Result;
use datafusion_execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::Threshold;
use super::arrange::Sorting;
use crate::BatchStream;
use crate::held::Held;
use crate::operator::{Operator, Run, any_batch, join_columns, open_packed, partition_count};
use crate::tasks::in_parallel;

/// Some later rows may follow the first N.
pub(super) struct Top {
    pub sorting: Sorting,
    pub rows: usize,
    pub threshold: Arc<Threshold>,
}

impl Operator for Top {
    fn name(&self) -> &'static str {
        "Top"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let batches = async move {
            let parts = (0..partition_count(&run.inputs[0])).map(|part| {
                let batches = open_packed(&run.inputs[0], part, &run.task);
                self.sorting
                    .scratch
                    .meter
                    .timed(part, self.clone().collect(batches, run.task.clone()))
            });
            let held = in_parallel(parts.collect::<Vec<_>>()).await?;
            self.sorting.sort_whole(held, &run.task).await
        };
        stream::once(batches).try_flatten().boxed()
    }
}

impl Top {
    /// Gives rows that own their memory. Among those that tie, the earlier come first.
    async fn collect(
        self: Arc<Self>,
        mut input: BatchStream,
        task: Arc<TaskContext>,
    ) -> Result<Held> {
        let mut held = Held::new(&self.sorting.scratch, &task);
        while let Some(batch) = input.try_next().await? {
            let Some(batch) = self.contenders(&batch)? else { continue };
            let has_room = held.add(batch);
            let spare_rows = if self.threshold.is_set() { self.rows / 2 } else { 0 };
            if held.rows_in_memory() >= self.rows + spare_rows {
                let first = self.first_of(&held.take())?;
                let last = self.keys(first.columns()).into_iter().map(|(key, options)| {
                    Ok((detach(&unpack(&key.slice(self.rows - 1, 1))?)?, options))
                });
                self.threshold.tighten(last.collect::<Result<_>>()?)?;
                held.push(first)?;
            } else if !has_room {
                held.spill()?;
            }
        }
        Ok(held)
    }

    fn keys(&self, columns: &[ArrayRef]) -> Vec<Key> {
        self.sorting.wanted.order.keys(columns)
    }

    /// No more than N of the batch's rows.
    fn contenders(&self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        let keys = self.keys(batch.columns());
        let mut rows = UInt32Array::from(match self.threshold.admits(&keys)? {
            Some(admitted) => set_rows(&admitted),
            None => (0..batch.num_rows() as u32).collect(),
        });
        if rows.len() > self.rows {
            let keys = keys.iter().map(|(key, options)| Ok((copy(key, &rows)?, *options)));
            let keys = keys.collect::<Result<Vec<_>>>()?;
            let first = order_rows(&keys, rows.len(), Some(Cut::RowNumber(self.rows)))?;
            rows = first.iter().map(|at| rows.value(*at as usize)).collect::<Vec<_>>().into();
        }
        (!rows.is_empty()).then(|| detached(batch.columns(), &rows)).transpose()
    }

    fn first_of(&self, batches: &[RecordBatch]) -> Result<RecordBatch> {
        let columns = join_columns(batches)?;
        let cut = Some(Cut::RowNumber(self.rows));
        detached(&columns, &order_rows(&self.keys(&columns), columns[0].len(), cut)?.into())
    }
}

fn detached(columns: &[ArrayRef], rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = columns.iter().map(|column| detach(&copy(column, rows)?));
    any_batch(columns.collect::<Result<_>>()?, rows.len())
}
