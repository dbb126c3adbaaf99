//! Applies conditions one after another, each to the rows that are left.

use collet_functions::Datum;
use collet_types::{Reason, Result};

use crate::branch::halves;
use crate::selection::{keep, rows_where};
use crate::{Frame, Program, Selection};

/// Below one row in this many, copying the survivors costs less than testing every row.
const SPARSE: usize = 24;

#[derive(Debug, Default)]
pub struct Filter {
    pub(crate) conditions: Vec<Program>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// Removes and returns the leading conditions that cost only a few instructions a row.
    pub fn take_cheap_prefix(&mut self) -> Filter {
        let count = self.conditions.iter().take_while(|condition| condition.is_cheap).count();
        Filter { conditions: self.conditions.drain(..count).collect() }
    }

    pub fn select(&self, frame: &Frame<'_>) -> Result<Selection> {
        self.narrow(frame, Selection::All(frame.rows()))
    }

    /// As `narrow`, on a few rows at a time where the conditions build large values.
    pub fn narrow_in_parts(
        &self,
        columns: &[Datum],
        rows: usize,
        selection: Selection,
    ) -> Result<Selection> {
        let is_divisible = selection.count() > 1;
        match self.narrow(&Frame::new(columns, rows).limited(is_divisible), selection.clone()) {
            Err(error) if error.reason == Reason::ResourcesExceeded && is_divisible => {
                let mut kept = Vec::new();
                for half in halves(&selection.to_rows()) {
                    kept.extend(
                        self.narrow_in_parts(columns, rows, Selection::Rows(half))?
                            .to_rows()
                            .values(),
                    );
                }
                Ok(Selection::Rows(Vec::<u32>::into(kept)))
            }
            result => result,
        }
    }

    pub fn narrow(&self, frame: &Frame<'_>, selection: Selection) -> Result<Selection> {
        self.conditions
            .iter()
            .try_fold(selection, |selection, condition| narrow(condition, frame, selection))
    }
}

fn narrow(condition: &Program, frame: &Frame<'_>, selection: Selection) -> Result<Selection> {
    let passed = |frame: &Frame<'_>| {
        condition.evaluate(frame).map(|result| rows_where(&result, true, frame.rows()))
    };
    let count = selection.count();
    Ok(match &selection {
        _ if count == 0 => selection,
        _ if count == frame.rows() => Selection::Mask(passed(frame)?),
        Selection::Mask(mask) if condition.is_cheap && count * SPARSE > frame.rows() => {
            Selection::Mask(mask & &passed(frame)?)
        }
        _ => {
            let rows = selection.to_rows();
            Selection::Rows(keep(&rows, &passed(&frame.pick(&rows, &[]))?))
        }
    })
}
