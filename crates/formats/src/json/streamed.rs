//! JSON objects that arrive one by one, as those of `tabledata.insertAll` do.

use arrow::array::{BooleanArray, RecordBatch};
use collet_types::{Result, TableSchema};

use super::node::object;
use super::rows::{RecordReader, RowError, Rules};
use crate::Spelling;
use crate::text::columns::Batch;

/// Unlike in a file, a string for a JSON field is the text of its document, and `null` is NULL.
pub struct JsonRows {
    record: RecordReader,
    batch: Batch,
    /// For each column that has a default, which good rows leave it out.
    left_out: Vec<Option<Vec<bool>>>,
}

impl JsonRows {
    pub fn new(schema: &TableSchema, ignore_unknown: bool) -> Result<Self> {
        let rules = Rules { spelling: &Spelling::STANDARD, ignore_unknown, is_streamed: true };
        let left_out = schema.fields.iter().map(|field| field.default.as_ref().map(|_| Vec::new()));
        Ok(Self {
            record: RecordReader::new("", &schema.fields, rules)?,
            batch: Batch::new(schema.types()),
            left_out: left_out.collect(),
        })
    }

    /// A bad row leaves nothing in the batch.
    pub fn push(&mut self, json: &str) -> Result<(), RowError> {
        let outcome = self.push_members(json);
        self.batch.end_row(outcome.is_ok());
        outcome
    }

    fn push_members(&mut self, json: &str) -> Result<(), RowError> {
        if !json.trim_start().starts_with('{') {
            return Err(String::from("A row must be a JSON object.").into());
        }
        let (row, columns) = (self.batch.rows(), &mut self.batch.columns);
        self.record.push_members(object(json)?, columns, row)?;
        self.record.check_required(|index| {
            let takes_default = self.left_out[index].is_some() && !columns[index].has_slot(row);
            takes_default || columns[index].has_value(row)
        })?;
        for (left_out, column) in self.left_out.iter_mut().zip(columns) {
            if let Some(left_out) = left_out {
                left_out.push(!column.has_slot(row));
            }
        }
        Ok(())
    }

    /// The good rows and, for each column that has a default, which of them leave it out. Those
    /// hold NULL, even if the column is required.
    pub fn finish(self) -> Result<(RecordBatch, Vec<(usize, BooleanArray)>)> {
        let left_out = self.left_out.into_iter().enumerate();
        let left_out = left_out.filter_map(|(index, rows)| Some((index, rows?.into())));
        Ok((self.batch.finish()?, left_out.collect()))
    }
}
