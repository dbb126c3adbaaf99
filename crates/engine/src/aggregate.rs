//! GROUP BY and aggregate calls, on DataFusion's hash aggregation.
//!
//! One partition is aggregated in one step, which keeps groups and their rows in order. Several are
//! each aggregated on their own, then dealt out by key, and their partial states merged.

mod adapter;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use collet_eval::PreparedAggregate;
use collet_functions::lookup;
use collet_plan::{Aggregate, AggregateCall, Expr};
use collet_types::{Error, Result, key_type};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::aggregate::AggregateFunctionExpr;
use datafusion_physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion_physical_plan::projection::ProjectionExec;

use crate::compute::Output;
use crate::error::IntoOurs;
use crate::lower::{Lowering, Relation};
use crate::operator::{Exec, column_of, partition_by, partition_count};

impl Lowering {
    pub(crate) fn aggregate(&self, aggregate: &Aggregate, input: Relation) -> Result<Relation> {
        let (key_columns, mut keys): (Vec<_>, Vec<_>) = aggregate.keys.iter().cloned().unzip();
        let (call_columns, mut calls): (Vec<_>, Vec<_>) =
            aggregate.aggregates.iter().cloned().unzip();
        let columns = [key_columns, call_columns].concat();
        if columns.is_empty() {
            return Ok(self.values(&[], &[Vec::new()]));
        }
        let input = self.compute_once(input, keys.iter_mut())?;

        // A key whose encoding differs from its value is given back by an ANY_VALUE.
        let mut results: Vec<usize> = (0..columns.len()).collect();
        for (position, key) in keys.iter().enumerate() {
            if key_type(&key.ty).is_some() {
                results[position] = keys.len() + calls.len();
                calls.push(any_value(key)?);
            }
        }

        let mut outputs = Vec::new();
        let keys: Vec<_> = keys.iter().map(|key| Output::add_key(&mut outputs, key)).collect();
        let calls: Vec<_> = calls.iter().map(|call| self.place_call(call, &mut outputs)).collect();
        let width = keys.len() + calls.len();
        let mut exec = self.group(self.compute(&input, &outputs)?, &keys, calls)?;
        if width > columns.len() {
            let results = named(results.iter().map(|&position| column_of(&exec, position)));
            exec = Arc::new(ProjectionExec::try_new(results, exec).ours()?);
        }
        Ok(Relation { exec, columns })
    }

    fn place_call(&self, call: &AggregateCall, outputs: &mut Vec<Output>) -> PlacedCall {
        let prepared = PreparedAggregate::new(call, &self.context);
        let guarded = |input: &Expr| match &call.filter {
            Some(filter) if input.can_fail() => {
                Expr::case(vec![(filter.clone(), input.clone())], Expr::null(input.ty.clone()))
            }
            _ => input.clone(),
        };
        PlacedCall {
            inputs: prepared.inputs().map(|it| Output::add_value(outputs, &guarded(it))).collect(),
            filter: call.filter.as_ref().map(|filter| Output::add_value(outputs, filter)),
            prepared,
        }
    }

    /// The keys, then the calls' results.
    fn group(&self, input: Exec, keys: &[usize], calls: Vec<PlacedCall>) -> Result<Exec> {
        let column = |position: &usize| column_of(&input, *position);
        let schema = input.schema();
        let filters = calls.iter().map(|call| call.filter.as_ref().map(column)).collect();
        let calls = (keys.len()..).zip(calls).map(|(position, call)| {
            let inputs = call.inputs.iter().map(column).collect();
            adapter::adapt(call.prepared, inputs, &schema, position)
        });
        let calls: Vec<Arc<AggregateFunctionExpr>> = calls.collect::<Result<_>>()?;
        let by = PhysicalGroupBy::new_single(named(keys.iter().map(column)));
        let step = |mode, by, filters, input| -> Result<Exec> {
            let step =
                AggregateExec::try_new(mode, by, calls.clone(), filters, input, schema.clone());
            Ok(Arc::new(step.ours()?))
        };
        if partition_count(&input) == 1 {
            return step(AggregateMode::Single, by, filters, input);
        }
        let merge_by = by.as_final();
        let partial = step(AggregateMode::Partial, by, filters, input)?;
        let dealt =
            partition_by(self.meter.part(partial), &Vec::from_iter(0..keys.len()), self.threads)?;
        let mode =
            if keys.is_empty() { AggregateMode::Final } else { AggregateMode::FinalPartitioned };
        step(mode, merge_by, vec![None; calls.len()], dealt)
    }
}

/// A call, with the positions of the columns that it reads.
struct PlacedCall {
    prepared: PreparedAggregate,
    inputs: Vec<usize>,
    filter: Option<usize>,
}

fn any_value(value: &Expr) -> Result<AggregateCall> {
    let function = lookup("ANY_VALUE").first();
    let function = function.ok_or_else(|| Error::internal("ANY_VALUE is not linked"))?;
    Ok(AggregateCall::new(function, vec![value.clone()], value.ty.clone()))
}

/// Columns are named by position.
fn named(
    columns: impl Iterator<Item = Arc<dyn PhysicalExpr>>,
) -> Vec<(Arc<dyn PhysicalExpr>, String)> {
    columns.enumerate().map(|(position, column)| (column, position.to_string())).collect()
}
