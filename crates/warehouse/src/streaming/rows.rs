//! Parts a request's rows into those that fit their table and those that do not.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::interleave;
use collet_formats::{JsonRows, RowError};
use collet_types::{Reason, Result, TableSchema};

use super::{InsertError, InsertRequest};
use crate::defaults::Defaults;

const MAX_ID_CHARACTERS: usize = 128;

pub(super) struct Sifted {
    /// The rows that could be read.
    pub batch: RecordBatch,
    /// For each column that has a default, the rows of the batch that left it out.
    left_out: Vec<(usize, BooleanArray)>,
    /// The positions in the request of the rows that have not been refused.
    pub kept: Vec<usize>,
    pub errors: Vec<InsertError>,
}

impl Sifted {
    pub fn read(request: &InsertRequest, schema: &TableSchema) -> Result<Self> {
        let mut reader = JsonRows::new(schema, request.ignore_unknown_values)?;
        let (mut kept, mut errors) = (Vec::with_capacity(request.rows.len()), Vec::new());
        for (index, row) in request.rows.iter().enumerate() {
            let outcome = match &row.id {
                Some(id) if id.chars().count() > MAX_ID_CHARACTERS => Err(RowError {
                    location: String::new(),
                    message: format!("The insertId is longer than {MAX_ID_CHARACTERS} characters."),
                }),
                _ => reader.push(&row.json),
            };
            match outcome {
                Ok(()) => kept.push(index),
                Err(RowError { location, message }) => {
                    errors.push(InsertError { index, reason: Reason::Invalid, location, message });
                }
            }
        }
        let (batch, mut left_out) = reader.finish()?;
        left_out.retain(|(_, rows)| rows.true_count() > 0);
        Ok(Self { batch, left_out, kept, errors })
    }

    pub fn lacks_defaults(&self) -> bool {
        !self.left_out.is_empty()
    }

    pub fn fill(&mut self, defaults: &Defaults) -> Result<()> {
        let filled = defaults.fill(self.batch.clone())?;
        let mut columns = self.batch.columns().to_vec();
        for (column, rows) in self.left_out.drain(..) {
            let sources: Vec<_> = rows.values().iter().map(usize::from).zip(0..).collect();
            columns[column] = interleave(&[&columns[column], filled.column(column)], &sources)?;
        }
        self.batch = RecordBatch::try_new(self.batch.schema(), columns)?;
        Ok(())
    }

    /// Refuses these of the kept rows, which are given in order, and says which of them all stay.
    pub fn refuse(&mut self, rows: &[usize], why: &str) -> BooleanArray {
        let stay = (0..self.kept.len()).map(|row| rows.binary_search(&row).is_err());
        let stay = BooleanArray::new(stay.collect(), None);
        self.errors.extend(rows.iter().map(|row| refusal(self.kept[*row], Reason::Invalid, why)));
        self.kept = stay.values().set_indices().map(|row| self.kept[row]).collect();
        stay
    }

    pub fn stop_the_rest(&mut self) {
        self.errors.extend(self.kept.drain(..).map(|index| refusal(index, Reason::Stopped, "")));
    }
}

fn refusal(index: usize, reason: Reason, message: &str) -> InsertError {
    InsertError { index, reason, location: String::new(), message: message.into() }
}
