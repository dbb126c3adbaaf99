//! Protobuf rows, as the Storage Write API takes them, read straight into columns.
//!
//! Invariant: messages are entered only along the table's fields, so its schema bounds their depth.
//! Invariant: one bad row refuses all, so a row that fails need not be taken out of the columns.

mod column;
mod descriptor;
mod scalar;
mod wire;

use arrow::array::{RecordBatch, RecordBatchOptions};
use collet_types::{Error, Result, TableSchema};

use self::column::Record;
pub use self::descriptor::ProtoSchema;
use self::wire::{Wire, malformed, next_field};

/// Starts the message for a writer's fields that the table lacks. Clients look for it.
pub const EXTRA_FIELDS: &str = "Input schema has more fields than BigQuery schema, extra fields:";

/// An absent value takes no byte of a request, but does take memory.
pub const MAX_APPENDED_VALUES: usize = 20_000_000;

/// So that a reply stays below the 4 MB that clients take.
pub const MAX_ROW_ERRORS: usize = 1000;

/// The index of a row, and what is wrong with it.
pub type RowErrors = Vec<(usize, String)>;

impl ProtoSchema {
    /// Reads a `ProtoRows` message as rows of `table`, with NULL where they give no value.
    pub fn decode(
        &self,
        mut rows: &[u8],
        table: &TableSchema,
    ) -> Result<Result<RecordBatch, RowErrors>> {
        let mut record = Record::new(self, &self.root, &table.fields, "")?;
        let (mut count, mut values, mut errors) = (0, 0, Vec::new());
        while errors.len() < MAX_ROW_ERRORS
            && let Some(field) = next_field(&mut rows).map_err(Error::invalid)?
        {
            let (1, Wire::Bytes(row)) = field else { return Err(Error::invalid(malformed())) };
            errors.extend(record.read(row, &mut values).err().map(|why| (count, why)));
            if values > MAX_APPENDED_VALUES {
                return Err(too_many_values());
            }
            count += 1;
        }
        if !errors.is_empty() {
            return Ok(Err(errors));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let columns = record.finish(count);
        Ok(Ok(RecordBatch::try_new_with_options(table.arrow_schema(), columns, &options)?))
    }
}

pub fn too_many_values() -> Error {
    Error::invalid(format!(
        "An append may have at most {MAX_APPENDED_VALUES} values, NULLs included. Send fewer rows."
    ))
}
