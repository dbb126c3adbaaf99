//! The columns that an expression can see, for some set of rows.

use std::cell::{OnceCell, RefCell};

use arrow::array::{AsArray, UInt32Array};
use arrow::compute::take;
use collet_functions::{Call, Datum};
use collet_types::Result;

use crate::subquery::Rows;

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
    unpacked: RefCell<Vec<(usize, Datum)>>,
    first_own_slot: usize,
    own: &'a [Datum],
    /// The rows of the `WITH` definition whose slot it owns, once read. `None` if that failed.
    pub(crate) shared: OnceCell<Option<Rows>>,
}

/// Runs of neighbouring rows that come from one row of an outer frame.
pub(crate) struct Runs {
    pub firsts: UInt32Array,
    /// The run of each row.
    pub numbers: UInt32Array,
}

impl<'a> Frame<'a> {
    pub fn new(columns: &'a [Datum], rows: usize) -> Self {
        Self {
            rows,
            byte_limit: Call::MAX_BYTES,
            outer: None,
            outer_rows: None,
            gathered: RefCell::default(),
            unpacked: RefCell::default(),
            first_own_slot: 0,
            own: columns,
            shared: OnceCell::new(),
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

    /// `column`, which is that of `slot`, in the canonical encoding.
    pub(crate) fn unpack(&self, slot: usize, column: Datum) -> Result<Datum> {
        if !collet_packed::is_packed(column.array().data_type()) {
            return Ok(column);
        }
        if let Some((_, column)) = self.unpacked.borrow().iter().find(|(known, _)| *known == slot) {
            return Ok(column.clone());
        }
        let column = column.unpacked()?;
        self.unpacked.borrow_mut().push((slot, column.clone()));
        Ok(column)
    }

    /// The frame that has `slot` among its own.
    pub(crate) fn owner(&self, slot: usize) -> &Frame<'a> {
        match self.outer {
            Some(outer) if slot < self.first_own_slot => outer.owner(slot),
            _ => self,
        }
    }

    /// The row of an outer frame that each row comes from, unless they are the same rows.
    pub(crate) fn rows_in(&self, ancestor: &Frame<'a>) -> Result<Option<UInt32Array>> {
        let (mut frame, mut rows) = (self, None::<UInt32Array>);
        while let Some(outer) = frame.outer.filter(|_| !std::ptr::eq(frame, ancestor)) {
            rows = match (frame.outer_rows, rows) {
                (Some(above), Some(rows)) => Some(take(above, &rows, None)?.as_primitive().clone()),
                (above, rows) => above.cloned().or(rows),
            };
            frame = outer;
        }
        Ok(rows)
    }

    /// The runs of rows in which the first `reach` slots cannot differ.
    pub(crate) fn runs(&self, reach: usize) -> Result<Runs> {
        let origins = match reach.checked_sub(1) {
            Some(last) => self.rows_in(self.owner(last))?,
            None => Some(UInt32Array::from_value(0, self.rows)),
        };
        let origins = origins.unwrap_or_else(|| UInt32Array::from_iter_values(0..self.rows as u32));
        let (mut firsts, mut numbers) = (Vec::new(), Vec::with_capacity(self.rows));
        for run in origins.values().chunk_by(|a, b| a == b) {
            firsts.push(numbers.len() as u32);
            numbers.extend(std::iter::repeat_n(firsts.len() as u32 - 1, run.len()));
        }
        Ok(Runs { firsts: firsts.into(), numbers: numbers.into() })
    }
}

/// The result may be packed.
pub(crate) fn gather(datum: &Datum, rows: &UInt32Array) -> Result<Datum> {
    Ok(match datum {
        Datum::Column(array) => Datum::Column(collet_packed::take(array, rows)?),
        Datum::Constant(_) => datum.clone(),
    })
}
