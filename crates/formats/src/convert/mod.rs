//! Turns Arrow batches that others wrote into a table's canonical ones.

mod column;
mod scalar;
mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, SchemaRef};
use collet_types::{Result, TableSchema};

use self::column::RecordConverter;
pub use self::scalar::{convert as convert_scalar, converts};
pub use self::types::{INTERVAL_MARK, scalar_type, table_fields};
use crate::{ReadOptions, Selection, batch_of, position_of};

/// Matches columns by name, and gives NULL for fields that have none. Cheap to clone.
#[derive(Clone)]
pub struct BatchConverter {
    record: Arc<RecordConverter>,
    schema: SchemaRef,
}

impl BatchConverter {
    pub fn new(columns: &Fields, table: &TableSchema, ignore_unknown: bool) -> Result<Self> {
        let record = RecordConverter::new("", columns, &table.fields, ignore_unknown)?;
        Ok(Self { record: Arc::new(record), schema: table.arrow_schema() })
    }

    /// The places, in ascending order, of the columns that `selection` needs, and the converter
    /// of batches that have only those.
    pub(crate) fn select(
        columns: &Fields,
        table: &TableSchema,
        selection: &Selection,
        options: &ReadOptions,
    ) -> Result<(Vec<usize>, Self)> {
        // Whether a file fits its table must not depend on the query.
        Self::new(columns, table, options.ignore_unknown_values)?;
        let wanted = selection.schema(table);
        let places: Vec<usize> = (0..columns.len())
            .filter(|&place| position_of(&wanted.fields, columns[place].name()).is_some())
            .collect();
        let columns = places.iter().map(|&place| columns[place].clone()).collect();
        Ok((places, Self::new(&columns, &wanted, options.ignore_unknown_values)?))
    }

    /// The batch has the columns that the converter was made for.
    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.convert_columns(batch.columns(), batch.num_rows())
    }

    pub(crate) fn convert_columns(&self, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        batch_of(self.schema.clone(), self.record.convert(columns, rows)?, rows)
    }
}
