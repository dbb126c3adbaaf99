//! Filters a large table by the value of a subquery: `WHERE price > (SELECT AVG(price) ...)`.
//!
//! The scan is lowered only once that value is known, so it tests constants and skips blocks.

use std::sync::Arc;

use arrow::array::ArrayRef;
use collet_eval::Frame;
use collet_plan::{Column, ColumnSet, Expr, Join, JoinKind, Plan};
use collet_types::{Error, Result, Value};
use futures::{StreamExt, TryStreamExt, stream};

use crate::BatchStream;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{
    Exec, Operator, Run, datums, gather, open, open_packed, operator, partition_count, schema_of,
};
use crate::scan::large_scan;
use crate::tasks::Once;

/// The input that is one row and the one that is a large table, if `join` only compares those.
pub(crate) fn row_and_table(join: &Join) -> Option<[&Plan; 2]> {
    let is_filter = join.kind == JoinKind::Inner
        && join.keys.is_empty()
        && !join.conditions.is_empty()
        && !join.conditions.iter().any(Expr::has_subquery);
    let orders = [[&join.left, &join.right], [&join.right, &join.left]];
    orders
        .into_iter()
        .find(|[row, table]| is_filter && is_one_row(row) && large_scan(table).is_some())
}

fn is_one_row(plan: &Plan) -> bool {
    match plan {
        Plan::Project { input, .. } => is_one_row(input),
        Plan::Aggregate(aggregate) => aggregate.keys.is_empty(),
        _ => false,
    }
}

impl Lowering {
    pub(crate) fn scalar_filter(
        &self,
        [row, table]: [&Plan; 2],
        conditions: &[Expr],
        demand: &Demand,
    ) -> Result<Relation> {
        let row = self.lower(row, &Demand::of(demand.columns.clone()).with(conditions))?;
        let columns = [demand.wanted(&table.columns()), demand.wanted(&row.columns)].concat();
        let pending = Pending {
            lowering: self.clone(),
            row_columns: row.columns,
            table: table.clone(),
            conditions: conditions.to_vec(),
            columns: columns.clone(),
            demand: demand.clone(),
        };
        let filter = ScalarFilter { pending: Arc::new(pending), scan: Once::default() };
        let exec = operator(filter, vec![gather(row.exec)], schema_of(&columns), self.threads);
        Ok(Relation { exec, columns })
    }
}

/// All that lowering the scan takes, but for the row.
struct Pending {
    lowering: Lowering,
    row_columns: Vec<Column>,
    table: Plan,
    conditions: Vec<Expr>,
    columns: Vec<Column>,
    demand: Demand,
}

impl Pending {
    fn lower(&self, row: &[ArrayRef]) -> Result<Exec> {
        let known: ColumnSet = self.row_columns.iter().map(|column| column.id).collect();
        let bound = |mut expr: Expr| {
            self.bind(&mut expr, &known, &row[..self.row_columns.len()]);
            expr
        };
        let (scan, mut conditions) = match self.table.clone() {
            Plan::Filter { input, conditions } => (*input, conditions),
            scan => (scan, Vec::new()),
        };
        conditions.extend(self.conditions.iter().cloned().map(bound));
        let values = self.columns.iter().map(|it| (it.clone(), bound(Expr::column(it))));
        let plan = scan.filter(conditions).project(values.collect());
        let ids: Vec<_> = self.columns.iter().map(|column| column.id).collect();
        self.lowering.lower_as(&plan, &ids, self.demand.clone())
    }

    /// Makes a literal of each part that only the row decides. An error is left for the scan.
    fn bind(&self, expr: &mut Expr, known: &ColumnSet, row: &[ArrayRef]) {
        let named = expr.free_columns();
        if named.is_disjoint(known) {
            return;
        }
        let evaluate = || {
            let program = self.lowering.compiler(&self.row_columns).expr(expr)?;
            program.evaluate_column(&Frame::new(&datums(row), 1))
        };
        if named.is_subset(known)
            && !expr.is_volatile()
            && let Ok(value) = evaluate()
        {
            *expr = Expr::literal(Value::from_array(&value, 0, &expr.ty), expr.ty.clone());
        }
        expr.operands_mut().into_iter().for_each(|operand| self.bind(operand, known, row));
    }
}

struct ScalarFilter {
    pending: Arc<Pending>,
    scan: Once<Exec>,
}

impl Operator for ScalarFilter {
    fn name(&self) -> &'static str {
        "ScalarFilter"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let (pending, rows) = (self.pending.clone(), open(&run.inputs[0], 0, &run.task));
        let lower = async move {
            let batches: Vec<_> = rows.try_collect().await?;
            let row = batches.iter().find(|batch| batch.num_rows() > 0);
            pending.lower(row.ok_or_else(|| Error::internal("a total has no row"))?.columns())
        };
        let batches = async move {
            let scan = self.scan.get(lower).await?;
            Ok::<_, Error>(match run.partition < partition_count(&scan) {
                true => open_packed(&scan, run.partition, &run.task),
                false => stream::empty().boxed(),
            })
        };
        stream::once(batches).try_flatten().boxed()
    }
}
