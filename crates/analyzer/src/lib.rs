//! Resolves names, types and overloads: syntax tree to plan.
//!
//! Invariant: this crate reads no rows. All that it knows of tables comes through [`Catalog`].
//! Invariant: an expression that defines columns, as a subquery does, is never copied into a plan
//! twice.

mod analyzer;
mod arguments;
mod catalog;
mod coerce;
mod definition;
mod depth;
mod error;
mod expr;
mod insert;
mod query;
mod result;
mod routine;
mod scope;
mod special_forms;
mod statement;
mod substitute;
mod type_name;

use collet_types::{Result, TableName, TableSchema};

use analyzer::Analyzer;
pub use catalog::{Catalog, Options, Parameter, Relation};
pub use definition::with_default_collation;
pub use result::result_schema;
pub use special_forms::special_forms;
pub use statement::{
    Analysis, CreateMode, CreateSchema, CreateTable, CreateView, Insert, OptionValue, Statement,
};

/// Analyzes one statement, which temporary functions may precede. Errors carry spans into `sql`.
pub fn analyze(sql: &str, catalog: &dyn Catalog, options: &Options) -> Result<Analysis> {
    let script = collet_syntax::parse_script(sql).map_err(error::from_syntax)?;
    let mut analyzer = Analyzer::new(catalog, options);
    let statement = analyzer.script(&script, sql)?;
    Ok(Analysis { statement, referenced_tables: analyzer.referenced_tables() })
}

/// The schema that the view `name` has with the body `sql`, and the list `columns` if any.
pub fn view_schema(
    sql: &str,
    columns: &[String],
    name: &TableName,
    catalog: &dyn Catalog,
    options: &Options,
) -> Result<TableSchema> {
    let query = collet_syntax::parse_query(sql).map_err(error::from_syntax)?;
    Analyzer::new(catalog, options).view_schema(name, &query, columns)
}
