//! `table$__PARTITIONS_SUMMARY__`, by which clients list a table's partitions.

use std::collections::BTreeSet;

use collet_catalog::{Table, Transaction};
use collet_definitions::Partitioning;
use collet_storage::{Block, TableSnapshot};
use collet_types::{Result, TableName};

use super::grid::{Grid, time};

pub(crate) fn partitions_summary(
    transaction: &Transaction,
    table: &Table,
    by: &Partitioning,
    rows: &TableSnapshot,
    name: &TableName,
) -> Result<TableSnapshot> {
    let partitions: BTreeSet<_> = rows.blocks().iter().map(Block::partition).collect();
    let (created_ms, changes) = (table.created_ms, transaction.partition_changes(table)?);
    let modified_ms = |partition| changes.get(partition).unwrap_or(&table.version).time_ms();
    Grid::of(&Vec::from_iter(partitions))
        .table_id(|_| &table.name)
        .column("partition_id", |partition| by.id(*partition))
        .column("creation_time", |_| created_ms)
        .column("creation_timestamp", |_| time(created_ms))
        .column("last_modified_time", modified_ms)
        .column("last_modified_timestamp", |partition| time(modified_ms(partition)))
        .done()
        .into_table(name.clone())
}
