//! Gathers rows into batches, leaving out as many bad rows as the job allows.

use arrow::array::RecordBatch;
use collet_types::{Result, TableSchema, Type, Value, values_to_array};

use crate::{BadRecords, Part, data_error};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;
const MAX_EXAMPLES: usize = 5;

/// What a row gave, or why it is bad. A bad row does not keep the next from being read.
pub type RowResult<T> = std::result::Result<T, String>;

pub struct Row {
    pub line: u64,
    pub bytes: usize,
    pub outcome: RowResult<()>,
}

pub trait Rows: Send {
    /// Reads a row into `values`, which arrive as NULL, one for each column.
    fn next_row(&mut self, values: &mut [Value]) -> Result<Option<Row>>;
}

/// Counts bad rows, and fails at one too many.
pub struct Tolerance {
    allowed: u64,
    seen: BadRecords,
}

impl Tolerance {
    pub fn new(allowed: u64) -> Self {
        Self { allowed, seen: BadRecords::default() }
    }

    pub fn excuse(&mut self, line: u64, why: &str) -> Result<()> {
        let mut error = data_error(format!("Line {line}: {why}"));
        self.seen.count += 1;
        if self.seen.count > self.allowed {
            if self.allowed > 0 {
                error.message +=
                    &format!(" That is more bad rows than maxBadRecords, {}.", self.allowed);
            }
            return Err(error);
        }
        if self.seen.examples.len() < MAX_EXAMPLES {
            self.seen.examples.push(error);
        }
        Ok(())
    }
}

pub struct Batches {
    rows: Box<dyn Rows>,
    types: Vec<Type>,
    tolerance: Tolerance,
}

impl Batches {
    pub fn of(rows: Box<dyn Rows>, schema: &TableSchema, max_bad_records: u64) -> Box<dyn Part> {
        Box::new(Self { rows, types: schema.types(), tolerance: Tolerance::new(max_bad_records) })
    }
}

impl Part for Batches {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut values = vec![Value::Null; self.types.len()];
        let mut columns = vec![Vec::new(); self.types.len()];
        let (mut count, mut bytes) = (0, 0);
        while count < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(row) = self.rows.next_row(&mut values)?
        {
            if let Err(why) = row.outcome {
                self.tolerance.excuse(row.line, &why)?;
                values.fill(Value::Null);
                continue;
            }
            for (column, value) in columns.iter_mut().zip(&mut values) {
                column.push(std::mem::replace(value, Value::Null));
            }
            count += 1;
            bytes += row.bytes + size_of_val(values.as_slice());
        }
        if count == 0 {
            return Ok(None);
        }
        let arrays =
            columns.iter().zip(&self.types).map(|(column, ty)| values_to_array(column, ty));
        Ok(Some(RecordBatch::try_new(Type::arrow_schema(&self.types), arrays.collect())?))
    }

    fn bad_records(&self) -> BadRecords {
        self.tolerance.seen.clone()
    }
}
