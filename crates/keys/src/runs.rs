//! Finds stretches of neighbouring rows with one key, as in data that arrived in the key's order.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use collet_packed::{compare_columns, set_rows};
use collet_types::CompareOp;

/// The first rows decide whether the others are looked at.
const TRIAL_ROWS: usize = 128;
const MIN_ROWS_PER_RUN: usize = 3;

pub(crate) struct Runs {
    /// A bit for each row but the first, set if it starts a run.
    changes: BooleanBuffer,
}

impl Runs {
    /// For numbers without NULLs, if the runs are long enough.
    pub(crate) fn of(keys: &[ArrayRef]) -> Option<Self> {
        let changes = |rows: usize| {
            let of_key = |key: &ArrayRef| {
                let differs = compare_columns(
                    CompareOp::NotEq,
                    &key.slice(1, rows - 1),
                    &key.slice(0, rows - 1),
                );
                Some(differs?.into_parts().0)
            };
            let all =
                keys[1..].iter().try_fold(of_key(&keys[0])?, |all, key| Some(&all | &of_key(key)?));
            all.filter(|all| all.count_set_bits() * MIN_ROWS_PER_RUN < rows)
        };
        let is_plain = |key: &ArrayRef| key.null_count() == 0 && key.data_type().is_primitive();
        if keys[0].len() < TRIAL_ROWS || !keys.iter().all(is_plain) {
            return None;
        }
        changes(TRIAL_ROWS).and_then(|_| changes(keys[0].len())).map(|changes| Self { changes })
    }

    pub(crate) fn firsts(&self) -> UInt32Array {
        let later = set_rows(&self.changes).into_iter().map(|row| row + 1);
        [0].into_iter().chain(later).collect::<Vec<_>>().into()
    }

    /// For each row, the number of its run.
    pub(crate) fn spread(&self, numbers: &[usize]) -> Vec<usize> {
        let (mut all, mut run) = (vec![numbers[0]; self.changes.len() + 1], 0);
        for (rows, mut word) in all[1..].chunks_mut(64).zip(self.changes.bit_chunks().iter_padded())
        {
            for number in rows {
                run += (word & 1) as usize;
                word >>= 1;
                *number = numbers[run];
            }
        }
        all
    }
}
