//! Turns the bytes of one append into rows of its table, or into errors for its rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use bytes::Bytes;
use collet_formats::{ArrowSchema, ProtoSchema, find_faults};
use collet_types::{Error, Field, Result, TableSchema};

use super::Target;
use super::changes::{self, Change};
use super::errors::{StreamError, StreamResult};
use crate::Principal;
use crate::defaults::Defaults;

pub enum WriterSchema {
    Proto(ProtoSchema),
    Arrow(ArrowSchema),
}

#[derive(Clone)]
pub struct StreamAppend {
    pub offset: Option<i64>,
    /// A `ProtoRows` message, or an Arrow record batch.
    pub rows: Bytes,
    pub missing: MissingValues,
}

/// Whether a row that leaves out a column of the writer's schema gets the column's default.
#[derive(Clone, Default)]
pub struct MissingValues {
    /// By name in lower case.
    pub by_column: HashMap<String, bool>,
    pub otherwise: bool,
}

pub(super) struct Decoded {
    pub rows: RecordBatch,
    /// What each row does. Empty if the writer's schema has no `_CHANGE_TYPE`.
    pub changes: Vec<Change>,
}

/// All that decoding needs, so that appends can be decoded side by side.
pub(super) struct Decoder {
    writer: Arc<WriterSchema>,
    table: Arc<TableSchema>,
    /// The positions of the primary key's columns, if the rows are changes.
    key: Option<Vec<usize>>,
    defaults: Option<Defaults>,
}

impl WriterSchema {
    /// In lower case.
    pub(super) fn columns(&self) -> HashSet<String> {
        match self {
            Self::Proto(schema) => schema.columns().map(str::to_lowercase).collect(),
            Self::Arrow(schema) => schema.columns().map(str::to_lowercase).collect(),
        }
    }
}

impl Decoder {
    pub fn new(
        target: &Target,
        principal: &Principal,
        writer: &Arc<WriterSchema>,
        key: Option<Vec<usize>>,
        missing: &MissingValues,
    ) -> Result<Self> {
        let Target { shared, transaction, table } = target;
        let (project, table) = (&table.name.project, table.schema().clone());
        let mut defaults = None;
        if table.fields.iter().any(|field| field.default.is_some()) {
            let given = writer.columns();
            let stays_null = |field: &&Field| {
                let name = field.name.to_lowercase();
                given.contains(&name) && !missing.by_column.get(&name).unwrap_or(&missing.otherwise)
            };
            let kept = TableSchema::new(table.fields.iter().filter(stays_null).cloned().collect());
            defaults = Some(Defaults::of(shared, transaction, principal, project, &table, &kept)?);
        }
        Ok(Self { writer: writer.clone(), table, key, defaults })
    }

    pub fn decode(&self, bytes: &[u8]) -> StreamResult<Decoded> {
        let Some(key) = &self.key else {
            let rows = self.with_defaults(self.read(bytes, &self.table)?)?;
            return Ok(Decoded { rows: self.conform(rows, &[])?, changes: Vec::new() });
        };
        let wide = self.read(bytes, &changes::with_pseudocolumns(&self.table))?;
        let width = self.table.fields.len();
        let rows = wide.project(&Vec::from_iter(0..width)).map_err(Error::from)?;
        let rows = self.with_defaults(rows)?;
        let changes = changes::read(&rows, key, &wide.columns()[width..])?;
        Ok(Decoded { rows: self.conform(rows, &changes)?, changes })
    }

    fn read(&self, bytes: &[u8], schema: &TableSchema) -> StreamResult<RecordBatch> {
        let rows = match &*self.writer {
            WriterSchema::Proto(writer) => writer.decode(bytes, schema)?,
            WriterSchema::Arrow(writer) => writer.decode(bytes, schema)?,
        };
        rows.map_err(StreamError::of_rows)
    }

    fn with_defaults(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let Some(defaults) = &self.defaults else { return Ok(rows) };
        let filled = defaults.fill(rows.clone())?;
        let column = |(given, default): (&ArrayRef, &ArrayRef)| -> Result<ArrayRef> {
            if Arc::ptr_eq(given, default) {
                return Ok(given.clone());
            }
            Ok(zip(&is_missing(given)?, default, given)?)
        };
        let columns = rows.columns().iter().zip(filled.columns()).map(column);
        Ok(RecordBatch::try_new(rows.schema(), columns.collect::<Result<_>>()?)?)
    }

    /// Changes are only checked, since a deletion need have nothing but its key.
    fn conform(&self, rows: RecordBatch, changes: &[Change]) -> StreamResult<RecordBatch> {
        let (conform, mut errors) =
            (|rows: &RecordBatch| self.table.conform(rows.clone()), Vec::new());
        if changes.is_empty() {
            match conform(&rows) {
                Ok(rows) => return Ok(rows),
                Err(_) => find_faults(&rows, 0, &conform, &mut errors),
            }
        }
        let mut start = 0;
        for run in changes.chunk_by(|a, b| a.is_deletion() == b.is_deletion()) {
            if !run[0].is_deletion() {
                find_faults(&rows.slice(start, run.len()), start, &conform, &mut errors);
            }
            start += run.len();
        }
        if errors.is_empty() { Ok(rows) } else { Err(StreamError::of_rows(errors)) }
    }
}

/// Protobuf cannot tell an empty array from a missing one.
fn is_missing(column: &ArrayRef) -> Result<BooleanArray> {
    let Some(lists) = column.as_list_opt::<i32>() else { return Ok(is_null(column)?) };
    let is_empty = |row| Some(lists.is_null(row) || lists.value_length(row) == 0);
    Ok((0..lists.len()).map(is_empty).collect())
}
