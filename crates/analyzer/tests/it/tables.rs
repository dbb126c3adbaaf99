//! A catalog that holds whatever the analyzed statements create.

use std::collections::HashMap;
use std::sync::Arc;

use collet_analyzer::{Analysis, Catalog, Options, Parameter, Relation, Statement, analyze};
use collet_functions::Context;
use collet_plan::{ColumnStatistics, Table};
use collet_types::{
    Collation, DatasetName, Error, Result, TableName, TableSchema, TimeZone, Timestamp, Type, Value,
};

#[derive(Debug)]
struct EmptyTable(TableName, TableSchema);

impl Table for EmptyTable {
    fn name(&self) -> &TableName {
        &self.0
    }

    fn schema(&self) -> &TableSchema {
        &self.1
    }

    fn row_count(&self) -> u64 {
        0
    }

    fn statistics(&self, _: &[usize]) -> ColumnStatistics {
        ColumnStatistics::default()
    }
}

pub struct Tables(HashMap<TableName, Relation>);

impl Catalog for Tables {
    fn relation(&self, name: &TableName) -> Result<Relation> {
        let missing = || Error::not_found(format!("Not found: Table {name}"));
        self.0.get(name).cloned().ok_or_else(missing)
    }

    fn default_collation(&self, _: &DatasetName) -> Result<Collation> {
        Ok(Collation::Binary)
    }
}

impl Tables {
    /// Starts with the tables `t` and `u`.
    pub fn new() -> Self {
        let mut tables = Tables(HashMap::new());
        tables.run("CREATE TABLE t (id INT64, name STRING, price NUMERIC)").unwrap();
        tables.run("CREATE TABLE u (id FLOAT64, tags ARRAY<STRUCT<k STRING, v INT64>>)").unwrap();
        tables
    }

    /// Analyzes `sql`, where `@day` is a STRING and `@n` an INT64.
    pub fn run(&mut self, sql: &str) -> Result<Analysis> {
        let parameter = |name: &str, ty, value| Parameter { name: Some(name.into()), ty, value };
        self.run_with(
            sql,
            vec![
                parameter("day", Type::STRING, Value::String("2020-01-02".into())),
                parameter("n", Type::Int64, Value::Int64(3)),
            ],
        )
    }

    pub fn run_with(&mut self, sql: &str, parameters: Vec<Parameter>) -> Result<Analysis> {
        let options = Options {
            project: "p".into(),
            default_dataset: Some(DatasetName::new("p", "d")),
            parameters,
            context: Context { time_zone: TimeZone::UTC, now: Timestamp(0), user: "me".into() },
        };
        let analysis = analyze(sql, self, &options).map_err(|error| error.locate(sql))?;
        match analysis.statement.clone() {
            Statement::CreateTable(table) => {
                let empty = EmptyTable(table.name.clone(), table.schema);
                self.0.insert(table.name, Relation::Table(Arc::new(empty)));
            }
            Statement::CreateView(view) => {
                self.0.insert(view.name, Relation::View { sql: view.sql, columns: Vec::new() });
            }
            _ => {}
        }
        Ok(analysis)
    }
}
