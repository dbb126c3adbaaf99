//! The plan by which a query's reads are judged: which columns and which partitions it needs.
//!
//! It follows from the text and the schemas alone, and never from the data. As in BigQuery, each
//! reader of a `WITH` query has its own copy, and whether a condition can fail does not hold it back.

use std::any::Any;
use std::sync::Arc;

use collet_functions::Context;
use collet_plan::{ColumnStatistics, Expr, Plan, Query, Table};
use collet_types::{Result, TableName, TableSchema};

use crate::exprs::{attempt, conjuncts, is_pinned, size};
use crate::{decorrelate, rules, visit};

/// A larger `WITH` query stays shared, since copies of copies multiply.
const MAX_COPIED_SIZE: usize = 5_000;

/// Each scan has only the fields that are needed, under a filter with all that holds for its rows.
/// The plan is not fit to run.
pub fn as_billed(mut query: Query, context: &Context) -> Result<Plan> {
    replace_tables(&mut query.plan, |table| Some(Arc::new(Unmeasured(table.clone()))));
    let rewritten = &mut query;
    rules::join_keys::dissolve(rewritten)?;
    rules::simplify::simplify(rewritten, context);
    rules::filters::push_below_subqueries(rewritten);
    rules::limits::push(rewritten);
    rules::set_operations::to_joins(rewritten)?;
    decorrelate::decorrelate(rewritten)?;
    rules::shared::inline_if(rewritten, &|plan| {
        !plan.is_volatile() && plan_size(plan) <= MAX_COPIED_SIZE
    });
    merge_projections(rewritten);
    rules::simplify::simplify(rewritten, context);
    rules::outer_joins::strengthen(rewritten);
    rules::filters::push(rewritten);
    visit::operators(&mut rewritten.plan, &mut add_lenient_copies);
    rules::filters::push(rewritten);
    rules::simplify::simplify(rewritten, context);
    rules::empty::remove(rewritten);
    rules::aggregates::simplify(rewritten);
    rules::prune::prune(rewritten);
    rules::struct_leaves::read_leaves(rewritten);
    merge_projections(rewritten);
    rules::array_leaves::read_leaves(rewritten);
    replace_tables(&mut query.plan, |table| {
        (&**table as &dyn Any).downcast_ref().map(|Unmeasured(table)| table.clone())
    });
    Ok(query.plan)
}

fn merge_projections(query: &mut Query) {
    rules::projections::remove_aliases(query);
    rules::prune::prune(query);
    rules::projections::merge(query);
}

fn plan_size(plan: &Plan) -> usize {
    let own: usize = plan.exprs().into_iter().map(size).sum();
    1 + own + plan.inputs().into_iter().map(plan_size).sum::<usize>()
}

/// Follows the conditions that have stopped short of a scan with copies that cannot fail.
fn add_lenient_copies(plan: &mut Plan) {
    if let Plan::Filter { input, conditions } = plan
        && !matches!(**input, Plan::Scan(_))
    {
        let movable = conjuncts(conditions.clone()).into_iter().filter(|test| !is_pinned(test));
        conditions.extend(movable.map(|test| attempt(test, Expr::bool(true))));
    }
}

fn replace_tables(plan: &mut Plan, replace: impl Fn(&Arc<dyn Table>) -> Option<Arc<dyn Table>>) {
    visit::nested_operators(plan, &mut |operator| {
        if let Plan::Scan(scan) = operator
            && let Some(table) = replace(&scan.table)
        {
            scan.table = table;
        }
    });
}

/// A table about whose rows nothing is known.
#[derive(Debug)]
struct Unmeasured(Arc<dyn Table>);

impl Table for Unmeasured {
    fn name(&self) -> &TableName {
        self.0.name()
    }

    fn schema(&self) -> &TableSchema {
        self.0.schema()
    }

    fn row_count(&self) -> u64 {
        u32::MAX.into()
    }

    fn statistics(&self, _path: &[usize]) -> ColumnStatistics {
        ColumnStatistics::default()
    }
}
