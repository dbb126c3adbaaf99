//! Orders rows by their keys, and finds those that come first.
//!
//! Key columns may be packed. Floats, collated strings and the like must have been through
//! `collet_types::to_key`.
//!
//! Invariant: rows that tie stay in the order that they came in.

mod before;
mod groups;
mod ranges;
mod sorter;
mod words;

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;

pub use before::rows_before;
pub use groups::{Ordered, order_groups, order_rows};
pub use ranges::into_ranges;

pub type Key = (ArrayRef, SortOptions);

/// Keeps the rows for which a numbering function is at most this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    RowNumber(usize),
    Rank(usize),
    DenseRank(usize),
}
