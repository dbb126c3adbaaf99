//! What planning needs to know about a stored table.

use std::any::Any;
use std::fmt::Debug;

use collet_types::{TableName, TableSchema, Value};

/// One version of a table. Whoever runs the plan downcasts it to reach the rows.
pub trait Table: Any + Debug + Send + Sync {
    fn name(&self) -> &TableName;

    fn schema(&self) -> &TableSchema;

    fn row_count(&self) -> u64;

    /// `path` is as in [`crate::ScanSource::Field`].
    fn statistics(&self, path: &[usize]) -> ColumnStatistics;

    /// `row_count`, if it is no estimate.
    fn exact_row_count(&self) -> Option<u64> {
        None
    }

    /// Whether a scan gives every row that `statistics` describes, none having been deleted.
    fn has_current_statistics(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Default)]
pub struct ColumnStatistics {
    /// Bounds that every non-NULL value lies within.
    pub range: Option<(Value, Value)>,
    /// Exact.
    pub null_count: Option<u64>,
    /// An estimate.
    pub distinct_count: Option<u64>,
}
