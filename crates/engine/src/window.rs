//! Lowers window calls: rows are dealt out by partition key and sorted for our own operator.

mod partitions;

use std::sync::Arc;

use arrow::compute::SortOptions;
use collet_eval::{WindowInput, Windowing};
use collet_plan::Window;
use collet_types::Result;
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::compute::Output;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{Exec, gather, operator, partition_by, partition_count, schema_of};
use crate::sort::{ordering, sort_partitions};

impl Lowering {
    pub(crate) fn window(
        &self,
        window: &Window,
        input: Relation,
        demand: &Demand,
    ) -> Result<Relation> {
        let mut columns = demand.wanted(&input.columns);
        let mut outputs = Output::columns(&columns);
        let mut order = window.order.clone();
        let measured = order.first_mut().filter(|_| Windowing::measures(window));
        let input = self.compute_once(input, measured.map(|key| &mut key.expr).into_iter())?;
        let mut place = |needed: WindowInput<'_>| match needed {
            WindowInput::Key(expr) => Output::add_key(&mut outputs, expr),
            WindowInput::Value(expr) => Output::add_value(&mut outputs, expr),
        };
        let windowing =
            Windowing::new(window, &order, columns.len(), &self.compiler(&[]), &mut place)?;

        let directions = order.iter().map(|key| SortOptions::new(key.descending, key.nulls_first));
        let order: Vec<_> = windowing.order_keys.iter().copied().zip(directions).collect();
        let sorted =
            self.arrange(self.compute(&input, &outputs)?, &windowing.partition_keys, order)?;
        columns.extend(window.calls.iter().map(|(column, _)| column.clone()));
        let partitions = partition_count(&sorted);
        Ok(Relation {
            exec: operator(windowing, vec![sorted], schema_of(&columns), partitions),
            columns,
        })
    }

    /// Puts each window partition's rows together, in window order.
    fn arrange(
        &self,
        input: Exec,
        partition_keys: &[usize],
        order: Vec<(usize, SortOptions)>,
    ) -> Result<Exec> {
        if partition_keys.is_empty() && order.is_empty() {
            return Ok(gather(input));
        }
        let by_partition = partition_keys.iter().map(|&key| (key, SortOptions::default()));
        let order = ordering(&input, by_partition.chain(order))?;
        if !partition_keys.is_empty() {
            return Ok(sort_partitions(
                partition_by(input, partition_keys, self.threads)?,
                order,
                None,
            ));
        }
        let sorted = sort_partitions(input, order.clone(), None);
        Ok(Arc::new(SortPreservingMergeExec::new(order, self.meter.part(sorted))))
    }
}
