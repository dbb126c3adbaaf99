//! Numbers distinct keys from 0, as they first appear.
//!
//! Rows are matched by their 64-bit hashes alone, in a loop with hardly a branch. The values are
//! then compared a column at a time, and the rare row that fails is looked up again, slowly.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;
use collet_packed::take;
use collet_types::Result;

use crate::column::{KeyColumn, Values};
use crate::direct::Direct;
use crate::hash::{Hashes, hash_with};
use crate::runs::Runs;
use crate::stored::Stored;

/// In place of a key's number.
pub const MISSING: u32 = u32::MAX;

/// Up to this many slots, it is worth keeping three in four of them empty.
const CACHED_SLOTS: usize = 1 << 18;

pub struct KeyTable {
    types: Vec<DataType>,
    columns: Vec<Stored>,
    hashes: Vec<u64>,
    /// Numbers of keys, found by the top bits of their hashes and then in order.
    slots: Vec<u32>,
    /// Keys without a slot, since an earlier one has their hash.
    collided: Vec<u32>,
    direct: Direct,
    expected: usize,
}

impl KeyTable {
    /// For columns of these canonical types, of which there is at least one.
    pub fn new(types: Vec<DataType>) -> Self {
        Self {
            columns: types.iter().map(|_| Stored::default()).collect(),
            types,
            hashes: Vec::new(),
            slots: vec![MISSING; 2],
            collided: Vec::new(),
            direct: Direct::default(),
            expected: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.hashes.len()
    }

    pub fn bytes(&self) -> usize {
        let columns: usize = self.columns.iter().map(Stored::bytes).sum();
        columns + 8 * self.hashes.capacity() + 4 * self.slots.capacity() + self.direct.bytes()
    }

    /// Whether rows are being numbered without hashing, so that a large table costs little.
    pub fn is_direct(&self) -> bool {
        self.direct.is_settled()
    }

    /// The number of each row's key. `hashes`, if given, are from [`crate::hash_rows`].
    pub fn insert(&mut self, keys: &[ArrayRef], hashes: Option<Hashes>) -> Result<Vec<usize>> {
        if hashes.is_some() {
            return self.insert_hashed(keys, hashes);
        }
        if let Some(runs) = Runs::of(keys) {
            let firsts = runs.firsts();
            let heads: Vec<_> = keys.iter().map(|key| take(key, &firsts)).collect::<Result<_>>()?;
            return Ok(runs.spread(&self.insert_hashed(&heads, None)?));
        }
        let Some(codes) = self.direct.codes(keys) else { return self.insert_hashed(keys, None) };
        if let Some(numbers) = self.direct.numbers(&codes) {
            return Ok(numbers);
        }
        let firsts = UInt32Array::from(self.direct.unknown_rows(&codes));
        let new: Vec<_> = keys.iter().map(|key| take(key, &firsts)).collect::<Result<_>>()?;
        let numbers = self.insert_hashed(&new, None)?;
        Ok(self.direct.learn(&codes, firsts.values(), &numbers))
    }

    fn insert_hashed(&mut self, keys: &[ArrayRef], hashes: Option<Hashes>) -> Result<Vec<usize>> {
        let columns: Vec<_> = keys.iter().map(KeyColumn::new).collect::<Result<_>>()?;
        let hashes = hashes.map_or_else(|| hash_with(keys, keys[0].len(), Some(&columns)), Ok)?;
        let (mut numbers, firsts) = self.place(&hashes);
        self.columns
            .iter_mut()
            .zip(&columns)
            .for_each(|(ours, new)| ours.extend(new, &firsts, self.expected));
        for row in self.mistaken(&columns, numbers.iter().copied().enumerate()) {
            numbers[row] = self.find_collided(&columns, row, hashes[row]).unwrap_or_else(|| {
                self.collided.push(self.count() as u32);
                self.hashes.push(hashes[row]);
                self.columns
                    .iter_mut()
                    .zip(&columns)
                    .for_each(|(ours, new)| ours.extend(new, &[row as u32], 0));
                self.count() - 1
            });
        }
        Ok(numbers)
    }

    /// The number of each hash, and the rows at which new ones first appear.
    fn place(&mut self, new: &[u64]) -> (Vec<usize>, Vec<u32>) {
        self.grow(new.len());
        let (known, shift, last) = (self.count(), self.shift(), self.slots.len() - 1);
        self.hashes.resize(known + new.len() + 1, 0);
        let (mut numbers, mut firsts) = (vec![0; new.len()], vec![0; new.len() + 1]);
        let (slots, hashes, mut count) = (&mut self.slots[..=last], &mut self.hashes[..], known);
        for (row, (&hash, number)) in new.iter().zip(&mut numbers).enumerate() {
            // Written as if it were new, so that an empty slot is a match like any other.
            (hashes[count], firsts[count - known]) = (hash, row as u32);
            let mut at = (hash >> shift) as usize;
            loop {
                let slot = &mut slots[at & last];
                let found = count.min(*slot as usize);
                if hashes[found] == hash {
                    (*slot, *number) = (found as u32, found);
                    count += usize::from(found == count);
                    break;
                }
                at += 1;
            }
        }
        self.hashes.truncate(count);
        firsts.truncate(count - known);
        (numbers, firsts)
    }

    /// Makes room for so many more keys.
    pub fn reserve(&mut self, more: usize) {
        self.expected = self.count() + more;
        self.hashes.reserve(more + 1);
        self.grow(more);
    }

    fn grow(&mut self, more: usize) {
        let wanted = (2 * (self.count() + more)).max((4 * self.count()).min(CACHED_SLOTS));
        if wanted <= self.slots.len() {
            return;
        }
        self.slots = vec![MISSING; wanted.next_power_of_two()];
        let (shift, last) = (self.shift(), self.slots.len() - 1);
        let mut collided = self.collided.iter().peekable();
        for (number, hash) in (0..).zip(&self.hashes) {
            if collided.next_if_eq(&&number).is_none() {
                let mut at = (hash >> shift) as usize;
                while self.slots[at & last] != MISSING {
                    at += 1;
                }
                self.slots[at & last] = number;
            }
        }
    }

    fn shift(&self) -> u32 {
        u64::BITS - self.slots.len().ilog2()
    }

    /// The rows that are paired with a key of their hash, and have other values.
    fn mistaken(
        &self,
        columns: &[KeyColumn],
        pairs: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Vec<usize> {
        let mut rows = Vec::new();
        // If the hashes and all other columns agree, then so does one of integers.
        let mut checked: Vec<_> = self.columns.iter().zip(columns).collect();
        let implied = checked.iter().position(|(ours, column)| {
            matches!(column, KeyColumn { values: Values::Words(_), nulls: None })
                && !ours.has_nulls()
        });
        if let Some(at) = implied {
            checked.remove(at);
        }
        for (ours, column) in checked {
            ours.check(column, pairs.clone(), |row| rows.push(row));
        }
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    fn find_collided(&self, columns: &[KeyColumn], row: usize, hash: u64) -> Option<usize> {
        self.collided.iter().map(|number| *number as usize).find(|number| {
            self.hashes[*number] == hash
                && self.mistaken(columns, [(row, *number)].into_iter()).is_empty()
        })
    }

    /// Empties the table, and gives its keys' canonical columns and their hashes.
    pub fn drain(&mut self) -> Result<(Vec<ArrayRef>, Hashes)> {
        self.slots.fill(MISSING);
        self.collided.clear();
        self.expected = 0;
        self.direct = Direct::default();
        let columns = self.columns.iter_mut().zip(&self.types);
        let columns = columns.map(|(column, ty)| std::mem::take(column).finish(ty));
        Ok((columns.collect::<Result<_>>()?, std::mem::take(&mut self.hashes).into()))
    }
}
