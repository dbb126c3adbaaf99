//! COUNT and COUNTIF.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use collet_functions::aggregate::Grouping;
use collet_packed::{set_rows, true_rows};
use collet_types::{Native, Result};

use crate::fold::{Fold, any_nulls};

/// Counts the rows that have no NULL argument, which for `COUNT(*)` is all of them.
pub struct Count;

impl Fold for Count {
    type State = i64;

    fn adder(&self, _: &[ArrayRef]) -> impl Fn(&mut i64, usize) {
        |count, _| *count += 1
    }

    fn add_packed(&self, counts: &mut [i64], args: &[ArrayRef], rows: &Grouping<'_>) -> bool {
        if let Some(nulls) = any_nulls(args) {
            count_where(counts, nulls.inner(), rows);
        } else if let Some(sizes) = rows.sizes() {
            counts.iter_mut().zip(sizes).for_each(|(count, size)| *count += size);
        } else {
            rows.groups.iter().for_each(|group| counts[*group] += 1);
        }
        true
    }

    fn merge(&self, count: &mut i64, later: &i64) {
        *count += later;
    }

    fn finish(&self, counts: &[i64]) -> Result<ArrayRef> {
        Ok(i64::array(counts.to_vec(), None))
    }
}

pub struct CountIf;

impl Fold for CountIf {
    type State = i64;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut i64, usize) {
        let values = args[0].as_boolean().values();
        |count, row| *count += i64::from(values.value(row))
    }

    fn add_packed(&self, counts: &mut [i64], args: &[ArrayRef], rows: &Grouping<'_>) -> bool {
        count_where(counts, &true_rows(args[0].as_boolean()), rows);
        true
    }

    fn merge(&self, count: &mut i64, later: &i64) {
        Count.merge(count, later);
    }

    fn finish(&self, counts: &[i64]) -> Result<ArrayRef> {
        Count.finish(counts)
    }
}

fn count_where(counts: &mut [i64], mask: &BooleanBuffer, rows: &Grouping<'_>) {
    match counts {
        [only] => *only += mask.count_set_bits() as i64,
        _ => set_rows(mask).iter().for_each(|row| counts[rows.groups[*row as usize]] += 1),
    }
}
