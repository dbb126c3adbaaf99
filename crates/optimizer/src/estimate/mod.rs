//! Guesses how many rows each operator gives, and what values they hold, from table statistics.

mod functions;
mod joins;
mod selectivity;

use collet_plan::{
    Aggregate, Column, ColumnId, Expr, ExprKind, Plan, Scan, ScanSource, SharedId, Unnest,
};
use collet_types::{Type, Value};
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use crate::exprs::as_call;
use crate::scale::{MICROS_PER_DAY, position};
pub use joins::{key_selectivity, rows_per_left_row};

/// For an input that nothing is known about.
const UNKNOWN_ROWS: f64 = 100_000.0;
const ELEMENTS_PER_ARRAY: f64 = 4.0;
/// So a HAVING that looks for outliers among counts or sums keeps one group in this many.
const DISTINCT_TOTALS: f64 = 100.0;
const RECURSION_ROUNDS: f64 = 10.0;
/// Keeps products of many estimates finite.
const MAX_ROWS: f64 = 1e30;

#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub rows: f64,
    pub columns: HashMap<ColumnId, Values>,
}

/// What one column or expression holds.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    /// How many different values the rows draw from. Filters on other columns leave it alone, so it
    /// may exceed the number of rows.
    pub distinct: f64,
    pub null_fraction: f64,
    pub range: Option<(f64, f64)>,
    pub origin: Option<Origin>,
    /// Whether `distinct` comes from statistics, and is more than a bound.
    pub is_measured: bool,
}

/// The scan that a column comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    /// Its first column, which names it.
    scan: ColumnId,
    rows: f64,
}

impl Values {
    fn with_distinct(distinct: f64) -> Values {
        Values {
            distinct: distinct.max(1.0),
            null_fraction: 0.0,
            range: None,
            origin: None,
            is_measured: false,
        }
    }
}

impl Estimate {
    fn of_rows(rows: f64) -> Estimate {
        Estimate { rows, columns: HashMap::new() }
    }

    pub fn values(&self, expr: &Expr) -> Values {
        match &expr.kind {
            ExprKind::Column(id) if let Some(values) = self.columns.get(id) => *values,
            _ if let Some(values) = self.values_of_function(expr) => values,
            ExprKind::Cast { input, .. } if !matches!(expr.ty, Type::String(_)) => {
                self.values(input)
            }
            _ if expr.ty == Type::Bool => Values::with_distinct(2.0),
            ExprKind::Column(_) => Values::with_distinct(self.rows),
            ExprKind::Literal(_) => Values::with_distinct(1.0),
            ExprKind::Case { branches, otherwise } => {
                let results = branches.iter().map(|(_, result)| result).chain([&**otherwise]);
                Values::with_distinct(results.map(|result| self.values(result).distinct).sum())
            }
            _ if matches!(expr.kind, ExprKind::Subquery(_)) || expr.is_volatile() => {
                Values::with_distinct(self.rows)
            }
            _ => {
                let parts: Vec<_> = expr.operands().into_iter().map(|p| self.values(p)).collect();
                let distinct = parts.iter().map(|part| part.distinct);
                let largest = distinct.clone().fold(self.rows, f64::max);
                let origin = parts.iter().filter_map(|part| part.origin).all_equal_value().ok();
                Values { origin, ..Values::with_distinct(largest.min(distinct.product())) }
            }
        }
    }

    /// How many groups the rows form.
    pub fn groups<'e>(&self, keys: impl Iterator<Item = &'e Expr>) -> f64 {
        // Columns of one table have no more combinations than it has rows.
        let mut by_origin: Vec<(Option<Origin>, f64)> = Vec::new();
        for values in keys.map(|key| self.values(key)) {
            match by_origin.iter_mut().find(|(origin, _)| *origin == values.origin) {
                Some((_, combinations)) => *combinations *= values.distinct,
                None => by_origin.push((values.origin, values.distinct)),
            }
        }
        let capped = by_origin.iter().map(|(origin, n)| origin.map_or(*n, |o| n.min(o.rows)));
        capped.product::<f64>().min(self.rows)
    }

    fn computed(&self, rows: f64, columns: &[(Column, Expr)]) -> Estimate {
        let columns = columns.iter().map(|(column, expr)| (column.id, self.values(expr))).collect();
        Estimate { rows, columns }
    }
}

/// Remembers the shared inputs that it has passed.
#[derive(Default)]
pub struct Estimator {
    shared: HashMap<SharedId, Estimate>,
}

impl Estimator {
    pub fn estimate(&mut self, plan: &Plan) -> Estimate {
        let mut defines = defined_id(plan);
        let inputs = plan.inputs().into_iter().map(|input| {
            let estimate = self.estimate(input);
            self.remember(defines.take(), estimate)
        });
        let inputs = inputs.collect();
        self.combine(plan, inputs)
    }

    /// Calls `visit` on each operator, from the leaves up, with the estimates of its inputs.
    /// It must leave the operator's inputs in their places.
    pub fn rewrite(
        &mut self,
        plan: &mut Plan,
        visit: &mut dyn FnMut(&mut Plan, &[Estimate]),
    ) -> Estimate {
        let inputs = self.map_inputs(plan, &mut |this, input| this.rewrite(input, visit));
        visit(plan, &inputs);
        self.combine(plan, inputs)
    }

    /// The estimates that `rewrite` returns for the operator's inputs.
    pub fn map_inputs(
        &mut self,
        plan: &mut Plan,
        rewrite: &mut dyn FnMut(&mut Self, &mut Plan) -> Estimate,
    ) -> Vec<Estimate> {
        let mut defines = defined_id(plan);
        let inputs = plan.inputs_mut().into_iter().map(|input| {
            let estimate = rewrite(self, input);
            self.remember(defines.take(), estimate)
        });
        inputs.collect()
    }

    pub fn remember(&mut self, id: Option<SharedId>, estimate: Estimate) -> Estimate {
        self.shared.extend(id.map(|id| (id, estimate.clone())));
        estimate
    }

    /// The estimate for one operator, given those of its inputs.
    pub fn combine(&self, plan: &Plan, mut inputs: Vec<Estimate>) -> Estimate {
        let mut last = inputs.pop().unwrap_or_default();
        let mut estimate = match plan {
            Plan::Scan(scan) => scanned(scan),
            Plan::Values { rows, .. } => Estimate::of_rows(rows.len() as f64),
            Plan::Filter { conditions, .. } => {
                last.restrict(conditions);
                last
            }
            Plan::Project { columns, .. } => last.computed(last.rows, columns),
            Plan::Unnest(unnest) => unnested(unnest, last),
            Plan::Join(join) => joins::joined(join, inputs.pop().unwrap_or_default(), last),
            Plan::Aggregate(aggregate) => aggregated(aggregate, &last),
            Plan::Window(_) | Plan::Sort { .. } | Plan::With { .. } => last,
            Plan::Limit { count, .. } => Estimate { rows: last.rows.min(*count as f64), ..last },
            Plan::SetOperation { inputs: arms, columns, .. } => {
                inputs.push(last);
                let mut union = Estimate::of_rows(inputs.iter().map(|input| input.rows).sum());
                for (at, column) in columns.iter().enumerate() {
                    let distinct = inputs.iter().zip(arms).map(|(input, (_, sources))| {
                        input.columns.get(&sources[at]).map_or(input.rows, |values| values.distinct)
                    });
                    union.columns.insert(column.id, Values::with_distinct(distinct.sum()));
                }
                union
            }
            Plan::Shared { id, columns } => match self.shared.get(id) {
                Some(shared) => {
                    let known = |(column, source): &(Column, ColumnId)| {
                        Some((column.id, *shared.columns.get(source)?))
                    };
                    Estimate {
                        rows: shared.rows,
                        columns: columns.iter().filter_map(known).collect(),
                    }
                }
                None => Estimate::of_rows(UNKNOWN_ROWS),
            },
            Plan::Recursive { .. } => Estimate::of_rows(last.rows * RECURSION_ROUNDS),
        };
        estimate.rows = bounded(estimate.rows);
        for column in plan.listed_columns() {
            estimate.columns.entry(column.id).or_insert(Values::with_distinct(estimate.rows));
        }
        estimate
    }
}

/// At least one row, so that a guess of none does not make all plans above it look alike.
pub fn bounded(rows: f64) -> f64 {
    rows.clamp(1.0, MAX_ROWS)
}

/// The id under which others read the operator's first input.
pub fn defined_id(plan: &Plan) -> Option<SharedId> {
    match plan {
        Plan::With { id, .. } | Plan::Recursive { id, .. } => Some(*id),
        _ => None,
    }
}

fn scanned(scan: &Scan) -> Estimate {
    let rows = bounded(scan.table.row_count() as f64);
    let origin = scan.columns.first().map(|(first, _)| Origin { scan: first.id, rows });
    let columns = scan.columns.iter().map(|(column, source)| {
        let statistics = match source {
            ScanSource::Field(path) => scan.table.statistics(path),
            _ => Default::default(),
        };
        let range = statistics.range.and_then(|(low, high)| position(&low).zip(position(&high)));
        let possible = match (&column.ty, range) {
            (Type::Bool, _) => 2.0,
            (Type::Int64, Some((low, high))) => high - low + 1.0,
            _ => rows,
        };
        let distinct = statistics.distinct_count.map_or(rows, |count| count as f64);
        let values = Values {
            distinct: distinct.min(possible).clamp(1.0, rows),
            null_fraction: statistics.null_count.map_or(0.0, |nulls| nulls as f64 / rows),
            range,
            origin,
            is_measured: statistics.distinct_count.is_some(),
        };
        (column.id, values)
    });
    Estimate { rows, columns: columns.collect() }
}

fn aggregated(aggregate: &Aggregate, input: &Estimate) -> Estimate {
    let groups = input.groups(aggregate.keys.iter().map(|(_, key)| key));
    let mut estimate = input.computed(groups, &aggregate.keys);
    for (column, call) in &aggregate.aggregates {
        let arg = call.args.first().map(|arg| input.values(arg));
        let total = |range| Values { range, ..Values::with_distinct(groups.min(DISTINCT_TOTALS)) };
        let group_size = input.rows / groups;
        let values = match (call.function.name, arg) {
            ("MIN" | "MAX" | "ANY_VALUE", Some(arg)) => arg,
            ("COUNT" | "COUNTIF" | "$COUNT_STAR", _) => total(Some((0.0, 2.0 * group_size))),
            ("SUM", Some(Values { range: Some((low, high)), .. })) => {
                total(Some((low.min(low * group_size), high.max(high * group_size))))
            }
            _ => continue,
        };
        estimate.columns.insert(column.id, values);
    }
    estimate
}

fn unnested(unnest: &Unnest, mut estimate: Estimate) -> Estimate {
    let input_rows = estimate.rows;
    estimate.rows *= array_length(&unnest.array).unwrap_or(ELEMENTS_PER_ARRAY);
    estimate.restrict(&unnest.conditions);
    if unnest.outer {
        estimate.rows = estimate.rows.max(input_rows);
    }
    estimate
}

fn array_length(array: &Expr) -> Option<f64> {
    match &array.kind {
        ExprKind::Literal(Value::Array(elements)) => Some(elements.len() as f64),
        ExprKind::MakeArray(elements) => Some(elements.len() as f64),
        _ => {
            let (name, args) = as_call(array)?;
            let at = |index: usize| args.get(index)?.as_literal().and_then(position);
            let unit = match name {
                "GENERATE_ARRAY" => 1.0,
                "GENERATE_DATE_ARRAY" => MICROS_PER_DAY,
                _ => return None,
            };
            let step = at(2).unwrap_or(1.0) * unit;
            Some((at(1)? - at(0)?) / step + 1.0).filter(|length| length.is_finite())
        }
    }
}
