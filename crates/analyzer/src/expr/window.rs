//! Calls with an `OVER` clause: named windows, partitions, order and frames.

use collet_functions::window::Clause;
use collet_functions::{Body, aggregate};
use collet_plan::{Expr, ExprKind, Frame, FrameBound, FrameUnit, SortKey, WindowCall};
use collet_syntax::ast::{self, WindowSpec};
use collet_types::{Result, Type, Value, cast_value, compare_values};

use super::Place;
use super::aggregate::modifiers;
use super::call::Callee;
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::query::Over;

pub fn partition_key(key: Operand) -> Result<Expr> {
    let kind = key.ty().kind_name();
    if !key.ty().is_groupable() || key.ty().contains(&|ty| *ty == Type::Float64) {
        bail!(key.span, "Partitioning by expressions of type {kind} is not allowed");
    }
    if key.ty().contains(&|ty| *ty == Type::Float64) {
        bail!(
            key.span,
            "Partitioning by expressions of type {kind} containing FLOAT64 is not allowed"
        );
    }
    Ok(key.expr)
}

fn is_literal_or_its_cast(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Cast { input, .. } => is_literal_or_its_cast(input),
        kind => matches!(kind, ExprKind::Literal(_)),
    }
}

impl Analyzer<'_> {
    /// Adds the call to the enclosing `SELECT`, and returns its result.
    pub(super) fn window_call(&mut self, callee: Callee, place: Place) -> Result<Expr> {
        let Callee { call, name, span, .. } = callee;
        let Some(spec) = call.over.as_ref().filter(|_| place.allows_windows) else {
            bail!(span, "Analytic function not allowed in {}", place.clause);
        };
        if let Some((_, modifier)) = modifiers(call)[2..].iter().find(|(stated, _)| *stated) {
            bail!(span, "Analytic function {name} cannot be called with {modifier}");
        }
        let spec = self.block.expand_window(spec)?;
        let function = self.modified_call(callee, place)?;
        if matches!(function.function.name, "FIRST_VALUE" | "LAST_VALUE")
            && function.args.iter().any(|arg| arg.as_literal().is_some_and(Value::is_null))
        {
            bail!(span, "The argument to {name} must be non-NULL");
        }
        let (order_rule, frame_rule) = match &function.function.body {
            Body::Window(body) => (body.order, body.frame),
            Body::Aggregate(body) if body.over == aggregate::Over::Forbidden => {
                bail!(span, "Aggregate function {name} cannot be called with an OVER clause")
            }
            Body::Aggregate(body) if body.over == aggregate::Over::WholePartition => {
                (Clause::Forbidden, Clause::Forbidden)
            }
            _ if call.distinct => (Clause::Forbidden, Clause::Forbidden),
            _ => (Clause::Allowed, Clause::Allowed),
        };
        let subject = match call.distinct {
            true => "if DISTINCT is specified".to_owned(),
            false => format!("for analytic function {}", name.to_lowercase()),
        };
        match (order_rule, spec.order_by.is_empty()) {
            (Clause::Required, true) => bail!(spec.span, "Window ORDER BY is required {subject}"),
            (Clause::Forbidden, false) => {
                bail!(spec.span, "Window ORDER BY is not allowed {subject}")
            }
            _ => {}
        }
        let over = self.over(&spec, place)?;
        let frame = match &spec.frame {
            Some(stated) => {
                let frame = self.frame(stated, &over.order)?;
                let is_whole = (&frame.start, &frame.end)
                    == (&FrameBound::UnboundedPreceding, &FrameBound::UnboundedFollowing);
                if frame_rule == Clause::Forbidden && !(call.distinct && is_whole) {
                    bail!(stated.span, "Window framing clause is not allowed {subject}");
                }
                frame
            }
            None if over.order.is_empty() || frame_rule == Clause::Forbidden => {
                Frame::WHOLE_PARTITION
            }
            None => Frame {
                unit: FrameUnit::Range,
                start: FrameBound::UnboundedPreceding,
                end: FrameBound::CurrentRow,
            },
        };
        self.block.add_window(over, WindowCall { call: function, frame }, span, &mut self.ids)
    }

    fn over(&mut self, spec: &WindowSpec, place: Place) -> Result<Over> {
        let mut over = Over { partition: Vec::new(), order: Vec::new() };
        let place = Place { allows_windows: false, clause: "PARTITION BY", ..place };
        for key in self.operands(&spec.partition_by, place)? {
            over.partition.push(partition_key(key)?);
        }
        for item in &spec.order_by {
            let key = self.operand(&item.expr, Place { clause: "Window ORDER BY", ..place })?;
            over.order.push(self.sort_key(key, item)?);
        }
        Ok(over)
    }

    fn frame(&mut self, frame: &ast::WindowFrame, order: &[SortKey]) -> Result<Frame> {
        use ast::FrameBound::{Following, Preceding, UnboundedFollowing, UnboundedPreceding};
        let span = frame.span;
        match (&frame.start, &frame.end) {
            (UnboundedFollowing, _) => {
                bail!(span, "Starting window framing expression cannot be UNBOUNDED FOLLOWING")
            }
            (_, UnboundedPreceding) => {
                bail!(span, "Ending window framing expression cannot be UNBOUNDED PRECEDING")
            }
            (Following(_) | ast::FrameBound::CurrentRow, Preceding(_))
            | (Following(_), ast::FrameBound::CurrentRow) => {
                bail!(span, "Window frame cannot start after its end")
            }
            _ => {}
        }
        let has_offset =
            [&frame.start, &frame.end].iter().any(|b| matches!(b, Preceding(_) | Following(_)));
        let is_whole =
            matches!((&frame.start, &frame.end), (UnboundedPreceding, UnboundedFollowing));
        let (unit, offset_type) = match (frame.unit, order) {
            (ast::FrameUnit::Rows, _) => (FrameUnit::Rows, Type::Int64),
            (_, []) if !is_whole => bail!(
                span,
                "A RANGE-based window without an ORDER BY clause must be UNBOUNDED PRECEDING and \
                 UNBOUNDED FOLLOWING"
            ),
            _ if !has_offset => (FrameUnit::Range, Type::Int64),
            (_, [key]) if key.expr.ty.is_numeric() => (FrameUnit::Range, key.expr.ty.clone()),
            (_, [key]) => bail!(
                span,
                "ORDER BY key must be numeric in a RANGE-based window with OFFSET PRECEDING or \
                 OFFSET FOLLOWING boundaries, but has type {}",
                key.expr.ty
            ),
            _ => bail!(
                span,
                "A RANGE-based window with OFFSET PRECEDING or OFFSET FOLLOWING boundaries must \
                 have exactly one ORDER BY key"
            ),
        };
        let start = self.frame_bound(&frame.start, &offset_type)?;
        Ok(Frame { unit, start, end: self.frame_bound(&frame.end, &offset_type)? })
    }

    fn frame_bound(&mut self, bound: &ast::FrameBound, ty: &Type) -> Result<FrameBound> {
        Ok(match bound {
            ast::FrameBound::UnboundedPreceding => FrameBound::UnboundedPreceding,
            ast::FrameBound::Preceding(offset) => {
                FrameBound::Preceding(self.frame_offset(offset, ty)?)
            }
            ast::FrameBound::CurrentRow => FrameBound::CurrentRow,
            ast::FrameBound::Following(offset) => {
                FrameBound::Following(self.frame_offset(offset, ty)?)
            }
            ast::FrameBound::UnboundedFollowing => FrameBound::UnboundedFollowing,
        })
    }

    fn frame_offset(&mut self, offset: &ast::Expr, ty: &Type) -> Result<Value> {
        let what = "Window framing expression";
        let operand = self.standalone_operand(offset, what)?;
        if !is_literal_or_its_cast(&operand.expr) {
            bail!(offset.span, "{what} must be a literal or parameter");
        }
        let value = self.evaluate_as(operand, ty, what)?;
        if value.is_null() {
            bail!(offset.span, "The boundary offset value cannot be null");
        }
        let zero = cast_value(&Value::Int64(0), &Type::Int64, ty, &self.options.context.time_zone)?;
        if compare_values(ty, &value, &zero).is_lt() {
            bail!(
                offset.span,
                "Window frame offset for PRECEDING or FOLLOWING must be non-negative, but was {}",
                value.to_sql(ty)
            );
        }
        Ok(value)
    }
}
