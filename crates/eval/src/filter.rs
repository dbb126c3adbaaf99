//! Applies conditions one after another, each to the rows that are left.

use collet_types::Result;

use crate::selection::{keep, rows_where};
use crate::{Frame, Program, Selection};

/// Below one row in this many, copying the survivors costs less than testing every row.
const SPARSE: usize = 8;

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
