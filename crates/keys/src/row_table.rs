//! Finds rows by their keys, among columns that it is given whole. Many threads may fill it at once.
//!
//! A key's number is that of one of its rows, so keys are not copied, and distinct ones need no
//! further step to their row.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use collet_packed::{Coded, bits_where, set_rows};
use collet_types::Result;

use crate::column::{KeyColumn, Values};
use crate::hash::{hash_rows, hash_with};
use crate::{MISSING, integer_range};

const EMPTY: u64 = u64::MAX;
/// Up to this many slots, it is worth keeping most of them empty.
const CACHED_SLOTS: usize = 1 << 15;

pub struct RowTable {
    keys: Vec<ArrayRef>,
    columns: Vec<KeyColumn>,
    /// A tag's low bits above a row's number, found by the top bits of its hash and then in order.
    slots: Vec<AtomicU64>,
    row_bits: u32,
    /// That of a single integer key, if it is narrow enough to be the tag. Then keys need not be
    /// compared. Otherwise the hash is the tag.
    range: Option<RangeInclusive<i64>>,
}

impl RowTable {
    /// For at least one column, of fewer than [`MISSING`] rows. None is found until it is inserted.
    pub fn new(keys: Vec<ArrayRef>) -> Result<Self> {
        let rows = keys[0].len() + 1;
        let slots = (rows * 3 / 2).max(CACHED_SLOTS.min(8 * rows)).next_power_of_two();
        let (row_bits, is_single) =
            (rows.ilog2() + 1, keys.len() == 1 && keys[0].null_count() == 0);
        let range = is_single.then(|| integer_range(&keys)).flatten();
        let range = range.filter(|(least, most)| most.abs_diff(*least).leading_zeros() >= row_bits);
        Ok(Self {
            columns: keys.iter().map(KeyColumn::new).collect::<Result<_>>()?,
            slots: (0..slots).map(|_| AtomicU64::new(EMPTY)).collect(),
            row_bits,
            range: range.map(|(least, most)| least..=most),
            keys,
        })
    }

    /// The keys themselves, if they are the tags.
    fn own_tags(&self, columns: &[KeyColumn]) -> Option<ScalarBuffer<u64>> {
        match (&self.range, &columns[0].values) {
            (Some(_), Values::Words(words)) => Some(words.inner().clone().into()),
            _ => None,
        }
    }

    #[inline(always)]
    fn has_tag(&self, entry: u64, tag: u64) -> bool {
        (entry ^ tag << self.row_bits) >> self.row_bits == 0
    }

    #[inline(always)]
    fn row_of(&self, entry: u64) -> u32 {
        let row = entry & ((1 << self.row_bits) - 1);
        std::hint::select_unpredictable(entry == EMPTY, MISSING, row as u32)
    }

    /// Without the text of its keys.
    pub fn bytes(&self) -> usize {
        8 * self.slots.len() + 16 * self.keys.len() * self.keys[0].len()
    }

    /// The slot so many steps after the first for a hash.
    #[inline(always)]
    fn slot(&self, hash: u64, steps: usize) -> &AtomicU64 {
        let first = (hash >> (u64::BITS - self.slots.len().trailing_zeros())) as usize;
        &self.slots[(first + steps) & (self.slots.len() - 1)]
    }

    /// The number of each row's key. Those that are NULL in `wanted`, which has a bit for every row
    /// of the table, are left out as [`MISSING`].
    pub fn insert(&self, rows: Range<usize>, wanted: Option<&NullBuffer>) -> Result<Vec<u32>> {
        let keys: Vec<_> = self.keys.iter().map(|key| key.slice(rows.start, rows.len())).collect();
        let hashes = hash_rows(&keys, rows.len())?;
        let (mut numbers, tags) = (Vec::with_capacity(rows.len()), self.own_tags(&self.columns));
        for hashes in hashes.chunks(256) {
            // Reads of memory overlap here, as they cannot between atomic writes.
            let touch = |any, hash: &u64| any | self.slot(*hash, 0).load(Relaxed);
            std::hint::black_box(hashes.iter().fold(0, touch));
            for hash in hashes {
                let row = rows.start + numbers.len();
                let is_wanted = wanted.is_none_or(|wanted| wanted.is_valid(row));
                let tag = tags.as_ref().map_or(*hash, |tags| tags[row]);
                numbers.push(if is_wanted { self.insert_one(row, *hash, tag) } else { MISSING });
            }
        }
        Ok(numbers)
    }

    #[inline(always)]
    fn insert_one(&self, row: usize, hash: u64, tag: u64) -> u32 {
        let mut steps = 0;
        loop {
            let slot = self.slot(hash, steps);
            let mut entry = slot.load(Relaxed);
            if entry == EMPTY {
                match slot.compare_exchange(
                    EMPTY,
                    tag << self.row_bits | row as u64,
                    Relaxed,
                    Relaxed,
                ) {
                    Ok(_) => return row as u32,
                    Err(taken) => entry = taken,
                }
            }
            if self.is_entry_of(entry, tag, &self.columns, row) {
                return self.row_of(entry);
            }
            steps += 1;
        }
    }

    #[inline(always)]
    fn is_entry_of(&self, entry: u64, tag: u64, columns: &[KeyColumn], row: usize) -> bool {
        let (mut both, at) = (self.columns.iter().zip(columns), self.row_of(entry) as usize);
        self.has_tag(entry, tag)
            && (self.range.is_some() || both.all(|(ours, theirs)| ours.equals(at, theirs, row)))
    }

    /// The number of each row's key, or [`MISSING`].
    pub fn find(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        if let [key] = keys
            && let Some(coded) = Coded::of(key).filter(|it| 2 * it.values.len() <= key.len())
        {
            return self.find_coded(&coded);
        }
        let columns: Vec<_> = keys.iter().map(KeyColumn::new).collect::<Result<_>>()?;
        let hashes = hash_with(keys, keys[0].len(), Some(&columns))?;
        let tags = self.own_tags(&columns).unwrap_or_else(|| hashes.clone());
        let mut numbers = self.find_tags(&hashes, &tags);
        if let Some(range) = &self.range {
            let is_within = bits_where(&tags, |key| range.contains(&(key as i64)));
            let valid = columns[0].nulls.as_ref().map(NullBuffer::inner);
            let is_key = valid.map_or_else(|| is_within.clone(), |valid| valid & &is_within);
            (!&is_key).set_indices().for_each(|row| numbers[row] = MISSING);
            return Ok(numbers);
        }
        for row in self.mistaken(&columns, &numbers) {
            let mut entries = (0..).map(|steps| self.slot(hashes[row], steps).load(Relaxed));
            let is_last =
                |it: &u64| *it == EMPTY || self.is_entry_of(*it, tags[row], &columns, row);
            numbers[row] = self.row_of(entries.find(is_last).unwrap_or(EMPTY));
        }
        Ok(numbers)
    }

    /// The rows that are paired with one of their tag, and have other values.
    fn mistaken(&self, columns: &[KeyColumn], numbers: &[u32]) -> Vec<usize> {
        let found = set_rows(&bits_where(numbers, |number| number != MISSING));
        let pairs = || found.iter().map(|row| (numbers[*row as usize] as usize, *row as usize));
        let mut mistaken = Vec::new();
        for (ours, theirs) in self.columns.iter().zip(columns) {
            // In these loops without a branch, reads of memory overlap.
            if let (Some(ours), Some(theirs)) = (ours.plain_words(), theirs.plain_words())
                && pairs().fold(0, |any, (at, row)| any | ours[at] ^ theirs[row]) == 0
            {
                continue;
            }
            if let Values::Views(ours) = &ours.values {
                std::hint::black_box(pairs().fold(0, |any, (at, _)| any | ours.views()[at] as u32));
            }
            for (at, row) in pairs() {
                if !ours.equals(at, theirs, row) {
                    mistaken.push(row);
                }
            }
        }
        mistaken
    }

    /// Looks each value up once.
    fn find_coded(&self, coded: &Coded) -> Result<Vec<u32>> {
        let (of_values, codes) = (self.find(std::slice::from_ref(&coded.values))?, coded.rows());
        let of_code = |code: &u32| of_values.get(*code as usize).copied().unwrap_or(MISSING);
        let mut numbers: Vec<_> = codes.values().iter().map(of_code).collect();
        if let Some(nulls) = codes.nulls() {
            let null = collet_packed::copy(&coded.values, &UInt32Array::new_null(1))?;
            let of_null = self.find(&[null])?[0];
            (!nulls.inner()).set_indices().for_each(|row| numbers[row] = of_null);
        }
        Ok(numbers)
    }

    /// The first row with each tag. Every round takes one step for the hashes that are
    /// left, with no branch, so that many reads of memory overlap.
    fn find_tags(&self, hashes: &[u64], tags: &[u64]) -> Vec<u32> {
        let mut numbers = vec![MISSING; hashes.len()];
        let (mut left, mut steps): (Vec<u32>, _) = ((0..hashes.len() as u32).collect(), 0);
        let mut entries = Vec::with_capacity(hashes.len());
        while !left.is_empty() {
            entries.clear();
            entries.extend(
                left.iter().map(|row| self.slot(hashes[*row as usize], steps).load(Relaxed)),
            );
            let mut count = 0;
            for (at, entry) in entries.iter().enumerate() {
                let row = left[at];
                (numbers[row as usize], left[count]) = (self.row_of(*entry), row);
                count += usize::from((*entry != EMPTY) & !self.has_tag(*entry, tags[row as usize]));
            }
            left.truncate(count);
            steps += 1;
        }
        numbers
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringViewArray};

    use super::*;

    #[test]
    fn rows_that_share_a_tag_are_told_apart() {
        let columns: [fn(Range<i64>) -> ArrayRef; 2] = [
            |keys| Arc::new(Int64Array::from_iter_values(keys.map(|key| (key % 200) << 54))),
            |keys| {
                Arc::new(StringViewArray::from_iter_values(
                    keys.map(|key| format!("{:20}", key % 200)),
                ))
            },
        ];
        for column in columns {
            // Tags of one bit.
            let table = RowTable { row_bits: 63, ..RowTable::new(vec![column(100..400)]).unwrap() };
            let table = RowTable { slots: table.slots.into_iter().take(256).collect(), ..table };
            assert_eq!(table.insert(0..150, None).unwrap(), Vec::from_iter(0..150));
            assert_eq!(table.insert(200..300, None).unwrap(), Vec::from_iter(0..100));
            let expected = (0..200).map(|row| if row < 150 { row } else { MISSING });
            assert_eq!(table.find(&[column(100..300)]).unwrap(), Vec::from_iter(expected));
        }
    }

    #[test]
    fn a_key_outside_the_range_is_not_taken_for_its_low_bits() {
        let keys = |keys: Vec<Option<i64>>| -> ArrayRef { Arc::new(Int64Array::from(keys)) };
        let table = RowTable::new(vec![keys(vec![Some(0), Some(-1), Some(1 << 40)])]).unwrap();
        table.insert(0..3, None).unwrap();
        let others = (1..8).flat_map(|high| [Some(high << 61), Some((high << 61) ^ -1), None]);
        assert!(table.find(&[keys(others.collect())]).unwrap().iter().all(|it| *it == MISSING));
        assert_eq!(table.find(&[keys(vec![Some(1 << 40), Some(-1)])]).unwrap(), [2, 1]);
    }
}
