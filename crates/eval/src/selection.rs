//! The rows of a batch that are still in play.

use arrow::array::{Array, AsArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use collet_functions::Datum;
use collet_packed::{compress, set_rows, vectorized};

#[derive(Clone, Debug)]
pub enum Selection {
    /// This many rows, all of them.
    All(usize),
    /// A bit for each row of the batch.
    Mask(BooleanBuffer),
    /// Row numbers, ascending.
    Rows(UInt32Array),
}

impl Selection {
    pub fn count(&self) -> usize {
        match self {
            Selection::All(rows) => *rows,
            Selection::Mask(mask) => vectorized(
                #[inline(always)]
                || mask.count_set_bits(),
            ),
            Selection::Rows(rows) => rows.len(),
        }
    }

    pub fn to_rows(&self) -> UInt32Array {
        match self {
            Selection::All(rows) => UInt32Array::from_iter_values(0..*rows as u32),
            Selection::Mask(mask) => set_rows(mask).into(),
            Selection::Rows(rows) => rows.clone(),
        }
    }

    /// A bit for each of the batch's `rows`.
    pub fn into_mask(self, rows: usize) -> BooleanBuffer {
        match self {
            Selection::All(_) => filled(true, rows),
            Selection::Mask(mask) => mask,
            Selection::Rows(kept) => mask_of(kept.values().iter().copied(), rows),
        }
    }

    /// Keeps the rows that pass `test`.
    #[inline]
    pub fn retain(&self, test: impl Fn(usize) -> bool) -> Selection {
        match self {
            Selection::All(rows) => Selection::Mask(BooleanBuffer::collect_bool(*rows, test)),
            _ => {
                let rows = self.to_rows();
                let numbers = rows.values();
                let passed =
                    BooleanBuffer::collect_bool(numbers.len(), |at| test(numbers[at] as usize));
                Selection::Rows(keep(&rows, &passed))
            }
        }
    }
}

/// The entries of `rows` whose bit is set.
pub(crate) fn keep(rows: &UInt32Array, bits: &BooleanBuffer) -> UInt32Array {
    compress(rows.values(), bits).into()
}

/// A bit for each row where a BOOL is `wanted`, and so not NULL.
pub(crate) fn rows_where(datum: &Datum, wanted: bool, rows: usize) -> BooleanBuffer {
    let array = datum.array().as_boolean();
    if datum.is_constant() {
        return filled(array.is_valid(0) && array.value(0) == wanted, rows);
    }
    let values = if wanted { array.values().clone() } else { !array.values() };
    match array.nulls() {
        Some(nulls) => &values & nulls.inner(),
        None => values,
    }
}

/// A bit for each row that is not NULL.
pub(crate) fn valid_rows(datum: &Datum, rows: usize) -> BooleanBuffer {
    match datum.array().nulls() {
        Some(nulls) if datum.is_constant() => filled(nulls.is_valid(0), rows),
        Some(nulls) => nulls.inner().clone(),
        None => filled(true, rows),
    }
}

pub(crate) fn filled(bit: bool, rows: usize) -> BooleanBuffer {
    if bit { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

/// A bit for each of `length` rows, set for `rows`.
pub(crate) fn mask_of(rows: impl Iterator<Item = u32>, length: usize) -> BooleanBuffer {
    let mut words = vec![0u64; length.div_ceil(64)];
    for row in rows {
        words[row as usize / 64] |= 1 << (row % 64);
    }
    BooleanBuffer::new(words.into(), 0, length)
}
