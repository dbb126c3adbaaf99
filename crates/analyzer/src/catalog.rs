//! What analysis is given besides the text: the tables, the defaults and the parameters.

use std::sync::Arc;

use collet_definitions::{DatasetProperties, TableDefinition};
use collet_functions::Context;
use collet_plan::Table;
use collet_syntax::{Span, ast};
use collet_types::{DatasetName, Result, TableName, Type, Value};

pub trait Catalog {
    /// Fails with BigQuery's `Not found` error if the table or its dataset is missing.
    fn relation(&self, name: &TableName) -> Result<Relation>;

    fn dataset(&self, _name: &DatasetName) -> Option<DatasetProperties> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Relation {
    Table(BaseTable),
    /// `columns` is empty unless the view names them anew.
    View {
        sql: String,
        columns: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct BaseTable {
    pub rows: Arc<dyn Table>,
    pub definition: Arc<TableDefinition>,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The project of names that state none.
    pub project: String,
    pub default_dataset: Option<DatasetName>,
    pub parameters: Vec<Parameter>,
    /// In the order of their definition.
    pub temporary_functions: Vec<TemporaryFunction>,
    pub context: Context,
}

#[derive(Clone, Debug)]
pub struct TemporaryFunction {
    pub create: Arc<ast::CreateFunction>,
    pub span: Span,
}

impl BaseTable {
    /// A table with no properties.
    pub fn plain(rows: Arc<dyn Table>) -> Self {
        Self { definition: Arc::new(TableDefinition::table(rows.schema().clone())), rows }
    }
}

impl Options {
    /// With no default dataset, parameters or temporary objects.
    pub fn new(project: impl Into<String>, context: Context) -> Self {
        let (default_dataset, parameters, temporary_functions) = Default::default();
        Self { project: project.into(), default_dataset, parameters, temporary_functions, context }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// `None` for a positional parameter.
    pub name: Option<String>,
    pub ty: Type,
    pub value: Value,
}
