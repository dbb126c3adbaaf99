//! Guesses the share of rows that meet a condition.
//!
//! Each condition narrows what is known of its column, and the next is judged against that. So the
//! two ends of a range count as one interval, and a repeated condition counts once.

use collet_plan::{Expr, ExprKind};
use collet_types::{CompareOp, Type, Value};

use super::{Estimate, Values};
use crate::scale::position;

const UNKNOWN_COMPARISON: f64 = 1.0 / 3.0;
/// For `LIKE` and other functions, which mostly search for something rare.
const UNKNOWN_TEST: f64 = 0.1;
/// For a column that an outer join may have filled with NULLs.
const MIN_NULL_FRACTION: f64 = 0.01;

impl Estimate {
    /// Keeps the rows that meet all conditions.
    pub fn restrict(&mut self, conditions: &[Expr]) {
        self.rows *= self.narrow_all(conditions);
    }

    pub fn selectivity(&self, condition: &Expr) -> f64 {
        self.excerpt(condition).narrow(condition)
    }

    /// A scratch copy with only the columns of `expr`.
    fn excerpt(&self, expr: &Expr) -> Estimate {
        let known = |id| Some((id, *self.columns.get(&id)?));
        let columns = expr.free_columns().into_iter().filter_map(known).collect();
        Estimate { rows: self.rows, columns }
    }

    fn narrow_all(&mut self, conditions: &[Expr]) -> f64 {
        conditions.iter().map(|condition| self.narrow(condition)).product()
    }

    fn narrow(&mut self, condition: &Expr) -> f64 {
        let share = match &condition.kind {
            ExprKind::Literal(value) => f64::from(*value == Value::Bool(true)),
            ExprKind::And(operands) => self.narrow_all(operands),
            ExprKind::Or(operands) => self.narrow_any(condition, operands),
            ExprKind::Not(negated) => 1.0 - self.selectivity(negated),
            ExprKind::Try { attempt, .. } => self.narrow(attempt),
            ExprKind::IsNull(tested) => self.values(tested).null_fraction.max(MIN_NULL_FRACTION),
            ExprKind::InList { needle, list } => self.narrow_to_count(needle, list.len() as f64),
            ExprKind::InArray { needle, array } => {
                let count = super::array_length(array).unwrap_or(super::ELEMENTS_PER_ARRAY);
                self.narrow_to_count(needle, count)
            }
            ExprKind::Compare { op, left, right } => self.narrow_by_comparison(*op, left, right),
            ExprKind::Call { .. } => UNKNOWN_TEST,
            _ => 0.5,
        };
        share.clamp(0.0, 1.0)
    }

    fn narrow_any(&mut self, condition: &Expr, operands: &[Expr]) -> f64 {
        let only_column = match Vec::from_iter(condition.free_columns()).as_slice() {
            [id] => Some(*id),
            _ => None,
        };
        let (mut sum, mut missed) = (0.0, 1.0);
        for share in operands.iter().map(|operand| self.selectivity(operand)) {
            sum += share;
            missed *= 1.0 - share;
        }
        // Alternatives on one column seldom overlap.
        let Some(values) = only_column.and_then(|id| self.columns.get_mut(&id)) else {
            return 1.0 - missed;
        };
        values.distinct = (values.distinct * sum.min(1.0)).max(1.0);
        sum
    }

    fn narrow_by_comparison(&mut self, op: CompareOp, left: &Expr, right: &Expr) -> f64 {
        let constant = right.as_literal();
        match op {
            CompareOp::Eq | CompareOp::NotDistinct if constant.is_some() => {
                self.narrow_to_count(left, 1.0)
            }
            CompareOp::Eq | CompareOp::NotDistinct => {
                1.0 / self.values(left).distinct.max(self.values(right).distinct)
            }
            CompareOp::NotEq | CompareOp::Distinct => {
                1.0 - 1.0 / self.values(left).distinct.max(self.values(right).distinct).max(2.0)
            }
            _ => {
                let is_upper = matches!(op, CompareOp::Lt | CompareOp::LtEq);
                constant
                    .and_then(position)
                    .and_then(|bound| self.narrow_to_bound(left, bound, is_upper))
                    .unwrap_or(UNKNOWN_COMPARISON)
            }
        }
    }

    /// `expr` is one of `count` values.
    fn narrow_to_count(&mut self, expr: &Expr, count: f64) -> f64 {
        let before = self.values(expr);
        let mut share = count / before.distinct;
        if !before.is_measured {
            // Without statistics: what is compared with a constant tends to have few values.
            share = share.max(count * UNKNOWN_TEST / 2.0);
        }
        self.keep(expr, before, share.min(1.0))
    }

    fn narrow_to_bound(&mut self, expr: &Expr, bound: f64, is_upper: bool) -> Option<f64> {
        let before = self.values(expr);
        let (low, high) = before.range.filter(|(low, high)| low < high)?;
        let cut = bound.clamp(low, high);
        let range = if is_upper { (low, cut) } else { (cut, high) };
        let share = ((range.1 - range.0) / (high - low)).max(1.0 / before.distinct);
        Some(self.keep(expr, Values { range: Some(range), ..before }, share))
    }

    /// Keeps `share` of the values of `expr`, and no NULL. Returns the share of rows.
    fn keep(&mut self, expr: &Expr, values: Values, share: f64) -> f64 {
        let distinct = (values.distinct * share).max(1.0);
        let narrowed = Values { distinct, null_fraction: 0.0, ..values };
        self.columns.extend(narrowed_column(expr).map(|id| (id, narrowed)));
        share * (1.0 - values.null_fraction)
    }
}

fn narrowed_column(expr: &Expr) -> Option<collet_plan::ColumnId> {
    match &expr.kind {
        ExprKind::Cast { input, .. } if expr.ty != Type::Date => narrowed_column(input),
        _ => expr.as_column(),
    }
}
