//! Which partition each row belongs to, and which columns it is clustered by.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use collet_definitions::{Partition, Partitioning, TableDefinition};
use collet_types::{MICROS_PER_DAY, Result, TableSchema, Timestamp, UTC};

use crate::mapping::position;

pub(crate) enum Labels {
    All(Partition),
    Each(Vec<Partition>),
}

impl Labels {
    /// `columns` are those of `written`, a schema that the table has had. By ingestion time, a row
    /// arrived at its TIMESTAMP in `ingested`, or else at `arrived`.
    pub(crate) fn of(
        table: &TableDefinition,
        written: &TableSchema,
        columns: &[ArrayRef],
        ingested: Option<&ArrayRef>,
        arrived: Timestamp,
    ) -> Result<Self> {
        let Some(by) = &table.properties.partitioning else {
            return Ok(Labels::All(Partition::Unpartitioned));
        };
        let (keys, default) = match by.column() {
            Some(name) => (column_in(table, written, name).map(|at| &columns[at]), None),
            None => (ingested, Some(arrived.0)),
        };
        keys.map_or(Ok(Labels::All(by.partition_of(default))), |keys| by_key(by, keys, default))
    }

    /// Each of the partitions, at least once.
    pub(crate) fn partitions(&self) -> &[Partition] {
        match self {
            Labels::All(partition) => std::slice::from_ref(partition),
            Labels::Each(each) => each,
        }
    }
}

/// The ingestion times that put rows into `partition`.
pub fn ingested_in(partition: Option<Partition>, rows: usize) -> Option<ArrayRef> {
    let Some(Partition::From(start)) = partition else { return None };
    Some(Arc::new(TimestampMicrosecondArray::from_value(start, rows).with_timezone(UTC)))
}

fn by_key(by: &Partitioning, keys: &ArrayRef, default: Option<i64>) -> Result<Labels> {
    let scale = if *keys.data_type() == DataType::Date32 { MICROS_PER_DAY } else { 1 };
    let keys = cast(keys, &DataType::Int64)?;
    let keys = keys.as_primitive::<Int64Type>();
    let partition = |key: Option<i64>| by.partition_of(key.map(|key| key * scale).or(default));
    Ok(match (partition(min(keys)), partition(max(keys))) {
        (first @ Partition::From(_), last) if first == last && keys.null_count() == 0 => {
            Labels::All(first)
        }
        _ => Labels::Each(keys.iter().map(partition).collect()),
    })
}

/// Where the table's clustering columns are in `written`, a schema that it has had.
pub(crate) fn clustering_columns(table: &TableDefinition, written: &TableSchema) -> Vec<usize> {
    table.properties.clustering.iter().filter_map(|name| column_in(table, written, name)).collect()
}

fn column_in(table: &TableDefinition, written: &TableSchema, name: &str) -> Option<usize> {
    let name = name.to_lowercase();
    let field = table.schema.fields.iter().find(|field| field.name.to_lowercase() == name)?;
    position(&written.fields, field)
}
