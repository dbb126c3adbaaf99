//! The share of a file that a query needs.

use arrow::array::RecordBatch;
use collet_types::{CompareOp, Result, TableSchema, Value};

use crate::{BadRecords, Part};

/// Fields go by their places in the table.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// In the order wanted. Without any, batches only count rows.
    pub columns: Vec<usize>,
    /// Rows that fail one of these may be left out, or not. A value has the type of its field.
    pub comparisons: Vec<(usize, CompareOp, Value)>,
}

impl Selection {
    pub fn all(table: &TableSchema) -> Self {
        Self { columns: (0..table.fields.len()).collect(), comparisons: Vec::new() }
    }

    pub fn schema(&self, table: &TableSchema) -> TableSchema {
        TableSchema::new(self.columns.iter().map(|&index| table.fields[index].clone()).collect())
    }

    /// For a format whose rows can only be read whole.
    pub(crate) fn narrow(&self, table: &TableSchema, whole: Box<dyn Part>) -> Box<dyn Part> {
        Box::new(Narrowed { whole, selection: self.clone(), schema: self.schema(table) })
    }
}

struct Narrowed {
    whole: Box<dyn Part>,
    selection: Selection,
    schema: TableSchema,
}

impl Part for Narrowed {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.whole.next_batch()? else { return Ok(None) };
        let columns = self.selection.columns.iter().map(|&index| batch.column(index).clone());
        crate::batch_of(self.schema.arrow_schema(), columns.collect(), batch.num_rows()).map(Some)
    }

    fn bad_records(&self) -> BadRecords {
        self.whole.bad_records()
    }
}
