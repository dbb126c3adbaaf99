//! The rows of one version of a table: its segments in order, and statistics over all of them.
//!
//! A row has an id for life, and later commits give higher ids. Deleting a row marks its id as
//! dead and leaves it in its segment, which is what lets a table be read as it was.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use collet_definitions::{Partition, Partitioning};
use collet_types::FieldId;
use roaring::RoaringTreemap;

use crate::{Segment, SegmentId, Sketch, Statistics};

pub type RowIds = RoaringTreemap;

pub type Sketches = BTreeMap<FieldId, Arc<Sketch>>;

/// Durable segments that no table holds yet.
#[derive(Clone, Debug, Default)]
pub struct NewSegments {
    pub segments: Vec<NewSegment>,
    pub sketches: Sketches,
    /// What their rows were divided by.
    pub partitioning: Option<Partitioning>,
}

#[derive(Clone, Debug)]
pub struct NewSegment {
    pub segment: Arc<Segment>,
    pub partition: Partition,
}

/// A segment's place in a table. Several tables, or places in one, may share the segment.
#[derive(Clone, Debug)]
pub struct TableSegment {
    pub segment: Arc<Segment>,
    pub partition: Partition,
    /// One for each of its rows.
    pub row_ids: RowIds,
    /// Those of `row_ids` that have been deleted.
    pub dead: RowIds,
}

#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// In order of their first row ids. Some may have no live row.
    pub segments: Vec<Arc<TableSegment>>,
    /// Of live rows.
    pub row_count: u64,
    /// Over all rows, live or dead, of the segments that have a live one.
    pub statistics: Statistics,
    /// How many rows `statistics` describes.
    pub measured_rows: u64,
    pub sketches: Sketches,
}

impl NewSegments {
    pub fn row_count(&self) -> u64 {
        self.segments.iter().map(|new| new.segment.row_count).sum()
    }

    pub fn logical_bytes(&self) -> u64 {
        self.segments.iter().map(|new| new.segment.statistics.logical_bytes()).sum()
    }

    /// Puts the rows of `other` after these.
    pub fn extend(&mut self, other: NewSegments) {
        self.segments.extend(other.segments);
        merge_sketches(&mut self.sketches, &other.sketches);
    }
}

impl TableSegment {
    /// No other segment of the table has the same.
    pub fn first_row_id(&self) -> u64 {
        self.row_ids.min().unwrap_or_default()
    }

    /// The same in every version of the table that has it, whatever rows are dead.
    fn key(&self) -> (u64, SegmentId) {
        (self.first_row_id(), self.segment.id)
    }

    pub fn has_consecutive_ids(&self) -> bool {
        self.row_ids.max() == Some(self.first_row_id() + self.segment.row_count - 1)
    }

    pub fn live_count(&self) -> u64 {
        self.segment.row_count - self.dead.len()
    }

    pub fn live_ids(&self) -> RowIds {
        &self.row_ids - &self.dead
    }
}

impl Contents {
    /// `segments` are in order.
    pub fn new(segments: impl IntoIterator<Item = Arc<TableSegment>>, sketches: Sketches) -> Self {
        let mut contents = Self { sketches, ..Self::default() };
        segments.into_iter().for_each(|placed| contents.push(placed));
        contents
    }

    pub fn live_segments(&self) -> impl Iterator<Item = &Arc<TableSegment>> {
        self.segments.iter().filter(|placed| placed.live_count() > 0)
    }

    /// Its own versions of `chosen`, as far as it has them, and its other segments.
    pub fn split(&self, chosen: &[Arc<TableSegment>]) -> [Vec<Arc<TableSegment>>; 2] {
        let keys: HashSet<_> = chosen.iter().map(|placed| placed.key()).collect();
        self.segments.iter().cloned().partition(|placed| keys.contains(&placed.key())).into()
    }

    /// Returns the fields whose sketches changed.
    pub fn append(&mut self, new: &NewSegments, row_id: u64) -> Vec<FieldId> {
        self.append_except(new, &[], row_id)
    }

    /// `dead`, unless it is empty, has for each segment the rows that come deleted, counted from 0.
    pub(crate) fn append_except(
        &mut self,
        new: &NewSegments,
        dead: &[RowIds],
        mut row_id: u64,
    ) -> Vec<FieldId> {
        for (index, NewSegment { segment, partition }) in new.segments.iter().cloned().enumerate() {
            let dead = dead.get(index).into_iter().flatten().map(|at| row_id + at).collect();
            let mut row_ids = RowIds::new();
            row_id += row_ids.insert_range(row_id..row_id + segment.row_count);
            self.push(Arc::new(TableSegment { segment, partition, row_ids, dead }));
        }
        merge_sketches(&mut self.sketches, &new.sketches)
    }

    /// Marks the rows that `pick` gives for each segment, which must be live. Returns the ids, and
    /// the segments that changed.
    pub(crate) fn delete(
        &mut self,
        pick: impl Fn(&TableSegment) -> RowIds,
    ) -> (RowIds, Vec<Arc<TableSegment>>) {
        let (mut deleted, mut changed) = (RowIds::new(), Vec::new());
        for placed in self.segments.iter_mut().filter(|placed| placed.live_count() > 0) {
            let ids = pick(placed);
            if !ids.is_empty() {
                Arc::make_mut(placed).dead |= &ids;
                changed.push(placed.clone());
                deleted |= ids;
            }
        }
        self.row_count -= deleted.len();
        if changed.iter().any(|placed| placed.live_count() == 0) {
            let Self { segments, sketches, .. } = std::mem::take(self);
            *self = Self::new(segments, sketches);
        }
        (deleted, changed)
    }

    fn push(&mut self, placed: Arc<TableSegment>) {
        if placed.live_count() > 0 {
            self.row_count += placed.live_count();
            self.measured_rows += placed.segment.row_count;
            self.statistics.add(&placed.segment);
        }
        self.segments.push(placed);
    }
}

fn merge_sketches(into: &mut Sketches, added: &Sketches) -> Vec<FieldId> {
    let merge = |(id, added): (&FieldId, &Arc<Sketch>)| {
        let merged = match into.get(id) {
            Some(sketch) => Arc::new(sketch.union(added)?),
            None => added.clone(),
        };
        into.insert(*id, merged);
        Some(*id)
    };
    added.iter().filter_map(merge).collect()
}
