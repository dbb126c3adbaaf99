//! The steps shared by constructs that are written as windows and array scans.

use collet_plan::{Column, Expr, Frame, Plan, SortKey, WindowCall};
use collet_syntax::Span;
use collet_types::Result;

use super::unnest;
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::scope::Named;

pub fn ascending(expr: Expr) -> SortKey {
    SortKey { expr, descending: false, nulls_first: true }
}

impl Analyzer<'_> {
    /// Calls a scalar function that the text does not spell.
    pub(super) fn scalar_value(&self, name: &str, args: Vec<Expr>, span: Span) -> Result<Expr> {
        self.apply(name, args.into_iter().map(|arg| Operand::computed(arg, span)).collect(), span)
    }

    /// Adds to `calls` one over the whole partition, and returns its result.
    pub(super) fn window_value(
        &mut self,
        calls: &mut Vec<(Column, WindowCall)>,
        name: &str,
        args: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let call = self.plain_call(name, args, span)?;
        Ok(self.window_column(calls, WindowCall { call, frame: Frame::WHOLE_PARTITION }))
    }

    pub(super) fn window_column(
        &mut self,
        calls: &mut Vec<(Column, WindowCall)>,
        call: WindowCall,
    ) -> Expr {
        let column = self.ids.column("window", call.call.ty.clone());
        let result = Expr::column(&column);
        calls.push((column, call));
        result
    }

    /// Repeats each row for the structs of `array`, and returns their fields.
    pub(super) fn unnest_fields(&mut self, plan: Plan, array: Expr) -> (Plan, Vec<Expr>) {
        let element = self.ids.column("element", array.ty.element().unwrap_or(&array.ty).clone());
        let fields = Named::fields_of(&Expr::column(&element)).unwrap_or_default();
        (unnest(plan, array, &element), fields.into_iter().map(|field| field.expr).collect())
    }
}
