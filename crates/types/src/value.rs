//! Single SQL values, for literals, parameters, statistics and functions that work row by row.

use arrow::datatypes::i256;
use serde::{Deserialize, Serialize};

/// NUMERIC, in units of 10^-9.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Numeric(#[serde(with = "as_text")] pub i128);

/// BIGNUMERIC, in units of 10^-38.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct BigNumeric(#[serde(with = "as_text")] pub i256);

/// Days since 1970-01-01.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Date(pub i32);

/// Microseconds since midnight.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Time(pub i64);

/// Microseconds since 1970-01-01 00:00:00, in no zone.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct DateTime(pub i64);

/// Microseconds since 1970-01-01 00:00:00 UTC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Timestamp(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

/// A value without its type. `==` asks whether two are the same value, which is not SQL's `=`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Int64(i64),
    Float64(#[serde(with = "as_text")] f64),
    Numeric(Numeric),
    BigNumeric(BigNumeric),
    String(String),
    Bytes(Vec<u8>),
    Date(Date),
    Time(Time),
    DateTime(DateTime),
    Timestamp(Timestamp),
    Interval(Interval),
    /// Canonical JSON text.
    Json(String),
    /// Well-known binary.
    Geography(Vec<u8>),
    /// Start and end; NULL is unbounded.
    Range(Box<[Value; 2]>),
    Array(Vec<Value>),
    Struct(Vec<Value>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }
}

/// Serializes as text the numbers that JSON cannot hold: wide integers, NaN and the infinities.
mod as_text {
    use std::fmt::{Debug, Display};
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(number: &impl Debug, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{number:?}"))
    }

    pub fn deserialize<'de, T, D>(input: D) -> Result<T, D::Error>
    where
        T: FromStr<Err: Display>,
        D: Deserializer<'de>,
    {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}
