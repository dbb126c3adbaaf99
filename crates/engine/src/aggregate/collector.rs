//! Groups one task's rows in a table that stays small enough for the processor's cache.
//!
//! A table that is full, or is refused memory, is emptied into dealt parts. If its keys hardly
//! repeated, the next rows are dealt as they are. The parts are merged later, each by a collector
//! of the next level, which deals again only if it is refused memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use collet_keys::hash_rows;
use collet_packed::{Footprint, unpacked_bytes};
use collet_types::Result;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::groups::{Content, Groups, Recipe};
use crate::dealt::{Dealt, Hashed, PARTS};
use crate::error::IntoOurs;
use crate::operator::{BATCH_ROWS, join_columns};
use crate::pace::take_turns;

const FULL_GROUPS: usize = 44 << 10;
const FULL_DIRECT_GROUPS: usize = 256 << 10;
/// With fewer rows for each group, a table is not worth its time.
const MIN_ROWS_PER_GROUP: f64 = 1.6;
/// How many rows are dealt as they are before a table is tried again.
const UNGROUPED_ROWS: usize = 1 << 20;
const CHUNK_ROWS: usize = 48 << 10;
const CHUNK_BYTES: usize = 32 << 20;
/// Parts are merged together up to about this many rows.
const MERGED_ROWS: usize = 4 << 10;
/// Beyond this, dealing again would not divide the groups that take the memory.
const MAX_LEVEL: u32 = 4;

pub(super) struct Collector {
    groups: Groups,
    memory: MemoryReservation,
    /// Whether its groups are whole, and so need not be dealt.
    sees_all: bool,
    level: u32,
    rows_in_table: usize,
    ungrouped_to_come: usize,
    ungrouped: Ungrouped,
    dealt: Dealt<Content>,
}

/// Rows that wait to be dealt as one chunk.
#[derive(Default)]
struct Ungrouped {
    batches: Vec<RecordBatch>,
    rows: usize,
    footprint: Footprint,
    /// What joining them may take besides.
    joined_bytes: usize,
}

impl Ungrouped {
    fn push(&mut self, batch: RecordBatch) {
        for column in batch.columns() {
            self.footprint.add(column);
            self.joined_bytes += unpacked_bytes(column);
        }
        self.rows += batch.num_rows();
        self.batches.push(batch);
    }

    fn is_full(&self) -> bool {
        self.rows >= CHUNK_ROWS || self.joined_bytes >= CHUNK_BYTES
    }

    fn bytes(&self) -> usize {
        self.footprint.bytes() + self.joined_bytes
    }
}

impl Collector {
    pub(super) fn new(recipe: &Arc<Recipe>, sees_all: bool, task: &TaskContext) -> Result<Self> {
        Self::at_level(recipe, sees_all, 0, task)
    }

    fn at_level(
        recipe: &Arc<Recipe>,
        sees_all: bool,
        level: u32,
        task: &TaskContext,
    ) -> Result<Self> {
        let can_spill = level == 0 && !recipe.keys.is_empty();
        Ok(Self {
            groups: Groups::new(recipe.clone())?,
            memory: MemoryConsumer::new("Aggregate")
                .with_can_spill(can_spill)
                .register(task.memory_pool()),
            sees_all,
            level,
            rows_in_table: 0,
            ungrouped_to_come: 0,
            ungrouped: Ungrouped::default(),
            dealt: Dealt::new(level, &recipe.scratch, task),
        })
    }

    pub(super) fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        if self.ungrouped_to_come == 0 {
            self.groups.add_rows(batch.columns(), rows, None)?;
            return self.make_room(rows);
        }
        self.ungrouped_to_come = self.ungrouped_to_come.saturating_sub(rows);
        self.ungrouped.push(batch);
        if self.ungrouped_to_come == 0
            || self.ungrouped.is_full()
            || self.memory.try_resize(self.groups.bytes() + self.ungrouped.bytes()).is_err()
        {
            self.deal_ungrouped()?;
        }
        Ok(())
    }

    /// As [`Groups::feed`].
    pub(super) fn feed(&mut self, call: usize, pairs: &[ArrayRef], rows: usize) -> Result<()> {
        self.groups.feed(call, pairs, rows)?;
        self.make_room(rows)
    }

    fn deal_ungrouped(&mut self) -> Result<()> {
        let Ungrouped { batches, rows, .. } = std::mem::take(&mut self.ungrouped);
        if rows == 0 {
            return Ok(());
        }
        let columns = join_columns(&batches)?;
        drop(batches);
        self.memory.free();
        let hashes = hash_rows(&self.groups.recipe.keys_of(&columns), rows)?;
        self.dealt.push(Hashed { columns, hashes, tag: Content::Rows })
    }

    fn make_room(&mut self, added_rows: usize) -> Result<()> {
        self.rows_in_table += added_rows;
        let count = self.groups.count();
        let full = if self.groups.is_direct() { FULL_DIRECT_GROUPS } else { FULL_GROUPS };
        let is_divisible = !self.groups.recipe.keys.is_empty()
            && (self.level == 0 || count > 1)
            && self.level <= MAX_LEVEL;
        match self.memory.try_resize(self.groups.bytes()).ours() {
            Err(refusal) if !is_divisible => Err(refusal),
            Err(_) => self.deal_groups(),
            Ok(()) if self.sees_all || count < full => Ok(()),
            Ok(()) => {
                if (self.rows_in_table as f64) < MIN_ROWS_PER_GROUP * count as f64 {
                    self.ungrouped_to_come = UNGROUPED_ROWS;
                }
                self.deal_groups()?;
                self.groups.reserve(FULL_GROUPS + 2 * BATCH_ROWS);
                Ok(())
            }
        }
    }

    fn deal_groups(&mut self) -> Result<()> {
        if self.groups.count() > 0 {
            let states = self.groups.drain()?;
            self.memory.free();
            self.dealt.push(states)?;
        }
        self.rows_in_table = 0;
        Ok(())
    }

    pub(super) fn into_dealt(mut self) -> Result<Dealt<Content>> {
        self.deal_ungrouped()?;
        self.deal_groups()?;
        // Memory is short, and the merge needs it.
        if self.dealt.has_spilled() {
            self.dealt.spill()?;
        }
        Ok(self.dealt)
    }
}

/// What remains to be done for some of the groups.
enum Work {
    Finish(Box<Collector>),
    Merge { sources: Arc<[Dealt<Content>]>, parts: Range<usize>, level: u32 },
}

/// The groups that collectors have gathered. Any number of readers take their shares of them.
pub(super) struct Collected {
    recipe: Arc<Recipe>,
    pending: Mutex<Vec<Work>>,
}

impl Collected {
    /// Of one collector that saw all rows.
    pub(super) fn of_one(collector: Collector) -> Result<Arc<Self>> {
        let recipe = collector.groups.recipe.clone();
        Ok(Arc::new(Self { recipe, pending: Mutex::new(work_of(collector)?) }))
    }

    pub(super) fn of_dealt(recipe: &Arc<Recipe>, sources: Vec<Dealt<Content>>) -> Arc<Self> {
        Arc::new(Self {
            recipe: recipe.clone(),
            pending: Mutex::new(merges(sources, 1, !recipe.keys.is_empty())),
        })
    }

    /// As [`Groups::finish`], for the groups that no other reader takes.
    pub(super) fn read(
        self: Arc<Self>,
        task: Arc<TaskContext>,
    ) -> BoxStream<'static, Result<(Vec<ArrayRef>, usize)>> {
        let next = |(collected, task, mut own): (Arc<Self>, Arc<TaskContext>, Vec<Work>)| async move {
            loop {
                let work = own.pop().or_else(|| collected.pending.lock().pop());
                match work {
                    None => return Ok::<_, collet_types::Error>(None),
                    Some(Work::Finish(collector)) => {
                        let Collector { groups, memory, .. } = *collector;
                        let batches = stream::iter(groups.finish()?.inspect(move |_| _ = &memory));
                        return Ok(Some((batches, (collected, task, own))));
                    }
                    Some(Work::Merge { sources, parts, level }) => {
                        let merged = Collector::at_level(&collected.recipe, true, level, &task)?;
                        own.extend(work_of(merge(merged, &sources, parts).await?)?);
                    }
                }
            }
        };
        stream::try_unfold((self, task, Vec::new()), next).try_flatten().boxed()
    }
}

async fn merge(
    mut into: Collector,
    sources: &[Dealt<Content>],
    parts: Range<usize>,
) -> Result<Collector> {
    let rows = sources.iter().map(Dealt::rows).sum::<usize>() * parts.len() / PARTS;
    if into.level == 1 && !sources.iter().any(Dealt::has_spilled) {
        into.groups.reserve(rows.min(4 * FULL_GROUPS));
    }
    for source in sources {
        for rows in source.read(parts.clone()) {
            into.groups.add(rows?)?;
            into.make_room(0)?;
            take_turns().await;
        }
    }
    Ok(into)
}

fn work_of(collector: Collector) -> Result<Vec<Work>> {
    if collector.dealt.rows() == 0 {
        return Ok(vec![Work::Finish(Box::new(collector))]);
    }
    let level = collector.level + 1;
    Ok(merges(vec![collector.into_dealt()?], level, true))
}

/// Without keys there is one group, and so one merge.
fn merges(sources: Vec<Dealt<Content>>, level: u32, has_keys: bool) -> Vec<Work> {
    let rows: usize = sources.iter().map(Dealt::rows).sum();
    let is_short_of_memory = level > 1 || sources.iter().any(Dealt::has_spilled);
    let count = if is_short_of_memory && has_keys { PARTS } else { rows / MERGED_ROWS };
    let (step, sources): (_, Arc<[_]>) =
        (PARTS / count.next_power_of_two().min(PARTS), sources.into());
    let merge = |first| Work::Merge { sources: sources.clone(), parts: first..first + step, level };
    (0..PARTS).step_by(step).map(merge).collect()
}
