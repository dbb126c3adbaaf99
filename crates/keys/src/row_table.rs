//! Finds rows by their keys, among columns that it is given whole. Many threads may fill it at once.
//!
//! A key's number is that of one of its rows, so keys are not copied, and distinct ones need no
//! further step to their row.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use collet_packed::{Coded, bits_where, set_rows};
use collet_types::Result;

use crate::MISSING;
use crate::column::KeyColumn;
use crate::hash::{hash_rows, hash_with};

const EMPTY: u64 = u64::MAX;
/// Up to this many slots, it is worth keeping most of them empty.
const CACHED_SLOTS: usize = 1 << 15;

pub struct RowTable {
    keys: Vec<ArrayRef>,
    columns: Vec<KeyColumn>,
    /// The low half of a hash above a row's number, found by the hash's top bits and then in order.
    slots: Vec<AtomicU64>,
}

impl RowTable {
    /// For at least one column, of fewer than [`MISSING`] rows. None is found until it is inserted.
    pub fn new(keys: Vec<ArrayRef>) -> Result<Self> {
        let rows = keys[0].len() + 1;
        let slots = (rows * 3 / 2).max(CACHED_SLOTS.min(8 * rows)).next_power_of_two();
        Ok(Self {
            columns: keys.iter().map(KeyColumn::new).collect::<Result<_>>()?,
            slots: (0..slots).map(|_| AtomicU64::new(EMPTY)).collect(),
            keys,
        })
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
        let mut numbers = Vec::with_capacity(rows.len());
        for hashes in hashes.chunks(256) {
            // Reads of memory overlap here, as they cannot between atomic writes.
            let touch = |any, hash: &u64| any | self.slot(*hash, 0).load(Relaxed);
            std::hint::black_box(hashes.iter().fold(0, touch));
            for hash in hashes {
                let row = rows.start + numbers.len();
                let is_wanted = wanted.is_none_or(|wanted| wanted.is_valid(row));
                numbers.push(if is_wanted { self.insert_one(row, *hash) } else { MISSING });
            }
        }
        Ok(numbers)
    }

    #[inline(always)]
    fn insert_one(&self, row: usize, hash: u64) -> u32 {
        let mut steps = 0;
        loop {
            let slot = self.slot(hash, steps);
            let mut entry = slot.load(Relaxed);
            if entry == EMPTY {
                match slot.compare_exchange(EMPTY, hash << 32 | row as u64, Relaxed, Relaxed) {
                    Ok(_) => return row as u32,
                    Err(taken) => entry = taken,
                }
            }
            if self.is_entry_of(entry, hash, &self.columns, row) {
                return entry as u32;
            }
            steps += 1;
        }
    }

    #[inline(always)]
    fn is_entry_of(&self, entry: u64, hash: u64, columns: &[KeyColumn], row: usize) -> bool {
        let mut both = self.columns.iter().zip(columns);
        has_hash(entry, hash) && both.all(|(ours, it)| ours.equals(entry as u32 as usize, it, row))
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
        let mut numbers = self.find_hashes(&hashes);
        let found = set_rows(&bits_where(&numbers, |number| number != MISSING));
        let mut mistaken = Vec::new();
        for (ours, column) in self.columns.iter().zip(&columns) {
            let differs = |row: &usize| !ours.equals(numbers[*row] as usize, column, *row);
            mistaken.extend(found.iter().map(|row| *row as usize).filter(differs));
        }
        for row in mistaken {
            let mut entries = (0..).map(|steps| self.slot(hashes[row], steps).load(Relaxed));
            let is_last =
                |it: &u64| *it == EMPTY || self.is_entry_of(*it, hashes[row], &columns, row);
            numbers[row] = entries.find(is_last).unwrap_or(EMPTY) as u32;
        }
        Ok(numbers)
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

    /// The first row with each hash's low half. Every round takes one step for the hashes that are
    /// left, with no branch, so that many reads of memory overlap.
    fn find_hashes(&self, hashes: &[u64]) -> Vec<u32> {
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
                (numbers[row as usize], left[count]) = (*entry as u32, row);
                count += usize::from((*entry != EMPTY) & !has_hash(*entry, hashes[row as usize]));
            }
            left.truncate(count);
            steps += 1;
        }
        numbers
    }
}

#[inline(always)]
fn has_hash(entry: u64, hash: u64) -> bool {
    (entry >> 32) as u32 == hash as u32
}
