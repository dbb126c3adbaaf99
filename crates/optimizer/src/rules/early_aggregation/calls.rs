//! Divides the keys and calls of an aggregation between a first step and a last.

use collet_plan::{Aggregate, AggregateCall, Column, ColumnSet, Expr, ExprKind, IdGenerator, Plan};
use collet_types::{Result, Type};

use super::exprs_of;
use super::route::{Route, read_keys};
use crate::exprs::{aggregate_call, average, coalesce, mentions};
use crate::facts::{equal_means_same, null_sources};
use crate::ranges::Ranges;

/// So many keys leave nearly every row a group of its own.
const MAX_KEYS: usize = 32;

#[derive(PartialEq)]
enum Kind {
    /// Each row counts.
    Total,
    /// It gives the same for its own results on parts of a group as for the rows.
    Extreme,
    /// It sees each value once.
    Distinct,
}

fn kind(call: &AggregateCall) -> Option<Kind> {
    match call.function.name {
        _ if !call.is_simple() => None,
        "MIN" | "MAX" | "LOGICAL_AND" | "LOGICAL_OR" | "BIT_AND" | "BIT_OR" => Some(Kind::Extreme),
        "APPROX_COUNT_DISTINCT" => Some(Kind::Distinct),
        "COUNT" | "SUM" | "AVG" if call.distinct => Some(Kind::Distinct),
        "$COUNT_STAR" | "COUNT" | "COUNTIF" | "SUM" | "AVG" if !call.distinct => Some(Kind::Total),
        _ => None,
    }
}

/// The columns that the first step must have, unless some call cannot take two steps.
pub fn summed_columns(aggregate: &Aggregate) -> Option<ColumnSet> {
    let mut columns = ColumnSet::new();
    for (_, call) in &aggregate.aggregates {
        if kind(call)? == Kind::Total {
            columns.extend(call.args.iter().flat_map(Expr::free_columns));
        }
    }
    Some(columns)
}

/// Where the parts of a call go.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    /// It stays whole in the last step.
    Last,
    Both,
    /// As `Both`, with its filter in the last step.
    FilteredLast,
}

pub struct Split {
    /// The largest parts of later expressions that the first step can compute.
    keys: Vec<Expr>,
    placements: Vec<Placement>,
    /// The columns of the first step's input.
    own: ColumnSet,
    ranges: Ranges,
    is_padded: bool,
}

/// Aggregations without their inputs, and the formulas of the original's columns.
pub struct Steps {
    pub first: Aggregate,
    pub last: Aggregate,
    pub results: Vec<(Column, Expr)>,
}

impl Split {
    /// For a first step at the end of `route`, if that changes no result and raises no new error.
    pub fn new(aggregate: &Aggregate, route: &Route) -> Option<Split> {
        let mut ranges = Ranges::default();
        let (all_rows, own_rows) = (ranges.learn(route.start()), ranges.learn(route.end()));
        let (own, is_padded) = (route.end().column_ids(), route.is_padded);
        let mut split = Split { keys: Vec::new(), placements: Vec::new(), own, ranges, is_padded };
        for expr in route.exprs().chain(aggregate.keys.iter().map(|(_, key)| key)) {
            split.add_keys(expr)?;
        }
        for (_, call) in &aggregate.aggregates {
            // A padded row has no part, and so must count for nothing.
            let ignores_padding = call.args.iter().any(|arg| !null_sources(arg).is_empty());
            let is_early = call.args.iter().all(|arg| split.can_compute(arg))
                && (ignores_padding || !is_padded)
                && match call.function.name {
                    "SUM" => split.ranges.has_total(&call.args[0], own_rows),
                    "AVG" => split.ranges.has_total(&call.args[0], all_rows.max(own_rows)),
                    _ => true,
                };
            let placement = match kind(call)? {
                Kind::Total if !is_early => return None,
                Kind::Distinct => Placement::Last,
                _ if !is_early => Placement::Last,
                _ if call.filter.iter().all(|filter| split.can_compute(filter)) => Placement::Both,
                _ => Placement::FilteredLast,
            };
            match placement {
                Placement::Last => {
                    call.exprs().into_iter().try_for_each(|it| split.add_keys(it))?
                }
                Placement::FilteredLast => split.add_keys(call.filter.as_ref()?)?,
                Placement::Both => {}
            }
            split.placements.push(placement);
        }
        // Without any key, an empty input would give a row.
        if split.keys.is_empty() {
            split.keys.push(Expr::bool(true));
        }
        Some(split)
    }

    pub fn keys(&self) -> &[Expr] {
        &self.keys
    }

    fn can_compute(&self, expr: &Expr) -> bool {
        expr.free_columns().is_subset(&self.own) && !self.ranges.can_fail(expr)
    }

    fn add_keys(&mut self, expr: &Expr) -> Option<()> {
        if !mentions(expr, &self.own) || self.keys.contains(expr) {
            return Some(());
        }
        let is_key = (expr.as_column().is_some() || !self.is_padded && self.can_compute(expr))
            && equal_means_same(&expr.ty)
            && expr.ty.is_equatable();
        match expr.kind {
            _ if is_key => (self.keys.len() < MAX_KEYS).then(|| self.keys.push(expr.clone())),
            ExprKind::Column(_) | ExprKind::Subquery(_) => None,
            _ => expr.operands().into_iter().try_for_each(|operand| self.add_keys(operand)),
        }
    }

    pub fn steps(self, mut last: Aggregate, ids: &mut IdGenerator) -> Result<Steps> {
        let keys = self.keys.into_iter().map(|key| (ids.column("key", key.ty.clone()), key));
        let first =
            Aggregate { input: Plan::single_row(), keys: keys.collect(), aggregates: Vec::new() };
        let calls = std::mem::take(&mut last.aggregates);
        let results = last.keys.iter().map(|(key, _)| key.passed_through()).collect();
        let mut steps = Steps { first, last, results };
        for ((column, call), placement) in calls.into_iter().zip(self.placements) {
            if placement == Placement::Last {
                steps.results.push(column.passed_through());
                steps.last.aggregates.push((column, call));
                continue;
            }
            let mut add = |first, last| steps.add(&call, [first, last], placement, ids);
            let result = match call.function.name {
                "AVG" => average(add("SUM", "SUM")?, add("COUNT", "SUM")?, &call.ty)?,
                name @ ("$COUNT_STAR" | "COUNT" | "COUNTIF") => {
                    coalesce(add(name, "SUM")?, Expr::int(0))
                }
                name => add(name, name)?,
            };
            steps.results.push((column, result));
        }
        exprs_of(&mut steps.last).for_each(|expr| read_keys(expr, &steps.first.keys));
        Ok(steps)
    }
}

impl Steps {
    /// Adds a function of the arguments of `call`, and one of its results. Returns the latter's.
    fn add(
        &mut self,
        call: &AggregateCall,
        [first, last]: [&str; 2],
        placement: Placement,
        ids: &mut IdGenerator,
    ) -> Result<Expr> {
        let ty = match (first, call.function.name) {
            ("COUNT", _) => Type::Int64,
            (_, "AVG") => call.args[0].ty.clone(),
            _ => call.ty.clone(),
        };
        let [part, total] = ["part", "total"].map(|name| ids.column(name, ty.clone()));
        let mut first = aggregate_call(first, call.args.clone(), ty.clone())?;
        let mut last = aggregate_call(last, vec![Expr::column(&part)], ty)?;
        last.safe = call.safe;
        let filtered = if placement == Placement::Both { &mut first } else { &mut last };
        filtered.filter.clone_from(&call.filter);
        let result = Expr::column(&total);
        self.first.aggregates.push((part, first));
        self.last.aggregates.push((total, last));
        Ok(result)
    }
}
