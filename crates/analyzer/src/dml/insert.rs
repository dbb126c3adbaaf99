//! `INSERT`, and the fitting of a query's columns to a table's.

use collet_plan::{Expr, Plan, Query};
use collet_syntax::{Span, ast};
use collet_types::{Result, TableSchema, Type};

use super::Insert;
use crate::Relation;
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::query::{Output, Rows};
use crate::scope::same_name;

impl Analyzer<'_> {
    pub fn insert(&mut self, insert: &ast::Insert) -> Result<Insert> {
        let name = self.table_name(&insert.table)?;
        let Relation::Table(table) = self.relation(&name)? else {
            bail!(insert.table.span, "DML statements cannot modify the view {name}");
        };
        let targets = target_columns(insert, table.rows.schema())?;
        let (rows, span) = match &insert.source {
            ast::InsertSource::Values(rows) => {
                (self.values(rows, table.rows.schema(), &targets)?, insert.table.span)
            }
            ast::InsertSource::Query(query) => (self.outermost_query(query)?, query.span),
        };
        check_width(rows.outputs.len(), &targets, span)?;
        Ok(Insert {
            query: self.fill_table(rows, table.rows.schema(), &targets, span)?,
            table: name,
        })
    }

    fn values(
        &mut self,
        rows: &[ast::ValuesRow],
        schema: &TableSchema,
        targets: &[usize],
    ) -> Result<Rows> {
        let fields = targets.iter().map(|&target| &schema.fields[target]);
        let columns: Vec<_> =
            fields.map(|field| self.ids.column(&field.name, field.ty())).collect();
        let mut values = Vec::with_capacity(rows.len());
        for row in rows {
            check_width(row.values.len(), targets, row.span)?;
            let cells = row.values.iter().zip(&columns).map(|(value, column)| {
                let operand = match value.kind {
                    ast::ExprKind::Default => Operand::null(value.span),
                    _ => self.standalone_operand(value, "INSERT VALUES")?,
                };
                self.assign(operand, "Value", &column.name, &column.ty)
            });
            values.push(cells.collect::<Result<_>>()?);
        }
        let outputs = columns.iter().map(|column| Output::new(None, column.clone())).collect();
        Ok(Rows::new(Plan::Values { columns, rows: values }, outputs))
    }

    /// A query with exactly the columns of `schema`: `rows` for those at `targets`, else NULL.
    pub fn fill_table(
        &mut self,
        rows: Rows,
        schema: &TableSchema,
        targets: &[usize],
        span: Span,
    ) -> Result<Query> {
        let mut values: Vec<Expr> = schema.types().into_iter().map(Expr::null).collect();
        for ((output, &target), position) in rows.outputs.iter().zip(targets).zip(1..) {
            let (source, field) = (format!("Query column {position}"), &schema.fields[target]);
            values[target] =
                self.assign(output.operand(span), &source, &field.name, &field.ty())?;
        }
        let names = schema.fields.iter().map(|field| Some(field.name.clone()));
        let rows = self.project(rows.plan, names.zip(values));
        Ok(self.finish(rows))
    }

    fn assign(&self, value: Operand, source: &str, column: &str, ty: &Type) -> Result<Expr> {
        if !value.coerces_to(ty) {
            bail!(
                value.span,
                "{source} has type {} which cannot be inserted into column {column}, which has type {ty}",
                value.ty()
            );
        }
        self.coerce(value, ty)
    }
}

/// The positions in `schema` of the columns that the statement lists.
fn target_columns(insert: &ast::Insert, schema: &TableSchema) -> Result<Vec<usize>> {
    if insert.columns.is_empty() {
        return Ok((0..schema.fields.len()).collect());
    }
    let mut targets = Vec::new();
    for name in &insert.columns {
        match schema.fields.iter().position(|field| same_name(&field.name, &name.name)) {
            None => bail!(name.span, "Column {name} is not present in table {}", insert.table),
            Some(target) if targets.contains(&target) => {
                bail!(name.span, "INSERT has columns with duplicate name: {name}")
            }
            Some(target) => targets.push(target),
        }
    }
    Ok(targets)
}

fn check_width(width: usize, targets: &[usize], span: Span) -> Result<()> {
    if width != targets.len() {
        bail!(span, "Inserted row has wrong column count; Has {width}, expected {}", targets.len());
    }
    Ok(())
}
