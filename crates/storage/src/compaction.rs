//! Merges the small segments at the end of a table, so that many small writes scan like one.
//!
//! A file joins a merge only when the rows after it have reached half its size, so each row is
//! rewritten a logarithmic number of times.

use std::sync::Arc;

use collet_catalog::{RowIds, TableSegment, Transaction, all_fields};
use collet_types::{Result, TableName};

use crate::segment_writer::{memory_bytes, write_segment};
use crate::snapshot::Rows;
use crate::{BLOCK_ROWS, Block, SegmentStore, TableSnapshot, blocking};

/// Fewer segments than this are not worth a commit.
const MIN_SEGMENTS: usize = 32;

/// The most that one merge rewrites, since a statement waits for it.
const MAX_BYTES: u64 = 16 << 20;

/// Fails, and changes nothing, if it loses a race with a change to those segments.
pub(crate) async fn compact(
    store: &Arc<SegmentStore>,
    mut transaction: Transaction,
    name: &TableName,
) -> Result<()> {
    let Some(table) = transaction.find_table(name) else { return Ok(()) };
    let contents = transaction.contents(&table)?;
    let count = mergeable_tail(&contents.segments, all_fields(&table.schema().fields).len() as u64);
    let start = contents.segments.len() - count;
    if !is_due(&contents.segments[start..]) {
        return Ok(());
    }
    let old = contents.segments[start..].to_vec();
    let snapshot = TableSnapshot::of(&transaction, &table)?;
    let mut batches = Vec::with_capacity(count);
    for placed in &old {
        batches.push(
            store.read_block(&snapshot, &Block { rows: Rows::Segment(placed.clone()) }).await?,
        );
    }
    let (merged, _) = write_segment(store.clone(), table.schema().clone(), batches).await?;
    store.evict(&old.iter().map(|placed| placed.segment.id).collect());
    let merged = TableSegment {
        segment: Arc::new(merged),
        partition: old[0].partition,
        row_ids: old.iter().fold(RowIds::new(), |ids, placed| ids | &placed.row_ids),
        dead: RowIds::new(),
    };
    transaction.rewrite(name, old, vec![merged])?;
    blocking(move || transaction.commit()).await
}

/// Narrow inline segments can fill a block before there are many, and must not stay in memory.
fn is_due(tail: &[Arc<TableSegment>]) -> bool {
    let inline = tail.iter().filter(|placed| placed.segment.file.is_none());
    let inline_rows: u64 = inline.map(|placed| placed.segment.row_count).sum();
    tail.len() >= MIN_SEGMENTS || inline_rows >= BLOCK_ROWS as u64 / 2
}

/// How many segments at the end are small enough to merge.
fn mergeable_tail(segments: &[Arc<TableSegment>], field_count: u64) -> usize {
    let (mut rows, mut bytes) = (0, 0);
    let joins = |placed: &&Arc<TableSegment>| {
        let segment = &placed.segment;
        let size = memory_bytes(segment.statistics.logical_bytes(), segment.row_count, field_count);
        let is_small = segment.file.is_none() || bytes == 0 || size <= 2 * bytes;
        rows += segment.row_count;
        bytes += size;
        let is_alike = segments.last().is_some_and(|last| last.partition == placed.partition);
        is_alike && is_small && rows <= BLOCK_ROWS as u64 && bytes <= MAX_BYTES
    };
    segments.iter().rev().take_while(joins).count()
}
