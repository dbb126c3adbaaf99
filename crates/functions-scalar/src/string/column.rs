//! Searches a column for one literal.
//!
//! The values of neighbouring rows mostly follow each other in one buffer, so a search runs on past
//! its row, and what it learns there answers for the next ones.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN,
};
use arrow::buffer::BooleanBuffer;
use collet_functions::{Call, Text};
use collet_types::{Collation, read_ahead};
use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

/// The farthest that a search runs past its row.
const MAX_LOOKAHEAD: usize = 8 << 10;
/// A row that starts this close to the searched bytes counts as their neighbour.
const MAX_GAP: usize = 256;
/// The first bytes of the first rows tell which bytes are rare.
const SAMPLE_ROWS: usize = 16;
const SAMPLE_BYTES: usize = 128;

pub type Texts<T> = GenericByteViewArray<<T as Text>::Arrow>;

/// The arguments of a call of a column and a constant, unless it has a collation.
pub fn column_and_constant<'a, T: Text + ?Sized>(call: &Call<'a>) -> Option<(&'a Texts<T>, &'a T)> {
    let [texts, constant] = [0, 1].map(|index| call.args[index].array().as_byte_view::<T::Arrow>());
    let is_constant = constant.len() == 1 && constant.is_valid(0) && texts.len() == call.rows;
    (is_constant && call.collation() == Collation::Binary).then(|| (texts, constant.value(0)))
}

/// Whether each row passes `test`, which is also asked about the value under a NULL.
#[inline]
pub fn test_rows(texts: &dyn Array, test: impl FnMut(usize) -> bool) -> ArrayRef {
    let passed = BooleanBuffer::collect_bool(texts.len(), test);
    Arc::new(BooleanArray::new(passed, texts.nulls().cloned()))
}

pub struct ColumnSearch<'a, T: Text + ?Sized> {
    texts: &'a Texts<T>,
    finder: Finder<'a>,
    buffer: u32,
    /// Places in that buffer where the literal does not start.
    clear: Range<usize>,
    /// Whether it starts right after them.
    is_found: bool,
    /// The size of the neighbouring rows so far. Looking no farther ahead bounds the wasted work.
    streak: usize,
}

impl<'a, T: Text + ?Sized> ColumnSearch<'a, T> {
    pub fn new(texts: &'a Texts<T>, literal: &'a [u8]) -> Self {
        let sample = (0..texts.len()).take(SAMPLE_ROWS).map(|row| texts.value(row).raw());
        let mut counts = ByteCounts([0; 256]);
        for byte in sample.flat_map(|text| text.iter().take(SAMPLE_BYTES)) {
            counts.0[usize::from(*byte)] += 1;
        }
        let finder = FinderBuilder::new().build_forward_with_ranker(counts, literal);
        Self { texts, finder, buffer: 0, clear: 0..0, is_found: false, streak: 0 }
    }

    /// Where the literal first starts in a row's value.
    #[inline(always)]
    pub fn find(&mut self, row: usize) -> Option<usize> {
        let view = ByteView::from(self.texts.views()[row]);
        let (start, size) = (view.offset as usize, view.length as usize);
        let last_start = start + size.checked_sub(self.finder.needle().len())?;
        if view.length <= MAX_INLINE_VIEW_LEN {
            return self.finder.find(self.texts.value(row).raw());
        }
        let follows = view.buffer_index == self.buffer && start >= self.clear.start;
        if follows && last_start < self.clear.end {
            self.streak += size;
            return None;
        }
        if !(follows && self.is_found && start <= self.clear.end) {
            let is_near = follows && start <= self.clear.end + MAX_GAP;
            self.streak = if is_near { self.streak + size } else { 0 };
            if !is_near {
                read_ahead(self.texts, row);
            }
            self.search(view.buffer_index, start..start + size);
        }
        (self.is_found && self.clear.end <= last_start).then(|| self.clear.end - start)
    }

    fn search(&mut self, buffer: u32, value: Range<usize>) {
        let bytes = self.texts.data_buffers()[buffer as usize].as_slice();
        let end = bytes.len().min(value.end + self.streak.min(MAX_LOOKAHEAD));
        let found = self.finder.find(&bytes[value.start..end]);
        let unfinished = end + 1 - self.finder.needle().len();
        self.clear = value.start..found.map_or(unfinished, |at| value.start + at);
        (self.buffer, self.is_found) = (buffer, found.is_some());
    }
}

/// The search looks first for the literal's rarest bytes, and those of URLs are not those of prose.
struct ByteCounts([u32; 256]);

impl HeuristicFrequencyRank for ByteCounts {
    fn rank(&self, byte: u8) -> u8 {
        (16 * self.0[usize::from(byte)]).isqrt().min(200) as u8
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{StringViewArray, StringViewBuilder, UInt32Array};
    use arrow::compute::take;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn finds_what_a_search_of_each_row_finds() {
        let mut random = StdRng::seed_from_u64(1);
        let word = |random: &mut StdRng, most: usize| -> String {
            (0..random.random_range(0..most)).map(|_| random.random_range('a'..'d')).collect()
        };
        for _ in 0..200 {
            let mut texts = StringViewBuilder::new().with_fixed_block_size(500);
            (0..100).for_each(|_| texts.append_value(word(&mut random, 40)));
            let share = random.random_range(0.1..1.5);
            let mut rows: Vec<u32> = (0..100).filter(|_| random.random::<f64>() < share).collect();
            rows.extend((0..30).map(|_| random.random_range(0..100)));
            let texts = take(&texts.finish(), &UInt32Array::from(rows), None).unwrap();
            let (texts, literal): (&StringViewArray, _) =
                (texts.as_string_view(), word(&mut random, 7));
            let mut search = ColumnSearch::<str>::new(texts, literal.as_bytes());
            for (row, text) in texts.iter().flatten().enumerate() {
                assert_eq!(search.find(row), text.find(&literal), "{literal} in {text}");
            }
        }
    }
}
