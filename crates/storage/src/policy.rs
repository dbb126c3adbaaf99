//! Chooses the segments that are worth rewriting.
//!
//! Each rule bounds how often it rewrites a row. A merge takes a segment only with at least half
//! as much again, a purge frees more than it copies, and reclustering counts its passes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use collet_catalog::{RowIds, TableSegment, all_fields};
use collet_definitions::TableDefinition;
use collet_types::{Type, Value, compare_values};

use crate::BLOCK_ROWS;
use crate::encode::memory_bytes;
use crate::labels::clustering_columns;
use crate::rewrite::are_alike;
use crate::segment_writer::{INLINE_ALLOWANCE, RUN_BLOCKS};

/// Fewer small segments than this are not worth a commit.
const MIN_MERGED: usize = 8;

/// A segment counts as at least this large, which is about what having one costs.
const SEGMENT_BYTES: u64 = 4 << 10;

/// Blocks are reclustered when this many, sorted equally often, may hold the same key.
const MIN_OVERLAP: usize = 4;
const MAX_PASSES: u8 = 8;

type Placed = Arc<TableSegment>;

/// Segments of one partition that are to be rewritten together.
pub(crate) struct Task {
    pub segments: Vec<Placed>,
    pub passes: u8,
    pub inline_allowance: u64,
}

impl Task {
    fn new(segments: &[&Placed]) -> Self {
        // The largest decides, so that a few new rows do not make many old ones count as unsorted.
        let largest = segments.iter().max_by_key(|placed| placed.segment.row_count);
        let passes = largest.map_or(0, |placed| placed.segment.order.passes);
        let segments = segments.iter().copied().cloned().collect();
        Self { segments, passes, inline_allowance: INLINE_ALLOWANCE }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.segments.iter().map(|placed| size(placed)).sum()
    }
}

/// Tasks that share no segment. Those of the first rule that finds any.
pub(crate) fn tasks(table: &TableDefinition, segments: &[Placed], block_bytes: u64) -> Vec<Task> {
    let mut groups: BTreeMap<_, Vec<&Placed>> = BTreeMap::new();
    for placed in segments {
        groups.entry((placed.partition, placed.live_count() > 0)).or_default().push(placed);
    }
    let alike = || groups.values().flat_map(|group| group.chunk_by(|a, b| are_alike(a, b)));
    let rules: [&dyn Fn() -> Vec<Task>; 4] = [
        &|| alike().flat_map(|alike| merges(alike, block_bytes)).collect(),
        &|| segments.iter().filter(|at| is_mostly_dead(at)).map(|at| Task::new(&[at])).collect(),
        &|| flushes(segments),
        &|| alike().flat_map(|alike| reclusterings(table, alike, block_bytes)).collect(),
    ];
    rules.iter().map(|rule| rule()).find(|tasks| !tasks.is_empty()).unwrap_or_default()
}

/// Segments of which most is no longer `needed` by history, or all that is dead.
pub(crate) fn purges(segments: &[Placed], needed: &RowIds) -> Vec<Task> {
    let is_due =
        |placed: &&Placed| 2 * placed.dead.difference_len(needed) > placed.segment.row_count;
    segments.iter().filter(is_due).map(|placed| Task::new(&[placed])).collect()
}

fn size(placed: &TableSegment) -> u64 {
    let segment = &placed.segment;
    let field_count = all_fields(&segment.schema.fields).len() as u64;
    memory_bytes(segment.statistics.logical_bytes(), segment.row_count, field_count)
}

/// Only neighbours merge, so a table without partitions or clustering keeps its order.
fn merges(mut rest: &[&Placed], block_bytes: u64) -> Vec<Task> {
    let mut tasks = Vec::new();
    while !rest.is_empty() {
        let (mut rows, mut bytes) = (0, 0);
        let joins = |placed: &&&Placed| {
            let (size, count) = (size(placed).max(SEGMENT_BYTES), placed.segment.row_count);
            let is_small = bytes == 0 || size <= 2 * bytes;
            (rows, bytes) = (rows + count, bytes + size);
            is_small && rows <= BLOCK_ROWS as u64 && bytes <= block_bytes
        };
        let count = rest.iter().rev().take_while(joins).count();
        if count >= MIN_MERGED {
            tasks.push(Task::new(&rest[rest.len() - count..]));
        }
        rest = &rest[..rest.len() - count.max(1)];
    }
    tasks
}

/// Inline segments are left to be merged.
fn is_mostly_dead(placed: &TableSegment) -> bool {
    placed.segment.file.is_some() && (1..placed.dead.len()).contains(&placed.live_count())
}

/// Moves the largest inline segments to files, once a table has too much of them in memory.
fn flushes(segments: &[Placed]) -> Vec<Task> {
    let bytes = |placed: &Placed| placed.segment.inline.len() as u64;
    let mut total: u64 = segments.iter().map(bytes).sum();
    if total <= INLINE_ALLOWANCE {
        return Vec::new();
    }
    let mut by_size: Vec<_> = segments.iter().collect();
    by_size.sort_by_key(|placed| bytes(placed));
    let mut tasks = Vec::new();
    while total > INLINE_ALLOWANCE / 2
        && let Some(largest) = by_size.pop()
    {
        total -= bytes(largest);
        tasks.push(Task { inline_allowance: 0, ..Task::new(&[largest]) });
    }
    tasks
}

/// The clustering keys that a block may hold, as far as the first column that is not constant.
struct Span<'a> {
    placed: &'a Placed,
    low: Vec<&'a Value>,
    high: Vec<&'a Value>,
}

impl<'a> Span<'a> {
    /// `None` if sorting cannot be seen to narrow it.
    fn of(placed: &'a Placed, columns: &[usize]) -> Option<Self> {
        let (segment, mut low, mut high) = (&placed.segment, Vec::new(), Vec::new());
        for column in columns {
            let known = segment.statistics.0.get(&segment.schema.fields[*column].id)?;
            let (from, to) = known.range.as_ref()?;
            low.push(from);
            high.push(to);
            if from != to {
                return Some(Self { placed, low, high });
            }
        }
        None
    }
}

fn compare(a: &[&Value], b: &[&Value]) -> Ordering {
    let mut orders = a.iter().zip(b).map(|(a, b)| compare_values(&Type::STRING, a, b));
    orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
}

fn reclusterings(table: &TableDefinition, alike: &[&Placed], block_bytes: u64) -> Vec<Task> {
    // Small segments are sorted as they merge.
    let is_large = |placed: &TableSegment| {
        let share = MIN_MERGED as u64;
        placed.live_count() * share >= BLOCK_ROWS as u64 || size(placed) * share >= block_bytes
    };
    let columns = clustering_columns(table, &alike[0].segment.schema);
    if columns.is_empty() || alike[0].live_count() == 0 {
        return Vec::new();
    }
    let candidates = alike.iter().filter(|at| is_large(at) && at.segment.order.passes < MAX_PASSES);
    let mut spans: Vec<_> = candidates.filter_map(|placed| Span::of(placed, &columns)).collect();
    let passes = |span: &Span| span.placed.segment.order.passes;
    spans.sort_by(|a, b| passes(a).cmp(&passes(b)).then_with(|| compare(&a.low, &b.low)));
    let peers = spans.chunk_by(|a, b| passes(a) == passes(b));
    peers.flat_map(|peers| overlaps(peers, RUN_BLOCKS * block_bytes)).collect()
}

/// Sweeps from low keys to high, and takes the open spans wherever enough of them are.
fn overlaps(spans: &[Span], run_bytes: u64) -> Vec<Task> {
    let (mut tasks, mut open) = (Vec::new(), Vec::<&Span>::new());
    let mut spans = spans.iter().peekable();
    while let Some(span) = spans.next() {
        open.retain(|earlier| compare(&earlier.high, &span.low).is_gt());
        open.push(span);
        let next_joins = spans.peek().is_some_and(|next| {
            let bytes: u64 = open.iter().chain([next]).map(|span| size(span.placed)).sum();
            bytes <= run_bytes && open.iter().all(|span| compare(&span.high, &next.low).is_gt())
        });
        if open.len() >= MIN_OVERLAP && !next_joins {
            let task = Task::new(&open.drain(..).map(|span| span.placed).collect::<Vec<_>>());
            tasks.push(Task { passes: task.passes + 1, ..task });
        }
    }
    tasks
}
