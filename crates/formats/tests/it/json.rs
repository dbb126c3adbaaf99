//! JSON Lines files, with a schema and without.

use collet_formats::{Format, JsonRows, ReadOptions};
use collet_types::{Mode, StructField, Type, Value};

use crate::{assert_fails, gzip, load, schema};

fn plain() -> ReadOptions {
    ReadOptions::new(Format::JsonLines)
}

#[test]
fn nested_and_repeated_fields_are_detected() {
    let file = concat!(
        "\u{feff}{\"id\": 9007199254740993, \"o\": {\"tags\": [\"a\\n\"]}, \"none\": null}\r\n\r\n",
        r#"{"items": [{"p": 1}, {"p": 2.5, "d": "2020-01-02"}], "ID": "2"}"#,
    );
    let expected = "id INT64, o STRUCT<tags ARRAY<STRING>>, none STRING, items ARRAY<STRUCT<p FLOAT64, d DATE>>\n\
                    9007199254740993|([a\n])|NULL|[]\n\
                    2|NULL|NULL|[(1, NULL), (2.5, 2020-01-02)]";
    assert_eq!(load(file, &plain(), None).unwrap(), expected);
    assert_eq!(load(gzip(file), &plain(), None).unwrap(), expected);
}

#[test]
fn values_keep_their_digits_and_shapes() {
    let fields = schema(&[
        ("n", Type::Numeric),
        ("i", Type::Int64),
        ("s", Type::STRING),
        ("j", Type::Json),
        ("r", Type::range(Type::Date)),
    ]);
    let file = r#"{"n": 12345678901234567890.123456789, "i": 3.0, "s": 1.50, "j": {"b": [1], "a": null}, "r": {"start": "2020-01-01"}}"#;
    assert_eq!(
        load(file, &plain(), Some(&fields)).unwrap().lines().nth(1),
        Some(r#"12345678901234567890.123456789|3|1.50|{"a":null,"b":[1]}|[2020-01-01, UNBOUNDED)"#)
    );
}

#[test]
fn a_bad_row_names_its_line_and_field() {
    let record = Type::structure([StructField::new("n", Type::Int64)]);
    let fields = schema(&[("o", record), ("list", Type::array(Type::Int64))]);
    for (row, parts) in [
        (r#"{"o": {"n": 1.5}}"#, ["o.n", "\"1.5\""]),
        (r#"{"o": {"x": 1}}"#, ["o.x", "ignoreUnknownValues"]),
        (r#"{"o": 1}"#, ["Flat value", "Field: o"]),
        (r#"{"o": {}, "O": {}}"#, ["Multiple definitions", "o"]),
        (r#"{"list": 1}"#, ["JSON array", "list"]),
        (r#"{"list": [null]}"#, ["NULL", "list"]),
        (r#"{"list": [1"#, ["cut off", "one whole object"]),
        (r#"[{"o": null}]"#, ["JSON array", "jq"]),
        (r#"{"é": NaN}"#, ["character 7, \"NaN", "in quotes"]),
        (r#"{} {}"#, ["Invalid JSON", "trailing"]),
    ] {
        let file = format!("{{}}\n{row}");
        assert_fails(load(&file, &plain(), Some(&fields)), &["Line 2", parts[0], parts[1]]);
        let forgiven = load(&file, &ReadOptions { max_bad_records: 1, ..plain() }, Some(&fields));
        assert!(forgiven.unwrap().ends_with("\nNULL|[]\n1 bad"));
    }
    let ignoring = ReadOptions { ignore_unknown_values: true, ..plain() };
    assert!(
        load(r#"{"x": 1, "list": [2]}"#, &ignoring, Some(&fields)).unwrap().ends_with("NULL|[2]")
    );
}

#[test]
fn streamed_rows_name_their_bad_fields_and_leave_nothing_behind() {
    let record = Type::structure([StructField::new("n", Type::Int64)]);
    let mut fields = schema(&[("j", Type::Json), ("o", Type::array(record)), ("d", Type::Int64)]);
    (fields.fields[2].mode, fields.fields[2].default) = (Mode::Required, Some("7".into()));
    let mut rows = JsonRows::new(&fields, false).unwrap();
    rows.push(r#"{"j": "[1, 2]"}"#).unwrap();
    let bad = rows.push(r#"{"j": "1", "o": [{"n": 1}, {"n": "x"}]}"#);
    assert_eq!(bad.unwrap_err().location, "o.n");
    assert_eq!(rows.push(r#"{"d": null}"#).unwrap_err().location, "d");
    rows.push(r#"{"j": null, "o": [{"n": 5}], "d": 1}"#).unwrap();
    let (batch, left_out) = rows.finish().unwrap();
    let at =
        |column: usize, row| Value::from_array(batch.column(column), row, &fields.types()[column]);
    assert_eq!([at(0, 0), at(0, 1)], [Value::Json("[1,2]".into()), Value::Null]);
    assert_eq!(at(1, 1), Value::Array(vec![Value::Struct(vec![Value::Int64(5)])]));
    assert_eq!(left_out, [(2, vec![true, false].into())]);
}

#[test]
fn shapes_that_no_table_has_are_refused() {
    let detect = |file: &str| load(file, &plain(), None);
    assert_fails(detect("{\"a\": 1}\n{\"a\": {}}"), &["Line 2", "Field a", "JSON"]);
    assert_fails(detect("{\"a\": [1]}\n{\"a\": 1}"), &["Line 2", "an array in some rows"]);
    assert_fails(detect("{\"a\": [[1]]}"), &["array of arrays"]);
    assert_fails(
        detect(&format!("{}1{}", "{\"a\":".repeat(5_000), "}".repeat(5_000))),
        &["15 levels"],
    );
}
