//! UNION ALL. Each partition reads its share of the inputs in turn, so small unions keep their order.

use std::sync::Arc;

use collet_plan::{Column, ColumnId, Plan};
use collet_types::Result;
use futures::{StreamExt, stream};

use crate::BatchStream;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{
    Exec, Operator, Run, coalesce, open_packed, operator, partition_count, schema_of,
};
use crate::scan::PARALLEL_ROWS;

impl Lowering {
    pub(crate) fn union(
        &self,
        inputs: &[(Plan, Vec<ColumnId>)],
        columns: &[Column],
        demand: &Demand,
    ) -> Result<Relation> {
        let position = |id: &ColumnId| columns.iter().position(|column| column.id == *id);
        let wanted: Vec<usize> =
            (0..columns.len()).filter(|at| demand.columns.contains(&columns[*at].id)).collect();
        let lower_input = |(plan, ids): &(Plan, Vec<ColumnId>)| {
            let key_filters = demand
                .key_filters
                .iter()
                .filter_map(|(id, filter)| Some((ids[position(id)?], filter.clone())));
            let demand = Demand { key_filters: key_filters.collect(), ..Demand::default() };
            self.lower_as(plan, &wanted.iter().map(|at| ids[*at]).collect::<Vec<_>>(), demand)
        };
        let scanned: u64 = inputs.iter().map(|(input, _)| scanned_rows(input)).sum();
        let worth =
            ((scanned / PARALLEL_ROWS) as usize).clamp(1, self.threads.min(inputs.len().max(1)));
        let inputs: Vec<Exec> = inputs.iter().map(lower_input).collect::<Result<_>>()?;
        let partitions = inputs.iter().map(partition_count).fold(worth, usize::max);
        let columns = demand.wanted(columns);
        Ok(Relation {
            exec: operator(Union { partitions }, inputs, schema_of(&columns), partitions),
            columns,
        })
    }
}

/// Shards may be small one by one, and large together.
fn scanned_rows(plan: &Plan) -> u64 {
    match plan {
        Plan::Scan(scan) => scan.table.row_count(),
        Plan::Filter { input, .. } | Plan::Project { input, .. } => scanned_rows(input),
        _ => 0,
    }
}

struct Union {
    partitions: usize,
}

impl Operator for Union {
    fn name(&self) -> &'static str {
        "Union"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let all = run
            .inputs
            .iter()
            .flat_map(|input| (0..partition_count(input)).map(move |partition| (input, partition)));
        let share = all.skip(run.partition).step_by(self.partitions);
        let streams: Vec<_> =
            share.map(|(input, partition)| open_packed(input, partition, &run.task)).collect();
        coalesce(stream::iter(streams).flatten().boxed(), run.schema)
    }
}
