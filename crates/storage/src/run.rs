//! Rows that wait in memory to be divided by partition, sorted, and cut into blocks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take};
use arrow::datatypes::UInt32Type;
use collet_definitions::Partition;
use collet_types::Result;

use crate::BLOCK_ROWS;
use crate::arrays::batch;
use crate::labels::Labels;

#[derive(Default)]
pub(crate) struct Run {
    batches: Vec<RecordBatch>,
    /// Positions among all of the rows.
    partitions: BTreeMap<Partition, Vec<u32>>,
    /// Empty for new rows.
    ids: Vec<i64>,
    pub rows: usize,
    pub bytes: u64,
}

/// One block's rows, not yet copied out of their run.
pub(crate) enum Cut {
    Whole(Vec<RecordBatch>),
    Picked { of: Arc<(RecordBatch, Int64Array)>, rows: UInt32Array },
}

impl Run {
    /// `step` holds the rows at `span` of those that `labels` and `ids` describe.
    pub(crate) fn push(
        &mut self,
        step: RecordBatch,
        span: Range<usize>,
        labels: &Labels,
        ids: &[i64],
    ) {
        self.batches.push(step);
        self.ids.extend(ids.get(span.clone()).unwrap_or_default());
        let mut add = |partition, count: usize| {
            let rows = self.rows as u32..(self.rows + count) as u32;
            self.partitions.entry(partition).or_default().extend(rows);
            self.rows += count;
        };
        match labels {
            Labels::All(partition) => add(*partition, span.len()),
            Labels::Each(each) => {
                each[span].chunk_by(|a, b| a == b).for_each(|same| add(same[0], same.len()));
            }
        }
    }

    /// Whether its rows can be written in the order in which they came.
    pub(crate) fn is_in_order(&self, sort_by: &[usize]) -> bool {
        sort_by.is_empty() && self.ids.is_empty() && self.partitions.len() <= 1
    }

    /// For a run that is in order.
    pub(crate) fn into_block(self) -> Option<(Partition, Cut)> {
        Some((*self.partitions.keys().next()?, Cut::Whole(self.batches)))
    }

    /// Each partition's rows go in the order of the columns `sort_by`, or else of their ids.
    pub(crate) fn arrange(
        self,
        sort_by: &[usize],
        block_bytes: u64,
    ) -> Result<Vec<(Partition, Cut)>> {
        let Self { batches, partitions, ids, rows, bytes } = self;
        let all = concat_batches(batches[0].schema_ref(), &batches)?;
        drop(batches);
        let most = ((block_bytes * rows as u64 / bytes.max(1)) as usize).clamp(1, BLOCK_ROWS);
        let (of, mut cuts) = (Arc::new((all, Int64Array::from(ids))), Vec::new());
        let (all, ids) = &*of;
        let keys: Vec<_> = sort_by.iter().map(|column| all.column(*column)).collect();
        for (partition, mut rows) in partitions {
            if keys.is_empty() && !ids.is_empty() {
                rows.sort_by_key(|row| ids.value(*row as usize));
            }
            let rows = sorted(rows.into(), &keys)?;
            // Blocks of equal size leave no small one to be merged later.
            let size = rows.len().div_ceil(rows.len().div_ceil(most));
            for start in (0..rows.len()).step_by(size) {
                let rows = rows.slice(start, size.min(rows.len() - start));
                cuts.push((partition, Cut::Picked { of: of.clone(), rows }));
            }
        }
        Ok(cuts)
    }
}

fn sorted(rows: UInt32Array, keys: &[&ArrayRef]) -> Result<UInt32Array> {
    if keys.is_empty() || rows.len() == 1 {
        return Ok(rows);
    }
    let column =
        |key: &&ArrayRef| Ok(SortColumn { values: take(*key, &rows, None)?, options: None });
    let order = lexsort_to_indices(&keys.iter().map(column).collect::<Result<Vec<_>>>()?, None)?;
    Ok(take(&rows, &order, None)?.as_primitive::<UInt32Type>().clone())
}

impl Cut {
    /// The rows, and their ids if they have any.
    pub(crate) fn gather(self) -> Result<(RecordBatch, Vec<i64>)> {
        match self {
            Cut::Whole(batches) => Ok((concat_batches(batches[0].schema_ref(), &batches)?, vec![])),
            Cut::Picked { of, rows } => {
                let (all, ids) = &*of;
                let columns = all.columns().iter().map(|column| take(column, &rows, None));
                let picked = batch(all.schema(), columns.collect::<Result<_, _>>()?, rows.len())?;
                let ids = rows.values().iter().map_while(|row| ids.values().get(*row as usize));
                Ok((picked, ids.copied().collect()))
            }
        }
    }
}
