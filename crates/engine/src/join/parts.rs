//! An input of a join, dealt into parts by its keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use collet_keys::hash_rows;
use collet_packed::{Footprint, detach};
use collet_plan::Side;
use collet_types::Result;
use datafusion_execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::held::slot_bytes;
use super::recipe::Recipe;
use crate::BatchStream;
use crate::dealt::{Dealt, Hashed};
use crate::operator::{any_batch, coalesce, join_columns, split};
use crate::pace::take_turns;
use crate::tasks::in_parallel;

/// Rows are dealt once they reach either.
const CHUNK_ROWS: usize = 128 << 10;
const CHUNK_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct DealtInput {
    /// One for each of the input's partitions.
    hands: Arc<[Dealt<()>]>,
    schema: SchemaRef,
}

impl DealtInput {
    /// Without `to_disk`, the parts stay in memory for as long as there is room.
    pub(super) async fn new(
        partitions: Vec<BatchStream>,
        side: Side,
        level: u32,
        to_disk: bool,
        recipe: &Arc<Recipe>,
        task: &TaskContext,
    ) -> Result<Self> {
        let mut dealers = Vec::new();
        for (part, input) in partitions.into_iter().enumerate() {
            let dealt = Dealt::new(level, &recipe.scratch, task);
            let dealer = Dealer { dealt, keys: recipe.input(side).keys.clone(), to_disk };
            dealers.push(recipe.scratch.meter.timed(part, dealer.deal(input)));
        }
        let hands = in_parallel(dealers).await?.into();
        Ok(Self { hands, schema: recipe.input(side).schema.clone() })
    }

    pub(super) fn part(&self, number: usize) -> Part {
        Part { input: self.clone(), number }
    }
}

#[derive(Clone)]
pub(super) struct Part {
    input: DealtInput,
    number: usize,
}

impl Part {
    pub(super) fn read(&self) -> BatchStream {
        let (hands, number) = (self.input.hands.clone(), self.number);
        let mut chunks = Vec::new();
        for (hand, dealt) in hands.iter().enumerate() {
            chunks.extend((0..dealt.chunk_count()).map(|chunk| (hand, chunk)));
        }
        let read = move |(hand, chunk): (usize, usize)| {
            let mut batches = Vec::new();
            for rows in hands[hand].read_chunk(chunk, number..number + 1) {
                match rows.and_then(|rows| any_batch(rows.columns, rows.hashes.len())) {
                    Ok(batch) => batches.extend(split(batch).map(Ok)),
                    Err(error) => batches.push(Err(error)),
                }
            }
            async move {
                take_turns().await;
                stream::iter(batches)
            }
        };
        coalesce(stream::iter(chunks).then(read).flatten().boxed(), self.input.schema.clone())
    }
}

struct Dealer {
    dealt: Dealt<()>,
    keys: Vec<usize>,
    to_disk: bool,
}

impl Dealer {
    async fn deal(mut self, mut input: BatchStream) -> Result<Dealt<()>> {
        let (mut chunk, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(batch) = input.try_next().await? {
            let columns: Vec<_> = batch.columns().iter().map(detach).collect::<Result<_>>()?;
            (rows, bytes) =
                (rows + batch.num_rows(), bytes + columns.iter().map(own_bytes).sum::<usize>());
            chunk.push(any_batch(columns, batch.num_rows())?);
            if rows >= CHUNK_ROWS || bytes >= CHUNK_BYTES {
                self.push(&std::mem::take(&mut chunk), rows)?;
                (rows, bytes) = (0, 0);
            }
            take_turns().await;
        }
        if rows > 0 {
            self.push(&chunk, rows)?;
        }
        Ok(self.dealt)
    }

    fn push(&mut self, chunk: &[RecordBatch], rows: usize) -> Result<()> {
        let columns = join_columns(chunk)?;
        let keys: Vec<_> = self.keys.iter().map(|position| columns[*position].clone()).collect();
        self.dealt.push(Hashed { hashes: hash_rows(&keys, rows)?, columns, tag: () })?;
        // The memory is better spent on the tables of the parts.
        if self.to_disk || self.dealt.has_spilled() {
            self.dealt.spill()?;
        }
        Ok(())
    }
}

/// Of a detached column, which may still be a slice of longer numbers.
fn own_bytes(column: &ArrayRef) -> usize {
    if column.data_type().is_primitive() {
        return slot_bytes(column);
    }
    let mut footprint = Footprint::default();
    footprint.add(column);
    footprint.bytes()
}
