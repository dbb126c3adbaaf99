//! COUNT and COUNTIF.

use arrow::array::{ArrayRef, AsArray};
use collet_types::{Native, Result};

use crate::fold::Fold;

/// Counts the rows that have no NULL argument, which for `COUNT(*)` is all of them.
pub struct Count;

impl Fold for Count {
    type State = i64;

    fn adder(&self, _: &[ArrayRef]) -> impl Fn(&mut i64, usize) {
        |count, _| *count += 1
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

    fn merge(&self, count: &mut i64, later: &i64) {
        Count.merge(count, later);
    }

    fn finish(&self, counts: &[i64]) -> Result<ArrayRef> {
        Count.finish(counts)
    }
}
