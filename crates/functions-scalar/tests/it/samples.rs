//! Ordinary and extreme values of every type.

use collet_types::{StructField, TimeZone, Type, Value};
use rand::prelude::*;

pub fn types() -> Vec<Type> {
    let pair = |key| Type::structure([key, Type::Float64].map(|ty| StructField::new("", ty)));
    let scalars = "BOOL INT64 FLOAT64 NUMERIC BIGNUMERIC STRING BYTES DATE TIME DATETIME \
                   TIMESTAMP INTERVAL JSON";
    let elements = [
        Type::Int64,
        Type::Float64,
        Type::STRING,
        Type::Bytes,
        pair(Type::Int64),
        pair(Type::STRING),
    ];
    (scalars.split(' ').map(|name| Type::from_name(name).unwrap()))
        .chain([Type::String(collet_types::Collation::CaseInsensitive), pair(Type::Bool)])
        .chain([Type::Date, Type::DateTime, Type::Timestamp].map(Type::range))
        .chain(elements.map(Type::array))
        .collect()
}

/// Texts of values, between `|` signs.
fn texts(ty: &Type) -> &'static str {
    match ty {
        Type::Bool => "true|false",
        Type::Int64 => "0|1|1|2|3|-1|-2|65|9223372036854775807|-9223372036854775808",
        Type::Float64 => "0|-0.0|1|0.5|-2.5|3|1e308|-1e-320|nan|inf|-inf",
        Type::Numeric => "0|1|2.5|-3|0.25|99999999999999999999999999999.999999999",
        Type::BigNumeric => {
            "0|1|-2.5|3|-578960446186580977117854925043439539266.34992332820282019728792003956564819968"
        }
        Type::String(_) | Type::Bytes => {
            r#"|a|a|A|é|%a_|a%|\|(a)?€|x*|$|$.a|$[1]|%s|%5.1t %T|12|9.9|hex|UTC|%F|YQ==|{"a":[1,"é"]}|a text, longer than a view, with €"#
        }
        Type::Date => "2024-02-29|2024-03-31|2023-12-31",
        Type::Time => "00:00:00|23:59:59.999999",
        Type::DateTime | Type::Timestamp => "2024-02-29 01:02:03.5|2024-03-01 00:00:00",
        Type::Interval => "0-0 0 0:0:0|1-2 -3 4:5:6.7|10000-0 0 0:0:0",
        Type::Json => {
            r#"null|1|1.5|true|"a"|[1,[null],"b"]|{"a":{"b":null},"c":"a long enough text"}"#
        }
        _ => "[UNBOUNDED, 2024-01-02)|[2024-01-01, 2024-01-03)",
    }
}

pub fn value(ty: &Type, random: &mut StdRng) -> Value {
    let part = |ty, random: &mut StdRng| match random.random_bool(0.1) {
        true => Value::Null,
        false => value(ty, random),
    };
    match ty {
        Type::Array(element) => {
            Value::Array((0..random.random_range(0..3)).map(|_| part(element, random)).collect())
        }
        Type::Struct(fields) => Value::Struct(fields.iter().map(|f| part(&f.ty, random)).collect()),
        _ => {
            Value::parse(texts(ty).split('|').choose(random).unwrap(), ty, &TimeZone::UTC).unwrap()
        }
    }
}
