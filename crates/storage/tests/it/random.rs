//! Seeded values of every type, with their extremes.

use arrow::datatypes::i256;
use collet_types::{
    BigNumeric, Collation, Date, DateTime, Interval, Numeric, StructField, Time, Timestamp, Type,
    Value,
};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::support::Row;

pub fn record(types: &[Type]) -> Type {
    let fields = types.iter().enumerate();
    Type::structure(fields.map(|(at, ty)| StructField::new(format!("f{at}"), ty.clone())))
}

/// Only a query result may have a STRUCT with no fields, so the caller chooses the `innermost`.
pub fn every_type(innermost: &[Type]) -> Vec<Type> {
    use Type::*;
    let scalars = vec![
        Bool,
        Int64,
        Float64,
        Numeric,
        BigNumeric,
        Type::STRING,
        String(Collation::CaseInsensitive),
        Bytes,
        Date,
        Time,
        DateTime,
        Timestamp,
        Interval,
        Json,
        Geography,
        Type::range(Date),
    ];
    let inner =
        record(&[Type::range(Timestamp), record(innermost), Type::array(Type::STRING), Int64]);
    let nested = vec![
        record(innermost),
        record(&[inner.clone(), Numeric, record(&[Type::STRING])]),
        Type::array(Numeric),
        Type::array(record(innermost)),
        Type::array(record(&[inner, Interval, BigNumeric])),
    ];
    [scalars, nested].concat()
}

pub fn rows(rng: &mut StdRng, types: &[Type], count: usize) -> Vec<Row> {
    // Without extremes, floats have ranges and NUMERIC takes its narrow encoding.
    let extreme = rng.random();
    (0..count).map(|_| types.iter().map(|ty| nullable(rng, ty, extreme)).collect()).collect()
}

fn nullable(rng: &mut StdRng, ty: &Type, extreme: bool) -> Value {
    if ty.element().is_none() && rng.random_bool(0.2) {
        Value::Null
    } else {
        value(rng, ty, extreme)
    }
}

fn value(rng: &mut StdRng, ty: &Type, extreme: bool) -> Value {
    let small = rng.random_range(-999..999i64);
    let extreme =
        extreme && (!rng.random_bool(0.8) || ty.element().is_some() || ty.fields().is_some());
    let side = rng.random_range(0..2);
    let text = |rng: &mut StdRng| -> String {
        let letter = *['a', 'é', '\0', '\u{d7ff}', char::MAX].choose(rng).unwrap();
        let (length, head) = (rng.random_range(0..50), if extreme { "" } else { "m" });
        format!("{head}{}{small}", letter.to_string().repeat(length))
    };
    match ty {
        Type::Bool => Value::Bool(rng.random()),
        Type::Int64 if extreme => Value::Int64([i64::MIN, i64::MAX][side]),
        Type::Int64 => Value::Int64(small),
        Type::Float64 if extreme => {
            Value::Float64(*[f64::NAN, -f64::NAN, -0.0, f64::INFINITY].choose(rng).unwrap())
        }
        Type::Float64 => Value::Float64(small as f64 / 7.0),
        Type::Numeric if extreme => Value::Numeric(Numeric([1, -1][side] * (10i128.pow(38) - 1))),
        Type::Numeric => Value::Numeric(Numeric(i128::from(small) * 10i128.pow(15))),
        Type::BigNumeric if extreme => Value::BigNumeric(BigNumeric([i256::MIN, i256::MAX][side])),
        Type::BigNumeric => Value::BigNumeric(BigNumeric(small.into())),
        Type::String(_) => Value::String(text(rng)),
        Type::Bytes if extreme => Value::Bytes(vec![0xff; side * 40]),
        Type::Bytes => Value::Bytes(text(rng).into()),
        Type::Date => Value::Date(Date(small as i32)),
        Type::Time => Value::Time(Time(small.abs())),
        Type::DateTime => Value::DateTime(DateTime(small << 30)),
        Type::Timestamp => Value::Timestamp(Timestamp(small << 30)),
        Type::Interval => {
            Value::Interval(Interval { months: small as i32, days: -7, micros: small << 44 })
        }
        Type::Json => Value::Json(format!("{{\"a long enough key\":{small}}}")),
        Type::Geography => Value::Geography(text(rng).into()),
        Type::Range(bound) => Value::Range(Box::new([nullable(rng, bound, false), Value::Null])),
        Type::Array(element) => {
            Value::Array((0..small.abs() % 3).map(|_| value(rng, element, extreme)).collect())
        }
        Type::Struct(fields) => {
            Value::Struct(fields.iter().map(|field| nullable(rng, &field.ty, extreme)).collect())
        }
    }
}
