//! `SAFE.` for any aggregate: a group whose result fails gets NULL.

use std::ops::Range;

use arrow::array::{ArrayRef, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use collet_types::{Result, Type};

use super::{Accumulator, Grouping};

pub(super) struct Safe {
    inner: Box<dyn Accumulator>,
    result_type: DataType,
}

impl Safe {
    pub(super) fn new(inner: Box<dyn Accumulator>, result_type: &Type) -> Self {
        Self { inner, result_type: result_type.arrow_type() }
    }
}

impl Accumulator for Safe {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.inner.update(args, groups, group_count)
    }

    fn update_packed(&mut self, args: &[ArrayRef], rows: &Grouping<'_>) -> Result<()> {
        self.inner.update_packed(args, rows)
    }

    fn update_frames(&mut self, args: &[ArrayRef], frames: &[Range<usize>]) -> Result<()> {
        self.inner.update_frames(args, frames)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.inner.merge(states, groups, group_count)
    }

    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        self.inner.state(groups)
    }

    /// Halves the range until each failing group stands alone.
    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        match self.inner.finish(groups.clone()) {
            Err(error) if error.is_value_error && groups.len() <= 1 => {
                Ok(new_null_array(&self.result_type, groups.len()))
            }
            Err(error) if error.is_value_error => {
                let middle = groups.start.midpoint(groups.end);
                let first = self.finish(groups.start..middle)?;
                Ok(concat(&[&first, &self.finish(middle..groups.end)?])?)
            }
            result => result,
        }
    }

    fn allocated_bytes(&self) -> usize {
        self.inner.allocated_bytes()
    }
}
