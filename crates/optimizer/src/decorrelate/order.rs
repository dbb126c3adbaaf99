//! Carries the order of rows, which joins lose, as columns.

use collet_plan::{Column, ColumnSet, Expr, Frame, Plan, SortKey, Window, WindowCall};
use collet_types::{CompareOp, Result, Type};

use super::Decorrelator;
use crate::exprs::{aggregate_call, into_column};

impl Decorrelator<'_> {
    /// The order of the plan's rows, over columns that it is made to output. Empty if it has none.
    pub(super) fn expose_order(&mut self, plan: &mut Plan) -> Vec<SortKey> {
        match plan {
            Plan::Sort { input, keys } => {
                let own = input.column_ids();
                let mut computed = Vec::new();
                for key in keys.iter_mut() {
                    if !key.expr.as_column().is_some_and(|id| own.contains(&id)) {
                        computed.push(into_column(&mut key.expr, "order", self.ids));
                    }
                }
                **input = input.take().extend(computed);
                keys.clone()
            }
            Plan::Project { input, columns } => {
                let keys = self.expose_order(input);
                pass_through(input, columns, keys.iter().map(|key| &key.expr));
                keys
            }
            Plan::Filter { input, .. }
            | Plan::Limit { input, .. }
            | Plan::With { body: input, .. } => self.expose_order(input),
            _ => Vec::new(),
        }
    }

    /// Adds a column that counts the rows of each partition from 1.
    pub(super) fn number_rows(
        &mut self,
        plan: &mut Plan,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
    ) -> Result<Column> {
        let number = self.ids.column("row", Type::Int64);
        let call = aggregate_call("ROW_NUMBER", Vec::new(), Type::Int64)?;
        let calls = vec![(number.clone(), WindowCall { call, frame: Frame::WHOLE_PARTITION })];
        *plan = Plan::Window(Box::new(Window { input: plan.take(), partition, order, calls }));
        Ok(number)
    }

    /// Does what `Limit` does, within each partition.
    pub(super) fn limit_each(
        &mut self,
        mut input: Plan,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        (offset, count): (u64, u64),
    ) -> Result<Plan> {
        let number = self.number_rows(&mut input, partition, order)?;
        let bound = |op, rows: u64| {
            Expr::compare(op, Expr::column(&number), Expr::int(rows.try_into().unwrap_or(i64::MAX)))
        };
        let mut conditions = vec![bound(CompareOp::LtEq, offset.saturating_add(count))];
        conditions.extend((offset > 0).then(|| bound(CompareOp::Gt, offset)));
        Ok(input.filter(conditions))
    }
}

pub fn sorted(plan: Plan, keys: Vec<SortKey>) -> Plan {
    if keys.is_empty() { plan } else { Plan::Sort { input: Box::new(plan), keys } }
}

/// Makes a projection of `input` keep the columns that `exprs` name.
pub fn pass_through<'e>(
    input: &Plan,
    projection: &mut Vec<(Column, Expr)>,
    exprs: impl Iterator<Item = &'e Expr>,
) {
    let mut wanted: ColumnSet = exprs.flat_map(Expr::free_columns).collect();
    for (column, _) in projection.iter() {
        wanted.remove(&column.id);
    }
    let missing = input.columns().into_iter().filter(|column| wanted.contains(&column.id));
    projection.extend(missing.map(|column| column.passed_through()));
}
