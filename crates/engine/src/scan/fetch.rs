//! Reads the columns of a few rows, whose places an earlier scan has given.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::Int64Type;
use collet_packed::{copy, detach};
use collet_plan::{Column, ColumnId, ColumnSet, Scan};
use collet_types::{Result, Type};
use datafusion_execution::memory_pool::MemoryConsumer;
use futures::{StreamExt, TryStreamExt, stream};

use super::TableScan;
use crate::BatchStream;
use crate::error::IntoOurs;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{
    Operator, Run, any_batch, bytes_of, coalesce, join_columns, operator, schema_of,
};
use crate::tasks::in_task;

/// A scan that is asked for this column gives each row's block and its number in that.
pub(crate) const PLACE: ColumnId = ColumnId(u32::MAX / 2);

pub(super) fn place_column() -> Column {
    Column { id: PLACE, name: "place".into(), ty: Type::Int64 }
}

/// These ascending rows of a block's columns, and then their places.
pub(super) fn with_places(
    columns: &[ArrayRef],
    block: usize,
    rows: &UInt32Array,
) -> Result<RecordBatch> {
    let pick = |it: &ArrayRef| if it.len() == rows.len() { Ok(it.clone()) } else { copy(it, rows) };
    let mut columns = columns.iter().map(pick).collect::<Result<Vec<_>>>()?;
    let places: Int64Array = rows.unary(|row| (block as i64) << 32 | i64::from(row));
    columns.push(Arc::new(places));
    any_batch(columns, rows.len())
}

impl Lowering {
    /// The rows that `places` names, in its order. It has one partition.
    pub(crate) fn fetch(&self, scan: &Scan, places: Relation, ids: ColumnSet) -> Result<Relation> {
        let (scan, columns) = self.table_scan(scan, &[], &Demand::of(ids))?;
        let fetch = Fetch { scan, position: places.position(PLACE)?, threads: self.threads };
        Ok(Relation { exec: operator(fetch, vec![places.exec], schema_of(&columns), 1), columns })
    }
}

struct Fetch {
    scan: TableScan,
    position: usize,
    threads: usize,
}

impl Operator for Fetch {
    fn name(&self) -> &'static str {
        "Fetch"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let places = coalesce(run.input(), run.inputs[0].schema());
        let run = Arc::new(run);
        places.and_then(move |places| self.clone().rows_at(places, run.clone())).boxed()
    }
}

impl Fetch {
    async fn rows_at(self: Arc<Self>, places: RecordBatch, run: Arc<Run>) -> Result<RecordBatch> {
        let places = places.column(self.position).as_primitive::<Int64Type>().values();
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_unstable_by_key(|at| places[*at]);
        let blocks = order.chunk_by(|a, b| places[*a] >> 32 == places[*b] >> 32).map(|same| {
            let rows = UInt32Array::from_iter_values(same.iter().map(|at| places[*at] as u32));
            in_task(self.clone().rows_of((places[same[0]] >> 32) as usize, rows))
        });
        let mut blocks = stream::iter(blocks.collect::<Vec<_>>()).buffered(2 * self.threads);
        let memory = MemoryConsumer::new("Fetch").register(run.task.memory_pool());
        let mut batches = Vec::new();
        while let Some(batch) = blocks.try_next().await? {
            memory.try_grow(bytes_of(batch.columns())).ours()?;
            batches.push(batch);
        }
        let mut sources = vec![0; order.len()];
        (0..).zip(&order).for_each(|(source, at)| sources[*at] = source);
        let (columns, sources) = (join_columns(&batches)?, UInt32Array::from(sources));
        any_batch(columns.iter().map(|it| copy(it, &sources)).collect::<Result<_>>()?, order.len())
    }

    async fn rows_of(self: Arc<Self>, block: usize, rows: UInt32Array) -> Result<RecordBatch> {
        let scan = &self.scan;
        let columns = scan.read(&scan.table.blocks()[block], &scan.outputs, &[]).await?;
        let columns = columns.iter().map(|column| detach(&copy(column, &rows)?));
        any_batch(columns.collect::<Result<_>>()?, rows.len())
    }
}
