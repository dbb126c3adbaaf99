//! A stored table as planning sees it.

use collet_plan::{ColumnStatistics, Table};
use collet_storage::TableSnapshot;
use collet_types::{TableName, TableSchema};

#[derive(Debug)]
pub struct StoredTable(TableSnapshot);

impl StoredTable {
    pub fn new(snapshot: TableSnapshot) -> Self {
        Self(snapshot)
    }

    pub fn snapshot(&self) -> &TableSnapshot {
        &self.0
    }
}

impl Table for StoredTable {
    fn name(&self) -> &TableName {
        self.0.name()
    }

    fn schema(&self) -> &TableSchema {
        self.0.schema()
    }

    fn row_count(&self) -> u64 {
        self.0.row_count()
    }

    fn exact_row_count(&self) -> Option<u64> {
        Some(self.0.row_count())
    }

    fn has_current_statistics(&self) -> bool {
        self.0.blocks().iter().all(|block| block.live_count() == block.row_count())
    }

    fn statistics(&self, path: &[usize]) -> ColumnStatistics {
        let known = self.0.statistics(path);
        ColumnStatistics {
            range: known.range,
            null_count: known.null_count,
            distinct_count: known.distinct_count,
        }
    }
}
