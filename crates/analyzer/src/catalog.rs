//! What analysis is given besides the text: the tables, the defaults and the parameters.

use std::sync::Arc;

use collet_functions::Context;
use collet_plan::Table;
use collet_types::{Collation, DatasetName, Result, TableName, Type, Value};

pub trait Catalog {
    /// Fails with BigQuery's `Not found` error if the table or its dataset is missing.
    fn relation(&self, name: &TableName) -> Result<Relation>;

    /// What the strings of a new table in `dataset` get if they state no collation.
    fn default_collation(&self, dataset: &DatasetName) -> Result<Collation>;
}

#[derive(Clone, Debug)]
pub enum Relation {
    Table(Arc<dyn Table>),
    /// `columns` is empty unless the view names them anew.
    View {
        sql: String,
        columns: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The project of names that state none.
    pub project: String,
    pub default_dataset: Option<DatasetName>,
    pub parameters: Vec<Parameter>,
    pub context: Context,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// `None` for a positional parameter.
    pub name: Option<String>,
    pub ty: Type,
    pub value: Value,
}
