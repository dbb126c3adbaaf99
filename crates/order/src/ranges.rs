//! Divides rows into ranges of a key, which can be sorted apart.

use collet_types::Result;

use crate::words::Words;
use crate::{Key, Ordered, order_groups};

const SAMPLES_PER_RANGE: usize = 32;
const SEARCHED_ROWS: usize = 256;

/// So many groups, about equal in size unless many rows tie. All rows of one come before all of
/// the next. There is at least one row.
pub fn into_ranges(key: &Key, count: usize) -> Result<Ordered> {
    let words = Words::new(key)?.rough(key.0.len());
    let samples = count * SAMPLES_PER_RANGE;
    let mut sample: Vec<_> = (0..samples).map(|at| words[at * words.len() / samples]).collect();
    sample.sort_unstable();
    let mut starts: Vec<_> = sample.into_iter().step_by(SAMPLES_PER_RANGE).collect();
    starts.resize(count.next_power_of_two(), u64::MAX);
    let mut ranges = vec![0; words.len()];
    // A binary search for many rows at once, so that no step waits for the one before.
    for (ranges, words) in ranges.chunks_mut(SEARCHED_ROWS).zip(words.chunks(SEARCHED_ROWS)) {
        for step in (0..starts.len().ilog2()).rev().map(|bit| 1u32 << bit) {
            for (range, word) in ranges.iter_mut().zip(words) {
                *range += step * u32::from(starts[(*range + step) as usize] < *word);
            }
        }
    }
    order_groups(&[], &ranges, count, None)
}
