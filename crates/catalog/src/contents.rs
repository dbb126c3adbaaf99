//! The rows of one version of a table: its segments in order, and statistics over all of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use collet_types::FieldId;
use serde::{Deserialize, Serialize};

use crate::{CommitId, Segment, Sketch, Statistics};

pub type Sketches = BTreeMap<FieldId, Arc<Sketch>>;

/// Durable segments that no table holds yet.
#[derive(Clone, Debug, Default)]
pub struct NewSegments {
    pub segments: Vec<Arc<Segment>>,
    pub sketches: Sketches,
}

/// A segment's place in a table.
#[derive(Debug, Serialize, Deserialize)]
pub struct TableSegment {
    pub segment: Arc<Segment>,
    /// Its rows have consecutive ids.
    pub first_row_id: i64,
    /// The commits that inserted its rows, in order, each with how many.
    pub insertions: Vec<(CommitId, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub segments: Vec<Arc<TableSegment>>,
    pub row_count: u64,
    pub statistics: Statistics,
    pub sketches: Sketches,
}

impl NewSegments {
    pub fn row_count(&self) -> u64 {
        self.segments.iter().map(|segment| segment.row_count).sum()
    }

    pub fn logical_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.statistics.logical_bytes()).sum()
    }

    /// Puts the rows of `other` after these.
    pub fn extend(&mut self, other: NewSegments) {
        self.segments.extend(other.segments);
        merge_sketches(&mut self.sketches, &other.sketches);
    }
}

impl Contents {
    /// Returns the fields whose sketches changed.
    pub fn append(&mut self, new: &NewSegments, mut row_id: i64, commit: CommitId) -> Vec<FieldId> {
        for segment in &new.segments {
            let insertions = vec![(commit, segment.row_count)];
            self.push(TableSegment { segment: segment.clone(), first_row_id: row_id, insertions });
            row_id += segment.row_count as i64;
        }
        merge_sketches(&mut self.sketches, &new.sketches)
    }

    pub(crate) fn push(&mut self, placed: TableSegment) {
        self.row_count += placed.segment.row_count;
        self.statistics.add(&placed.segment);
        self.segments.push(Arc::new(placed));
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
