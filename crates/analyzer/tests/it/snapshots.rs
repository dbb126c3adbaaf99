//! Compares what the queries in `tests/cases/*.sql` become with the `.out` files beside them.
//! `UPDATE_EXPECT=1` rewrites those.

use std::fs;

use collet_analyzer::{Parameter, result_schema};
use collet_plan::{Query, validate};
use collet_types::{Field, FieldKind, Type, Value};
use expect_test::expect_file;
use itertools::Itertools;

use crate::tables::Tables;

fn check(name: &str) {
    let stem = format!("{}/tests/cases/{name}", env!("CARGO_MANIFEST_DIR"));
    let tables = Tables::new();
    let script = fs::read_to_string(format!("{stem}.sql")).unwrap();
    let mut snapshots = script.split_terminator(";\n").map(str::trim).map(|sql| {
        let outcome = match tables.run(sql) {
            Ok(query) => describe(&query),
            Err(error) => format!("error: {error}"),
        };
        format!("{sql}\n=> {}\n", outcome.trim_end())
    });
    expect_file![format!("{stem}.out")].assert_eq(&snapshots.join("\n"));
}

fn describe(query: &Query) -> String {
    validate(query).unwrap();
    format!("{}\n{}", fields(&result_schema(query).fields), query.plan)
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

#[test]
fn plans() {
    check("plans");
}

#[test]
fn errors() {
    check("errors");
}

#[test]
fn positional_parameters_count_through_the_statement() {
    let parameter = |ty, value| Parameter { name: None, ty, value };
    let given = vec![parameter(Type::Bool, Value::Null), parameter(Type::Int64, Value::Int64(1))];
    let query = Tables::new().run_with("SELECT ?, (SELECT ?)", given.clone()).unwrap();
    assert!(describe(&query).starts_with("f0_ BOOL, f1_ INT64\n"));
    let error = Tables::new().run_with("SELECT ?, ?, ?", given).unwrap_err();
    assert_eq!(error.message, "Query parameter number 3 is not defined (2 provided) at [1:14]");
}
