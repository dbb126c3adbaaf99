//! Parquet files, read by runs of row groups.

mod projection;
mod pruning;
mod schema;

use std::fmt::Display;

use collet_types::{Error, Result, TableSchema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::columnar::{CountedBatches, batch_rows, runs, total_rows};
use crate::convert::table_fields;
use crate::{BatchConverter, Detected, ParquetOptions, Part, Selection, Source, data_error};

pub fn detect(source: &Source, options: &ParquetOptions) -> Result<Detected> {
    let metadata = schema::read_metadata(source, options)?;
    let fields = table_fields(metadata.schema().fields(), &options.decimal_targets)?;
    Ok(Detected { schema: TableSchema::new(fields), notes: Vec::new() })
}

pub fn scan(
    source: &Source,
    options: &ParquetOptions,
    table: &TableSchema,
    selection: &Selection,
    threads: usize,
) -> Result<Vec<Box<dyn Part>>> {
    let metadata = schema::read_metadata(source, options)?;
    let columns = metadata.schema().fields();
    // Whether a file fits its table must not depend on the query.
    BatchConverter::new(columns, table, source.options.ignore_unknown_values)?;
    let needs = projection::needed_leaves(columns, table, selection);
    let decoded = columns.filter_leaves(|leaf, _| needs[leaf]);
    let converter = BatchConverter::new(&decoded, &selection.schema(table), true)?;
    let leaves = (0..needs.len()).filter(|&leaf| needs[leaf]);
    let mask = ProjectionMask::leaves(metadata.parquet_schema(), leaves);
    let groups = metadata.metadata().row_groups();
    let widest_row =
        groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let batch_rows = batch_rows(widest_row.unwrap_or(0).try_into().unwrap_or(0));
    let rows = |index: usize| groups[index].num_rows().try_into().unwrap_or(u64::MAX);
    let indexes = pruning::groups_to_read(&metadata, table, &selection.comparisons);
    let part = |run: &[usize]| -> Result<Box<dyn Part>> {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            source.input.clone(),
            metadata.clone(),
        )
        .with_projection(mask.clone())
        .with_row_groups(run.to_vec())
        .with_batch_size(batch_rows)
        .build()
        .map_err(damaged)?;
        Ok(Box::new(CountedBatches {
            batches: reader.map(|batch| batch.map_err(damaged)),
            converter: converter.clone(),
            missing: total_rows(run, rows).into(),
            damaged: |why| damaged(why),
        }))
    };
    runs(&indexes, total_rows(&indexes, rows), threads).map(part).collect()
}

fn damaged(why: impl Display) -> Error {
    data_error(format!("The file is not valid Parquet; it may be cut off or damaged: {why}"))
}
