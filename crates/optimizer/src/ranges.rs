//! Proves from the ranges of stored columns that arithmetic cannot overflow or divide by zero.
//!
//! Invariant: a range holds for every row that a column could have, whatever filters it has
//! passed. So a proof holds wherever its expression is moved.

use collet_plan::{AggregateCall, Column, ColumnId, Expr, ExprKind, JoinKind, Plan, ScanSource};
use collet_types::{Type, Value};
use foldhash::HashMap;

use crate::scale::{MICROS_PER_DAY, is_on_calendar, part_length, position};
use crate::visit;

/// No count of rows can pass this.
const MAX_ROWS: f64 = i64::MAX as f64;

/// Every value that is not NULL lies within it.
#[derive(Clone, Copy, Debug)]
struct Range(f64, f64);

impl Range {
    /// With room for our own rounding, and for that of NUMERIC.
    fn around(points: &[f64]) -> Range {
        let ends = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) = points.iter().fold(ends, |(low, high), at| (low.min(*at), high.max(*at)));
        let margin = |end: f64| end.abs() * 1e-12 + 1e-9;
        Range(low - margin(low), high + margin(high))
    }

    fn hull(ranges: impl IntoIterator<Item = Option<Range>>) -> Option<Range> {
        ranges.into_iter().reduce(|a, b| Some(Range(a?.0.min(b?.0), a?.1.max(b?.1))))?
    }

    /// For an operation whose extremes are at those of its operands.
    fn combined(self, other: Range, operation: fn(f64, f64) -> f64) -> Range {
        let corners = [(self.0, other.0), (self.0, other.1), (self.1, other.0), (self.1, other.1)];
        Range::around(&corners.map(|(a, b)| operation(a, b)))
    }

    fn magnitude(self) -> f64 {
        self.0.abs().max(self.1.abs())
    }

    fn widened(self, distance: f64) -> Range {
        Range::around(&[self.0 - distance, self.1 + distance])
    }

    /// Itself, if it is well within what `ty` can hold.
    fn within(self, ty: &Type) -> Option<Range> {
        let (low, high) = match ty {
            Type::Int64 => (-9e18, 9e18),
            Type::Numeric | Type::BigNumeric => (-9e28, 9e28),
            Type::Float64 => (-1e100, 1e100),
            _ if is_on_calendar(ty) => (-700_000.0 * MICROS_PER_DAY, 2_900_000.0 * MICROS_PER_DAY),
            _ => return None,
        };
        (low < self.0 && self.1 < high).then_some(self)
    }
}

/// The ranges of a plan's columns.
#[derive(Default)]
pub struct Ranges {
    columns: HashMap<ColumnId, Range>,
}

impl Ranges {
    /// Notes the columns of all its operators, and returns the most rows that it can have.
    pub fn learn(&mut self, plan: &Plan) -> f64 {
        let inputs: Vec<f64> = plan.inputs().into_iter().map(|input| self.learn(input)).collect();
        match plan {
            Plan::Scan(scan) => {
                for (column, source) in &scan.columns {
                    let ScanSource::Field(path) = source else { continue };
                    let ends = scan.table.statistics(path).range;
                    let ends =
                        ends.and_then(|(low, high)| Some([position(&low)?, position(&high)?]));
                    self.set(column, ends.map(|ends| Range::around(&ends)));
                }
            }
            Plan::Project { columns, .. } => self.assign(columns),
            Plan::Aggregate(aggregate) => {
                self.assign(&aggregate.keys);
                for (column, call) in &aggregate.aggregates {
                    self.set(column, self.of_aggregate(call, inputs[0]));
                }
            }
            Plan::SetOperation { inputs: arms, columns, .. } => {
                for (at, column) in columns.iter().enumerate() {
                    let sources = arms.iter().map(|(_, ids)| self.columns.get(&ids[at]).copied());
                    self.set(column, Range::hull(sources));
                }
            }
            Plan::Shared { columns, .. } => {
                for (column, source) in columns {
                    self.set(column, self.columns.get(source).copied());
                }
            }
            _ => {}
        }
        most_rows(plan, &inputs).min(MAX_ROWS)
    }

    /// Whether a SUM of `value` over this many rows cannot overflow.
    pub fn has_total(&self, value: &Expr, rows: f64) -> bool {
        self.of_total(value, rows).is_some()
    }

    /// Makes the calls and casts that cannot fail `safe`, so that rules know it, or plain again.
    pub fn mark(&self, expr: &mut Expr, as_safe: bool) {
        visit::parts(expr, &mut |part| {
            let is_other = matches!(part.kind,
                ExprKind::Call { safe, .. } | ExprKind::Cast { safe, .. } if safe != as_safe);
            if is_other
                && self.of(part).is_some()
                && let ExprKind::Call { safe, .. } | ExprKind::Cast { safe, .. } = &mut part.kind
            {
                *safe = as_safe;
            }
        });
    }

    pub fn can_fail(&self, expr: &Expr) -> bool {
        let mut marked = expr.clone();
        self.mark(&mut marked, true);
        marked.can_fail()
    }

    fn set(&mut self, column: &Column, range: Option<Range>) {
        self.columns.extend(range.map(|range| (column.id, range)));
    }

    fn assign(&mut self, columns: &[(Column, Expr)]) {
        columns.iter().for_each(|(column, expr)| self.set(column, self.of(expr)));
    }

    fn of_total(&self, value: &Expr, rows: f64) -> Option<Range> {
        let Range(low, high) = self.of(value).filter(|_| value.ty.is_numeric())?;
        Range::around(&[0.0, low * rows, high * rows]).within(&value.ty)
    }

    fn of_aggregate(&self, call: &AggregateCall, rows: f64) -> Option<Range> {
        match (call.function.name, call.args.as_slice()) {
            ("$COUNT_STAR" | "COUNT" | "COUNTIF", _) => Some(Range::around(&[0.0, rows])),
            ("MIN" | "MAX" | "ANY_VALUE", [value]) => self.of(value),
            // A long sum of floats drifts.
            ("AVG", [value]) => self.of(value).map(|range| range.widened(range.magnitude() * 1e-3)),
            ("SUM", [value]) => self.of_total(value, 2.0 * rows),
            _ => None,
        }
    }

    /// A call or a cast has one only if it raises no error of its own.
    fn of(&self, expr: &Expr) -> Option<Range> {
        match &expr.kind {
            ExprKind::Column(id) => self.columns.get(id).copied(),
            ExprKind::Literal(Value::Null) => Some(Range(0.0, 0.0)),
            ExprKind::Literal(value) => Some(Range::around(&[position(value)?])),
            ExprKind::Coalesce(operands) => Range::hull(operands.iter().map(|it| self.of(it))),
            ExprKind::Case { branches, otherwise } => {
                let results = branches.iter().map(|(_, result)| result).chain([&**otherwise]);
                Range::hull(results.map(|result| self.of(result)))
            }
            ExprKind::Cast { input, .. } => self.converted(input, &expr.ty)?.within(&expr.ty),
            ExprKind::Call { function, args, .. } if is_on_calendar(&expr.ty) => {
                self.of_calendar(function.name, args, &expr.ty)?.within(&expr.ty)
            }
            ExprKind::Call { function, args, .. } if args.iter().all(|arg| arg.ty.is_numeric()) => {
                self.of_arithmetic(function.name, args)?.within(&expr.ty)
            }
            _ => None,
        }
    }

    fn converted(&self, input: &Expr, to: &Type) -> Option<Range> {
        let change = match &input.ty {
            from if from.is_numeric() && to.is_numeric() => f64::from(*to == Type::Int64),
            // The time of day, and a time zone's offset.
            from if is_on_calendar(from) && is_on_calendar(to) => 2.0 * MICROS_PER_DAY,
            _ => return None,
        };
        Some(self.of(input)?.widened(change))
    }

    fn of_arithmetic(&self, name: &str, args: &[Expr]) -> Option<Range> {
        let operation: fn(f64, f64) -> f64 = match name {
            "$ADD" => |a, b| a + b,
            "$SUBTRACT" => |a, b| a - b,
            "$MULTIPLY" => |a, b| a * b,
            "$DIVIDE" => |a, b| a / b,
            "$NEGATE" | "ABS" => {
                return Some(Range(0.0, 0.0).widened(self.of(&args[0])?.magnitude()));
            }
            _ => return None,
        };
        let (left, right) = (self.of(&args[0])?, self.of(&args[1])?);
        let may_divide_by_zero = name == "$DIVIDE" && right.0 <= 0.0 && right.1 >= 0.0;
        (!may_divide_by_zero).then(|| left.combined(right, operation))
    }

    /// Calls that name a time zone have none, since the name may be wrong.
    fn of_calendar(&self, name: &str, args: &[Expr], ty: &Type) -> Option<Range> {
        let (moment, rest) = args.split_first().filter(|(first, _)| is_on_calendar(&first.ty))?;
        let distance = match (name, rest) {
            ("DATE" | "DATETIME" | "TIMESTAMP" | "$EXTRACT_DATE", []) => 0.0,
            ("DATE_TRUNC" | "DATETIME_TRUNC" | "TIMESTAMP_TRUNC", [part]) => part_length(part)?,
            ("$ADD" | "$SUBTRACT", [days]) if days.ty == Type::Int64 => {
                self.of(days)?.magnitude() * MICROS_PER_DAY
            }
            ("DATE_ADD" | "DATE_SUB" | "TIMESTAMP_ADD" | "TIMESTAMP_SUB", [count, part]) => {
                self.of(count)?.magnitude() * part_length(part)?
            }
            _ => return None,
        };
        Some(self.converted(moment, ty)?.widened(distance))
    }
}

/// `inputs` has the same for each input.
fn most_rows(plan: &Plan, inputs: &[f64]) -> f64 {
    match plan {
        Plan::Scan(scan) => scan.table.exact_row_count().map_or(MAX_ROWS, |rows| rows as f64),
        Plan::Values { rows, .. } => rows.len() as f64,
        Plan::Unnest(unnest) => match unnest.array.as_literal() {
            Some(Value::Array(elements)) => inputs[0] * elements.len().max(1) as f64,
            _ => MAX_ROWS,
        },
        Plan::Join(join) => match join.kind {
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => inputs[0],
            _ => (inputs[0] + 1.0) * (inputs[1] + 1.0),
        },
        Plan::Shared { .. } | Plan::Recursive { .. } => MAX_ROWS,
        Plan::With { .. } => inputs[1],
        _ => inputs.iter().sum::<f64>().max(1.0),
    }
}
