//! A set of integers, dates or times as a bit for each value in their range.
//!
//! Members are numbered by their rank, which is read off the bits. So even sparse keys are found
//! within the processor's cache, and without hashing.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use collet_packed::{Numbers, bits_at, bits_where, map, vectorized, with_units};

use crate::MISSING;

/// A range is worth its bits up to this size if it has more than a few keys, and beyond it at this
/// many for each key.
const SMALL_BITS: u64 = 1 << 24;
const SMALL_BITS_PER_KEY: u64 = 1 << 17;
const BITS_PER_KEY: u64 = 256;
const MAX_BITS: u64 = 1 << 31;

pub struct IntegerSet {
    least: i64,
    /// How many values lie in the range. The bit after theirs is unset, and stands for all others.
    width: u32,
    words: Vec<u32>,
    /// How many members lie before each word.
    ranks: Vec<u32>,
    count: u32,
}

fn integers(column: &dyn Array) -> Option<Numbers> {
    Numbers::of(column).filter(|numbers| numbers.scale.is_none())
}

/// The least and the greatest value of columns that have no NULL, if they are integers.
pub fn integer_range(columns: &[ArrayRef]) -> Option<(i64, i64)> {
    let mut range = None;
    for column in columns.iter().filter(|column| !column.is_empty()) {
        let (low, high) = integers(column)?.bounds()?;
        let (least, most) = range.unwrap_or((low, high));
        range = Some((low.min(least), high.max(most)));
    }
    range
}

/// Evaluates `$body` with `$values` as the column's slots, and `$bit` as what gives the bit of one.
macro_rules! with_bits {
    ($set:expr, $column:expr, |$values:ident, $bit:ident| $body:expr) => {{
        let (least, width) = ($set.least, $set.width);
        let is_narrow = [least, $set.most()].iter().all(|end| i32::try_from(*end).is_ok());
        let numbers = integers($column).expect("a set is given columns of its own type");
        match &numbers.units {
            collet_packed::Units::I32(values) if is_narrow => {
                let $bit = move |value: i32| width.min(value.wrapping_sub(least as i32) as u32);
                let $values = &values[..];
                $body
            }
            units => with_units!(units, $values => {
                let $bit = move |value| wide_bit(value, least, width);
                $body
            }),
        }
    }};
}

#[inline(always)]
fn wide_bit(value: impl Into<i64>, least: i64, width: u32) -> u32 {
    u64::from(width).min(value.into().wrapping_sub(least) as u64) as u32
}

/// The entry of `words` or `ranks` for a bit from `with_bits`.
#[inline(always)]
#[allow(unsafe_code, reason = "a check would keep the loops from being vectorized")]
fn entry(entries: &[u32], bit: u32) -> u32 {
    debug_assert!(((bit / 32) as usize) < entries.len());
    // SAFETY: no bit is beyond the width, for which there is an entry.
    unsafe { *entries.get_unchecked((bit / 32) as usize) }
}

impl IntegerSet {
    /// Of columns that have no NULL. `None` unless they are integers that lie close enough.
    pub fn of(columns: &[ArrayRef]) -> Option<Self> {
        let (least, most) = integer_range(columns)?;
        let rows: u64 = columns.iter().map(|column| column.len() as u64).sum();
        let limit = (rows * SMALL_BITS_PER_KEY).min(SMALL_BITS).max(rows * BITS_PER_KEY);
        if most.abs_diff(least) >= limit.min(MAX_BITS) {
            return None;
        }
        let width = most.abs_diff(least) as u32 + 1;
        let mut set = Self { least, width, words: Vec::new(), ranks: Vec::new(), count: 0 };
        let mut words = vec![0u32; width as usize / 32 + 1];
        for column in columns.iter().filter(|column| !column.is_empty()) {
            with_bits!(set, column, |values, bit| for value in values {
                words[(bit(*value) / 32) as usize] |= 1 << (bit(*value) % 32);
            });
        }
        let mut ranks = vec![0; words.len()];
        set.count = vectorized(
            #[inline(always)]
            || {
                let mut count = 0;
                for (rank, word) in ranks.iter_mut().zip(&words) {
                    *rank = count;
                    count += word.count_ones();
                }
                count
            },
        );
        Some(Self { words, ranks, ..set })
    }

    pub fn count(&self) -> usize {
        self.count as usize
    }

    pub fn bytes(&self) -> usize {
        8 * self.words.len()
    }

    fn most(&self) -> i64 {
        self.least + i64::from(self.width - 1)
    }

    /// Whether some member lies from `low` to `high`.
    pub fn meets(&self, low: i64, high: i64) -> bool {
        let members_below = |value: i128| {
            let bit = (value - i128::from(self.least)).clamp(0, self.width.into()) as u32;
            rank(&self.words, &self.ranks, bit)
        };
        members_below(low.into()) < members_below(i128::from(high) + 1)
    }

    /// A bit for each row that is a member, and so not NULL.
    pub fn contains(&self, column: &ArrayRef) -> BooleanBuffer {
        let (words, width) = (&self.words[..], self.width);
        let found = with_bits!(self, column, |values, bit| match self.count == width {
            true => bits_where(values, move |value| bit(value) < width),
            false => bits_at(values, words, bit),
        });
        match column.nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        }
    }

    /// The rank of each row among the members, or [`MISSING`].
    pub fn find(&self, column: &ArrayRef) -> Vec<u32> {
        let (words, ranks, width) = (&self.words[..], &self.ranks[..], self.width);
        let or_missing =
            |is_found: bool, rank: u32| std::hint::select_unpredictable(is_found, rank, MISSING);
        let mut found = with_bits!(self, column, |values, bit| match self.count == width {
            true => map(values, move |value| or_missing(bit(value) < width, bit(value))),
            false => map(values, move |value| {
                or_missing(is_set(words, bit(value)), rank(words, ranks, bit(value)))
            }),
        });
        if let Some(nulls) = column.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| found[row] = MISSING);
        }
        found
    }
}

#[inline(always)]
fn is_set(words: &[u32], bit: u32) -> bool {
    entry(words, bit) >> (bit % 32) & 1 == 1
}

#[inline(always)]
fn rank(words: &[u32], ranks: &[u32], bit: u32) -> u32 {
    entry(ranks, bit) + (entry(words, bit) & ((1 << (bit % 32)) - 1)).count_ones()
}
