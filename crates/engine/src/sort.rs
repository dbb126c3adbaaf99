//! ORDER BY and LIMIT, on DataFusion's sorts.

use std::sync::Arc;

use arrow::compute::SortOptions;
use collet_plan::{Plan, SortKey};
use collet_types::{Error, Result};
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::limit::GlobalLimitExec;
use datafusion_physical_plan::sorts::sort::SortExec;
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::compute::Output;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{Exec, column_of, compacted, gather, partition_count};

/// Beyond this many rows a heap is slower than a sort, and cannot spill.
const TOP_ROWS: usize = 100_000;

impl Lowering {
    /// `fetch` allows it to stop after that many rows.
    pub(crate) fn sort(
        &self,
        input: &Plan,
        keys: &[SortKey],
        fetch: Option<usize>,
        demand: &Demand,
    ) -> Result<Relation> {
        let input = self.lower(input, &demand.clone().with(keys.iter().map(|key| &key.expr)))?;
        let columns = demand.wanted(&input.columns);
        let mut outputs = Output::columns(&columns);
        let positions: Vec<usize> =
            keys.iter().map(|key| Output::add_key(&mut outputs, &key.expr)).collect();
        let keyed = self.compute(&input, &outputs)?;
        let options = keys.iter().map(|key| SortOptions::new(key.descending, key.nulls_first));
        let order = ordering(&keyed, positions.iter().copied().zip(options))?;
        // The heap compares its keys with literals, which nested types have none of.
        let is_flat = positions.iter().all(|at| !keyed.schema().field(*at).data_type().is_nested());
        let fetch = fetch.filter(|rows| is_flat && *rows <= TOP_ROWS);
        let mut exec = sort_partitions(keyed, order.clone(), fetch);
        if partition_count(&exec) > 1 {
            // Each sorted batch points into the strings of all rows, and a merge is charged for them.
            let runs = if fetch.is_some() { exec } else { compacted(exec) };
            exec = Arc::new(
                SortPreservingMergeExec::new(order, self.meter.part(runs)).with_fetch(fetch),
            );
        }
        Ok(Relation { exec, columns })
    }

    pub(crate) fn limit(
        &self,
        input: &Plan,
        offset: u64,
        count: u64,
        demand: &Demand,
    ) -> Result<Relation> {
        let demand = Demand::of(demand.columns.clone());
        let (offset, count) = (offset as usize, count as usize);
        let input = match input {
            _ if count == 0 => return Ok(self.values(&input.columns(), &[])),
            sort @ Plan::Sort { input, keys } => {
                self.meter.describe(sort);
                self.sort(input, keys, Some(offset.saturating_add(count)), &demand)?
            }
            _ => self.lower(input, &demand)?,
        };
        let exec = Arc::new(GlobalLimitExec::new(gather(input.exec), offset, Some(count)));
        Ok(Relation { exec, columns: input.columns })
    }
}

/// An order on columns of `exec`, of which there is at least one.
pub(crate) fn ordering(
    exec: &Exec,
    keys: impl IntoIterator<Item = (usize, SortOptions)>,
) -> Result<LexOrdering> {
    let keys = keys
        .into_iter()
        .map(|(position, options)| PhysicalSortExpr::new(column_of(exec, position), options));
    LexOrdering::new(keys).ok_or_else(|| Error::internal("a sort without keys"))
}

/// Sorts each partition on its own.
pub(crate) fn sort_partitions(input: Exec, order: LexOrdering, fetch: Option<usize>) -> Exec {
    let input = if fetch.is_some() { input } else { compacted(input) };
    Arc::new(SortExec::new(order, input).with_preserve_partitioning(true).with_fetch(fetch))
}
