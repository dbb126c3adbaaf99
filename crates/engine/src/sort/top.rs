//! The operator that gives the first N rows of an order.
//!
//! Each task keeps its best rows, and all share one threshold. A batch is tested against that by
//! its keys alone, so that most batches are never unpacked or copied.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use collet_order::{Cut, order_rows};
use collet_packed::{copy, detach, set_rows, unpack};
use collet_types::{Error, Result};
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Order, Threshold};
use crate::error::IntoOurs;
use crate::operator::{
    Operator, Run, any_batch, bytes_of, join_columns, open_packed, partition_count, split,
};
use crate::tasks::in_parallel;
use crate::{BatchStream, Meter};

pub(super) struct Top {
    pub order: Order,
    pub rows: usize,
    pub threshold: Arc<Threshold>,
    pub meter: Meter,
}

impl Operator for Top {
    fn name(&self) -> &'static str {
        "Top"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let batches = async move {
            let parts = (0..partition_count(&run.inputs[0])).map(|part| {
                let batches = open_packed(&run.inputs[0], part, &run.task);
                self.meter.timed(part, self.clone().collect(batches, run.task.clone()))
            });
            let mut parts = in_parallel(parts.collect::<Vec<_>>()).await?;
            let all: Vec<_> = parts.iter_mut().flat_map(|part| part.0.drain(..)).collect();
            let first = (!all.is_empty()).then(|| self.first_of(&all)).transpose()?;
            let batches = first.into_iter().flat_map(split).inspect(move |_| _ = &parts);
            Ok::<_, Error>(stream::iter(batches.map(Ok)))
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
    ) -> Result<(Vec<RecordBatch>, MemoryReservation)> {
        let memory = MemoryConsumer::new("Top").register(task.memory_pool());
        let (mut batches, mut rows) = (Vec::new(), 0);
        while let Some(batch) = input.try_next().await? {
            let Some(batch) = self.contenders(&batch)? else { continue };
            memory.try_grow(bytes_of(batch.columns())).ours()?;
            rows += batch.num_rows();
            batches.push(batch);
            if rows >= self.rows + if self.threshold.is_set() { self.rows / 2 } else { 0 } {
                let first = self.first_of(&batches)?;
                let last = self.order.keys(first.columns()).into_iter();
                let last = last.map(|(key, options)| {
                    Ok((detach(&unpack(&key.slice(self.rows - 1, 1))?)?, options))
                });
                self.threshold.tighten(last.collect::<Result<_>>()?)?;
                memory.try_resize(bytes_of(first.columns())).ours()?;
                (batches, rows) = (vec![first], self.rows);
            }
        }
        Ok((batches, memory))
    }

    /// No more than N of the batch's rows.
    fn contenders(&self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        let keys = self.order.keys(batch.columns());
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
        detached(&columns, &order_rows(&self.order.keys(&columns), columns[0].len(), cut)?.into())
    }
}

fn detached(columns: &[ArrayRef], rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = columns.iter().map(|column| detach(&copy(column, rows)?));
    any_batch(columns.collect::<Result<_>>()?, rows.len())
}
