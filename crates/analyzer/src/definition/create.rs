//! `CREATE` of tables, views and datasets.

use std::collections::HashSet;

use collet_syntax::{Span, ast};
use collet_types::{Collation, Field, FieldKind, Result, TableName, TableSchema, Type};

use super::{CreateMode, CreateSchema, CreateTable, CreateView, OptionValue};
use crate::analyzer::Analyzer;
use crate::error::{bail, not_implemented};
use crate::query::Rows;
use crate::type_name::collation;

impl Analyzer<'_> {
    pub fn create_table(&mut self, create: &ast::CreateTable) -> Result<CreateTable> {
        let span = create.head.name.span;
        refuse_unbuilt(
            span,
            &[
                (create.like.is_some(), "CREATE TABLE LIKE"),
                (!create.constraints.is_empty(), "primary and foreign keys"),
                (create.layout.partition_by.is_some(), "PARTITION BY"),
                (!create.layout.cluster_by.is_empty(), "CLUSTER BY"),
            ],
        )?;
        let name = self.new_table_name(&create.head)?;
        let options = self.option_values(&create.options)?;
        let default = match &create.default_collation {
            Some(stated) => collation(stated, span)?,
            None => {
                self.catalog.dataset(&name.dataset_name()).unwrap_or_default().default_collation
            }
        };
        let rows = create.query.as_ref().map(|query| self.outermost_query(query)).transpose()?;
        let schema = match &rows {
            Some(rows) if create.columns.is_empty() => {
                with_default_collation(stored_schema(rows, "CREATE TABLE", span)?, default)
            }
            None if create.columns.is_empty() => {
                bail!(span, "No column definitions in CREATE TABLE")
            }
            _ => self.declared_schema(&create.columns, default, span)?,
        };
        schema.validate()?;
        let query = match rows {
            Some(rows) if rows.outputs.len() != schema.fields.len() => bail!(
                span,
                "The number of columns in the column definition list does not match the number of \
                 columns produced by the query"
            ),
            Some(rows) => {
                let every_column: Vec<usize> = (0..schema.fields.len()).collect();
                Some(self.fill_table(rows, &schema, &every_column, span)?)
            }
            None => None,
        };
        Ok(CreateTable { name, mode: CreateMode::of(&create.head), schema, options, query })
    }

    fn declared_schema(
        &mut self,
        columns: &[ast::FieldDefinition],
        default: Collation,
        span: Span,
    ) -> Result<TableSchema> {
        let fields = columns.iter().map(|column| self.column_definition(column, default));
        distinct_schema(fields.collect::<Result<_>>()?, "CREATE TABLE", span)
    }

    pub fn create_view(&mut self, create: &ast::CreateView, sql: &str) -> Result<CreateView> {
        refuse_unbuilt(create.head.name.span, &[(create.head.temporary, "temporary views")])?;
        let name = self.table_name(&create.head.name)?;
        let columns: Vec<_> =
            create.columns.iter().map(|column| column.name.name.clone()).collect();
        let mut schema = self.view_schema(&name, &create.query, &columns)?;
        for (field, column) in schema.fields.iter_mut().zip(&create.columns) {
            self.apply_column_options(field, &column.options, column.name.span)?;
        }
        Ok(CreateView {
            name,
            mode: CreateMode::of(&create.head),
            sql: create.query.span.text(sql).to_owned(),
            schema,
            names_columns: !columns.is_empty(),
            options: self.option_values(&create.options)?,
        })
    }

    pub fn view_schema(
        &mut self,
        name: &TableName,
        body: &ast::Query,
        columns: &[String],
    ) -> Result<TableSchema> {
        let schema =
            stored_schema(&self.view_body(name, body, columns)?, "CREATE VIEW", body.span)?;
        schema.validate()?;
        Ok(schema)
    }

    pub fn create_schema(&mut self, create: &ast::CreateSchema) -> Result<CreateSchema> {
        let path = &create.head.name;
        let default = create.default_collation.as_deref().unwrap_or_default();
        Ok(CreateSchema {
            name: self.dataset_name(&path.parts, path)?,
            mode: CreateMode::of(&create.head),
            default_collation: collation(default, path.span)?,
            options: self.option_values(&create.options)?,
        })
    }

    pub fn option_values(&mut self, entries: &[ast::OptionEntry]) -> Result<Vec<OptionValue>> {
        let mut options: Vec<OptionValue> = Vec::new();
        for entry in entries {
            let name = entry.name.name.to_lowercase();
            if options.iter().any(|option| option.name == name) {
                bail!(entry.name.span, "Duplicate option specified for '{name}'");
            }
            let operand = self.standalone_operand(&entry.value, "OPTIONS clause")?;
            let value = self.evaluate(&operand.expr, operand.span, "An option")?;
            options.push(OptionValue { name, ty: operand.expr.ty, value });
        }
        Ok(options)
    }
}

/// `schema` with `default` on each string, at any depth, that has no collation.
pub fn with_default_collation(mut schema: TableSchema, default: Collation) -> TableSchema {
    fn apply(fields: &mut [Field], default: Collation) {
        for field in fields {
            match &mut field.kind {
                FieldKind::Scalar(Type::String(own @ Collation::Binary)) => *own = default,
                FieldKind::Record(fields) => apply(fields, default),
                FieldKind::Scalar(_) => {}
            }
        }
    }
    apply(&mut schema.fields, default);
    schema
}

fn refuse_unbuilt(span: Span, clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => Err(not_implemented(span, clause)),
        None => Ok(()),
    }
}

/// The schema of a table or view that takes its columns from a query.
fn stored_schema(rows: &Rows, statement: &str, span: Span) -> Result<TableSchema> {
    let fields = rows.outputs.iter().zip(1..).map(|(output, position)| match &output.name {
        Some(name) => Ok(Field::new(name, &output.column.ty)),
        None => bail!(span, "{statement} columns must be named, but column {position} has no name"),
    });
    distinct_schema(fields.collect::<Result<_>>()?, statement, span)
}

fn distinct_schema(fields: Vec<Field>, statement: &str, span: Span) -> Result<TableSchema> {
    let mut seen = HashSet::new();
    if let Some(field) = fields.iter().find(|field| !seen.insert(field.name.to_lowercase())) {
        bail!(span, "{statement} has columns with duplicate name {}", field.name);
    }
    Ok(TableSchema::new(fields))
}
