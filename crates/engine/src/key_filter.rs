//! A summary of the keys that a join holds, with which scans below it drop rows that cannot match.
//!
//! Invariant: a filter may let a row through in vain, and never drops one that has a match.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use collet_eval::Selection;
use collet_keys::{IntegerSet, hash_rows, integer_range};
use collet_packed::{Coded, Subset, bits_where, compress, copy, dictionary, true_rows};
use collet_plan::ColumnId;
use collet_types::{Result, Value};
use futures::StreamExt;

use crate::BatchStream;
use crate::lower::Relation;
use crate::operator::{BATCH_ROWS, Operator, Run, batch_of, operator, partition_count};

/// Below one row in this many, picking the selected keys costs less than looking up every key's bit.
const SPARSE: usize = 4;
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
    Exact(Arc<IntegerSet>),
    Bloom { words: Vec<u64>, range: Option<(i64, i64)> },
}

/// The rows of each column that are not NULL.
pub(crate) fn without_nulls(columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let valid = |column: &ArrayRef| match column.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Subset::new(nulls.inner().clone()).apply(column),
        None => Ok(column.clone()),
    };
    columns.iter().map(valid).collect()
}

impl KeyFilter {
    fn new(keys: &[ArrayRef]) -> Result<Option<KeyFilter>> {
        let keys = without_nulls(keys)?;
        let count: usize = keys.iter().map(|keys| keys.len()).sum();
        if count == 0 {
            return Ok(Some(KeyFilter::Empty));
        }
        if let Some(set) = IntegerSet::of(&keys) {
            return Ok(Some(KeyFilter::Exact(Arc::new(set))));
        }
        if count > MAX_BLOOM_KEYS {
            return Ok(None);
        }
        let mut words = vec![0; (count * BLOOM_BITS_PER_KEY / 64).next_power_of_two()];
        for keys in &keys {
            for hash in &hash_rows(std::slice::from_ref(keys), keys.len())? {
                let (word, bits) = bloom_bits(*hash, words.len());
                words[word] |= bits;
            }
        }
        Ok(Some(KeyFilter::Bloom { words, range: integer_range(&keys) }))
    }

    /// Whether no value in this range, if one is known, can match.
    pub(crate) fn excludes(&self, range: Option<&(Value, Value)>) -> bool {
        let integer = |value: &Value| match value {
            Value::Int64(number) => Some(*number),
            Value::Date(date) => Some(date.0.into()),
            Value::DateTime(time) => Some(time.0),
            Value::Timestamp(time) => Some(time.0),
            _ => None,
        };
        match (self, range.and_then(|(low, high)| integer(low).zip(integer(high)))) {
            (KeyFilter::Empty, _) => true,
            (KeyFilter::Exact(set), Some((low, high))) => !set.meets(low, high),
            (KeyFilter::Bloom { range: Some((least, most)), .. }, Some((low, high))) => {
                high < *least || low > *most
            }
            _ => false,
        }
    }

    /// Drops NULLs too. The column may be packed.
    pub(crate) fn narrow(&self, column: &ArrayRef, selection: &Selection) -> Result<Selection> {
        let (count, coded) = (selection.count(), Coded::of(column));
        let is_cheap = matches!(self, KeyFilter::Exact(_))
            || coded.is_some_and(|coded| coded.values.len() < count);
        if count == column.len() {
            return Ok(Selection::Mask(self.test(column)?));
        }
        if let Selection::Mask(mask) = selection
            && is_cheap
            && count * SPARSE > column.len()
        {
            return Ok(Selection::Mask(mask & &self.test(column)?));
        }
        let rows = selection.to_rows();
        Ok(Selection::Rows(compress(rows.values(), &self.test(&copy(column, &rows)?)?).into()))
    }

    fn test(&self, column: &ArrayRef) -> Result<BooleanBuffer> {
        if let Some(coded) = Coded::of(column).filter(|coded| coded.values.len() < column.len()) {
            let passed: ArrayRef = Arc::new(BooleanArray::new(self.test(&coded.values)?, None));
            return Ok(true_rows(dictionary(coded.codes, &passed)?.as_boolean()));
        }
        let words = match self {
            KeyFilter::Empty => return Ok(BooleanBuffer::new_unset(column.len())),
            KeyFilter::Exact(set) => return Ok(set.contains(column)),
            KeyFilter::Bloom { words, .. } => &words[..],
        };
        let mut passed = BooleanBufferBuilder::new(column.len());
        for start in (0..column.len()).step_by(BATCH_ROWS) {
            let keys = column.slice(start, BATCH_ROWS.min(column.len() - start));
            let hashes = hash_rows(std::slice::from_ref(&keys), keys.len())?;
            passed.append_buffer(&bits_where(&hashes, move |hash| {
                let (word, bits) = bloom_bits(hash, words.len());
                words[word] & bits == bits
            }));
        }
        let passed = passed.finish();
        Ok(column.nulls().map_or_else(|| passed.clone(), |nulls| &passed & nulls.inner()))
    }
}

/// Three bits in one of `words` words, a power of two, so that a test reads memory once.
#[inline(always)]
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
                selection = filter.narrow(batch.column(*position), &selection)?;
            }
        }
        let rows = selection.count();
        if rows == batch.num_rows() {
            return Ok(batch.clone());
        }
        let kept = Subset::new(selection.into_mask(batch.num_rows()));
        let columns = batch.columns().iter().map(|column| kept.apply(column));
        batch_of(batch.schema_ref(), columns.collect::<Result<_>>()?, rows)
    }
}

impl Operator for ApplyFilters {
    fn name(&self) -> &'static str {
        "KeyFilter"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        run.packed_input().map(move |batch| self.apply(&batch?)).boxed()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Int64Array, StringViewArray};
    use collet_packed::pack;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn filters_keep_every_match_and_drop_most_other_rows() {
        type Encoding = fn(&[Option<i64>]) -> ArrayRef;
        let encodings: [Encoding; 7] = [
            |keys| Arc::new(Int64Array::from_iter(keys.iter().map(|key| Some((*key)? * 23)))),
            |keys| Arc::new(Int64Array::from_iter(keys.iter().map(|key| Some((*key)? - 100)))),
            |keys| Arc::new(Int64Array::from_iter(keys.iter().map(|key| Some((*key)? * 999)))),
            |keys| Arc::new(Int64Array::from_iter(keys.iter().map(|key| Some((*key)? << 50)))),
            |keys| {
                let near_ends = |key: i64| (i64::MAX - 300).wrapping_add(key);
                Arc::new(Int64Array::from_iter(keys.iter().map(|key| key.map(near_ends))))
            },
            |keys| Arc::new(Date32Array::from_iter(keys.iter().map(|key| Some((*key)? as i32)))),
            |keys| {
                let text = |key| format!("a key with the number {key}");
                Arc::new(StringViewArray::from_iter(keys.iter().map(|key| key.map(text))))
            },
        ];
        let mut random = StdRng::seed_from_u64(1);
        for encode in encodings.iter().cycle().take(210) {
            let mut keys = |rows: usize, range: i64| -> Vec<_> {
                let rows = random.random_range(0..rows);
                let key = |_| random.random_bool(0.9).then(|| random.random_range(0..range));
                (0..rows).map(key).collect()
            };
            let (held, mut tested) = (keys(60, 300), keys(2000, 600));
            if random.random_bool(0.5) {
                tested.sort_unstable();
            }
            let filter = KeyFilter::new(&[pack(&encode(&held)).unwrap()]).unwrap().unwrap();
            let (column, share) = (pack(&encode(&tested)).unwrap(), random.random_range(0.0..1.3));
            let mask =
                BooleanBuffer::collect_bool(tested.len(), |_| random.random::<f64>() < share);
            let passed = filter.narrow(&column, &Selection::Mask(mask.clone())).unwrap();
            let mut in_vain = 0;
            for (row, has_passed) in passed.into_mask(tested.len()).iter().enumerate() {
                let is_open = mask.value(row) && tested[row].is_some();
                let has_match = is_open && held.contains(&tested[row]);
                assert!(has_match <= has_passed && has_passed <= is_open);
                in_vain += usize::from(has_passed && !has_match);
            }
            let is_exact = matches!(filter, KeyFilter::Exact(_));
            assert!(in_vain <= if is_exact { 0 } else { 10 + tested.len() / 10 });
        }
    }

    #[test]
    fn ranges_without_a_key_are_excluded() {
        let days: ArrayRef = Arc::new(Date32Array::from(vec![Some(-5), None, Some(64)]));
        let filter = KeyFilter::new(&[days]).unwrap().unwrap();
        let day = |day| Value::Date(collet_types::Date(day));
        let ranges = [(-9, -6), (-9, -5), (-4, 63), (64, 64), (65, 900), (-900, 900)];
        assert_eq!(
            ranges.map(|(low, high)| filter.excludes(Some(&(day(low), day(high))))),
            [true, false, true, false, true, false]
        );
    }
}
