//! Collects an input's rows, each partition's in a task of its own, for as long as they fit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use collet_packed::{Footprint, detach};
use collet_types::Result;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::recipe::Recipe;
use crate::BatchStream;
use crate::operator::any_batch;
use crate::tasks::in_parallel;

/// The most that an index takes for each row, and for each of a row's keys.
const INDEX_BYTES: usize = 36;
const KEY_BYTES: usize = 16;

/// The first rows of an input, with memory enough to make a table of them.
pub(super) struct Held(Vec<Share>);

struct Share {
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
    footprint: Footprint,
    table_bytes: usize,
    is_refused: bool,
    rest: Option<BatchStream>,
}

impl Held {
    /// Stops once it has more than `max_rows`, or is refused memory.
    pub(super) async fn collect(
        partitions: Vec<BatchStream>,
        max_rows: usize,
        recipe: &Arc<Recipe>,
        task: &TaskContext,
    ) -> Result<Self> {
        let rows = Arc::new(AtomicUsize::new(0));
        let collect = |(part, input)| {
            let share = Share::new(task).fill(input, rows.clone(), max_rows, recipe.clone());
            recipe.scratch.meter.timed(part, share)
        };
        let shares: Vec<_> = partitions.into_iter().enumerate().map(collect).collect();
        Ok(Self(in_parallel(shares).await?))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.0.iter().all(|share| share.rest.is_none())
    }

    pub(super) fn is_refused(&self) -> bool {
        self.0.iter().any(|share| share.is_refused)
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = &RecordBatch> {
        self.0.iter().flat_map(|share| &share.batches)
    }

    pub(super) fn rows(&self) -> usize {
        self.batches().map(RecordBatch::num_rows).sum()
    }

    /// A column, batch by batch.
    pub(super) fn column(&self, position: usize) -> Vec<ArrayRef> {
        self.batches().map(|batch| batch.column(position).clone()).collect()
    }

    /// Takes away the rows that are not collected yet.
    pub(super) fn take_rest(&mut self) -> Vec<BatchStream> {
        self.0.iter_mut().filter_map(|share| share.rest.take()).collect()
    }

    /// All of the input again. Memory is given back as the held rows are read.
    pub(super) fn into_partitions(self) -> Vec<BatchStream> {
        let replay = |Share { batches, memory, footprint, rest, .. }: Share| {
            memory.resize(footprint.bytes().min(memory.size()));
            let (each, mut batches) = (memory.size() / batches.len().max(1), batches.into_iter());
            let held = std::iter::from_fn(move || {
                let batch = batches.next();
                memory.shrink(if batch.is_some() { each } else { memory.size() });
                batch.map(Ok)
            });
            stream::iter(held).chain(stream::iter(rest).flatten()).boxed()
        };
        self.0.into_iter().map(replay).collect()
    }
}

impl Share {
    fn new(task: &TaskContext) -> Self {
        Self {
            batches: Vec::new(),
            memory: MemoryConsumer::new("Join").with_can_spill(true).register(task.memory_pool()),
            footprint: Footprint::default(),
            table_bytes: 0,
            is_refused: false,
            rest: None,
        }
    }

    async fn fill(
        mut self,
        mut input: BatchStream,
        all_rows: Arc<AtomicUsize>,
        max_rows: usize,
        recipe: Arc<Recipe>,
    ) -> Result<Self> {
        let mut owns_text = false;
        while let Some(batch) = input.try_next().await? {
            let rows = batch.num_rows();
            if rows == 0 {
                continue;
            }
            let batch = detached(&batch, |ty| owns_text || ty.is_nested())?;
            self.table_bytes += rows * (INDEX_BYTES + KEY_BYTES * recipe.nulls_match.len());
            self.table_bytes += batch.columns().iter().map(slot_bytes).sum::<usize>();
            self.push(batch);
            self.reserve(&recipe);
            // The batches may keep far more text alive than is theirs.
            if self.is_refused && !owns_text {
                (owns_text, self.footprint) = (true, Footprint::default());
                for batch in std::mem::take(&mut self.batches) {
                    self.push(detached(&batch, |_| true)?);
                }
                self.reserve(&recipe);
            }
            if self.is_refused || all_rows.fetch_add(rows, Relaxed) + rows > max_rows {
                self.rest = Some(input);
                break;
            }
        }
        Ok(self)
    }

    fn push(&mut self, batch: RecordBatch) {
        batch.columns().iter().for_each(|column| self.footprint.add(column));
        self.batches.push(batch);
    }

    fn reserve(&mut self, recipe: &Recipe) {
        let bytes = self.footprint.bytes() + self.table_bytes;
        if bytes <= recipe.limits.granted_bytes {
            self.memory.resize(bytes);
        }
        self.is_refused = self.memory.try_resize(bytes).is_err();
    }
}

/// The batch, with the columns of some types keeping no other row's values alive. Text in a small
/// dictionary is left so, since it would only grow.
fn detached(batch: &RecordBatch, is_wanted: impl Fn(&DataType) -> bool) -> Result<RecordBatch> {
    let column = |column: &ArrayRef| {
        let values = column.as_any_dictionary_opt().map(|coded| coded.values());
        let ty = values.unwrap_or(column).data_type();
        let is_small = !ty.is_nested() && values.is_some_and(|it| it.len() <= column.len());
        if is_wanted(ty) && !is_small { detach(column) } else { Ok(column.clone()) }
    };
    any_batch(batch.columns().iter().map(column).collect::<Result<_>>()?, batch.num_rows())
}

/// What a copy of the column takes, apart from its text.
pub(super) fn slot_bytes(column: &ArrayRef) -> usize {
    match column.data_type() {
        DataType::List(_) | DataType::Struct(_) => {
            column.to_data().get_slice_memory_size().unwrap_or_default()
        }
        ty => column.len() * ty.primitive_width().unwrap_or(size_of::<u128>()),
    }
}
