//! Scalar and ARRAY subqueries, as aggregates that are joined to the outer rows.

use collet_plan::{AggregateCall, Column, Expr, JoinKind, Plan, SubqueryKind};
use collet_types::{CompareOp, Error, Result, Type, Value};

use super::Decorrelator;
use super::lift::Place;
use crate::exprs::{
    Substitution, aggregate_call, coalesce, definitions, equals, expand, is_harmless, raise,
    substitute,
};
use crate::facts::at_most_one_row;

impl Decorrelator<'_> {
    pub(super) fn scalar(&mut self, plan: Plan, outer: &mut Plan, place: &Place) -> Result<Expr> {
        match self.rows_and_value(plan)? {
            (Plan::Aggregate(mut aggregate), mut value) if aggregate.keys.is_empty() => {
                if !aggregate.input.free_columns().is_empty() {
                    self.defer_overflows(&mut aggregate.aggregates, &mut value)?;
                }
                let mut results = Substitution::new();
                let calls = aggregate.aggregates.clone();
                if self.join_aggregates(aggregate.input, aggregate.aggregates, outer, place)? {
                    for (column, call) in calls {
                        results.insert(column.id, self.or_value_for_no_rows(&column, call));
                    }
                }
                substitute(&mut value, &results);
                Ok(value)
            }
            (rows, value) if at_most_one_row(&rows) && !value.can_fail() => {
                let column = self.ids.column("scalar", value.ty.clone());
                let plan = rows.project(vec![(column.clone(), value)]);
                self.correlate(outer, plan, place.guard())?.join_to(outer, JoinKind::Left);
                Ok(Expr::column(&column))
            }
            (rows, value) => self.checked_scalar(rows, value, outer, place),
        }
    }

    /// Makes `value` raise the overflow of a SUM, so that the sums of all keys can be computed,
    /// also those that no outer row asks for.
    fn defer_overflows(
        &mut self,
        calls: &mut Vec<(Column, AggregateCall)>,
        value: &mut Expr,
    ) -> Result<()> {
        let (mut counts, mut checked) = (Vec::new(), Substitution::new());
        for (column, call) in calls.iter_mut() {
            let message = match call.ty {
                Type::Int64 => "int64 overflow",
                Type::Float64 => "double overflow",
                Type::Numeric => "numeric overflow: SUM",
                Type::BigNumeric => "BIGNUMERIC overflow: SUM",
                _ => continue,
            };
            let is_plain =
                *call == AggregateCall::new(call.function, call.args.clone(), call.ty.clone());
            if call.function.name != "SUM" || !is_plain || !call.args.iter().all(is_harmless) {
                continue;
            }
            call.safe = true;
            let count = self.ids.column("count", Type::Int64);
            let has_values = Expr::compare(CompareOp::Gt, Expr::column(&count), Expr::int(0));
            let overflow = vec![(has_values, raise(message, call.ty.clone())?)];
            let if_null = Expr::case(overflow, Expr::null(call.ty.clone()));
            checked.insert(column.id, coalesce(Expr::column(column), if_null));
            counts.push((count, aggregate_call("COUNT", call.args.clone(), Type::Int64)?));
        }
        calls.extend(counts);
        substitute(value, &checked);
        Ok(())
    }

    /// The count is checked in the subquery's own place, so only rows that need the value can fail.
    fn checked_scalar(
        &mut self,
        rows: Plan,
        mut value: Expr,
        outer: &mut Plan,
        place: &Place,
    ) -> Result<Expr> {
        let count = self.ids.column("count", Type::Int64);
        let mut calls = vec![(count.clone(), aggregate_call("$COUNT_STAR", vec![], Type::Int64)?)];
        let (named, mut picked) = (value.free_columns(), Substitution::new());
        for column in rows.columns().iter().filter(|column| named.contains(&column.id)) {
            let (any, call) = self.any_value(column)?;
            picked.insert(column.id, Expr::column(&any));
            calls.push((any, call));
        }
        substitute(&mut value, &picked);
        self.join_aggregates(rows, calls, outer, place)?;

        let ty = value.ty.clone();
        let several = Expr::compare(CompareOp::Gt, Expr::column(&count), Expr::int(1));
        let branches = vec![
            (equals(Expr::column(&count), Expr::int(1)), value),
            (several, raise("Scalar subquery produced more than one element", ty.clone())?),
        ];
        Ok(Expr::case(branches, Expr::null(ty)))
    }

    pub(super) fn array(
        &mut self,
        mut plan: Plan,
        ty: &Type,
        outer: &mut Plan,
        place: &Place,
    ) -> Result<Expr> {
        let element = only_column(&plan)?;
        self.plan(&mut plan)?;
        let mut call = aggregate_call("ARRAY_AGG", vec![element.clone()], Type::array(element.ty))?;
        call.order = self.expose_order(&mut plan);
        let array = self.ids.column("array", call.ty.clone());
        self.join_aggregates(plan, vec![(array.clone(), call)], outer, place)?;
        let empty = Expr::literal(Value::Array(Vec::new()), ty.clone());
        Ok(coalesce(Expr::column(&array).cast(ty), empty))
    }

    /// Splits a subquery of one column into its rows, decorrelated within, and that column's formula.
    pub(super) fn rows_and_value(&mut self, mut plan: Plan) -> Result<(Plan, Expr)> {
        let mut value = only_column(&plan)?;
        self.plan(&mut plan)?;
        loop {
            plan = match &mut plan {
                Plan::Sort { input, .. } => input.take(),
                Plan::Project { input, columns } => {
                    let Some(expanded) = expand(&value, &definitions(columns)) else { break };
                    value = expanded;
                    input.take()
                }
                _ => break,
            };
        }
        Ok((plan, value))
    }

    /// Adds the aggregates to `outer`. Returns whether they are NULL where there are no `rows`.
    fn join_aggregates(
        &mut self,
        rows: Plan,
        calls: Vec<(Column, AggregateCall)>,
        outer: &mut Plan,
        place: &Place,
    ) -> Result<bool> {
        let mut plan = rows.aggregate(Vec::new(), calls);
        let is_correlated = !plan.free_columns().is_disjoint(&outer.column_ids());
        if let (true, Plan::Aggregate(aggregate)) = (is_correlated, &mut plan) {
            // With any key it owes no row to an empty input, so it can be grouped further.
            aggregate.keys.push((self.ids.column("group", Type::Bool), Expr::bool(true)));
        }
        let kind = if is_correlated { JoinKind::Left } else { JoinKind::Inner };
        self.correlate(outer, plan, place.guard())?.join_to(outer, kind);
        Ok(is_correlated)
    }

    /// `column`, or where that is NULL what `call` gives for no rows: 0 if it counts.
    /// The aggregate itself is asked, by a subquery that folds to a constant.
    pub(super) fn or_value_for_no_rows(&mut self, column: &Column, call: AggregateCall) -> Expr {
        let constant = |arg: Expr| match arg.as_literal() {
            Some(_) => arg,
            None => Expr::null(arg.ty),
        };
        let args = call.args.into_iter().map(constant).collect();
        let bare = AggregateCall::new(call.function, args, call.ty);
        let no_rows = Plan::Values { columns: Vec::new(), rows: Vec::new() };
        let plan = no_rows.aggregate(Vec::new(), vec![(self.ids.twin(column), bare)]);
        coalesce(
            Expr::column(column),
            Expr::subquery(SubqueryKind::Scalar, plan, column.ty.clone()),
        )
    }

    pub(super) fn any_value(&mut self, column: &Column) -> Result<(Column, AggregateCall)> {
        let call = aggregate_call("ANY_VALUE", vec![Expr::column(column)], column.ty.clone())?;
        Ok((self.ids.twin(column), call))
    }
}

fn only_column(plan: &Plan) -> Result<Expr> {
    match plan.columns().as_slice() {
        [column] => Ok(Expr::column(column)),
        _ => Err(Error::internal("a subquery must have exactly one column")),
    }
}
