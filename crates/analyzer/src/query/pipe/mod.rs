//! Pipe syntax: the table that flows between operators, and the choice among them.

mod aggregate;
mod columns;

use collet_plan::Plan;
use collet_syntax::ast::{self, Pipe, PipeKind};
use collet_types::Result;

use super::from::Source;
use super::set_operation::SetInput;
use super::table_function::TableCall;
use super::{Block, Rows};
use crate::analyzer::Analyzer;
use crate::expr::Place;
use crate::scope::Scope;

/// What a query, or its part before a `|>`, gives.
pub enum Piped {
    Rows(Rows),
    /// Its aliases are still in scope.
    Source(Source),
}

impl Piped {
    pub fn into_source(self) -> Source {
        match self {
            Piped::Rows(rows) => Source::of_rows(rows, None),
            Piped::Source(source) => source,
        }
    }
}

impl AsMut<Plan> for Piped {
    fn as_mut(&mut self) -> &mut Plan {
        match self {
            Piped::Rows(Rows { plan, .. }) | Piped::Source(Source { plan, .. }) => plan,
        }
    }
}

impl Analyzer<'_> {
    pub(super) fn rows_of(&mut self, table: Piped) -> Rows {
        let Source { plan, names } = match table {
            Piped::Rows(rows) => return rows,
            Piped::Source(source) => source,
        };
        let (columns, are_values): (Vec<_>, Vec<_>) = names.own_columns().into_iter().unzip();
        let mut rows = self.project(plan, columns.into_iter().map(|own| (own.name, own.expr)));
        rows.is_value_table = are_values == [true] && !names.has_dropped;
        for (output, is_value) in rows.outputs.iter_mut().zip(are_values) {
            output.is_value = is_value;
        }
        rows
    }

    pub(super) fn pipes(
        &mut self,
        mut table: Piped,
        pipes: &[Pipe],
        outer: Option<&Scope>,
    ) -> Result<Piped> {
        for (index, pipe) in pipes.iter().enumerate() {
            let windows = match &pipe.kind {
                PipeKind::With(with) => {
                    let rest = &pipes[index + 1..];
                    return self.with_ctes(Some(with), |this| this.pipes(table, rest, outer));
                }
                PipeKind::Select(select) => select.windows.as_slice(),
                PipeKind::Extend { windows, .. } => windows,
                _ => &[],
            };
            let block = Block::with_windows(windows)?;
            table = self.in_block(block, |this| this.pipe(table, pipe, outer)).0?;
        }
        Ok(table)
    }

    fn pipe(&mut self, input: Piped, pipe: &Pipe, outer: Option<&Scope>) -> Result<Piped> {
        let span = pipe.span;
        let source = match &pipe.kind {
            PipeKind::Select(select) => {
                return self.pipe_select(input.into_source(), select, outer).map(Piped::Rows);
            }
            PipeKind::Aggregate { items, group_by } => {
                let input = input.into_source();
                let rows = self.pipe_aggregate(input, items, group_by.as_ref(), span, outer);
                return rows.map(Piped::Rows);
            }
            PipeKind::SetOperation { op, inputs } => {
                let mut all = vec![SetInput { rows: self.rows_of(input), span }];
                all.extend(self.set_inputs(inputs, outer)?);
                return self.set_operation(op, all).map(Piped::Rows);
            }
            PipeKind::With(_) => return Ok(input),
            PipeKind::As(alias) => Source::of_rows(self.rows_of(input), Some(alias)),
            PipeKind::Call { function, alias } => {
                let call = TableCall { function, piped: Some(self.rows_of(input)), outer, span };
                Source::of_rows(self.table_function(call)?, alias.as_ref())
            }
            PipeKind::Extend { items, .. } => {
                self.extend(input.into_source(), items, false, span, outer)?
            }
            PipeKind::Window(items) => {
                self.extend(input.into_source(), items, true, span, outer)?
            }
            PipeKind::Set(values) => self.set_columns(input.into_source(), values, outer)?,
            PipeKind::Drop(names) => columns::drop_columns(input.into_source(), names, span)?,
            PipeKind::Rename(pairs) => columns::rename_columns(input.into_source(), pairs)?,
            PipeKind::Where(condition) => self.pipe_where(input.into_source(), condition, outer)?,
            PipeKind::Distinct => self.pipe_distinct(input.into_source(), span)?,
            PipeKind::Join(join) => self.join(input.into_source(), join, outer)?,
            PipeKind::OrderBy(items) => self.sorted(input.into_source(), items, outer)?,
            PipeKind::Limit(limit) => {
                let Source { plan, names } = input.into_source();
                Source { plan: self.limit(plan, Some(limit))?, names }
            }
            PipeKind::Operator { operator, alias } => {
                self.table_operator(input.into_source(), operator, alias.as_ref(), span, outer)?
            }
        };
        Ok(Piped::Source(source))
    }

    fn pipe_select(
        &mut self,
        Source { plan, names }: Source,
        select: &ast::Select,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let scope = Scope::new(&names, outer);
        let place = Place::windowed(&scope, "pipe SELECT");
        let items = self.select_list(&select.items, select.span, place)?;
        let has_windows = !self.block.windows.is_empty();
        let plan = self.block.compute_windows(plan);
        self.select_output(plan, items, select, Vec::new(), None, has_windows)
    }

    fn pipe_where(
        &mut self,
        Source { plan, names }: Source,
        condition: &ast::Expr,
        outer: Option<&Scope>,
    ) -> Result<Source> {
        let scope = Scope::new(&names, outer);
        let condition = self.condition(condition, Place::windowed(&scope, "pipe WHERE clause"))?;
        let plan = self.block.compute_windows(plan);
        Ok(Source { plan: self.block.filter(plan, Some(condition)), names })
    }
}
