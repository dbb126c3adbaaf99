//! The files that one scan reads, as the engine asks for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use collet_engine::{FileRows, Files};
use collet_formats::{Format, Input, Part, ReadOptions, Selection, Source};
use collet_plan::Table;
use collet_types::{
    CompareOp, Error, Field, Result, TableSchema, Type, Value, logical_bytes, values_to_array,
};

use super::{ExternalTable, external, read_options};
use crate::load::in_file;

/// Of the column at a position with a constant. Every row that the query wants passes it.
pub(crate) type Comparison = (usize, CompareOp, Value);

/// Hears of bytes as they are processed, and fails if they are too many.
type Bill = Box<dyn Fn(u64) -> Result<()> + Send + Sync>;

pub(crate) struct ScannedFiles(Arc<Scanned>);

struct Scanned {
    table: ExternalTable,
    file_schema: TableSchema,
    options: ReadOptions,
    comparisons: Vec<Comparison>,
    bill: Bill,
    bad_records: AtomicU64,
}

impl ScannedFiles {
    pub fn new(table: ExternalTable, mut comparisons: Vec<Comparison>, bill: Bill) -> Result<Self> {
        let options = read_options(external(&table.definition)?)?;
        let file_schema = TableSchema::new(table.definition.file_and_path_columns().0.to_vec());
        // A file's statistics are of values that its field's parameters have not yet rounded.
        let is_plain = |field: &Field| field.parameters == Default::default();
        comparisons.retain(|(at, ..)| file_schema.fields.get(*at).is_some_and(is_plain));
        let bad_records = AtomicU64::new(0);
        Ok(Self(Arc::new(Scanned { table, file_schema, options, comparisons, bill, bad_records })))
    }
}

impl Scanned {
    /// Such files are billed by the columns that are read, and others by their whole size.
    fn is_columnar(&self) -> bool {
        !matches!(self.options.format, Format::Csv(_) | Format::JsonLines | Format::Avro(_))
    }
}

impl Files for ScannedFiles {
    fn count(&self) -> usize {
        self.0.table.files.len()
    }

    fn open(&self, file: usize, paths: &[Vec<usize>], parts: usize) -> Result<Vec<FileRows>> {
        let mut columns = Vec::from_iter(paths.iter().map(|path| path[0]));
        columns.dedup();
        let scanned = &self.0;
        let (file, width) = (&scanned.table.files[file], scanned.file_schema.fields.len());
        if !scanned.is_columnar() {
            (scanned.bill)(file.input.size)?;
        }
        let fields = &scanned.table.schema().fields;
        let types: Vec<_> = columns.iter().map(|position| fields[*position].ty()).collect();
        let (stored, of_path) = columns.split_at(columns.partition_point(|at| *at < width));
        let constant = |at: &usize| {
            values_to_array(std::slice::from_ref(&file.constants[at - width]), &fields[*at].ty())
        };
        let selection = Selection {
            columns: stored.to_vec(),
            paths: paths.to_vec(),
            comparisons: scanned.comparisons.clone(),
        };
        let mut source = Source { input: file.input.clone(), options: scanned.options.clone() };
        source.options.avro_reader_schema.clone_from(&file.avro_reader_schema);
        let parts = source.scan(&scanned.file_schema, &selection, parts);
        let rows = |part| -> FileRows {
            Box::new(Rows {
                scanned: scanned.clone(),
                input: file.input.clone(),
                part,
                part_schema: selection.schema(&scanned.file_schema),
                bad_records: 0,
                constants: of_path.iter().map(constant).collect(),
                schema: Type::arrow_schema(&types),
                types: types.clone(),
            })
        };
        Ok(parts.map_err(|error| in_file(error, &file.input))?.into_iter().map(rows).collect())
    }
}

struct Rows {
    scanned: Arc<Scanned>,
    input: Input,
    part: Box<dyn Part>,
    part_schema: TableSchema,
    /// Those of `part` that the scan has counted.
    bad_records: u64,
    /// One value each, for the columns that follow those of `part`.
    constants: Vec<ArrayRef>,
    types: Vec<Type>,
    schema: SchemaRef,
}

impl Rows {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.part.next_batch().and_then(|batch| {
            self.count_bad()?;
            batch.map(|batch| self.part_schema.conform(batch)).transpose()
        });
        let Some(batch) = batch.map_err(|error| in_file(error, &self.input))? else {
            return Ok(None);
        };
        let (rows, mut columns) = (batch.num_rows(), batch.columns().to_vec());
        if self.scanned.is_columnar() {
            let sizes = self.types.iter().zip(&columns).map(|(ty, it)| logical_bytes(ty, it));
            (self.scanned.bill)(sizes.sum())?;
        }
        for constant in &self.constants {
            columns.push(take(constant, &UInt32Array::from_value(0, rows), None)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Some(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?))
    }

    /// The limit is for all files together.
    fn count_bad(&mut self) -> Result<()> {
        let (bad, limit) = (self.part.bad_records(), self.scanned.options.max_bad_records);
        let new = bad.count - std::mem::replace(&mut self.bad_records, bad.count);
        let all = self.scanned.bad_records.fetch_add(new, Ordering::Relaxed) + new;
        if new == 0 || all <= limit {
            return Ok(());
        }
        let example = bad.examples.first().map_or("", |error| &error.message);
        Err(Error::invalid(format!("The files have more than {limit} bad records. {example}")))
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
