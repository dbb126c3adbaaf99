//! The functions that exist only inside `MATCH_RECOGNIZE`.

use collet_plan::{Expr, Frame, WindowCall};
use collet_syntax::ast::Ident;
use collet_types::Result;

use super::Place;
use super::aggregate::modifiers;
use super::call::Callee;
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::query::Over;
use crate::scope::{Named, Target};

pub const DEFINE: &str = "MATCH_RECOGNIZE DEFINE predicate";
pub const MEASURES: &str = "MATCH_RECOGNIZE MEASURES clause";

pub const MATCH_FUNCTIONS: [&str; 7] =
    ["PREV", "NEXT", "FIRST", "LAST", "MATCH_NUMBER", "MATCH_ROW_NUMBER", "CLASSIFIER"];

/// The entry of a scope from which a function without arguments takes its result.
pub fn match_variable(function: &str, value: Expr) -> Named {
    Named::new(&variable_name(function), value)
}

fn variable_name(function: &str) -> String {
    format!("{function}()")
}

impl Analyzer<'_> {
    pub(super) fn match_call(&mut self, callee: Callee, place: Place) -> Result<Expr> {
        let Callee { call, name, safe, span } = callee;
        let others = [(call.over.is_some(), "an OVER clause"), (call.star, "*"), (safe, "SAFE.")];
        if let Some((_, part)) = others.iter().chain(&modifiers(call)).find(|(stated, _)| *stated) {
            bail!(span, "Function {name} cannot be called with {part}");
        }
        let counts = match name {
            "PREV" | "NEXT" => 1..=2,
            "FIRST" | "LAST" => 1..=1,
            _ => 0..=0,
        };
        if !counts.contains(&call.args.len()) || call.args.iter().any(|arg| arg.name.is_some()) {
            bail!(span, "No matching signature for function {name}");
        }
        match name {
            "PREV" | "NEXT" => self.neighbour(callee, place),
            "FIRST" | "LAST" => self.end_of_match(callee, place),
            _ => variable(name, callee, place),
        }
    }

    /// The call waits in the block for the partitioning and order of its `MATCH_RECOGNIZE`.
    fn neighbour(&mut self, callee: Callee, place: Place) -> Result<Expr> {
        let Callee { name, span, .. } = callee;
        if place.clause != DEFINE {
            bail!(
                span,
                "Function {name} must be directly inside a MATCH_RECOGNIZE's DEFINE clause"
            );
        }
        let callee = Callee { name: if name == "PREV" { "LAG" } else { "LEAD" }, ..callee };
        let call = self.modified_call(callee, place)?;
        if self.block.has_window(&call.args[0]) {
            bail!(span, "Function {name} cannot be nested in another PREV() or NEXT() call");
        }
        let over = Over { partition: Vec::new(), order: Vec::new() };
        let call = WindowCall { call, frame: Frame::WHOLE_PARTITION };
        self.block.add_window(over, call, span, &mut self.ids)
    }

    fn end_of_match(&mut self, callee: Callee, place: Place) -> Result<Expr> {
        let Callee { call, name, span, .. } = callee;
        let position = variable("MATCH_ROW_NUMBER", callee, place)?;
        if place.clause != MEASURES {
            bail!(span, "Function {name} must be directly inside the MEASURES clause");
        }
        let value = self.expr(&call.args[0].value, place)?;
        self.block.check_aggregate_inputs(vec![&value], span)?;
        let function = if name == "FIRST" { "MIN_BY" } else { "MAX_BY" };
        let call = self.plain_call(function, vec![value, position], span)?;
        Ok(self.block.add_aggregate(call, &mut self.ids))
    }
}

fn variable(function: &str, callee: Callee, place: Place) -> Result<Expr> {
    let Callee { name, span, .. } = callee;
    let variable = Ident { name: variable_name(function), quoted: true, span };
    match place.scope.find(&variable, false)? {
        Some(Target::Value(value)) => Ok(value.clone()),
        _ => bail!(
            span,
            "Function {name} can only be used inside a MATCH_RECOGNIZE's MEASURES clause"
        ),
    }
}
