//! Finds the held rows that have a key.
//!
//! A key leads to its number, that to a range of places, and each place to a row. Either of the last
//! two steps is left out where it would change nothing, as with distinct keys, or sorted ones.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use collet_keys::{Combination, IntegerSet, MISSING, RowTable, integer_range};
use collet_packed::{bits_where, concat};
use collet_types::Result;

use crate::key_filter::without_nulls;
use crate::operator::BATCH_ROWS;
use crate::pace::take_turns;
use crate::scan::PARALLEL_ROWS;
use crate::tasks::in_parallel;

pub(super) struct Index {
    /// Makes one key of several, before they are looked up.
    combination: Option<Combination>,
    keys: Keys,
    /// Where each number's places start.
    starts: Option<Vec<u32>>,
    /// The row at each place. Those of one key are in order.
    rows: Option<Vec<u32>>,
}

enum Keys {
    /// There are no keys or no rows, so that every look-up gives this.
    Constant(u32),
    Integers(Arc<IntegerSet>),
    Hashed(Arc<RowTable>),
}

/// What an index is made from.
pub(super) struct HeldKeys {
    /// Each key, batch by batch.
    pub columns: Vec<Vec<ArrayRef>>,
    pub nulls_match: Vec<bool>,
    pub rows: usize,
    /// That of a single key, if a key filter has it already.
    pub set: Option<Arc<IntegerSet>>,
    /// Whether more will be asked than if a key is there.
    pub needs_rows: bool,
    pub threads: usize,
}

impl HeldKeys {
    fn has_matching_null(&self) -> bool {
        let mut keys = self.columns.iter().zip(&self.nulls_match);
        keys.any(|(parts, matches)| *matches && parts.iter().any(|part| part.null_count() > 0))
    }

    /// Replaces several integer keys by one, if it can.
    async fn combine(&mut self) -> Result<Option<Combination>> {
        if self.columns.len() < 2 || self.has_matching_null() {
            return Ok(None);
        }
        let mut ranges = Vec::new();
        for parts in &self.columns {
            let Some(range) = integer_range(&without_nulls(parts)?) else { return Ok(None) };
            ranges.push(range);
        }
        let Some(combination) = Combination::new(&ranges) else { return Ok(None) };
        let mut combined = Vec::new();
        for batch in 0..self.columns[0].len() {
            let keys: Vec<_> = self.columns.iter().map(|parts| parts[batch].clone()).collect();
            combined.push(combination.apply(&keys));
            take_turns().await;
        }
        (self.columns, self.nulls_match, self.set) = (vec![combined], vec![false], None);
        Ok(Some(combination))
    }

    fn integers(&self) -> Result<Option<Arc<IntegerSet>>> {
        let [parts] = &self.columns[..] else { return Ok(None) };
        if self.set.is_some() {
            return Ok(self.set.clone());
        }
        if self.has_matching_null() {
            return Ok(None);
        }
        Ok(IntegerSet::of(&without_nulls(parts)?).map(Arc::new))
    }

    /// The numbers of all rows, in pieces. Each thread takes a run of the `pieces`.
    async fn number<T: Clone + Send + Sync + 'static>(
        &self,
        pieces: &[T],
        number: impl Fn(T) -> Result<Vec<u32>> + Clone + Send + Sync + 'static,
    ) -> Result<Vec<Vec<u32>>> {
        let threads = (self.rows / PARALLEL_ROWS as usize).clamp(1, self.threads);
        let mut runs = Vec::new();
        for run in pieces.chunks(pieces.len().div_ceil(threads)) {
            let (run, number) = (run.to_vec(), number.clone());
            runs.push(async move {
                let mut numbers = Vec::new();
                for piece in run {
                    numbers.push(number(piece)?);
                    take_turns().await;
                }
                Ok(numbers)
            });
        }
        Ok(in_parallel(runs).await?.into_iter().flatten().collect())
    }
}

impl Index {
    pub(super) async fn new(mut held: HeldKeys) -> Result<Self> {
        let combination = held.combine().await?;
        Ok(Self { combination, ..Self::of_columns(held).await? })
    }

    async fn of_columns(held: HeldKeys) -> Result<Self> {
        let plain = |keys| Self { combination: None, keys, starts: None, rows: None };
        if held.rows == 0 {
            return Ok(plain(Keys::Constant(MISSING)));
        }
        if held.columns.is_empty() {
            let starts = (held.rows > 1).then(|| vec![0, held.rows as u32]);
            return Ok(Self { starts, ..plain(Keys::Constant(0)) });
        }
        if let Some(set) = held.integers()? {
            let index = plain(Keys::Integers(set.clone()));
            if !held.needs_rows {
                return Ok(index);
            }
            let count = set.count();
            let numbers = held.number(&held.columns[0], move |part| Ok(set.find(&part))).await?;
            let nulls: usize = held.columns[0].iter().map(|part| part.null_count()).sum();
            return Ok(match count + nulls == held.rows {
                true => index.with_distinct(&numbers, count).await,
                false => index.with_groups(&numbers, count).await,
            });
        }
        let keys = held.columns.iter().map(|parts| concat(parts)).collect::<Result<Vec<_>>>()?;
        let strict = keys.iter().zip(&held.nulls_match).filter(|(_, nulls_match)| !**nulls_match);
        let wanted =
            strict.fold(None, |all, (key, _)| NullBuffer::union(all.as_ref(), key.nulls()));
        let table = Arc::new(RowTable::new(keys)?);
        let index = plain(Keys::Hashed(table.clone()));
        let piece = |start| start..held.rows.min(start + BATCH_ROWS);
        let pieces: Vec<_> = (0..held.rows).step_by(BATCH_ROWS).map(piece).collect();
        let numbers = held.number(&pieces, move |rows| table.insert(rows, wanted.as_ref())).await?;
        if !held.needs_rows || is_own_row(&numbers) {
            return Ok(index);
        }
        Ok(index.with_groups(&numbers, held.rows).await)
    }

    /// Each number has one row. Rows without a number share a last place, where no key leads.
    async fn with_distinct(self, numbers: &[Vec<u32>], count: usize) -> Self {
        if is_own_row(numbers) {
            return self;
        }
        let (mut rows, mut next) = (vec![0; count + 1], 0..);
        for piece in numbers {
            for (number, row) in piece.iter().zip(&mut next) {
                rows[count.min(*number as usize)] = row;
            }
            take_turns().await;
        }
        Self { rows: Some(rows), ..self }
    }

    /// A counting sort. Rows without a number go last, where no key leads.
    async fn with_groups(self, numbers: &[Vec<u32>], count: usize) -> Self {
        let group = |number: &u32| count.min(*number as usize);
        // Each entry counts the group two before it, and then advances through the one before it.
        let mut starts = vec![0u32; count + 3];
        for piece in numbers {
            piece.iter().for_each(|number| starts[group(number) + 2] += 1);
            take_turns().await;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        if numbers.iter().flatten().is_sorted() {
            starts.remove(0);
            return Self { starts: Some(starts), ..self };
        }
        let (mut rows, mut next) = (vec![0; total as usize], 0..);
        for piece in numbers {
            for (number, row) in piece.iter().zip(&mut next) {
                let place = &mut starts[group(number) + 1];
                rows[*place as usize] = row;
                *place += 1;
            }
            take_turns().await;
        }
        Self { starts: Some(starts), rows: Some(rows), ..self }
    }

    pub(super) fn bytes(&self) -> usize {
        let keys = match &self.keys {
            Keys::Constant(_) => 0,
            Keys::Integers(set) => set.bytes(),
            Keys::Hashed(table) => table.bytes(),
        };
        keys + self.starts.iter().chain(&self.rows).map(|list| 4 * list.len()).sum::<usize>()
    }

    /// Whether it keeps the keys' columns.
    pub(super) fn keeps_columns(&self) -> bool {
        self.combination.is_none() && matches!(self.keys, Keys::Hashed(_))
    }

    /// Whether each key has one row, so that its number is its place.
    pub(super) fn is_distinct(&self) -> bool {
        self.starts.is_none()
    }

    fn combined(&self, keys: &[ArrayRef]) -> Vec<ArrayRef> {
        self.combination.as_ref().map_or_else(|| keys.to_vec(), |it| vec![it.apply(keys)])
    }

    /// The number of each row's key, or [`MISSING`].
    pub(super) fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        match &self.keys {
            Keys::Constant(number) => Ok(vec![*number; rows]),
            Keys::Integers(set) => Ok(set.find(&self.combined(keys)[0])),
            Keys::Hashed(table) => table.find(&self.combined(keys)),
        }
    }

    pub(super) fn contains(&self, keys: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        match &self.keys {
            Keys::Integers(set) => Ok(set.contains(&self.combined(keys)[0])),
            _ => Ok(found(&self.find(keys, rows)?)),
        }
    }

    #[inline(always)]
    pub(super) fn places(&self, number: u32) -> Range<u32> {
        match &self.starts {
            Some(starts) => starts[number as usize]..starts[number as usize + 1],
            None => number..number + 1,
        }
    }

    #[inline(always)]
    pub(super) fn row_at(&self, place: u32) -> usize {
        self.rows.as_ref().map_or(place, |rows| rows[place as usize]) as usize
    }

    pub(super) fn rows_at(&self, places: UInt32Array) -> UInt32Array {
        let Some(rows) = &self.rows else { return places };
        Vec::from_iter(places.values().iter().map(|place| rows[*place as usize])).into()
    }
}

pub(super) fn found(numbers: &[u32]) -> BooleanBuffer {
    bits_where(numbers, |number| number != MISSING)
}

/// Whether each row that has a number has its own.
fn is_own_row(numbers: &[Vec<u32>]) -> bool {
    let mut first = 0;
    numbers.iter().all(|piece| {
        let differs =
            |(at, number): (usize, &u32)| (*number != MISSING) & (*number != first + at as u32);
        let is_own = !piece.iter().enumerate().map(differs).fold(false, |any, it| any | it);
        first += piece.len() as u32;
        is_own
    })
}
