//! `WITH`: which names are visible, and when their queries are resolved.

use std::rc::Rc;

use collet_plan::{Expr, Plan, SharedId};
use collet_syntax::MAX_DEPTH;
use collet_syntax::ast::{self, Ident};
use collet_types::{Error, Result};
use foldhash::{HashMap, HashMapExt};

use super::copies::originals;
use super::{Output, Rows};
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::scope::same_name;

/// How many queries of a `WITH RECURSIVE` can wait for later ones at once.
const MAX_UNFINISHED: usize = 64;

pub struct Cte {
    name: String,
    pub(super) state: State,
}

pub(super) enum State {
    /// Under `RECURSIVE` a query is resolved when first read. It sees the first `visible` names.
    Waiting {
        query: Rc<ast::Query>,
        visible: usize,
    },
    /// Being resolved, where it cannot be read: the text is the error for doing so.
    Closed(&'static str),
    /// In its recursive term, where it stands for the previous round.
    Recursing {
        table: Shared,
        is_read: bool,
    },
    Resolved {
        table: Shared,
        definition: Plan,
    },
}

#[derive(Clone)]
pub(super) struct Shared {
    pub id: SharedId,
    pub outputs: Vec<Output>,
    pub is_value_table: bool,
}

impl Analyzer<'_> {
    /// Resolves `body` with the names of `with` in scope.
    pub(super) fn with_ctes<T: AsMut<Plan>>(
        &mut self,
        with: Option<&ast::With>,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(with) = with else { return body(self) };
        let first = self.ctes.len();
        let rows = self.declare_ctes(with).and_then(|()| body(self));
        self.close_ctes(first, rows)
    }

    /// Resolves `body` with `tables` as `WITH` names.
    pub fn with_tables(
        &mut self,
        tables: Vec<(String, Rows)>,
        body: impl FnOnce(&mut Self) -> Result<Rows>,
    ) -> Result<Rows> {
        let first = self.ctes.len();
        for (name, rows) in tables {
            let state = self.resolved(rows);
            self.ctes.push(Cte { name, state });
        }
        let rows = body(self);
        self.close_ctes(first, rows)
    }

    /// Ends the scope of the names from `first` on, and puts their definitions around `rows`.
    fn close_ctes<T: AsMut<Plan>>(&mut self, first: usize, rows: Result<T>) -> Result<T> {
        let declared = self.ctes.split_off(first);
        let mut rows = rows?;
        let mut definitions: Vec<(SharedId, Plan)> = (declared.into_iter())
            .filter_map(|cte| match cte.state {
                State::Resolved { table, definition } => Some((table.id, definition)),
                _ => None,
            })
            .collect();
        // A query gets its id after all that it reads, so the later ones go inside.
        definitions.sort_by_key(|(id, _)| *id);
        for (id, definition) in definitions.into_iter().rev() {
            let body = Box::new(rows.as_mut().take());
            *rows.as_mut() = Plan::With { id, definition: Box::new(definition), body };
        }
        Ok(rows)
    }

    fn declare_ctes(&mut self, with: &ast::With) -> Result<()> {
        let first = self.ctes.len();
        if with.recursive && self.routines.is_in_body() {
            bail!(with.ctes[0].name.span, "WITH RECURSIVE is not allowed in a function");
        }
        let visible = first + with.ctes.len();
        if visible > MAX_DEPTH {
            let message = format!("Too many WITH subqueries: the limit is {MAX_DEPTH}");
            return Err(Error::resources_exceeded(message));
        }
        for ast::Cte { name, query } in &with.ctes {
            if self.ctes[first..].iter().any(|cte| same_name(&cte.name, &name.name)) {
                bail!(name.span, "Duplicate alias {name} for WITH subquery");
            }
            let state = if with.recursive {
                State::Waiting { query: Rc::new(query.clone()), visible }
            } else {
                // It sees no enclosing query, so none will ask what it mentions.
                let mentions = self.mentions.len();
                let rows = self.query(query, None)?;
                self.mentions.truncate(mentions);
                self.resolved(rows)
            };
            self.ctes.push(Cte { name: name.name.clone(), state });
        }
        (first..visible).try_for_each(|index| self.resolve_waiting(index))
    }

    fn resolved(&mut self, Rows { plan, mut outputs, is_value_table }: Rows) -> State {
        // Readers take the first of a column's copies, and so know them to be copies.
        let (original, mut firsts) = (originals(&plan), HashMap::with_capacity(outputs.len()));
        for Output { column, .. } in &mut outputs {
            column.id = *firsts.entry(original(column.id)).or_insert(column.id);
        }
        let table = Shared { id: self.ids.shared(), outputs, is_value_table };
        State::Resolved { table, definition: plan }
    }

    fn resolve_waiting(&mut self, index: usize) -> Result<()> {
        let State::Waiting { query, visible } = &self.ctes[index].state else { return Ok(()) };
        let (query, visible) = (Rc::clone(query), *visible);
        let is_unfinished =
            |cte: &&Cte| matches!(cte.state, State::Closed(_) | State::Recursing { .. });
        if self.ctes.iter().filter(is_unfinished).count() >= MAX_UNFINISHED {
            bail!(
                query.span,
                "WITH RECURSIVE can chain at most {MAX_UNFINISHED} forward references"
            );
        }
        let hidden = self.ctes.split_off(visible);
        let rows = self.recursive_query(index, &query);
        self.ctes.extend(hidden);
        self.ctes[index].state = self.resolved(rows?);
        Ok(())
    }

    /// The rows of `name`, if it is a `WITH` name.
    pub(super) fn read_cte(&mut self, name: &Ident) -> Result<Option<Rows>> {
        let Some(index) = self.ctes.iter().rposition(|cte| same_name(&cte.name, &name.name)) else {
            return Ok(None);
        };
        self.resolve_waiting(index)?;
        let table = match &mut self.ctes[index].state {
            State::Closed(reason) => bail!(name.span, "{reason}"),
            State::Waiting { .. } => return Err(Error::internal("a WITH query is still waiting")),
            State::Recursing { is_read: true, .. } => {
                bail!(name.span, "Multiple recursive references to table '{name}' are not allowed")
            }
            State::Recursing { table, is_read } => {
                *is_read = true;
                table
            }
            State::Resolved { table, .. } => table,
        };
        let width = table.outputs.len();
        let (mut outputs, mut columns) = (Vec::with_capacity(width), Vec::with_capacity(width));
        let mut read = HashMap::with_capacity(width);
        for Output { name, column: source, .. } in &table.outputs {
            let position = *read.entry(source.id).or_insert_with(|| {
                columns.push((self.ids.twin(source), source.id));
                columns.len() - 1
            });
            outputs.push(Output::new(name.clone(), columns[position].0.clone()));
        }
        let (plan, is_value_table) = (Plan::Shared { id: table.id, columns }, table.is_value_table);
        if read.len() == outputs.len() {
            return Ok(Some(Rows { plan, outputs, is_value_table }));
        }
        let copies = outputs.into_iter().map(|output| (output.name, Expr::column(&output.column)));
        Ok(Some(self.project(plan, copies)))
    }
}
