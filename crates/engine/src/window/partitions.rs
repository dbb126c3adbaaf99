//! The window operator's stream: it cuts sorted batches into runs of whole partitions.
//!
//! All the partitions that end within a batch are evaluated together, so a million small ones cost
//! no more calls than a few large ones. A partition is held in memory, and charged to the pool.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, make_comparator};
use arrow::compute::{SortOptions, concat_batches};
use collet_eval::Windowing;
use collet_functions::aggregate::retained_bytes;
use collet_types::Result;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use crate::BatchStream;
use crate::error::IntoOurs;
use crate::operator::{Operator, Run, batch_of, split};

impl Operator for Windowing {
    fn name(&self) -> &'static str {
        "Window"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let register = || MemoryConsumer::new("Window").register(run.task.memory_pool());
        let cutter = Cutter {
            windowing: self,
            input: Some(run.input()),
            open: Vec::new(),
            open_memory: register(),
            result_memory: register(),
            run,
        };
        let results = stream::try_unfold(cutter, |mut cutter| async move {
            let result = cutter.next().await;
            result.map(|result| Some((stream::iter(split(result?).map(Ok)), cutter)))
        });
        results.try_flatten().boxed()
    }
}

struct Cutter {
    windowing: Arc<Windowing>,
    run: Run,
    /// `None` once it has ended.
    input: Option<BatchStream>,
    /// The rows of the last partition so far.
    open: Vec<RecordBatch>,
    open_memory: MemoryReservation,
    /// For the partitions being evaluated or given out.
    result_memory: MemoryReservation,
}

impl Cutter {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.result_memory.free();
        while let Some(input) = &mut self.input {
            let Some(batch) = input.try_next().await? else {
                self.input = None;
                return self.close();
            };
            if batch.num_rows() == 0 {
                continue;
            }
            let Some(cut) = self.last_partition_start(&batch)? else {
                self.hold(batch)?;
                continue;
            };
            self.hold(batch.slice(0, cut))?;
            let result = self.close()?;
            self.hold(batch.slice(cut, batch.num_rows() - cut))?;
            return Ok(result);
        }
        Ok(None)
    }

    /// Where the batch's last partition starts, if there are rows before it, here or held.
    fn last_partition_start(&self, batch: &RecordBatch) -> Result<Option<usize>> {
        let last = batch.num_rows() - 1;
        let differs_from_last = |rows: &RecordBatch| {
            let compare = |&key: &usize| {
                make_comparator(rows.column(key), batch.column(key), SortOptions::default())
            };
            let keys = self.windowing.partition_keys.iter().map(compare);
            let keys = keys.collect::<Result<Vec<_>, _>>();
            keys.map(|keys| move |row: usize| keys.iter().any(|key| key(row, last).is_ne()))
        };
        let differs = differs_from_last(batch)?;
        if differs(0) {
            return Ok((0..last).rfind(|&row| differs(row)).map(|row| row + 1));
        }
        Ok(match self.open.first() {
            Some(held) if differs_from_last(held)?(0) => Some(0),
            _ => None,
        })
    }

    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        self.open_memory.try_grow(bytes_of(batch.columns())).ours()?;
        self.open.push(batch);
        Ok(())
    }

    /// Evaluates the rows that are held.
    fn close(&mut self) -> Result<Option<RecordBatch>> {
        let Some(first) = self.open.first() else { return Ok(None) };
        self.result_memory.try_grow(self.open_memory.size()).ours()?;
        let rows = concat_batches(&first.schema(), &std::mem::take(&mut self.open))?;
        self.open_memory.free();
        let memory = &self.result_memory;
        let columns = self.windowing.evaluate(rows.columns(), rows.num_rows(), &mut |bytes| {
            memory.try_grow(bytes).ours()
        })?;
        self.result_memory.try_resize(bytes_of(&columns)).ours()?;
        batch_of(&self.run.schema, columns, rows.num_rows()).map(Some)
    }
}

fn bytes_of(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| retained_bytes(column)).sum()
}
