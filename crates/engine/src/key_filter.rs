//! A summary of the keys that a join holds, with which scans below it drop rows that cannot match.
//!
//! Invariant: a filter may let a row through in vain, and never drops one that has a match.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, max, min};
use arrow::datatypes::Int64Type;
use collet_eval::Selection;
use collet_plan::ColumnId;
use collet_types::{Result, Value};
use datafusion_common::hash_utils::{RandomState, create_hashes};
use futures::StreamExt;

use crate::BatchStream;
use crate::error::IntoOurs;
use crate::lower::Relation;
use crate::operator::{Operator, Run, operator, partition_count};

/// A bit for each integer in the keys' range is exact. It is used up to this size, or at this many
/// bits for each key.
const EXACT_BITS: u64 = 1 << 24;
const EXACT_BITS_PER_KEY: u64 = 64;
const BLOOM_BITS_PER_KEY: usize = 16;
/// A larger Bloom filter misses the cache as often as the join's own table does.
const MAX_BLOOM_KEYS: usize = 1 << 22;
/// A filter that has passed more than this share of this many rows is not worth its time.
const USELESS_PASS_RATE: f64 = 0.9;
const TRIAL_ROWS: usize = 1 << 16;

/// Where a join will put its filter. A scan that finds it empty reads every row.
#[derive(Clone)]
pub(crate) struct KeyFilterSlot {
    nulls_match: bool,
    filter: Arc<OnceLock<KeyFilter>>,
}

impl KeyFilterSlot {
    pub(crate) fn new(nulls_match: bool) -> Self {
        Self { nulls_match, filter: Arc::default() }
    }

    pub(crate) fn fill(&self, keys: &[ArrayRef]) -> Result<()> {
        let has_reader = Arc::strong_count(&self.filter) > 1;
        let null_matches = self.nulls_match && keys.iter().any(|keys| keys.null_count() > 0);
        if has_reader
            && !null_matches
            && let Some(filter) = KeyFilter::new(keys)?
        {
            self.filter.get_or_init(|| filter);
        }
        Ok(())
    }

    pub(crate) fn get(&self) -> Option<&KeyFilter> {
        self.filter.get()
    }
}

pub(crate) enum KeyFilter {
    Empty,
    Exact { least: i64, most: i64, words: Vec<u64> },
    Bloom { words: Vec<u64> },
}

impl KeyFilter {
    fn new(keys: &[ArrayRef]) -> Result<Option<KeyFilter>> {
        let count: usize = keys.iter().map(|keys| keys.len() - keys.null_count()).sum();
        if count == 0 {
            return Ok(Some(KeyFilter::Empty));
        }
        if let Some(exact) = KeyFilter::exact(keys, count as u64) {
            return Ok(Some(exact));
        }
        if count > MAX_BLOOM_KEYS {
            return Ok(None);
        }
        let mut words = vec![0; (count * BLOOM_BITS_PER_KEY / 64).next_power_of_two()];
        for keys in keys {
            for hash in hashes(keys)? {
                let (word, bits) = bloom_bits(hash, words.len());
                words[word] |= bits;
            }
        }
        Ok(Some(KeyFilter::Bloom { words }))
    }

    fn exact(keys: &[ArrayRef], count: u64) -> Option<KeyFilter> {
        let keys: Vec<_> =
            keys.iter().map(|keys| keys.as_primitive_opt::<Int64Type>()).collect::<Option<_>>()?;
        let least = keys.iter().filter_map(|keys| min(keys)).min()?;
        let most = keys.iter().filter_map(|keys| max(keys)).max()?;
        if most.abs_diff(least) > EXACT_BITS.max(count * EXACT_BITS_PER_KEY) {
            return None;
        }
        // The last word stays empty, and stands for every value outside the range.
        let mut words = vec![0; most.abs_diff(least) as usize / 64 + 2];
        for key in keys.iter().flat_map(|keys| keys.iter().flatten()) {
            let bit = key.abs_diff(least);
            words[bit as usize / 64] |= 1 << (bit % 64);
        }
        Some(KeyFilter::Exact { least, most, words })
    }

    /// Whether no value in this range, if one is known, can match.
    pub(crate) fn excludes(&self, range: Option<&(Value, Value)>) -> bool {
        match (self, range) {
            (KeyFilter::Empty, _) => true,
            (
                KeyFilter::Exact { least, most, .. },
                Some((Value::Int64(low), Value::Int64(high))),
            ) => high < least || low > most,
            _ => false,
        }
    }

    pub(crate) fn narrow(&self, column: &ArrayRef, selection: &Selection) -> Result<Selection> {
        Ok(match self {
            KeyFilter::Empty => selection.retain(|_| false),
            KeyFilter::Exact { least, words, .. } => {
                let (values, words, least): (&[i64], &[u64], i64) =
                    (column.as_primitive::<Int64Type>().values(), words, *least);
                let last = words.len() as u64 - 1;
                selection.retain(|row| {
                    let bit = values[row].wrapping_sub(least) as u64;
                    words[(bit / 64).min(last) as usize] >> (bit % 64) & 1 == 1
                })
            }
            KeyFilter::Bloom { words } => {
                let hashes = hashes(column)?;
                selection.retain(|row| {
                    let (word, bits) = bloom_bits(hashes[row], words.len());
                    words[word] & bits == bits
                })
            }
        })
    }
}

fn hashes(keys: &ArrayRef) -> Result<Vec<u64>> {
    let mut hashes = vec![0; keys.len()];
    create_hashes([keys], &RandomState::default(), &mut hashes).ours()?;
    Ok(hashes)
}

/// Three bits in one of `words` words, a power of two, so that a test reads memory once.
fn bloom_bits(hash: u64, words: usize) -> (usize, u64) {
    let bit = |shift: u32| 1 << (hash >> shift & 63);
    (hash as usize & (words - 1), bit(40) | bit(46) | bit(52))
}

/// How many rows a filter has let through in one scan.
#[derive(Default)]
pub(crate) struct PassRate {
    seen: AtomicUsize,
    passed: AtomicUsize,
}

impl PassRate {
    pub(crate) fn record(&self, seen: usize, passed: usize) {
        self.seen.fetch_add(seen, Relaxed);
        self.passed.fetch_add(passed, Relaxed);
    }

    /// Zero before the first row, so that a new filter gets its trial.
    pub(crate) fn rate(&self) -> f64 {
        self.passed.load(Relaxed) as f64 / self.seen.load(Relaxed).max(1) as f64
    }

    pub(crate) fn is_useless(&self) -> bool {
        self.seen.load(Relaxed) >= TRIAL_ROWS && self.rate() > USELESS_PASS_RATE
    }
}

/// Applies filters to every row of `groups`, the output of an aggregate whose input they thinned.
/// A scan may drop only some rows of a group, and no expression may see, and fail on, such a total.
pub(crate) fn drop_thinned_groups(
    groups: Relation,
    filters: &[(ColumnId, KeyFilterSlot)],
) -> Relation {
    let located =
        |(id, slot): &(ColumnId, KeyFilterSlot)| Some((groups.position(*id).ok()?, slot.clone()));
    let filters: Vec<_> = filters.iter().filter_map(located).collect();
    if filters.is_empty() {
        return groups;
    }
    let (schema, partitions) = (groups.exec.schema(), partition_count(&groups.exec));
    Relation {
        exec: operator(ApplyFilters(filters), vec![groups.exec], schema, partitions),
        ..groups
    }
}

struct ApplyFilters(Vec<(usize, KeyFilterSlot)>);

impl ApplyFilters {
    fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut selection = Selection::All(batch.num_rows());
        for (position, slot) in &self.0 {
            if let Some(filter) = slot.get() {
                let keys = batch.column(*position);
                selection = filter.narrow(keys, &selection)?;
                if let Some(nulls) = keys.nulls() {
                    selection = selection.retain(|row| nulls.is_valid(row));
                }
            }
        }
        Ok(filter_record_batch(
            batch,
            &BooleanArray::new(selection.into_mask(batch.num_rows()), None),
        )?)
    }
}

impl Operator for ApplyFilters {
    fn name(&self) -> &'static str {
        "KeyFilter"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        run.input().map(move |batch| self.apply(&batch?)).boxed()
    }
}
