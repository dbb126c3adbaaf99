//! The columns that an expression can see, for some set of rows.

use std::cell::RefCell;

use arrow::array::UInt32Array;
use arrow::compute::take;
use collet_functions::{Call, Datum};
use collet_types::Result;

/// The most that one function call may build for a batch that its caller can split.
const DIVISIBLE_BYTES: usize = 16 << 20;

/// Slots number the outer frame's columns first, then its own.
pub struct Frame<'a> {
    rows: usize,
    pub(crate) byte_limit: usize,
    outer: Option<&'a Frame<'a>>,
    /// The outer row of each row, unless they are the same rows.
    outer_rows: Option<&'a UInt32Array>,
    /// Outer columns are copied only when an expression asks for them, and then once.
    gathered: RefCell<Vec<(usize, Datum)>>,
    first_own_slot: usize,
    own: &'a [Datum],
}

impl<'a> Frame<'a> {
    pub fn new(columns: &'a [Datum], rows: usize) -> Self {
        Self {
            rows,
            byte_limit: Call::MAX_BYTES,
            outer: None,
            outer_rows: None,
            gathered: RefCell::default(),
            first_own_slot: 0,
            own: columns,
        }
    }

    /// For a caller that answers `resourcesExceeded` by trying again with fewer rows.
    pub fn divisible(columns: &'a [Datum], rows: usize) -> Self {
        Self::new(columns, rows).limited(rows > 1)
    }

    pub(crate) fn limited(self, is_divisible: bool) -> Self {
        Self { byte_limit: if is_divisible { DIVISIBLE_BYTES } else { Call::MAX_BYTES }, ..self }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The same rows, with more columns.
    pub(crate) fn extend(&'a self, columns: &'a [Datum]) -> Frame<'a> {
        Frame {
            outer: Some(self),
            byte_limit: self.byte_limit,
            first_own_slot: self.first_own_slot + self.own.len(),
            ..Frame::new(columns, self.rows)
        }
    }

    /// The given rows, which may repeat, with more columns.
    pub fn pick(&'a self, rows: &'a UInt32Array, columns: &'a [Datum]) -> Frame<'a> {
        Frame { rows: rows.len(), outer_rows: Some(rows), ..self.extend(columns) }
    }

    pub(crate) fn column(&self, slot: usize) -> Result<Datum> {
        let outer = match self.outer {
            Some(outer) if slot < self.first_own_slot => outer,
            _ => return Ok(self.own[slot - self.first_own_slot].clone()),
        };
        let Some(rows) = self.outer_rows else { return outer.column(slot) };
        if let Some((_, column)) = self.gathered.borrow().iter().find(|(known, _)| *known == slot) {
            return Ok(column.clone());
        }
        let column = gather(&outer.column(slot)?, rows)?;
        self.gathered.borrow_mut().push((slot, column.clone()));
        Ok(column)
    }
}

pub(crate) fn gather(datum: &Datum, rows: &UInt32Array) -> Result<Datum> {
    Ok(match datum {
        Datum::Column(array) => Datum::Column(take(array, rows, None)?),
        Datum::Constant(_) => datum.clone(),
    })
}
