//! Hashes rows, a column at a time.
//!
//! Invariant: two rows that differ only in one integer, which is not NULL, have different hashes.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::ScalarBuffer;
use collet_packed::{Coded, Numbers, copy, vectorized};
use collet_types::Result;
use foldhash::fast::RandomState;

use crate::column::{KeyColumn, Values};

/// Every bit is well mixed. They hold within one process.
pub type Hashes = ScalarBuffer<u64>;

struct Seeds {
    hasher: RandomState,
    start: u64,
    null: i64,
}

/// Random, so that nobody can choose keys that collide.
static SEEDS: LazyLock<Seeds> = LazyLock::new(|| {
    let hasher = RandomState::default();
    Seeds { start: hasher.hash_one(0), null: hasher.hash_one(1) as i64, hasher }
});

pub fn hash_rows(keys: &[ArrayRef], rows: usize) -> Result<Hashes> {
    hash_with(keys, rows, None)
}

/// `plain` may hold the keys as [`KeyColumn`]s.
pub(crate) fn hash_with(
    keys: &[ArrayRef],
    rows: usize,
    plain: Option<&[KeyColumn]>,
) -> Result<Hashes> {
    let mut hashes = vec![SEEDS.start; rows];
    for (at, key) in keys.iter().enumerate() {
        let words = match (coded_words(key)?, plain) {
            (Some(words), _) => words,
            (None, Some(plain)) => words(&plain[at]),
            (None, None) => words(&KeyColumn::new(key)?),
        };
        let (hashes, words) = (&mut hashes[..], &words[..]);
        vectorized(
            #[inline(always)]
            move || {
                for (hash, word) in hashes.iter_mut().zip(words) {
                    *hash = mix(hash.wrapping_add(*word as u64));
                }
            },
        );
    }
    Ok(hashes.into())
}

/// Each step can be undone.
#[inline(always)]
fn mix(word: u64) -> u64 {
    const ODD: u64 = 0xd6e8_feb8_6659_fd93;
    let word = (word ^ word >> 32).wrapping_mul(ODD);
    let word = (word ^ word >> 32).wrapping_mul(ODD);
    word ^ word >> 32
}

/// For a dictionary that is small and has no NULL row, from the words of its values.
fn coded_words(key: &ArrayRef) -> Result<Option<ScalarBuffer<i64>>> {
    let is_worth = |coded: &Coded| 2 * coded.values.len() <= key.len() && key.null_count() == 0;
    let Some(coded) = Coded::of(key).filter(is_worth) else { return Ok(None) };
    let of_values = Int64Array::new(words(&KeyColumn::new(&coded.values)?), None);
    let of_rows = copy(&(std::sync::Arc::new(of_values) as ArrayRef), &coded.rows())?;
    Ok(Numbers::of(&of_rows).map(|numbers| numbers.words()))
}

/// A word for each row: an integer itself, and otherwise a hash.
fn words(column: &KeyColumn) -> ScalarBuffer<i64> {
    let Seeds { hasher, start, null } = &*SEEDS;
    let mut words: Vec<i64> = match &column.values {
        Values::Words(words) if column.nulls.is_none() => return words.clone(),
        Values::Words(words) => words.to_vec(),
        Values::Wide(values) => values.iter().map(|value| hasher.hash_one(value) as i64).collect(),
        Values::Views(views) => {
            let mut words = vec![0; views.views().len()];
            let (slots, all, start) = (&mut words[..], &views.views()[..], *start);
            vectorized(
                #[inline(always)]
                move || {
                    for (word, view) in slots.iter_mut().zip(all) {
                        *word = mix(*view as u64 ^ start).wrapping_add((view >> 64) as u64) as i64;
                    }
                },
            );
            views.for_each_long(|row, text| words[row] = hasher.hash_one(text) as i64);
            words
        }
    };
    if let Some(nulls) = &column.nulls {
        (!nulls.inner()).set_indices().for_each(|row| words[row] = *null);
    }
    words.into()
}
