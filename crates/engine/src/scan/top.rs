//! Drops the rows and blocks that a top-N above the scan has no place for.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use collet_order::order_rows;
use collet_packed::unpack;
use collet_plan::{Column, Scan, ScanSource};
use collet_storage::{Block, TableSnapshot};
use collet_types::{Result, Value, key_type, to_key, values_to_array};

use super::PARALLEL_ROWS;
use crate::lower::Lowering;
use crate::sort::Threshold;

pub(super) struct TopTest {
    /// The first key of the order.
    pub column: Column,
    threshold: Arc<Threshold>,
    /// Positions of the table's blocks, the most promising first. Each comes with the first value
    /// that it may hold, if that is known.
    blocks: Vec<(usize, Option<ArrayRef>)>,
}

impl TopTest {
    /// A small table has none, so that its rows keep their order.
    pub(super) fn new(
        scan: &Scan,
        table: &TableSnapshot,
        lowering: &Lowering,
    ) -> Result<Option<Self>> {
        let found = scan.columns.iter().find_map(|(column, source)| {
            let (_, threshold) = lowering.thresholds.iter().find(|(id, _)| *id == column.id)?;
            // A union may give the column a collation on its way.
            (column.ty == threshold.ty).then(|| (column.clone(), source, threshold.clone()))
        });
        let Some((column, source, threshold)) =
            found.filter(|_| table.row_count() >= 2 * PARALLEL_ROWS)
        else {
            return Ok(None);
        };
        let options = threshold.options;
        let first_value = |block: &Block| {
            // Ranges leave out NaN, and know no collation.
            let (ScanSource::Field(path), None) = (source, key_type(&column.ty)) else {
                return None;
            };
            let nulls = table.block_null_count(block, path)?;
            if nulls == block.row_count() as u64 || nulls > 0 && options.nulls_first {
                return Some(Value::Null);
            }
            let (low, high) = table.block_range(block, path)?;
            Some(if options.descending { high } else { low })
        };
        let (mut blocks, mut known, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (position, block) in table.blocks().iter().enumerate() {
            match first_value(block) {
                Some(value) => {
                    known.push(position);
                    values.push(value);
                }
                None => blocks.push((position, None)),
            }
        }
        let values = values_to_array(&values, &column.ty);
        let order = order_rows(&[(values.clone(), options)], known.len(), None)?;
        let order = order.into_iter().map(|at| at as usize);
        blocks.extend(order.map(|at| (known[at], Some(values.slice(at, 1)))));
        Ok(Some(Self { column, threshold, blocks }))
    }

    /// The position of the block to read at this turn, or `None` if no other block has a chance.
    pub(super) fn block(&self, turn: usize) -> Result<Option<usize>> {
        let Some((position, first)) = self.blocks.get(turn) else { return Ok(None) };
        let admitted = first.as_ref().map(|first| self.admits(first)).transpose()?.flatten();
        Ok(admitted.is_none_or(|admitted| admitted.value(0)).then_some(*position))
    }

    /// The rows that still have a chance. `None` stands for all.
    pub(super) fn admits(&self, values: &ArrayRef) -> Result<Option<BooleanBuffer>> {
        if !self.threshold.is_set() {
            return Ok(None);
        }
        let keys = match key_type(&self.column.ty) {
            Some(_) => to_key(&self.column.ty, &unpack(values)?)?,
            None => values.clone(),
        };
        self.threshold.admits(&[(keys, self.threshold.options)])
    }
}
