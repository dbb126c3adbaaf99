//! Some rows of a block, picked while its columns are still packed.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use collet_types::Result;

pub(crate) enum Pick {
    All,
    Span(Range<usize>),
    Listed(UInt32Array),
}

impl Pick {
    pub(crate) fn apply(&self, column: ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::All => Ok(column),
            Self::Span(rows) => Ok(column.slice(rows.start, rows.len())),
            Self::Listed(rows) => collet_packed::copy(&column, rows),
        }
    }

    pub(crate) fn count(&self, of: usize) -> usize {
        match self {
            Self::All => of,
            Self::Span(rows) => rows.len(),
            Self::Listed(rows) => rows.len(),
        }
    }
}
