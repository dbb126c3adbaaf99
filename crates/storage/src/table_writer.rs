//! Lays out a table's new rows as its definition asks: each segment within one partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::{DataType, Int64Type};
use collet_catalog::NewSegments;
use collet_definitions::{Partition, TableDefinition};
use collet_types::{MICROS_PER_DAY, Result, Timestamp};

use crate::{SegmentStore, SegmentWriter};

/// Several may write for one table at once.
pub struct TableWriter {
    store: Arc<SegmentStore>,
    definition: Arc<TableDefinition>,
    started: Timestamp,
    partitions: BTreeMap<Partition, SegmentWriter>,
}

impl TableWriter {
    /// `definition` is the catalog's, with its field ids.
    pub fn new(store: Arc<SegmentStore>, definition: Arc<TableDefinition>) -> Self {
        Self { store, definition, started: Timestamp::now(), partitions: BTreeMap::new() }
    }

    /// Takes rows with the table's columns. In a table that is partitioned by ingestion time,
    /// `ingested` may give each row's TIMESTAMP; without one, a row arrived when the writer began.
    pub async fn write(&mut self, batch: RecordBatch, ingested: Option<&ArrayRef>) -> Result<()> {
        let definition = self.definition.clone();
        let Some(partitioning) = &definition.properties.partitioning else {
            return self.writer(Partition::Unpartitioned).write(batch).await;
        };
        let (keys, default) = match (partitioning.position(&definition.schema), ingested) {
            (Some(column), _) => (keys(batch.column(column))?, None),
            (None, Some(times)) => (keys(times)?, Some(self.started.0)),
            (None, None) => (Int64Array::new_null(batch.num_rows()), Some(self.started.0)),
        };
        let mut groups: BTreeMap<Partition, Vec<u32>> = BTreeMap::new();
        for (row, key) in (0..).zip(&keys) {
            groups.entry(partitioning.partition_of(key.or(default))).or_default().push(row);
        }
        for (partition, rows) in groups {
            self.writer(partition)
                .write(take_record_batch(&batch, &UInt32Array::from(rows))?)
                .await?;
        }
        Ok(())
    }

    /// When this returns, the files are durable.
    pub async fn finish(self) -> Result<NewSegments> {
        let partitioning = self.definition.properties.partitioning.clone();
        let mut all = NewSegments { partitioning, ..NewSegments::default() };
        for (partition, writer) in self.partitions {
            let mut written = writer.finish().await?;
            written.segments.iter_mut().for_each(|new| new.partition = partition);
            all.extend(written);
        }
        Ok(all)
    }

    fn writer(&mut self, partition: Partition) -> &mut SegmentWriter {
        let new = || SegmentWriter::new(self.store.clone(), self.definition.schema.clone());
        self.partitions.entry(partition).or_insert_with(new)
    }
}

fn keys(column: &ArrayRef) -> Result<Int64Array> {
    let scale = if *column.data_type() == DataType::Date32 { MICROS_PER_DAY } else { 1 };
    Ok(cast(column, &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .unary(|key| key.wrapping_mul(scale)))
}
