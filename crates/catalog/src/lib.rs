//! Datasets, tables, versions and jobs, in transactions.
//!
//! A [`Transaction`] reads a pinned commit from memory and logs its own changes. Committing
//! replays that log on the newest state, writes the outcome to the database in one step, and only
//! then shows it to others.
//!
//! Invariant: this crate knows what segments there are, and nothing of how their rows are encoded.

mod catalog;
mod change;
mod contents;
mod database;
mod draft;
mod edit;
mod errors;
mod evolution;
mod history;
mod job;
mod object;
mod rows;
mod seal;
mod segment;
mod sketch;
mod transaction;

pub use catalog::{Catalog, Pin};
pub use contents::{Contents, NewSegment, NewSegments, RowIds, Sketches, TableSegment};
pub use evolution::{all_fields, children, with_field_ids};
pub use job::{JobFilter, JobRecord, JobState};
pub use object::{CommitId, Dataset, IfExists, Routine, Table};
pub use segment::{
    Extent, FieldStatistics, RowOrder, Segment, SegmentFile, SegmentId, Statistics, widen_bound,
};
pub use sketch::Sketch;
pub use transaction::{Savepoint, Transaction};
