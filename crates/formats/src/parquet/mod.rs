//! Parquet files, read by runs of row groups.

mod column;
mod scalar;
mod schema;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use collet_types::{Error, Result, TableSchema};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use self::column::RecordConverter;
use crate::{Detected, ParquetOptions, Part, Source, data_error};

const BATCH_ROWS: i64 = 8192;
const BATCH_BYTES: i64 = 16 << 20;

/// A file with fewer rows for each thread is not worth the small segments.
const MIN_PART_ROWS: i64 = 100_000;

pub fn detect(source: &Source, options: &ParquetOptions) -> Result<Detected> {
    let metadata = schema::read_metadata(&source.input, options)?;
    let fields = schema::table_fields(metadata.schema().fields(), options)?;
    Ok(Detected { schema: TableSchema::new(fields), notes: Vec::new() })
}

pub fn read(
    source: &Source,
    options: &ParquetOptions,
    table: &TableSchema,
    threads: usize,
) -> Result<Vec<Box<dyn Part>>> {
    let metadata = schema::read_metadata(&source.input, options)?;
    let ignore_unknown = source.options.ignore_unknown_values;
    let converter =
        RecordConverter::new("", metadata.schema().fields(), &table.fields, ignore_unknown)?;
    let converter = Arc::new(converter);
    let groups = metadata.metadata().row_groups();
    let widest_row =
        groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let batch_rows = (BATCH_BYTES / widest_row.unwrap_or(1).max(1)).clamp(1, BATCH_ROWS);
    let worthwhile = metadata.metadata().file_metadata().num_rows() / MIN_PART_ROWS;
    let parts = threads.min(worthwhile.try_into().unwrap_or(1)).max(1);
    let indexes: Vec<usize> = (0..groups.len()).collect();
    let part = |run: &[usize]| -> Result<Box<dyn Part>> {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            source.input.clone(),
            metadata.clone(),
        )
        .with_row_groups(run.to_vec())
        .with_batch_size(batch_rows as usize)
        .build()
        .map_err(damaged)?;
        let missing =
            run.iter().fold(0, |rows: i64, &index| rows.saturating_add(groups[index].num_rows()));
        Ok(Box::new(RowGroups {
            reader,
            converter: converter.clone(),
            schema: table.arrow_schema(),
            missing,
        }))
    };
    indexes.chunks(groups.len().div_ceil(parts).max(1)).map(part).collect()
}

struct RowGroups {
    reader: ParquetRecordBatchReader,
    converter: Arc<RecordConverter>,
    schema: SchemaRef,
    /// How many of the rows that the footer promises are still to come.
    missing: i64,
}

impl Part for RowGroups {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        // The decoder trusts some of the lengths in a page.
        let next = catch_unwind(AssertUnwindSafe(|| self.reader.next()))
            .map_err(|_| damaged("a page cannot be decoded"))?;
        match next.transpose().map_err(damaged)? {
            Some(batch) => {
                self.missing -= batch.num_rows() as i64;
                let columns = self.converter.convert(batch.columns(), batch.num_rows())?;
                Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
            }
            None if self.missing == 0 => Ok(None),
            None => Err(damaged("its pages and its footer count different rows")),
        }
    }
}

fn damaged(why: impl Display) -> Error {
    data_error(format!("The file is not valid Parquet; it may be cut off or damaged: {why}"))
}
