//! JSON, literals and the serialized form of values.

use collet_types::json::{Json, MAX_DEPTH, WideNumbers, canonicalize};
use collet_types::{BigNumeric, Numeric, TimeZone, Type, Value};

use crate::{record, shown};

#[test]
fn json_has_one_text() {
    for (text, expected) in [
        (r#" { "b" : [ ], "a" : 1, "a" : 2 } "#, r#"{"a":1,"b":[]}"#),
        ("[1.0,1e15,1e14,-0,1e-5,1E2]", "[1.0,1e+15,100000000000000.0,0,1e-05,100.0]"),
        ("18446744073709551615", "18446744073709551615"),
        (r#""\u00e9\/\u0001\n\ud83d\ude00""#, r#""é/\u0001\n😀""#),
    ] {
        assert_eq!(shown(canonicalize(text)), expected);
    }
    for text in
        ["", "[1,]", "{\"a\":1,}", "01", "1.", "nul", "\"\\ud800\"", "{1:2}", "1e999", "[1 2]"]
    {
        assert!(canonicalize(text).is_err(), "{text}");
    }
}

#[test]
fn json_limits_numbers_and_depth() {
    let wide = "922337203685477580701";
    assert!(shown(canonicalize(wide)).contains("cannot round-trip"));
    assert_eq!(shown(Json::parse(wide, WideNumbers::Round)), "9.223372036854776e+20");
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(canonicalize(&nested(MAX_DEPTH)), Ok(nested(MAX_DEPTH)));
    assert!(shown(canonicalize(&nested(100_000))).contains("Max nesting"));
}

#[test]
fn values_print_as_literals() {
    for (ty, text, expected) in [
        (Type::Float64, "2", "2.0"),
        (Type::Float64, "-Infinity", r#"CAST("-inf" AS FLOAT64)"#),
        (Type::STRING, "é\n\"\x01", r#"'é\n"\x01'"#),
        (Type::Bytes, "é'\"", r#"b"\xc3\xa9'\"""#),
        (Type::Json, r#"{"a": 1}"#, r#"JSON '{"a":1}'"#),
        (Type::Interval, "P1D", r#"INTERVAL "0-0 1 0:0:0" YEAR TO SECOND"#),
        (Type::range(Type::Date), "[null, 2020-1-1)", r#"RANGE<DATE> "[UNBOUNDED, 2020-01-01)""#),
    ] {
        assert_eq!(Value::parse(text, &ty, &TimeZone::UTC).unwrap().to_sql(&ty), expected);
    }
    let list = Value::Array(vec![Value::Numeric(Numeric::ONE), Value::Null]);
    let ty = record([Type::array(Type::Numeric)]);
    assert_eq!(Value::Struct(vec![list]).to_sql(&ty), r#"STRUCT([NUMERIC "1", NULL])"#);
}

#[test]
fn values_survive_serialization() {
    let floats = [f64::NAN, f64::NEG_INFINITY, -0.0, 5e-324].map(Value::Float64);
    let decimals = [Value::Numeric(Numeric::MIN), Value::BigNumeric(BigNumeric::MIN)];
    let value = Value::Struct(floats.into_iter().chain(decimals).collect());
    let read: Value = serde_json::from_value(serde_json::to_value(&value).unwrap()).unwrap();
    assert_eq!(format!("{read:?}"), format!("{value:?}"));
}
