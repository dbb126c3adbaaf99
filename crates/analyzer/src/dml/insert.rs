//! New rows: `INSERT`, and the fitting of values to a table's columns.

use collet_plan::{Expr, Plan, Query};
use collet_syntax::Span;
use collet_syntax::ast::{self, Ident, InsertSource};
use collet_types::{Field, Result, TableSchema};

use super::clause::{Branch, Effect};
use super::target::Target;
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::Place;
use crate::query::Rows;
use crate::scope::{Names, Scope, same_name};

impl Analyzer<'_> {
    pub(super) fn insert(
        &mut self,
        columns: &[Ident],
        source: &InsertSource,
        target: &Target,
    ) -> Result<Branch> {
        let listed = listed_columns(columns, target)?;
        let (plan, values) = match source {
            InsertSource::Values(rows) => {
                let names = Names::default();
                let rows = rows
                    .iter()
                    .map(|row| self.written_row(row, &listed, target, &Scope::new(&names, None)));
                let rows = rows.collect::<Result<_>>()?;
                let fields = listed.iter().map(|&at| &target.fields[at]);
                let columns: Vec<_> =
                    fields.map(|field| self.ids.column(&field.name, field.ty())).collect();
                let values = columns.iter().map(Expr::column).collect();
                (Plan::Values { columns, rows }, values)
            }
            InsertSource::Query(query) => {
                let rows = self.outermost_query(query)?;
                let given = rows.outputs.iter().map(|output| output.operand(query.span)).collect();
                (rows.plan, self.queried_row(given, &listed, &target.fields, query.span)?)
            }
        };
        Ok(Branch::of(plan, self.new_row(values, &listed, target)?))
    }

    /// A row of `VALUES`, for the columns at `listed`.
    pub(super) fn written_row(
        &mut self,
        row: &ast::ValuesRow,
        listed: &[usize],
        target: &Target,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        check_width(row.values.len(), listed, row.span)?;
        let fields = listed.iter().map(|&at| &target.fields[at]);
        let cells = row.values.iter().zip(fields).map(|(value, field)| match value.kind {
            ast::ExprKind::Default => self.default_of(field, value.span),
            _ => {
                let value = self.operand(value, Place::scalar(scope, "INSERT VALUES"))?;
                self.inserted_value(value, "Value", field)
            }
        });
        cells.collect()
    }

    /// The columns of a query, for those of `fields` at `listed`.
    pub(super) fn queried_row(
        &self,
        given: Vec<Operand>,
        listed: &[usize],
        fields: &[Field],
        span: Span,
    ) -> Result<Vec<Expr>> {
        check_width(given.len(), listed, span)?;
        let cells = given.into_iter().zip(listed).zip(1..).map(|((value, &at), position)| {
            self.inserted_value(value, &format!("Query column {position}"), &fields[at])
        });
        cells.collect()
    }

    /// Inserts `values` into the columns at `listed`, and their defaults into the others.
    pub(super) fn new_row(
        &mut self,
        values: Vec<Expr>,
        listed: &[usize],
        target: &Target,
    ) -> Result<Effect> {
        let mut row = vec![None; target.fields.len()];
        values.into_iter().zip(listed).for_each(|(value, &at)| row[at] = Some(value));
        let row = row.into_iter().zip(&target.fields).map(|(value, field)| {
            value.map_or_else(|| self.default_of(field, target.path.span), Ok)
        });
        row.collect::<Result<_>>().map(Effect::Insert)
    }

    /// `rows`, with the names and types of `schema`.
    pub fn fill_table(&mut self, rows: Rows, schema: &TableSchema, span: Span) -> Result<Query> {
        let given = rows.outputs.iter().map(|output| output.operand(span)).collect();
        let listed: Vec<_> = (0..schema.fields.len()).collect();
        let values = self.queried_row(given, &listed, &schema.fields, span)?;
        let names = schema.fields.iter().map(|field| Some(field.name.clone()));
        let rows = self.project(rows.plan, names.zip(values));
        Ok(self.finish(rows))
    }

    pub(super) fn inserted_value(
        &self,
        value: Operand,
        source: &str,
        field: &Field,
    ) -> Result<Expr> {
        let (column, ty) = (&field.name, field.ty());
        if !value.coerces_to(&ty) {
            bail!(
                value.span,
                "{source} has type {} which cannot be inserted into column {column}, which has type {ty}",
                value.ty()
            );
        }
        self.coerce(value, &ty)
    }
}

/// The positions among the target's fields of the columns that a statement lists.
pub(super) fn listed_columns(columns: &[Ident], target: &Target) -> Result<Vec<usize>> {
    let table = &target.path;
    if columns.is_empty() {
        if target.has_partition_time {
            bail!(
                table.span,
                "Omitting INSERT target column list is unsupported for ingestion-time partitioned \
                 table {table}"
            );
        }
        return Ok((0..target.fields.len()).collect());
    }
    let mut listed = Vec::new();
    for name in columns {
        match target.fields.iter().position(|field| same_name(&field.name, &name.name)) {
            None => bail!(name.span, "Column {name} is not present in table {table}"),
            Some(at) if listed.contains(&at) => {
                bail!(name.span, "INSERT has columns with duplicate name: {name}")
            }
            Some(at) => listed.push(at),
        }
    }
    Ok(listed)
}

fn check_width(width: usize, listed: &[usize], span: Span) -> Result<()> {
    if width != listed.len() {
        bail!(span, "Inserted row has wrong column count; Has {width}, expected {}", listed.len());
    }
    Ok(())
}
