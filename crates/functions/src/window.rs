//! What a numbering or navigation function supplies.

use std::ops::Range;

use arrow::array::ArrayRef;
use collet_types::Result;

use crate::aggregate::Binding;

/// Whole partitions, each in window order. All ranges are row numbers of `args`.
pub struct Partitions<'a> {
    pub args: &'a [ArrayRef],
    pub partitions: &'a [Range<usize>],
    /// Runs of rows that the window order ties.
    pub peers: &'a [Range<usize>],
    /// Each row's frame, for functions that allow one.
    pub frames: &'a [Range<usize>],
}

/// Whether a function's OVER clause may have a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    Required,
    Allowed,
    Forbidden,
}

pub struct WindowBody {
    pub evaluate: fn(&Binding<'_>, &Partitions<'_>) -> Result<ArrayRef>,
    pub order: Clause,
    pub frame: Clause,
    /// Whether it takes `IGNORE NULLS` and `RESPECT NULLS`.
    pub allows_null_handling: bool,
}
