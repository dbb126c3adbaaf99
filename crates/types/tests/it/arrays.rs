//! The array kernels, against the same work done value by value.

use arrow::array::{ArrayRef, Scalar};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::row::{RowConverter, SortField};
use collet_types::{
    Collation, CompareOp, TimeZone, Type, Value, can_cast, cast_array, cast_can_fail, cast_value,
    compare, compare_values, key_type, list_array, logical_bytes, struct_array, to_key,
    values_to_array,
};

use crate::record;

const FOLDED: Type = Type::String(Collation::CaseInsensitive);

fn parsed(ty: &Type, texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| Value::parse(text, ty, &TimeZone::UTC).unwrap()).collect()
}

/// For each type, NULL and some values, in ascending order.
fn samples() -> Vec<(Type, Vec<Value>)> {
    let scalars: [(Type, &[&str]); 15] = [
        (Type::Bool, &["false", "true"]),
        (Type::Int64, &["-9223372036854775808", "0", "7"]),
        (Type::Float64, &["nan", "-nan", "-inf", "-1.5", "-0", "0", "1e300"]),
        (Type::Numeric, &["-1e28", "0.5", "2"]),
        (Type::BigNumeric, &["-1e38", "1e-38", "2"]),
        (Type::STRING, &["", "1", "2020-01-02", "A", "a", "a text of over 12 bytes", "true"]),
        (FOLDED, &["", "a", "A", "á", "b", "Z"]),
        (Type::Bytes, &["", "é"]),
        (Type::Date, &["0001-01-01", "9999-12-31"]),
        (Type::Time, &["0:0:0", "23:59:59.5"]),
        (Type::DateTime, &["0001-01-01", "9999-12-31 23:59:59"]),
        (Type::Timestamp, &["0001-01-01", "9999-12-31 23:59:59"]),
        (Type::Interval, &["P1D", "PT24H", "P1M", "P30D", "P31D"]),
        (Type::range(Type::Date), &["[NULL, 1960-1-1)", "[NULL, NULL)", "[1950-1-1, 1960-1-1)"]),
        (Type::range(Type::Timestamp), &["[1950-1-1, 9999-1-1)", "[1950-1-1, NULL)"]),
    ];
    let mut all: Vec<_> = scalars.map(|(ty, texts)| (parsed(&ty, texts), ty)).into();
    let floats = parsed(&Type::Float64, &["nan", "-0", "0"]);
    let children = || std::iter::once(Value::Null).chain(floats.clone()).map(|value| vec![value]);
    all.push((children().map(Value::Array).collect(), Type::array(Type::Float64)));
    all.push((children().map(Value::Struct).collect(), record([Type::Float64])));
    all.push((vec![Value::Struct(vec![])], record([])));
    all.into_iter().map(|(values, ty)| (ty, [vec![Value::Null], values].concat())).collect()
}

/// The values, at an offset within a longer array.
fn sliced(values: &[Value], ty: &Type) -> ArrayRef {
    values_to_array(&[values, values, values].concat(), ty).slice(values.len(), values.len())
}

fn values(array: &ArrayRef, ty: &Type) -> Vec<Value> {
    (0..array.len()).map(|row| Value::from_array(array, row, ty)).collect()
}

/// Unlike `==`, this holds for NaN.
fn assert_same(left: &[Value], right: &[Value]) {
    assert_eq!(format!("{left:?}"), format!("{right:?}"));
}

#[test]
fn keys_order_as_values_do() {
    for (ty, samples) in samples() {
        let array = sliced(&samples, &ty);
        assert_same(&values(&array, &ty), &samples);
        assert!(samples.is_sorted_by(|a, b| compare_values(&ty, a, b).is_le()), "{ty}");
        let keys = to_key(&ty, &array).unwrap();
        let field = SortField::new(key_type(&ty).unwrap_or_else(|| ty.arrow_type()));
        let rows = RowConverter::new(vec![field]).unwrap().convert_columns(&[keys]).unwrap();
        for (a, a_key) in samples.iter().zip(&rows) {
            for (b, b_key) in samples.iter().zip(&rows) {
                assert_eq!(a_key.cmp(&b_key), compare_values(&ty, a, b), "{a:?} {b:?}");
            }
        }
    }
}

fn expected(op: CompareOp, ty: &Type, a: &Value, b: &Value) -> Option<bool> {
    let is_nan = |value: &Value| matches!(value, Value::Float64(x) if x.is_nan());
    match (ty.fields(), a, b) {
        _ if matches!(op, CompareOp::Distinct | CompareOp::NotDistinct) => {}
        (_, Value::Null, _) | (_, _, Value::Null) => return None,
        (Some([field]), _, _) => {
            return expected(op, &field.ty, &a.children()[0], &b.children()[0]);
        }
        _ if is_nan(a) || is_nan(b) => return Some(op == CompareOp::NotEq),
        _ => {}
    }
    Some(op.holds(compare_values(ty, a, b)))
}

#[test]
fn columns_and_constants_compare_as_values_do() {
    use CompareOp::*;
    for (ty, samples) in samples() {
        let count = 2 + 2 * usize::from(ty.is_equatable()) + 4 * usize::from(ty.is_orderable());
        let lefts: Vec<_> = samples.iter().cycle().take(70).cloned().collect();
        let left = sliced(&lefts, &ty);
        for (op, right) in [Distinct, NotDistinct, Eq, NotEq, Lt, LtEq, Gt, GtEq][..count]
            .iter()
            .flat_map(|op| samples.iter().map(move |right| (*op, right)))
        {
            let wanted: Vec<_> = lefts.iter().map(|left| expected(op, &ty, left, right)).collect();
            let constant = Scalar::new(right.to_array(&ty));
            for result in [
                compare(op, &ty, &left, &sliced(&vec![right.clone(); 70], &ty)),
                compare(op, &ty, &left, &constant),
                compare(op.flipped(), &ty, &constant, &left),
            ] {
                assert_eq!(Vec::from_iter(&result.unwrap()), wanted, "{ty} {op:?} {right:?}");
            }
        }
    }
}

#[test]
fn every_allowed_cast_runs_and_fails_only_if_it_may() {
    let zone = TimeZone::parse("America/New_York").unwrap();
    let all = samples();
    for (from, samples) in &all {
        for (to, _) in all.iter().filter(|(to, _)| can_cast(from, to)) {
            let singly: Vec<_> =
                samples.iter().map(|value| cast_value(value, from, to, &zone)).collect();
            let fails = singly.iter().any(Result::is_err);
            assert!(!fails || cast_can_fail(from, to), "{from} to {to}");
            let array = sliced(samples, from);
            let strict = cast_array(&array, from, to, false, &zone);
            assert_eq!(strict.err().map(|error| error.is_value_error), fails.then_some(true));
            let safe = cast_array(&array, from, to, true, &zone).unwrap();
            assert_eq!(safe.data_type(), &to.arrow_type());
            let singly: Vec<_> =
                singly.into_iter().map(|value| value.unwrap_or(Value::Null)).collect();
            assert_same(&values(&safe, to), &singly);
        }
    }
}

#[test]
fn what_lies_under_a_null_is_neither_cast_nor_counted() {
    let texts = values_to_array(&parsed(&Type::STRING, &["hidden", "12", "bad"]), &Type::STRING);
    let nulls = Some(NullBuffer::from(vec![false, true, true]));
    let lists = list_array(OffsetBuffer::from_lengths([1; 3]), texts.clone(), nulls.clone());
    assert_eq!(logical_bytes(&Type::array(Type::STRING), &lists), 2 + 2 + 2 + 3);
    let structs = struct_array(vec![texts], nulls, 3);
    let (from, to) = (record([Type::STRING]), record([Type::Int64]));
    let cast = |array: &ArrayRef, safe| cast_array(array, &from, &to, safe, &TimeZone::UTC);
    assert_eq!(
        values(&cast(&structs, true).unwrap(), &to),
        [Value::Null, Value::Struct(vec![Value::Int64(12)]), Value::Null]
    );
    assert_eq!(cast(&structs, false).unwrap_err().message, "Bad int64 value: bad");
    assert!(cast(&structs.slice(0, 2), false).is_ok());
    assert_eq!(logical_bytes(&from, &structs), 2 + 2 + 2 + 3);
}
