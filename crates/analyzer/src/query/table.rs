//! Tables and views by name.

use std::mem::take;

use collet_plan::{Plan, Scan, ScanSource};
use collet_syntax::Span;
use collet_syntax::ast;
use collet_types::{Error, Reason, Result, TableName};

use super::{Output, Rows};
use crate::analyzer::Analyzer;
use crate::error::{bail, from_syntax, not_implemented};
use crate::{BaseTable, Relation};

/// BigQuery's limit.
const MAX_VIEW_DEPTH: usize = 16;

/// Views that read others several times multiply, so their depth alone bounds nothing.
const MAX_EXPANDED_VIEWS: usize = 10_000;

impl Analyzer<'_> {
    /// The rows of a `WITH` name, a table or a view.
    pub(super) fn named_rows(&mut self, path: &ast::Path) -> Result<Rows> {
        if let [name] = path.parts.as_slice()
            && let Some(rows) = self.read_cte(name)?
        {
            return Ok(rows);
        }
        let name = self.metadata_name(path).unwrap_or_else(|| self.table_name(path))?;
        if name.table.ends_with('*') {
            return Err(not_implemented(path.span, "wildcard tables"));
        }
        match self.relation(&name)? {
            Relation::Table(table) => Ok(self.scan(table)),
            Relation::View { sql, columns } => self.expand_view(&name, &sql, &columns, path.span),
        }
    }

    pub fn relation(&mut self, name: &TableName) -> Result<Relation> {
        if let Some(known) = self.relations.get(name) {
            return Ok(known.clone());
        }
        let relation = self.catalog.relation(name)?;
        self.relations.insert(name.clone(), relation.clone());
        Ok(relation)
    }

    fn scan(&mut self, BaseTable { rows: table, .. }: BaseTable) -> Rows {
        let (mut outputs, mut columns) = (Vec::new(), Vec::new());
        for (index, field) in table.schema().fields.iter().enumerate() {
            let column = self.ids.column(&field.name, field.ty());
            outputs.push(Output::new(Some(field.name.clone()), column.clone()));
            columns.push((column, ScanSource::Field(vec![index])));
        }
        Rows::new(Plan::Scan(Scan { table, columns }), outputs)
    }

    fn expand_view(
        &mut self,
        name: &TableName,
        sql: &str,
        columns: &[String],
        span: Span,
    ) -> Result<Rows> {
        self.expanded_views += 1;
        if self.views.contains(name) {
            bail!(span, "View {name} refers to itself");
        }
        if self.views.len() >= MAX_VIEW_DEPTH || self.expanded_views > MAX_EXPANDED_VIEWS {
            return Err(Error::resources_exceeded(format!(
                "Too many nested views: the limits are {MAX_VIEW_DEPTH} levels and \
                 {MAX_EXPANDED_VIEWS} uses"
            )));
        }
        let body = collet_syntax::parse_query(sql).map_err(from_syntax);
        // An error's span is in the view's text, not in the statement's.
        body.and_then(|body| self.view_body(name, &body, columns)).map_err(|error| {
            let TableName { project, dataset, table } = name;
            let mut error = error.locate(sql);
            if error.reason != Reason::ResourcesExceeded {
                error.message += &format!("; failed to parse view '{project}.{dataset}.{table}'");
            }
            error
        })
    }

    /// `columns`, unless it is empty, replaces the names that `body` gives.
    pub fn view_body(
        &mut self,
        name: &TableName,
        body: &ast::Query,
        columns: &[String],
    ) -> Result<Rows> {
        self.views.push(name.clone());
        let callers = (take(&mut self.ctes), take(&mut self.routines.arguments));
        let rows = self.outermost_query(body);
        (self.ctes, self.routines.arguments) = callers;
        self.views.pop();
        let mut rows = rows?;
        if !columns.is_empty() && columns.len() != rows.outputs.len() {
            bail!(
                body.span,
                "The number of columns in the column list does not match the number of columns \
                 produced by the query"
            );
        }
        for (output, name) in rows.outputs.iter_mut().zip(columns) {
            output.name = Some(name.clone());
        }
        Ok(rows)
    }
}
