//! `PIVOT`, as an aggregation with one filtered call for each value.

use collet_plan::{AggregateCall, Column, Expr};
use collet_syntax::ast;
use collet_types::{CompareOp, Result, Type, Value};

use super::from::Source;
use super::grouping_sets::restrict;
use super::{Block, Grouping, Rows};
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::expr::Place;
use crate::scope::Scope;

impl Analyzer<'_> {
    pub(super) fn pivot(
        &mut self,
        source: Source,
        pivot: &ast::Pivot,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let scope = Scope::new(&source.names, outer);
        let input = self.expr(&pivot.input, Place::scalar(&scope, "FOR clause of PIVOT"))?;
        if !input.ty.is_groupable() {
            bail!(pivot.input.span, "The FOR expression of PIVOT cannot have type {}", input.ty);
        }
        let subject = self.ids.column("pivot", input.ty.clone());
        let mut used = input.free_columns();
        let (mut aggregates, mut results) = (Vec::new(), Vec::new());
        for item in &pivot.values {
            let value = self.constant(&item.expr, &subject.ty, "IN list of PIVOT")?;
            let label = item.alias.as_ref().map(|alias| alias.name.clone());
            let Some(label) = label.or_else(|| column_label(&value, &subject.ty)) else {
                bail!(item.expr.span, "PIVOT values of type {} must specify an alias", subject.ty);
            };
            let value = Expr::literal(value, subject.ty.clone());
            let matches = Expr::compare(CompareOp::NotDistinct, Expr::column(&subject), value);
            for ast::Aliased { expr, alias } in &pivot.aggregates {
                let name = match alias {
                    Some(alias) if label.starts_with('_') => format!("{alias}{label}"),
                    Some(alias) => format!("{alias}_{label}"),
                    None if pivot.aggregates.len() == 1 => label.clone(),
                    None => {
                        bail!(expr.span, "Each of several PIVOT expressions must have an alias")
                    }
                };
                let (result, calls) = self.pivot_aggregate(expr, &scope)?;
                for (column, mut call) in calls {
                    call.exprs().into_iter().for_each(|expr| used.extend(expr.free_columns()));
                    restrict(&mut call, &matches);
                    aggregates.push((column, call));
                }
                results.push((Some(name), result));
            }
        }
        let (mut grouping, mut columns) = (Grouping::default(), Vec::new());
        for column in source.names.columns {
            if column.expr.free_columns().is_disjoint(&used) {
                let index = self.add_key(&mut grouping, column.expr, pivot.input.span)?;
                columns.push((column.name, Expr::column(&grouping.keys[index].0)));
            }
        }
        let plan = source.plan.extend(vec![(subject, input)]).aggregate(grouping.keys, aggregates);
        Ok(self.project(plan, columns.into_iter().chain(results)))
    }

    fn pivot_aggregate(
        &mut self,
        expr: &ast::Expr,
        scope: &Scope,
    ) -> Result<(Expr, Vec<(Column, AggregateCall)>)> {
        let place = Place { allows_aggregates: true, ..Place::scalar(scope, "PIVOT") };
        let (result, block) = self.in_block(Block::default(), |this| this.expr(expr, place));
        let result = result?;
        let routine = match &expr.kind {
            ast::ExprKind::Call(call) => self.routine(&call.name.parts, false)?,
            _ => None,
        };
        let is_call = match (routine, block.aggregates.as_slice()) {
            (Some(routine), _) => routine.is_aggregate(),
            (None, [(only, _)]) => result.as_column() == Some(only.id),
            _ => false,
        };
        if !is_call {
            bail!(expr.span, "PIVOT expression must be an aggregate function call");
        }
        Ok((result, block.aggregates))
    }
}

/// The name of the column for a value without an alias.
fn column_label(value: &Value, ty: &Type) -> Option<String> {
    let number = |text: String| {
        let sign = if text.starts_with('-') { "minus" } else { "" };
        format!("{sign}_{}", text.trim_start_matches('-').replace('.', "_point_"))
    };
    Some(match value {
        Value::Null => "NULL".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Int64(value) => number(value.to_string()),
        Value::Numeric(value) => number(value.to_string()),
        Value::BigNumeric(value) => number(value.to_string()),
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::Date(date) => format!("_{date}").replace('-', "_"),
        Value::Struct(values) => {
            let parts = values.iter().zip(ty.fields()?).map(|(value, field)| {
                let label = column_label(value, &field.ty)?;
                Some(if field.name.is_empty() { label } else { format!("{}_{label}", field.name) })
            });
            parts.collect::<Option<Vec<_>>>()?.join("_")
        }
        _ => return None,
    })
}
