//! Sorts rows by one word at a time, and reads the next word only for the rows that still tie.
//!
//! As much of a word as fits is put above the row's number in one integer, so that all sorting is
//! of plain integers.

use std::ops::Range;

use collet_types::Result;

use crate::Key;
use crate::words::Words;

/// From here on, integers are first dealt into buckets by their top bits.
const MIN_BUCKETED: usize = 2048;
const BUCKET_BITS: u32 = 10;

pub(crate) struct Sorter<'a> {
    keys: &'a [Key],
    /// For the first keys, as far as ties have needed them.
    words: Vec<Words>,
    pub rows: Vec<u32>,
    /// For each place among `rows`, whether it has all keys in common with the one before.
    pub is_tied: Vec<bool>,
    row_bits: u32,
    pending: Vec<Run>,
    integers: Vec<u64>,
    spare: Vec<u64>,
}

/// Places whose rows ascend, and tie in all words before this one.
struct Run {
    places: Range<usize>,
    key: usize,
    depth: usize,
}

impl<'a> Sorter<'a> {
    /// `rows` are some of `all_rows`.
    pub(crate) fn new(keys: &'a [Key], rows: Vec<u32>, all_rows: usize) -> Self {
        Self {
            keys,
            words: Vec::new(),
            is_tied: vec![false; rows.len()],
            rows,
            row_bits: bits_of(all_rows as u64),
            pending: Vec::new(),
            integers: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Sorts these places, whose rows ascend. Those from `end` on are left undefined, unless they
    /// tie with the last before it.
    #[inline]
    pub(crate) fn sort(&mut self, places: Range<usize>, end: usize) -> Result<()> {
        if places.len() > 1 && places.start < end {
            self.pending.push(Run { places, key: 0, depth: 0 });
        }
        while let Some(mut run) = self.pending.pop() {
            let Some(key) = self.keys.get(run.key) else {
                self.is_tied[run.places.start + 1..run.places.end].fill(true);
                continue;
            };
            if run.key == self.words.len() {
                self.words.push(Words::new(key)?);
            }
            run.depth = run.depth.max(self.words[run.key].first_depth());
            self.divide(run, end);
        }
        Ok(())
    }

    fn divide(&mut self, Run { places, key, depth }: Run, end: usize) {
        let Self { integers, pending, row_bits, .. } = self;
        let (words, rows, row_bits) = (&self.words[key], &mut self.rows[places.clone()], *row_bits);
        let next = |places, row| match words.goes_on(row, depth) {
            true => Run { places, key, depth: depth + 1 },
            false => Run { places, key: key + 1, depth: 0 },
        };
        integers.clear();
        words.read(rows.iter().map(|row| *row as usize), depth, integers);
        let (least, most) = integers
            .iter()
            .fold((u64::MAX, 0), |(least, most), it| (least.min(*it), most.max(*it)));
        if least == most {
            return pending.push(next(places, rows[0]));
        }
        let bits = bits_of(most - least) + row_bits;
        let lost_bits = bits.saturating_sub(u64::BITS);
        for (integer, row) in integers.iter_mut().zip(&*rows) {
            *integer = (*integer - least) >> lost_bits << row_bits | u64::from(*row);
        }
        let wanted = end - places.start;
        if wanted < integers.len() / 4 {
            let last = *integers.select_nth_unstable(wanted - 1).1 >> row_bits;
            integers.retain(|integer| integer >> row_bits <= last);
        }
        sort_integers(integers, bits - lost_bits, &mut self.spare);
        for (row, integer) in rows.iter_mut().zip(&*integers) {
            *row = (integer & ((1 << row_bits) - 1)) as u32;
        }
        let mut start = places.start;
        for tied in integers.chunk_by(|a, b| (a ^ b) >> row_bits == 0) {
            if tied.len() > 1 && start < end {
                let tied = start..start + tied.len();
                pending.push(match lost_bits {
                    0 => next(tied, rows[start - places.start]),
                    _ => Run { places: tied, key, depth },
                });
            }
            start += tied.len();
        }
    }
}

fn bits_of(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// None of them has more than `bits`.
#[inline]
fn sort_integers(integers: &mut Vec<u64>, bits: u32, spare: &mut Vec<u64>) {
    if integers.len() < MIN_BUCKETED || integers.is_sorted() {
        return integers.sort_unstable();
    }
    let shift = bits.saturating_sub(BUCKET_BITS);
    let mut next = vec![0; (1 << BUCKET_BITS) + 1];
    integers.iter().for_each(|integer| next[(integer >> shift) as usize + 1] += 1);
    (1..next.len()).for_each(|bucket| next[bucket] += next[bucket - 1]);
    spare.resize(integers.len(), 0);
    for integer in &*integers {
        let place = &mut next[(integer >> shift) as usize];
        spare[*place] = *integer;
        *place += 1;
    }
    let mut start = 0;
    for end in next {
        spare[start..end].sort_unstable();
        start = end;
    }
    std::mem::swap(integers, spare);
}
