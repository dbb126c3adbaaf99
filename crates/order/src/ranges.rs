//! Divides rows into ranges of a key, which can be sorted apart.

use collet_types::Result;

use crate::words::Words;
use crate::{Key, Ordered, order_groups};

const SAMPLES_PER_RANGE: usize = 32;

/// So many groups, about equal in size unless many rows tie. All rows of one come before all of
/// the next. There is at least one row.
pub fn into_ranges(key: &Key, count: usize) -> Result<Ordered> {
    let words = Words::new(key)?.rough(key.0.len());
    let samples = count * SAMPLES_PER_RANGE;
    let mut sample: Vec<_> = (0..samples).map(|at| words[at * words.len() / samples]).collect();
    sample.sort_unstable();
    let starts: Vec<_> = sample.into_iter().step_by(SAMPLES_PER_RANGE).skip(1).collect();
    let range = |word: &u64| starts.partition_point(|start| start <= word) as u32;
    order_groups(&[], &words.iter().map(range).collect::<Vec<_>>(), count, None)
}
