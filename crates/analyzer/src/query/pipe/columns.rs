//! The pipe operators that add, replace, drop and rename columns. Table aliases keep their rows.

use collet_plan::Expr;
use collet_syntax::Span;
use collet_syntax::ast::{self, Ident, SelectItem};
use collet_types::Result;
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::expr::Place;
use crate::query::from::Source;
use crate::query::select_list::{bare_star, check_width};
use crate::scope::{Named, Names, Scope, same_name};

impl Analyzer<'_> {
    /// `EXTEND`, or `WINDOW`, whose every item `needs_window`.
    pub(super) fn extend(
        &mut self,
        Source { plan, mut names }: Source,
        items: &[SelectItem],
        needs_window: bool,
        span: Span,
        outer: Option<&Scope>,
    ) -> Result<Source> {
        if let Some(span) = bare_star(items) {
            bail!(span, "Syntax error: Unexpected \"*\"");
        }
        let scope = Scope::new(&names, outer);
        let items = self.select_list(items, span, Place::windowed(&scope, "pipe EXTEND"))?;
        let (mut added, mut columns) = (Vec::new(), Vec::new());
        for item in items {
            if needs_window && !self.block.has_window(&item.value.expr) {
                bail!(
                    item.value.span,
                    "Pipe WINDOW expression must include a window function call (with an OVER \
                     clause)"
                );
            }
            let label = item.name.as_deref().unwrap_or("expr");
            let column = self.ids.column(label, item.value.ty().clone());
            columns.push(Named { name: item.name, expr: Expr::column(&column) });
            added.push((column, item.value.expr));
        }
        names.columns.extend(columns);
        check_width(names.columns.len(), span)?;
        let plan = self.block.compute_windows(plan);
        let plan = self.block.provide(plan, added.iter().map(|(_, expr)| expr));
        Ok(Source { plan: plan.extend(added), names })
    }

    pub(super) fn set_columns(
        &mut self,
        Source { plan, mut names }: Source,
        values: &[(Ident, ast::Expr)],
        outer: Option<&Scope>,
    ) -> Result<Source> {
        check_distinct(values.iter().map(|(name, _)| name), "SET")?;
        let scope = Scope::new(&names, outer);
        let place = Place::windowed(&scope, "pipe SET");
        let operands = self.operands(values.iter().map(|(_, value)| value), place)?;
        let mut added = Vec::new();
        for ((name, _), operand) in values.iter().zip(operands) {
            names.make_plain(&name.name);
            let position = only_position(&names, name, "SET")?;
            let column = self.ids.column(&name.name, operand.ty().clone());
            names.columns[position].expr = Expr::column(&column);
            added.push((column, operand.expr));
            hide_namesakes(&mut names, name);
        }
        Ok(Source { plan: self.block.compute_windows(plan).extend(added), names })
    }
}

pub fn drop_columns(mut source: Source, dropped: &[Ident], span: Span) -> Result<Source> {
    check_distinct(dropped, "DROP")?;
    let names = &mut source.names;
    names.has_dropped = true;
    for name in dropped {
        names.make_plain(&name.name);
        for position in positions(names, name, "DROP")?.into_iter().rev() {
            names.columns.remove(position);
        }
        hide_namesakes(names, name);
    }
    if names.own_columns().is_empty() {
        bail!(span, "Pipe DROP dropped all columns in the input table");
    }
    Ok(source)
}

pub fn rename_columns(mut source: Source, pairs: &[(Ident, Ident)]) -> Result<Source> {
    check_distinct(pairs.iter().map(|(old, _)| old), "RENAME")?;
    let position = |(old, _): &(Ident, Ident)| match source.names.range(&old.name) {
        Some(_) => bail!(old.span, "Name in pipe RENAME is a table alias, not a column: {old}"),
        None => only_position(&source.names, old, "RENAME"),
    };
    let positions: Vec<usize> = pairs.iter().map(position).collect::<Result<_>>()?;
    for (position, (_, new)) in positions.into_iter().zip(pairs) {
        source.names.columns[position].name = Some(new.name.clone());
    }
    Ok(source)
}

/// A table alias or a value table's field would go on answering to the column's name.
fn hide_namesakes(names: &mut Names, column: &Ident) {
    names.ranges.retain(|range| !same_name(&range.name.name, &column.name));
    names.hide_fields(&column.name);
}

fn check_distinct<'a>(names: impl IntoIterator<Item = &'a Ident>, operator: &str) -> Result<()> {
    match names.into_iter().duplicates_by(|name| name.name.to_lowercase()).next() {
        Some(name) => bail!(name.span, "Duplicate column name in pipe {operator}: {name}"),
        None => Ok(()),
    }
}

/// Where the table has a column called `name`, which it must.
fn positions(names: &Names, name: &Ident, operator: &str) -> Result<Vec<usize>> {
    let called = names.columns.iter().positions(|column| column.is_called(&name.name));
    let (fields, own): (Vec<_>, Vec<_>) =
        called.partition(|&position| names.value_of(&names.columns[position]).is_some());
    let kind = match (own.is_empty(), names.range(&name.name)) {
        (false, _) => return Ok(own),
        (_, Some(_)) => "a table alias",
        _ if !fields.is_empty() => "a field inside a value table",
        _ => bail!(name.span, "Column name in pipe {operator} not found in input table: {name}"),
    };
    bail!(name.span, "Name in pipe {operator} is {kind}, not a column: {name}")
}

fn only_position(names: &Names, name: &Ident, operator: &str) -> Result<usize> {
    match positions(names, name, operator)?[..] {
        [position] => Ok(position),
        _ => bail!(
            name.span,
            "Column name in pipe {operator} exists more than once in input table: {name}"
        ),
    }
}
