//! Finds the subqueries in an expression, and works out which rows reach each.

use collet_plan::{Expr, ExprKind, Plan, Subquery, SubqueryKind};
use collet_types::{CompareOp, Result};

use super::Decorrelator;
use super::tried::fails;
use crate::exprs::{Substitution, attempt, into_column, raise, substitute, take};

/// Where an expression stands within its operator's.
#[derive(Clone, Default)]
pub struct Place {
    /// It is evaluated on the rows for which these hold. None is ever NULL.
    reached_if: Vec<Expr>,
    /// Whether NULL has the effect of FALSE here.
    pub is_condition: bool,
    /// Whether an error here is caught.
    is_tried: bool,
}

impl Place {
    pub fn when(&self, condition: Expr) -> Place {
        let mut place = self.clone();
        place.reached_if.push(condition);
        place
    }

    pub fn as_condition(&self) -> Place {
        Place { is_condition: true, ..self.clone() }
    }

    pub fn as_value(&self) -> Place {
        Place { is_condition: false, ..self.clone() }
    }

    /// A test for the rows that get here. One that fails on the way does not.
    pub fn guard(&self) -> Option<Expr> {
        (!self.reached_if.is_empty())
            .then(|| attempt(Expr::and(self.reached_if.clone()), Expr::bool(false)))
    }
}

/// `condition IS TRUE` or `condition IS FALSE`.
pub fn is(condition: &Expr, truth: bool) -> Expr {
    Expr::compare(CompareOp::NotDistinct, condition.clone(), Expr::bool(truth))
}

impl Decorrelator<'_> {
    /// Joins to `input` what the subqueries in `expr` compute, and makes `expr` read that.
    pub(super) fn lift(&mut self, expr: &mut Expr, input: &mut Plan, place: &Place) -> Result<()> {
        if expr.runs_in_batch() {
            return Ok(());
        }
        let value_place = place.as_value();
        match &mut expr.kind {
            ExprKind::And(operands) => {
                self.lift_lazy(operands, input, place, |operand| is(operand, false).negated())
            }
            ExprKind::Or(operands) => {
                self.lift_lazy(operands, input, place, |operand| is(operand, true).negated())
            }
            ExprKind::Coalesce(operands) => {
                self.lift_lazy(operands, input, &value_place, |operand| operand.clone().null_test())
            }
            ExprKind::Case { branches, otherwise } => {
                let mut place = value_place;
                for (condition, result) in branches {
                    self.lift(condition, input, &place.as_condition())?;
                    self.make_repeatable(condition, input, &place);
                    if !result.runs_in_batch() {
                        self.lift(result, input, &place.when(is(condition, true)))?;
                    }
                    place.reached_if.push(is(condition, true).negated());
                }
                self.lift(otherwise, input, &place)
            }
            ExprKind::Try { attempt: tried, fallback } => {
                self.lift(tried, input, &Place { is_tried: true, ..place.as_value() })?;
                if tried.is_volatile() {
                    return self.lift(fallback, input, &value_place);
                }
                self.lift(fallback, input, &value_place.when(fails(tried)))
            }
            ExprKind::Let { column, value, body } if !body.runs_in_batch() => {
                self.lift(value, input, &value_place)?;
                if place.is_tried && value.can_fail() && !value.is_volatile() {
                    self.compute_ahead_tried(value, input, place)?;
                } else {
                    self.compute_ahead(value, input, place);
                }
                substitute(body, &Substitution::from([(column.id, take(value))]));
                *expr = take(body);
                self.lift(expr, input, place)
            }
            ExprKind::Subquery(subquery) if !subquery.plan.runs_in_batch() => {
                let failed = match place.is_tried {
                    true => self.defuse(subquery, input, &value_place)?,
                    false => Vec::new(),
                };
                let plan = subquery.plan.take();
                let kind = std::mem::replace(&mut subquery.kind, SubqueryKind::Exists);
                *expr = match kind {
                    SubqueryKind::Scalar => self.scalar(plan, input, place)?.cast(&expr.ty),
                    SubqueryKind::Array => self.array(plan, &expr.ty, input, place)?,
                    _ => self.membership_value(Subquery { kind, plan }, input, place)?,
                };
                if !failed.is_empty() {
                    let error = raise("A subquery failed", expr.ty.clone())?;
                    *expr = Expr::case(vec![(Expr::or(failed), error)], take(expr));
                }
                Ok(())
            }
            _ => expr
                .operands_mut()
                .into_iter()
                .try_for_each(|operand| self.lift(operand, input, &value_place)),
        }
    }

    /// Operands that are each evaluated only where all before them `go_on`.
    fn lift_lazy(
        &mut self,
        operands: &mut [Expr],
        input: &mut Plan,
        place: &Place,
        go_on: fn(&Expr) -> Expr,
    ) -> Result<()> {
        let mut place = place.clone();
        for operand in operands {
            self.lift(operand, input, &place)?;
            self.make_repeatable(operand, input, &place);
            place.reached_if.push(go_on(operand));
        }
        Ok(())
    }

    /// Makes sure that a copy of `expr` gives the same value.
    pub(super) fn make_repeatable(&mut self, expr: &mut Expr, input: &mut Plan, place: &Place) {
        if expr.is_volatile() {
            self.compute_ahead(expr, input, place);
        }
    }

    /// As `compute_ahead`, but any error is raised in `expr`'s place, where a `Try` catches it.
    fn compute_ahead_tried(
        &mut self,
        expr: &mut Expr,
        input: &mut Plan,
        place: &Place,
    ) -> Result<()> {
        let ty = expr.ty.clone();
        let mut failed = fails(expr);
        let mut value = attempt(take(expr), Expr::null(ty.clone()));
        self.compute_ahead(&mut failed, input, place);
        self.compute_ahead(&mut value, input, place);
        *expr = Expr::case(vec![(failed, raise("An argument failed", ty)?)], value);
        Ok(())
    }

    /// Moves `expr` into a new column of `input`.
    pub(super) fn compute_ahead(&mut self, expr: &mut Expr, input: &mut Plan, place: &Place) {
        let (column, mut value) = into_column(expr, "value", self.ids);
        if let Some(guard) = place.guard().filter(|_| value.can_fail()) {
            value = Expr::case(vec![(guard, value)], Expr::null(column.ty.clone()));
        }
        *input = input.take().extend(vec![(column, value)]);
    }
}
