//! Aggregates an input first, where that leaves far fewer rows for the joins and UNNESTs above it.
//!
//! To total sales by nation, total them by shop and join the totals. Grouping sets repeat each row
//! for each set, so they get their finest level first. The first step groups by all that the
//! operators above read of that input. It also sees rows that they drop, so it must not fail.

mod calls;
mod route;

use collet_functions::Context;
use collet_plan::{Aggregate, Expr, IdGenerator, Plan, Query};

use self::calls::Split;
use self::route::Route;
use super::{aggregates, projections, prune, set_operations, simplify};
use crate::estimate::{Estimate, Estimator, defined_id};
use crate::exprs::{Substitution, definitions, expand, substitute};
use crate::visit::any_operator;

const MIN_ROWS: f64 = 100_000.0;
/// The extra step pays if it turns this many joined rows into one.
const MIN_ROWS_PER_GROUP: f64 = 5.0;
/// A table of more groups leaves the processor's cache, and then costs more than a join.
const CHEAP_GROUPS: f64 = 50_000.0;
const MAX_ARMS: usize = 8;

pub fn aggregate_early(query: &mut Query, context: &Context) {
    if !any_operator(&query.plan, &|plan| matches!(plan, Plan::Join(_) | Plan::Unnest(_))) {
        return;
    }
    let mut rewriter =
        Rewriter { estimator: Estimator::default(), ids: &mut query.ids, is_changed: false };
    rewriter.visit(&mut query.plan);
    if rewriter.is_changed {
        simplify::simplify(query, context);
        aggregates::simplify(query);
        prune::prune(query);
        projections::merge(query);
    }
}

struct Rewriter<'a> {
    estimator: Estimator,
    ids: &'a mut IdGenerator,
    is_changed: bool,
}

impl Rewriter<'_> {
    fn visit(&mut self, plan: &mut Plan) -> Estimate {
        let defined = defined_id(plan);
        let inputs = plan.inputs_mut().into_iter().enumerate().map(|(at, input)| {
            let estimate = self.visit(input);
            self.estimator.remember(defined.filter(|_| at == 0), estimate)
        });
        let inputs: Vec<_> = inputs.collect();
        let rows = inputs.first().map_or(0.0, |input| input.rows);
        let estimate = self.estimator.combine(plan, inputs);
        self.rewrite(plan, rows, estimate.rows);
        estimate
    }

    /// Rewrites an aggregation of so many rows into so many groups, if that pays.
    fn rewrite(&mut self, plan: &mut Plan, rows: f64, groups: f64) -> Option<()> {
        let Plan::Aggregate(aggregate) = plan else { return None };
        let (outline, input) = outline(aggregate).filter(|_| rows >= MIN_ROWS)?;
        let summed = calls::summed_columns(&outline)?;
        let mut route = Route::new(input);
        let (split, many_rows, early_groups) = loop {
            route.descend(&summed, &mut self.estimator)?;
            let Some(split) = Split::new(&outline, &route) else { continue };
            let many = self.estimator.estimate(route.end());
            let early_groups = many.groups(split.keys().iter());
            // A join that drops most of the rows does better by going first.
            let pays = 2.0 * rows >= many.rows
                && early_groups * MIN_ROWS_PER_GROUP <= many.rows.max(rows)
                && 2.0 * early_groups <= many.rows
                && (early_groups <= CHEAP_GROUPS.max(4.0 * groups) || rows >= 1.5 * many.rows);
            if pays {
                break (split, many.rows, early_groups);
            }
        };
        let steps = split.steps(outline, self.ids).ok()?;
        let turns = route.into_turns();
        let mut input = match aggregate.input.take() {
            Plan::Project { input, .. } => *input,
            input => input,
        };
        let many = route::follow(&mut input, &turns, &steps.first.keys);
        *many = self.first_step(
            Aggregate { input: many.take(), ..steps.first },
            many_rows,
            early_groups,
        );
        route::choose_build_sides(&mut input, &turns, &mut self.estimator);
        *plan = Plan::Aggregate(Box::new(Aggregate { input, ..steps.last })).project(steps.results);
        self.is_changed = true;
        Some(())
    }

    /// The first step may give a group in several parts, so each arm of a union gets its own.
    fn first_step(&mut self, mut step: Aggregate, rows: f64, groups: f64) -> Plan {
        let (operator, arms, united) = match step.input.take() {
            Plan::SetOperation { operator, inputs, columns } if inputs.len() <= MAX_ARMS => {
                (operator, inputs, columns)
            }
            input => {
                let mut plan = Plan::Aggregate(Box::new(Aggregate { input, ..step }));
                self.rewrite(&mut plan, rows, groups);
                return plan;
            }
        };
        let inputs = arms.into_iter().map(|(input, sources)| {
            let values = set_operations::values(&input, &sources, &united);
            let values: Substitution = united.iter().map(|column| column.id).zip(values).collect();
            let (literals, rows) = (literals_of(&input), self.estimator.estimate(&input).rows);
            let mut own = step.clone();
            let keys = own.keys.iter_mut().map(|(column, _)| column);
            let columns = keys.chain(own.aggregates.iter_mut().map(|(column, _)| column));
            let ids = columns.map(|column| {
                *column = self.ids.twin(column);
                column.id
            });
            let ids: Vec<_> = ids.collect();
            for expr in exprs_of(&mut own) {
                substitute(expr, &values);
                substitute(expr, &literals);
            }
            (self.first_step(Aggregate { input, ..own }, rows, groups.min(rows)), ids)
        });
        let inputs = inputs.collect();
        Plan::SetOperation { operator, inputs, columns: Plan::Aggregate(Box::new(step)).columns() }
    }
}

/// The keys and calls without an input, in terms of what lies below any projection, and that plan.
fn outline(aggregate: &Aggregate) -> Option<(Aggregate, &Plan)> {
    let (input, computed) = match &aggregate.input {
        Plan::Project { input, columns } => (&**input, definitions(columns)),
        input => (input, Default::default()),
    };
    let source = if let Plan::Filter { input, .. } = input { input } else { input };
    if !matches!(source, Plan::Join(_) | Plan::Unnest(_)) {
        return None;
    }
    let (keys, aggregates) = (aggregate.keys.clone(), aggregate.aggregates.clone());
    let mut outline = Aggregate { input: Plan::single_row(), keys, aggregates };
    for expr in exprs_of(&mut outline) {
        *expr = expand(expr, &computed).filter(|it| !it.is_volatile() && !it.has_subquery())?;
    }
    Some((outline, input))
}

fn exprs_of(aggregate: &mut Aggregate) -> impl Iterator<Item = &mut Expr> {
    let calls = aggregate.aggregates.iter_mut().flat_map(|(_, call)| call.exprs_mut());
    aggregate.keys.iter_mut().map(|(_, key)| key).chain(calls)
}

fn literals_of(plan: &Plan) -> Substitution {
    let Plan::Project { columns, .. } = plan else { return Substitution::new() };
    let literals = columns.iter().filter(|(_, value)| value.as_literal().is_some());
    literals.map(|(column, value)| (column.id, value.clone())).collect()
}
