//! What becomes of a write when others change its table's definition before it commits.

use std::sync::Arc;

use collet_definitions::{Partitioning, TableDefinition};
use collet_types::{Result, TableSchema};

use crate::errors::concurrent_update;
use crate::evolution::incompatibility;
use crate::{CommitId, Table, Transaction};

impl Transaction {
    /// The commit that it reads, if `table` had each of these schemas then.
    pub(crate) fn fitted_at<'a>(
        &self,
        table: &Table,
        schemas: impl IntoIterator<Item = &'a Arc<TableSchema>>,
    ) -> Option<CommitId> {
        let then = self.draft.committed_table(&table.name).filter(|then| then.id == table.id)?;
        schemas.into_iter().all(|schema| schema == then.schema()).then(|| self.base())
    }
}

impl Table {
    /// Fails unless rows that were written in this way can be added. If the table had `schema` at
    /// the commit `fitted_at`, they follow later alterations as its other rows do.
    pub(crate) fn require_fit(
        &self,
        schema: &Arc<TableSchema>,
        partitioning: &Option<Partitioning>,
        fitted_at: Option<CommitId>,
    ) -> Result<()> {
        let fits = fitted_at.is_some_and(|commit| self.last_overwrite <= commit)
            || schema == self.schema()
            || incompatibility(&schema.fields, &self.schema().fields, "").is_none();
        if fits && *partitioning == self.definition.properties.partitioning {
            return Ok(());
        }
        Err(concurrent_update("table", &self.name))
    }
}

/// `own` was made from `seen`. Each option that it left alone, and that names no column, takes
/// its `present` value.
pub(crate) fn with_later_options(
    own: &TableDefinition,
    seen: &TableDefinition,
    present: &TableDefinition,
) -> TableDefinition {
    let mut merged = own.clone();
    macro_rules! follow {
        ($($option:ident),*) => {$(
            if own.properties.$option == seen.properties.$option {
                merged.properties.$option.clone_from(&present.properties.$option);
            }
        )*};
    }
    follow!(about, expires_ms, default_collation, default_rounding, max_staleness);
    follow!(enable_change_history, enable_fine_grained_mutations);
    if own.properties.partitioning == present.properties.partitioning {
        follow!(require_partition_filter, partition_expiration_ms);
    }
    merged
}
