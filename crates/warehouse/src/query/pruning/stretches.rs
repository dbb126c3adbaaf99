//! Decides for stretches of a key's values, such as partitions, whether a filter can pass any.
//!
//! BigQuery prunes by comparisons of constants with the key, or with a function of it that never
//! turns back. What such a function gives for a stretch lies between what it gives for its ends.

use std::cell::Cell;
use std::cmp::Ordering;
use std::slice::from_ref;
use std::sync::Arc;

use collet_eval::{Compiler, Frame, evaluate_constant};
use collet_functions::{Context, Datum};
use collet_optimizer::{Substitution, substituted};
use collet_plan::{Column, Expr, ExprKind};
use collet_types::{CompareOp, TimeZone, Type, Value, compare_values, values_to_array};

pub(super) struct Stretches<'a> {
    key: &'a Column,
    /// Both ends are NULL in a stretch of NULLs.
    lows: Vec<Value>,
    /// `None` if each stretch is one value, on which any condition can be tried.
    highs: Option<Vec<Value>>,
    context: &'a Arc<Context>,
    /// Whether a condition has read the key in a zone whose clocks may have been put back.
    pub met_time_zone: Cell<bool>,
}

/// For each stretch, `false` if none of its values passes.
pub(super) type Verdicts = Vec<bool>;

#[derive(Clone, Copy, Default)]
struct Reading {
    is_negated: bool,
    /// Where an error passes the row, no part of a condition may be left out.
    needs_every_part: bool,
}

/// What an expression of the key is within one stretch.
enum Extent {
    Null,
    Between(Value, Value),
    Unknown,
}

impl<'a> Stretches<'a> {
    pub fn of_values(key: &'a Column, values: Vec<Value>, context: &'a Arc<Context>) -> Self {
        Self { key, lows: values, highs: None, context, met_time_zone: Cell::default() }
    }

    pub fn between(key: &'a Column, ends: Vec<(Value, Value)>, context: &'a Arc<Context>) -> Self {
        let (lows, highs) = ends.into_iter().unzip();
        Self { highs: Some(highs), ..Self::of_values(key, lows, context) }
    }

    /// `None` if no condition is of a kind that prunes.
    pub fn judge(&self, conditions: &[Expr]) -> Option<Verdicts> {
        self.all(conditions, Reading::default())
    }

    fn all(&self, parts: &[Expr], reading: Reading) -> Option<Verdicts> {
        let each = parts.iter().map(|part| self.condition(part, reading));
        let each = each.filter(|verdicts| verdicts.is_some() || reading.needs_every_part);
        combine(each, |a, b| a && b)
    }

    fn condition(&self, condition: &Expr, reading: Reading) -> Option<Verdicts> {
        let columns = condition.free_columns();
        if !columns.contains(&self.key.id) {
            return None;
        }
        if self.highs.is_none() && columns.len() == 1 && is_repeatable(condition) {
            let test = condition.clone();
            let test = if reading.is_negated { test.negated() } else { test };
            let results = self.evaluate(test, Expr::bool(true), &self.lows)?;
            return Some(results.iter().map(|result| *result == Value::Bool(true)).collect());
        }
        match (&condition.kind, reading.is_negated) {
            (ExprKind::And(parts), false) | (ExprKind::Or(parts), true) => self.all(parts, reading),
            (ExprKind::And(parts) | ExprKind::Or(parts), _) => {
                combine(parts.iter().map(|part| self.condition(part, reading)), |a, b| a || b)
            }
            (ExprKind::Not(inner), is_negated) => {
                self.condition(inner, Reading { is_negated: !is_negated, ..reading })
            }
            (ExprKind::Try { attempt, fallback }, false) if fallback.as_literal().is_some() => {
                self.condition(attempt, Reading { needs_every_part: true, ..reading })
            }
            (ExprKind::Let { column, value, body }, _) if self.keeps_order(value) => {
                let inlined = Substitution::from([(column.id, (**value).clone())]);
                self.condition(&substituted(body, &inlined), reading)
            }
            (ExprKind::IsNull(tested), is_negated) => self.test(tested, |extent| match extent {
                Extent::Unknown => true,
                known => matches!(known, Extent::Null) != is_negated,
            }),
            (ExprKind::Compare { op, left, right }, is_negated) => {
                let op = if is_negated { opposite(*op) } else { *op };
                self.compare(left, op, right).or_else(|| self.compare(right, op.flipped(), left))
            }
            (ExprKind::InList { needle, list }, is_negated) => {
                let list = list.iter().map(|item| self.constant(item)).collect::<Option<_>>()?;
                self.search(needle, list, is_negated)
            }
            (ExprKind::InArray { needle, array }, is_negated) => match self.constant(array)? {
                Value::Array(list) => self.search(needle, list, is_negated),
                _ => self.search(needle, Vec::new(), is_negated),
            },
            _ => None,
        }
    }

    fn compare(&self, operand: &Expr, op: CompareOp, constant: &Expr) -> Option<Verdicts> {
        let constant = self.constant(constant)?;
        let order = |end: &Value| compare_values(&operand.ty, end, &constant);
        self.test(operand, |extent| match (extent, constant.is_null()) {
            (Extent::Unknown, _) => true,
            (Extent::Null, true) => op == CompareOp::NotDistinct,
            (Extent::Null, false) | (_, true) => op == CompareOp::Distinct,
            (Extent::Between(low, high), false) => {
                let possible = order(low)..=order(high);
                let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater];
                orders.iter().any(|order| possible.contains(order) && op.holds(*order))
            }
        })
    }

    fn search(&self, needle: &Expr, mut list: Vec<Value>, is_negated: bool) -> Option<Verdicts> {
        let (order, is_empty) =
            (|a: &Value, b: &Value| compare_values(&needle.ty, a, b), list.is_empty());
        let extents = self.extents(needle)?;
        list.retain(|item| !item.is_null());
        list.sort_by(order);
        let passes = |extent: &Extent| match extent {
            Extent::Unknown => true,
            Extent::Null => is_negated && is_empty,
            Extent::Between(low, high) => {
                let next = list.get(list.partition_point(|item| order(item, low).is_lt()));
                let is_met = next.is_some_and(|item| order(item, high).is_le());
                if is_negated { !is_met || low != high } else { is_met }
            }
        };
        Some(extents.iter().map(passes).collect())
    }

    fn test(&self, operand: &Expr, passes: impl Fn(&Extent) -> bool) -> Option<Verdicts> {
        Some(self.extents(operand)?.iter().map(passes).collect())
    }

    fn extents(&self, operand: &Expr) -> Option<Vec<Extent>> {
        if !self.keeps_order(operand) {
            return None;
        }
        let at =
            |ends: &[Value]| self.evaluate(operand.clone(), Expr::null(operand.ty.clone()), ends);
        let ends = at(&self.lows)?.into_iter().zip(at(self.highs.as_ref().unwrap_or(&self.lows))?);
        let extent = |(key, (a, b)): (&Value, (Value, Value))| match key {
            Value::Null => Extent::Null,
            _ if a.is_null() || b.is_null() => Extent::Unknown,
            _ if compare_values(&operand.ty, &a, &b).is_le() => Extent::Between(a, b),
            _ => Extent::Between(b, a),
        };
        Some(self.lows.iter().zip(ends).map(extent).collect())
    }

    /// Whether `expr` only rises or only falls with the key, and is NULL where the key is.
    fn keeps_order(&self, expr: &Expr) -> bool {
        let is_time = |ty: &Type| matches!(ty, Type::Date | Type::DateTime | Type::Timestamp);
        let (name, args) = match &expr.kind {
            _ if expr.ty.has_collation() => return false,
            ExprKind::Column(id) => return *id == self.key.id,
            ExprKind::Cast { input, safe: false } if is_time(&expr.ty) => {
                ("CAST", from_ref(&**input))
            }
            ExprKind::Call { function, args, safe: false } => (function.name, &args[..]),
            _ => return false,
        };
        let is_constant = |arg: &&Expr| arg.as_literal().is_some_and(|value| !value.is_null());
        let [input] = args.iter().filter(|arg| !is_constant(arg)).collect::<Vec<_>>()[..] else {
            return false;
        };
        let mut texts = args.iter().filter_map(|arg| match arg.as_literal() {
            Some(Value::String(text)) => Some(text.as_str()),
            _ => None,
        });
        let is_monotonic = match name.rsplit('_').next().unwrap_or(name) {
            _ if name.starts_with("FORMAT_") => {
                input.as_column().is_some()
                    && matches!(texts.next(), Some("%F" | "%Y-%m-%d" | "%Y%m%d"))
            }
            "$EXTRACT" => texts.next() == Some("YEAR"),
            "TRUNC" | "DIFF" => texts.next().is_some(),
            // A month after the last days of January is one day, at any of their times.
            "ADD" | "SUB" => texts.next().is_some() && input.ty != Type::DateTime,
            "CAST" | "DATE" | "DATETIME" | "TIMESTAMP" => true,
            _ => false,
        };
        let is_utc = texts.next().map_or(self.context.time_zone == TimeZone::UTC, |z| z == "UTC");
        self.met_time_zone.set(self.met_time_zone.get() || !is_utc);
        is_monotonic && is_time(&input.ty) && self.keeps_order(input)
    }

    fn constant(&self, expr: &Expr) -> Option<Value> {
        let is_constant = expr.free_columns().is_empty() && is_repeatable(expr);
        is_constant.then(|| evaluate_constant(expr, self.context).ok())?
    }

    fn evaluate(&self, expr: Expr, on_error: Expr, keys: &[Value]) -> Option<Vec<Value>> {
        if expr.as_column().is_some() || keys.is_empty() {
            return Some(keys.to_vec());
        }
        let ty = expr.ty.clone();
        let lenient = ExprKind::Try { attempt: expr.into(), fallback: on_error.into() };
        let compiler = Compiler::new(from_ref(self.key), self.context);
        let program = compiler.expr(&Expr::new(lenient, ty.clone())).ok()?;
        let column = [Datum::Column(values_to_array(keys, &self.key.ty))];
        let results = program.evaluate_column(&Frame::new(&column, keys.len())).ok()?;
        Some((0..keys.len()).map(|row| Value::from_array(&results, row, &ty)).collect())
    }
}

fn is_repeatable(expr: &Expr) -> bool {
    !expr.is_volatile() && !expr.has_subquery()
}

/// `None` if any is, or if there are none.
fn combine(
    mut each: impl Iterator<Item = Option<Verdicts>>,
    join: impl Fn(bool, bool) -> bool,
) -> Option<Verdicts> {
    let first = each.next()??;
    each.try_fold(first, |so_far, next| {
        Some(so_far.into_iter().zip(next?).map(|(a, b)| join(a, b)).collect())
    })
}

fn opposite(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Eq => CompareOp::NotEq,
        CompareOp::NotEq => CompareOp::Eq,
        CompareOp::Lt => CompareOp::GtEq,
        CompareOp::LtEq => CompareOp::Gt,
        CompareOp::Gt => CompareOp::LtEq,
        CompareOp::GtEq => CompareOp::Lt,
        CompareOp::Distinct => CompareOp::NotDistinct,
        CompareOp::NotDistinct => CompareOp::Distinct,
    }
}
