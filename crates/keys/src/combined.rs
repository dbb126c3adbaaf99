//! Makes one integer of several keys that are integers, dates or times.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::NullBuffer;
use collet_packed::{Numbers, vectorized, with_units};

/// Each key is a digit: its place in a range, or the range's width if it lies outside.
///
/// Invariant: a row within the ranges shares its integer only with equal rows.
pub struct Combination {
    /// The widest comes first, so that rows sorted by it stay close.
    digits: Vec<Digit>,
}

struct Digit {
    key: usize,
    least: i64,
    width: u64,
}

impl Combination {
    /// For the [`crate::integer_range`] of each key. `None` if they are too wide together.
    pub fn new(ranges: &[(i64, i64)]) -> Option<Self> {
        let (mut digits, mut count) = (Vec::new(), 1i64);
        for (key, (least, most)) in ranges.iter().copied().enumerate() {
            let base = most.checked_sub(least)?.checked_add(2)?;
            count = count.checked_mul(base)?;
            digits.push(Digit { key, least, width: base as u64 - 1 });
        }
        digits.sort_by_key(|digit| std::cmp::Reverse(digit.width));
        Some(Self { digits })
    }

    /// NULL where any key is.
    pub fn apply(&self, keys: &[ArrayRef]) -> ArrayRef {
        let (mut words, mut nulls) = (vec![0; keys[0].len()], None);
        for digit in &self.digits {
            let key = &keys[digit.key];
            let numbers = Numbers::of(key).expect("keys with a range are integers");
            with_units!(&numbers.units, values => digit.append(values, &mut words));
            nulls = NullBuffer::union(nulls.as_ref(), key.nulls());
        }
        Arc::new(Int64Array::new(words.into(), nulls))
    }
}

impl Digit {
    fn append<T: Copy + Into<i64>>(&self, values: &[T], words: &mut [i64]) {
        let (least, width) = (self.least, self.width);
        vectorized(
            #[inline(always)]
            move || {
                for (word, value) in words.iter_mut().zip(values) {
                    let digit = width.min((*value).into().wrapping_sub(least) as u64);
                    *word = *word * (width as i64 + 1) + digit as i64;
                }
            },
        );
    }
}
