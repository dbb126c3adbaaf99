//! Files of groups of rows, which a footer counts and a library decodes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use collet_types::{Error, Result};

use crate::{BatchConverter, Part};

const BATCH_ROWS: u64 = 8192;
pub const BATCH_BYTES: u64 = 16 << 20;

/// A file with fewer rows for each thread is not worth the small segments.
const MIN_PART_ROWS: u64 = 100_000;

pub fn batch_rows(row_bytes: u64) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS) as usize
}

pub fn total_rows(groups: &[usize], rows: impl Fn(usize) -> u64) -> u64 {
    groups.iter().map(|&group| rows(group)).fold(0, u64::saturating_add)
}

/// Deals out groups that hold `rows` rows in all.
pub fn runs(groups: &[usize], rows: u64, threads: usize) -> impl Iterator<Item = &[usize]> {
    let parts = threads.min((rows / MIN_PART_ROWS) as usize).max(1);
    groups.chunks(groups.len().div_ceil(parts).max(1))
}

/// The libraries trust some of the lengths in a file, and panic on wrong ones.
pub fn guarded<T>(damaged: fn(&str) -> Error, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).map_err(|_| damaged("a part of it cannot be decoded"))?
}

pub struct CountedBatches<I> {
    pub batches: I,
    pub converter: BatchConverter,
    /// How many of the rows that the footer promises are still to come.
    pub missing: i128,
    pub damaged: fn(&str) -> Error,
}

impl<I: Iterator<Item = Result<RecordBatch>> + Send> Part for CountedBatches<I> {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match guarded(self.damaged, || self.batches.next().transpose())? {
            Some(batch) => {
                self.missing -= batch.num_rows() as i128;
                self.converter.convert(&batch).map(Some)
            }
            None if self.missing == 0 => Ok(None),
            None => Err((self.damaged)("its data and its footer count different rows")),
        }
    }
}
