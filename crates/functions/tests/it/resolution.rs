//! Overload choice, supertypes and the messages for calls that match nothing.

use collet_functions::{Argument, Call, ResolvedArgument, builtin, resolve, supertype};
use collet_types::{Collation, Error, Result, StructField, Type, Value};

#[builtin("OVER(T, T) -> T", raw, for T in [FLOAT64, NUMERIC, BIGNUMERIC])]
#[builtin("SAME(T) -> T", "TIMESTAMP_SAME(T) -> T", raw, for T in [DATE, DATETIME, TIMESTAMP])]
#[builtin(
    "TOP(T:ORDERABLE, T...) -> STRUCT<value T, count INT64>",
    "GLUE(STRING, STRING...) -> STRING COLLATED",
    "PAIRS((STRING, ANY)..., *, deep => CONST BOOL = TRUE) -> JSON",
    raw
)]
fn never_called(_: &Call<'_>) -> Result<arrow::array::ArrayRef> {
    Err(Error::internal("only resolved"))
}

const CI: Type = Type::String(Collation::CaseInsensitive);

fn column(ty: Type) -> Argument {
    Argument::of_type(ty)
}

fn float() -> Argument {
    Argument::of_literal(Value::Float64(0.2), Type::Float64)
}

fn string() -> Argument {
    Argument::of_literal(Value::String("2020-01-01".into()), Type::STRING)
}

fn null() -> Argument {
    Argument { untyped: true, ..Argument::of_literal(Value::Null, Type::Int64) }
}

fn result(name: &str, args: &[Argument]) -> Type {
    resolve(name, args).unwrap().return_type
}

#[test]
fn decimals_are_chosen_only_for_decimal_arguments() {
    assert_eq!(result("over", &[column(Type::Int64), column(Type::Int64)]), Type::Float64);
    assert_eq!(result("over", &[column(Type::Int64), float()]), Type::Float64);
    assert_eq!(result("over", &[column(Type::Numeric), float()]), Type::Numeric);
    assert_eq!(result("over", &[column(Type::Numeric), column(Type::Int64)]), Type::Numeric);
    assert_eq!(result("over", &[column(Type::Numeric), column(Type::Float64)]), Type::Float64);
    assert_eq!(
        result("over", &[column(Type::Numeric), column(Type::BigNumeric)]),
        Type::BigNumeric
    );
    assert_eq!(result("over", &[null(), null()]), Type::Float64);
}

#[test]
fn a_string_literal_takes_the_type_in_the_name() {
    assert_eq!(result("same", &[string()]), Type::Date);
    assert_eq!(result("timestamp_same", &[string()]), Type::Timestamp);
    assert!(resolve("same", &[column(Type::STRING)]).is_err());
}

#[test]
fn supertypes() {
    let pair = |a, b| Type::structure([StructField::new("a", a), StructField::new("b", b)]);
    let literal = Value::Struct(vec![Value::Null, Value::Float64(1.5)]);
    let cases = [
        (vec![null(), null()], Some(Type::Int64)),
        (vec![column(Type::Int64), float()], Some(Type::Float64)),
        (vec![float(), column(Type::Numeric)], Some(Type::Numeric)),
        (vec![string(), column(Type::Timestamp), null()], Some(Type::Timestamp)),
        (vec![string(), column(CI)], Some(CI)),
        (vec![column(Type::Bool), column(Type::Int64)], None),
        (
            vec![
                Argument::of_literal(literal, pair(Type::Int64, Type::Float64)),
                column(pair(Type::Date, Type::Int64)),
            ],
            Some(pair(Type::Date, Type::Float64)),
        ),
    ];
    for (args, expected) in cases {
        assert_eq!(supertype(&args), expected, "{args:?}");
    }
}

#[test]
fn templates_and_collations_reach_the_result() {
    let top = result("top", &[column(Type::Int64), float()]);
    assert_eq!(top.to_string(), "STRUCT<value FLOAT64, count INT64>");
    assert!(resolve("top", &[column(Type::Json)]).is_err());
    assert_eq!(result("glue", &[string(), column(CI)]), CI);
}

#[test]
fn repeated_and_named_arguments() {
    let deep = |argument| Argument { name: Some("DEEP".into()), ..argument };
    let default = ResolvedArgument::Default { value: Value::Bool(true), ty: Type::Bool };
    assert_eq!(resolve("pairs", &[string(), float()]).unwrap().args[2], default);
    let given = ResolvedArgument::Given { index: 0, ty: Type::Bool };
    assert_eq!(resolve("pairs", &[deep(null())]).unwrap().args, [given]);
    assert!(resolve("pairs", &[deep(column(Type::Bool))]).is_err());
    assert!(resolve("pairs", &[string()]).is_err());
}

#[test]
fn a_mismatch_lists_the_signatures() {
    assert_eq!(
        resolve("glue", &[]).unwrap_err().message,
        "No matching signature for function GLUE with no arguments\n  \
         Signature: GLUE(STRING, [STRING, ...])\n    \
         Signature requires at least 1 argument, found 0 arguments"
    );
}
