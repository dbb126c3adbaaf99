//! Lowers window calls: rows are dealt out by partition key and sorted for our own operator.

mod evaluate;
mod frames;
mod partitions;

use std::sync::Arc;

use arrow::compute::SortOptions;
use collet_eval::PreparedAggregate;
use collet_functions::Datum;
use collet_plan::{Expr, Window};
use collet_types::{Error, Result};
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use self::evaluate::{Argument, Call, Windowing};
use self::frames::has_range_offset;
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
        let measures = window.calls.iter().any(|(_, call)| has_range_offset(&call.frame));
        let measured = order.first_mut().filter(|_| measures);
        let input = self.compute_once(input, measured.map(|key| &mut key.expr).into_iter())?;

        let mut key = |expr: &Expr| Output::add_key(&mut outputs, expr);
        let partition_keys: Vec<_> = window.partition.iter().map(&mut key).collect();
        let order_keys: Vec<_> = order.iter().map(|order| key(&order.expr)).collect();
        let measure = order.first().filter(|_| measures);
        let measure = measure.map(|key| (Output::add_value(&mut outputs, &key.expr), key.clone()));
        let mut calls = Vec::new();
        for (_, call) in &window.calls {
            if call.call.filter.is_some() {
                return Err(Error::not_implemented("a filter on a window function call"));
            }
            let prepared = PreparedAggregate::new(&call.call, &self.context);
            let args = call.call.args.iter().zip(prepared.binding().constants);
            let args = args.map(|(arg, constant)| match constant {
                Some(value) => Argument::Constant(Datum::Constant(value.to_array(&arg.ty))),
                None => Argument::Column(Output::add_value(&mut outputs, arg)),
            });
            calls.push(Call {
                args: args.collect(),
                prepared,
                distinct: call.call.distinct,
                frame: call.frame.clone(),
            });
        }

        let directions = order.iter().map(|key| SortOptions::new(key.descending, key.nulls_first));
        let order: Vec<_> = order_keys.iter().copied().zip(directions).collect();
        let sorted = self.arrange(self.compute(&input, &outputs)?, &partition_keys, order)?;
        let windowing =
            Windowing { passed: columns.len(), partition_keys, order_keys, measure, calls };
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
        Ok(Arc::new(SortPreservingMergeExec::new(order, sorted)))
    }
}
