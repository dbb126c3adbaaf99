//! A query over one table that runs on a block at a time, so that its rows have a fixed order.

use std::sync::Arc;

use collet_engine::{BatchStream, StoredTable};
use collet_functions::Context;
use collet_optimizer::visit::any_operator;
use collet_optimizer::{as_billed, make_executable, nested_operators, optimize};
use collet_plan::{Plan, Query};
use collet_storage::{Block, TableSnapshot};
use collet_types::{Error, Result};

use super::pruning::{self, Need};
use crate::warehouse::Shared;

/// It holds none of the table's rows.
pub(crate) struct BlockQuery {
    query: Query,
    context: Arc<Context>,
}

/// What a query has to read of its table.
#[derive(Default)]
pub(crate) struct Needed {
    pub blocks: Vec<Block>,
    pub paths: Vec<Vec<usize>>,
}

impl BlockQuery {
    /// `query` scans `table`. Fails if it lacks a required partition filter.
    pub fn plan(
        mut query: Query,
        table: &TableSnapshot,
        context: Context,
    ) -> Result<(Self, Needed)> {
        let context = Arc::new(context);
        let mut scans = 0;
        nested_operators(&mut query.plan, &mut |plan| {
            scans += usize::from(matches!(plan, Plan::Scan(_)));
        });
        if scans != 1 {
            return Err(not_simple());
        }
        let read = pruning::reads(&as_billed(query.clone(), &context)?, &context)?.pop();
        let needed = read.map(|read| {
            let parts = read.parts.values();
            let blocks = parts.flat_map(|part| part.rows.blocks().iter().zip(&part.needs));
            let blocks = blocks.filter(|(_, need)| **need > Need::None);
            Needed { blocks: blocks.map(|(block, _)| block.clone()).collect(), paths: read.paths }
        });
        let optimized = optimize(query.clone(), &context)?;
        let mut query =
            if keeps_order(&optimized.plan) { optimized } else { make_executable(query)? };
        if !keeps_order(&query.plan) {
            return Err(not_simple());
        }
        point_at(&mut query.plan, table.of_blocks(Vec::new()));
        Ok((Self { query, context }, needed.unwrap_or_default()))
    }

    /// One block is one partition, whose rows the engine keeps in order.
    pub fn run(
        &self,
        shared: &Shared,
        table: &TableSnapshot,
        block: &Block,
    ) -> Result<BatchStream> {
        let mut query = self.query.clone();
        point_at(&mut query.plan, table.of_blocks(vec![block.clone()]));
        Ok(shared.engine.execute(&query, self.context.clone())?.0)
    }
}

/// Subqueries over arrays are parts of expressions, and may hold any operator.
fn keeps_order(plan: &Plan) -> bool {
    !any_operator(plan, &|plan| {
        !matches!(
            plan,
            Plan::Scan(_) | Plan::Values { .. } | Plan::Filter { .. } | Plan::Project { .. }
        )
    })
}

fn point_at(plan: &mut Plan, rows: TableSnapshot) {
    let table = Arc::new(StoredTable::new(rows));
    nested_operators(plan, &mut |operator| {
        if let Plan::Scan(scan) = operator {
            scan.table = table.clone();
        }
    });
}

fn not_simple() -> Error {
    Error::invalid(
        "The Storage Read API supports only simple filters: a row restriction or a row access \
         policy cannot have a subquery that reads a table.",
    )
}
