//! Turns a leaf's levels into the NULLs and offsets of what it lies in.
//!
//! Each entry of the levels is a value, a NULL or an empty list. Its definition counts the steps
//! that it got down: one for each thing that is not NULL, and one for each list that is not empty.
//! Its repetition is the depth of the list that it continues, or 0 if it starts a row.

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use collet_packed::{bits_where, compress, vectorized};
use collet_types::{Result, list_array, struct_array};

use super::leaf::Nest;
use super::malformed;
use super::pages::Levels;

/// The length of an array, and which of its values are NULL.
pub(super) struct Slots {
    pub count: usize,
    pub nulls: Option<NullBuffer>,
}

/// From the outside. A list has offsets, and a struct has none.
pub(super) struct Nesting(Vec<(Slots, Option<OffsetBuffer<i32>>)>);

impl Nesting {
    /// Also gives the slots of the leaf itself.
    pub(super) fn of(nests: &[Nest], levels: Levels) -> (Self, Slots) {
        let Levels { count, definitions, repetitions } = levels;
        if definitions.is_empty() {
            let full = || Slots { count, nulls: None };
            return (Self(nests.iter().map(|_| (full(), None)).collect()), full());
        }
        let no_deeper = |depth: u16| bits_where(&repetitions, move |at| at <= depth);
        // The entries that have a slot at this depth, unless all do.
        let mut entries = nests.contains(&Nest::List).then(|| no_deeper(0));
        let (mut layers, mut steps, mut depth) = (Vec::new(), 0, 0);
        for nest in nests {
            steps += 1;
            let (slots, mut offsets) = (Slots::of(&definitions, entries.as_ref(), steps), None);
            if let (Nest::List, Some(lists)) = (nest, &entries) {
                (steps, depth) = (steps + 1, depth + 1);
                let elements = &reaching(&definitions, steps) & &no_deeper(depth);
                offsets = Some(offsets_of(lists, slots.count, &elements));
                entries = Some(elements);
            }
            layers.push((slots, offsets));
        }
        (Self(layers), Slots::of(&definitions, entries.as_ref(), steps + 1))
    }

    pub(super) fn around(self, leaf: ArrayRef) -> ArrayRef {
        self.0.into_iter().rfold(leaf, |inner, (Slots { count, nulls }, offsets)| match offsets {
            Some(offsets) => list_array(offsets, inner, nulls),
            None => struct_array(vec![inner], nulls, count),
        })
    }
}

impl Slots {
    fn of(definitions: &[u16], entries: Option<&BooleanBuffer>, steps: u16) -> Self {
        let mut valid = reaching(definitions, steps);
        if let Some(entries) = entries {
            let count = entries.count_set_bits();
            if (entries & &valid).count_set_bits() == count {
                return Self { count, nulls: None };
            }
            if count < entries.len() {
                valid = reaching(&compress(definitions, entries), steps);
            }
        }
        let nulls = NullBuffer::new(valid);
        Self { count: nulls.len(), nulls: Some(nulls).filter(|nulls| nulls.null_count() > 0) }
    }

    /// Moves `values` apart in place, and puts `filler` where there is a NULL.
    pub(super) fn spread<T: Copy>(&self, values: &mut Vec<T>, filler: T) -> Result<()> {
        let mut next = values.len();
        if next + self.nulls.as_ref().map_or(0, NullBuffer::null_count) != self.count {
            return Err(malformed());
        }
        let Some(nulls) = &self.nulls else { return Ok(()) };
        values.resize(self.count, filler);
        let words: Vec<u64> = nulls.inner().bit_chunks().iter_padded().collect();
        let mut moved = [filler; 64];
        for (start, mut word) in (0..self.count).step_by(64).zip(words).rev() {
            let count = word.count_ones() as usize;
            next -= count;
            if count == 64 {
                values.copy_within(next..next + 64, start);
                continue;
            }
            moved[..count].copy_from_slice(&values[next..next + count]);
            let slots = &mut values[start..self.count.min(start + 64)];
            slots.fill(filler);
            for value in &moved[..count] {
                slots[word.trailing_zeros() as usize] = *value;
                word &= word - 1;
            }
        }
        Ok(())
    }
}

fn reaching(definitions: &[u16], steps: u16) -> BooleanBuffer {
    bits_where(definitions, move |at| at >= steps)
}

/// For each of the `count` entries that start `lists`, how many `elements` come before it.
fn offsets_of(lists: &BooleanBuffer, count: usize, elements: &BooleanBuffer) -> OffsetBuffer<i32> {
    let (mut offsets, mut before) = (Vec::with_capacity(count + 1), 0);
    let (lists, elements) = (lists.bit_chunks(), elements.bit_chunks());
    vectorized(
        #[inline(always)]
        || {
            for (mut starts, elements) in lists.iter_padded().zip(elements.iter_padded()) {
                while starts != 0 {
                    offsets.push(before + (elements & (starts - 1) & !starts).count_ones() as i32);
                    starts &= starts - 1;
                }
                before += elements.count_ones() as i32;
            }
        },
    );
    offsets.push(before);
    OffsetBuffer::new(offsets.into())
}
