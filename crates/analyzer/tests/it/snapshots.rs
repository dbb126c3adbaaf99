//! Compares what the statements in `tests/cases/*.sql` become with the `.out` files beside them.
//! `UPDATE_EXPECT=1` rewrites those.

use std::fs;

use collet_analyzer::{OptionValue, Parameter, Statement, result_schema};
use collet_plan::{Query, validate};
use collet_types::{Field, FieldKind, Type, Value};
use expect_test::expect_file;
use itertools::Itertools;

use crate::tables::Tables;

fn check(name: &str) {
    let stem = format!("{}/tests/cases/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut tables = Tables::new();
    let script = fs::read_to_string(format!("{stem}.sql")).unwrap();
    let mut snapshots = script.split_terminator(";\n").map(str::trim).map(|sql| {
        let outcome = match tables.run(sql) {
            Ok(analysis) => describe(&analysis.statement),
            Err(error) => format!("error: {error}"),
        };
        format!("{sql}\n=> {}\n", outcome.trim_end())
    });
    expect_file![format!("{stem}.out")].assert_eq(&snapshots.join("\n"));
}

fn describe(statement: &Statement) -> String {
    match statement {
        Statement::Query(query) => {
            format!("{}\n{}", fields(&result_schema(query).fields), plan(query))
        }
        Statement::Insert(insert) => format!("into {}\n{}", insert.table, plan(&insert.query)),
        Statement::CreateTable(table) => {
            let query = table.query.as_ref().map(plan).unwrap_or_default();
            let (columns, options) = (fields(&table.schema.fields), options(&table.options));
            format!("{:?} {} ({columns}){options}\n{query}", table.mode, table.name)
        }
        Statement::CreateView(view) => {
            format!(
                "{:?} {} ({}) as {}",
                view.mode,
                view.name,
                fields(&view.schema.fields),
                view.sql
            )
        }
        Statement::CreateSchema(schema) => {
            format!("{:?} {}{}", schema.mode, schema.name, options(&schema.options))
        }
        drop => format!("{drop:?}"),
    }
}

fn plan(query: &Query) -> String {
    validate(query).unwrap();
    query.plan.to_string()
}

fn fields(fields: &[Field]) -> String {
    let field = |field: &Field| {
        let ty = match &field.kind {
            FieldKind::Scalar(ty) if ty.has_collation() => format!("{ty} COLLATE"),
            FieldKind::Scalar(ty) => ty.to_string(),
            FieldKind::Record(inner) => format!("({})", self::fields(inner)),
        };
        let parameters = field.parameters.iter().map(|parameters| format!("{parameters:?}"));
        let mode = Some(format!("{:?}", field.mode)).filter(|mode| mode != "Nullable");
        let extras = parameters.chain(mode).chain(field.description.clone());
        [field.name.clone(), ty].into_iter().chain(extras).join(" ")
    };
    fields.iter().map(field).join(", ")
}

fn options(options: &[OptionValue]) -> String {
    options
        .iter()
        .map(|option| format!(" {}={}", option.name, option.value.to_sql(&option.ty)))
        .join("")
}

#[test]
fn plans() {
    check("plans");
}

#[test]
fn statements() {
    check("statements");
}

#[test]
fn errors() {
    check("errors");
}

#[test]
fn positional_parameters_count_through_the_statement() {
    let parameter = |ty, value| Parameter { name: None, ty, value };
    let given = vec![parameter(Type::Bool, Value::Null), parameter(Type::Int64, Value::Int64(1))];
    let analysis = Tables::new().run_with("SELECT ?, (SELECT ?)", given.clone()).unwrap();
    assert!(describe(&analysis.statement).starts_with("f0_ BOOL, f1_ INT64\n"));
    let error = Tables::new().run_with("SELECT ?, ?, ?", given).unwrap_err();
    assert_eq!(error.message, "Query parameter number 3 is not defined (2 provided) at [1:14]");
}

#[test]
fn referenced_tables_are_the_stored_ones_behind_views() {
    let mut tables = Tables::new();
    tables.run("CREATE VIEW v AS SELECT id FROM d.u").unwrap();
    let analysis = tables.run("WITH w AS (SELECT 1) SELECT 1 FROM t, v, w, t AS again").unwrap();
    assert_eq!(analysis.referenced_tables.iter().join(" "), "p:d.t p:d.u");
}
