//! Turns a stream of batches into durable segments, in bounded memory and on several cores.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::{mem, thread};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use collet_catalog::{
    NewSegment, NewSegments, Segment, SegmentId, Sketches, all_fields, with_field_ids,
};
use collet_definitions::Partition;
use collet_types::{Error, Result, TableSchema, Type, logical_bytes};
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::arrays::reshape_batch;
use crate::statistics::{Measures, measure};
use crate::{SegmentStore, blocking, inline, parquet_file};

/// The most rows in a block: fifteen batches of the engine's.
pub const BLOCK_ROWS: usize = 15 * STEP_ROWS;

/// The most rows that are added to a block between checks of its size.
const STEP_ROWS: usize = 8192;

/// Smaller segments are kept in the catalog.
const INLINE_BYTES: u64 = 128 << 10;

/// What an array costs apart from its values, which matters when batches are tiny.
const ARRAY_BYTES: u64 = 256;

/// How many blocks of one writer are being encoded at a time.
static ENCODERS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(4));

/// Keeps the order of its rows. Several may write for one table at once. Whatever one has written
/// is collected unless a transaction commits it.
pub struct SegmentWriter {
    store: Arc<SegmentStore>,
    schema: Arc<TableSchema>,
    types: Vec<Type>,
    field_count: u64,
    block: OpenBlock,
    encoding: VecDeque<JoinHandle<Result<(Segment, Sketches)>>>,
    written: NewSegments,
}

#[derive(Default)]
struct OpenBlock {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: u64,
}

impl SegmentWriter {
    /// `schema` is the table's, with its field ids, or else that of a query result.
    pub fn new(store: Arc<SegmentStore>, schema: Arc<TableSchema>) -> Self {
        let schema = with_field_ids(schema);
        let (types, field_count) = (schema.types(), all_fields(&schema.fields).len() as u64);
        let (block, encoding, written) = Default::default();
        Self { store, schema, types, field_count, block, encoding, written }
    }

    /// Takes rows in the canonical encoding, and fails for any that break the schema's rules.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let batch = self.schema.conform(batch)?;
        let mut start = 0;
        while start < batch.num_rows() {
            let rows = (batch.num_rows() - start).min(BLOCK_ROWS - self.block.rows).min(STEP_ROWS);
            // A few rows must not keep all the strings of the batch that they were picked from.
            let step = reshape_batch(&batch.slice(start, rows), batch.schema())?;
            let columns = self.types.iter().zip(step.columns());
            let bytes = columns.map(|(ty, column)| logical_bytes(ty, column)).sum();
            self.block.bytes += memory_bytes(bytes, rows as u64, self.field_count);
            self.block.bytes += ARRAY_BYTES * self.field_count;
            self.block.rows += rows;
            self.block.batches.push(step);
            start += rows;
            if self.block.rows == BLOCK_ROWS || self.block.bytes >= self.store.block_bytes {
                self.close_block().await?;
            }
        }
        Ok(())
    }

    /// When this returns, the files are durable.
    pub async fn finish(mut self) -> Result<NewSegments> {
        if self.block.rows > 0 {
            self.close_block().await?;
        }
        self.wait_until_at_most(0).await?;
        Ok(self.written)
    }

    async fn close_block(&mut self) -> Result<()> {
        self.wait_until_at_most(*ENCODERS - 1).await?;
        let batches = mem::take(&mut self.block).batches;
        let task = write_segment(self.store.clone(), self.schema.clone(), batches);
        self.encoding.push_back(tokio::spawn(task));
        Ok(())
    }

    async fn wait_until_at_most(&mut self, encoding: usize) -> Result<()> {
        while self.encoding.len() > encoding
            && let Some(task) = self.encoding.pop_front()
        {
            let (segment, sketches) = task.await.map_err(Error::internal)??;
            let segments =
                vec![NewSegment { segment: Arc::new(segment), partition: Partition::default() }];
            self.written.extend(NewSegments { segments, sketches, partitioning: None });
        }
        Ok(())
    }
}

/// Roughly what rows take in memory, where a NULL has a slot too.
pub(crate) fn memory_bytes(logical_bytes: u64, rows: u64, field_count: u64) -> u64 {
    logical_bytes + 8 * rows * field_count
}

/// Makes one durable segment of `batches`, which hold at least one row.
pub(crate) async fn write_segment(
    store: Arc<SegmentStore>,
    schema: Arc<TableSchema>,
    batches: Vec<RecordBatch>,
) -> Result<(Segment, Sketches)> {
    let (mut segment, sketches, bytes) = blocking(move || encode(schema, batches)).await?;
    match &mut segment.file {
        Some(file) => file.lease = Some(Arc::new(store.files.put(segment.id, bytes).await?)),
        None => segment.inline = bytes,
    }
    Ok((segment, sketches))
}

fn encode(schema: Arc<TableSchema>, all: Vec<RecordBatch>) -> Result<(Segment, Sketches, Bytes)> {
    let batch = concat_batches(&schema.arrow_schema(), &all)?;
    drop(all);
    let (fields, row_count) = (&schema.fields, batch.num_rows() as u64);
    let Measures { statistics, sketches } = measure(fields, &batch)?;
    let size = memory_bytes(statistics.logical_bytes(), row_count, all_fields(fields).len() as u64);
    let (bytes, file) = if size <= INLINE_BYTES {
        (inline::encode(&reshape_batch(&batch, batch.schema())?)?, None)
    } else {
        let (bytes, file) = parquet_file::encode(fields, &statistics, &batch)?;
        (bytes, Some(file))
    };
    let id = SegmentId(Uuid::new_v4().as_u128());
    Ok((
        Segment {
            id,
            schema,
            row_count,
            statistics,
            order: Default::default(),
            file,
            inline: Bytes::new(),
        },
        sketches,
        bytes,
    ))
}
