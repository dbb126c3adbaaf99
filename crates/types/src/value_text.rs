//! Values of any type as text: CAST's forms, and SQL literals.

use std::fmt::{self, Write};

use crate::number::with_point;
use crate::{
    BigNumeric, Date, DateTime, Interval, Numeric, Time, TimeZone, Timestamp, Type, Value,
    ValueError, ValueResult, compare_values, format_float, json, parse_bool, parse_float,
    parse_int64,
};

impl Value {
    /// Reads text as `CAST` does, and JSON as `PARSE_JSON` does.
    pub fn parse(text: &str, ty: &Type, zone: &TimeZone) -> ValueResult<Value> {
        Ok(match ty {
            Type::Bool => Value::Bool(parse_bool(text)?),
            Type::Int64 => Value::Int64(parse_int64(text)?),
            Type::Float64 => Value::Float64(parse_float(text)?),
            Type::Numeric => Value::Numeric(Numeric::parse(text)?),
            Type::BigNumeric => Value::BigNumeric(BigNumeric::parse(text)?),
            Type::String(_) => Value::String(text.into()),
            Type::Bytes => Value::Bytes(text.into()),
            Type::Date => Value::Date(Date::parse(text)?),
            Type::Time => Value::Time(Time::parse(text)?),
            Type::DateTime => Value::DateTime(DateTime::parse(text)?),
            Type::Timestamp => Value::Timestamp(Timestamp::parse(text, zone)?),
            Type::Interval => Value::Interval(Interval::parse(text)?),
            Type::Json => Value::Json(json::canonicalize(text)?),
            Type::Range(bound) => parse_range(text, bound, zone)?,
            Type::Geography | Type::Array(_) | Type::Struct(_) => {
                return Err(ValueError::new(format!("Invalid cast from STRING to {ty}")));
            }
        })
    }

    /// A RANGE of two bounds of type `bound`, where NULL is unbounded.
    pub fn range(start: Value, end: Value, bound: &Type) -> ValueResult<Value> {
        if !end.is_null() && compare_values(bound, &start, &end).is_ge() {
            return Err(ValueError::new(
                "Range start element must be smaller than range end element",
            ));
        }
        Ok(Value::Range(Box::new([start, end])))
    }

    /// The text of `CAST(value AS STRING)`; for types without that cast, that of `FORMAT('%t')`.
    pub fn display(&self, zone: &TimeZone) -> impl fmt::Display {
        fmt::from_fn(move |f| match self {
            Value::Null => f.write_str("NULL"),
            Value::Bool(value) => write!(f, "{value}"),
            Value::Int64(value) => write!(f, "{value}"),
            Value::Float64(value) => f.write_str(&format_float(*value)),
            Value::Numeric(value) => write!(f, "{value}"),
            Value::BigNumeric(value) => write!(f, "{value}"),
            Value::String(text) | Value::Json(text) => f.write_str(text),
            Value::Bytes(bytes) | Value::Geography(bytes) => write_bytes(f, bytes, None),
            Value::Date(value) => write!(f, "{value}"),
            Value::Time(value) => write!(f, "{value}"),
            Value::DateTime(value) => write!(f, "{value}"),
            Value::Timestamp(value) => write!(f, "{}", value.display(zone)),
            Value::Interval(value) => write!(f, "{value}"),
            Value::Range(bounds) => {
                let [start, end] = bounds.each_ref().map(|bound| match bound {
                    Value::Null => "UNBOUNDED".into(),
                    bound => bound.display(zone).to_string(),
                });
                write!(f, "[{start}, {end})")
            }
            Value::Array(values) => write!(f, "[{}]", list(values.iter().map(|v| v.display(zone)))),
            Value::Struct(values) => {
                write!(f, "({})", list(values.iter().map(|v| v.display(zone))))
            }
        })
    }

    /// A literal that SQL reads as this value, as `FORMAT('%T')` writes it.
    pub fn to_sql(&self, ty: &Type) -> String {
        let text = self.display(&TimeZone::UTC);
        match self {
            Value::Null | Value::Bool(_) | Value::Int64(_) => text.to_string(),
            Value::Float64(value) if !value.is_finite() => format!("CAST(\"{text}\" AS FLOAT64)"),
            Value::Float64(value) if *value == 0.0 => format!("{value:.1}"),
            Value::Float64(_) => with_point(text.to_string()),
            Value::String(text) => string_literal(text),
            Value::Bytes(bytes) => bytes_literal(bytes),
            Value::Json(text) => format!("JSON {}", string_literal(text)),
            Value::Geography(bytes) => format!("ST_GeogFromWKB({})", bytes_literal(bytes)),
            Value::Interval(_) => format!("INTERVAL \"{text}\" YEAR TO SECOND"),
            Value::Array(values) => {
                let element = ty.element().unwrap_or(ty);
                format!("[{}]", list(values.iter().map(|value| value.to_sql(element))))
            }
            Value::Struct(values) => {
                let fields = values.iter().zip(ty.fields().unwrap_or_default());
                let fields = list(fields.map(|(value, field)| value.to_sql(&field.ty)));
                format!("{}({fields})", if values.len() < 2 { "STRUCT" } else { "" })
            }
            _ => format!("{ty} \"{text}\""),
        }
    }
}

fn parse_range(text: &str, bound: &Type, zone: &TimeZone) -> ValueResult<Value> {
    let inner = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(')'));
    let (start, end) = inner.and_then(|inner| inner.split_once(", ")).ok_or_else(|| {
        ValueError::new(format!("Failed to parse range: expected [start, end) but got '{text}'"))
    })?;
    let parse = |text: &str| match text {
        open if ["UNBOUNDED", "NULL"].iter().any(|word| open.eq_ignore_ascii_case(word)) => {
            Ok(Value::Null)
        }
        text => Value::parse(text, bound, zone),
    };
    Value::range(parse(start)?, parse(end)?, bound)
}

fn list(items: impl Iterator<Item = impl fmt::Display>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Double quotes, unless single ones save every escape.
fn quote_for(bytes: &[u8]) -> u8 {
    if bytes.contains(&b'"') && !bytes.contains(&b'\'') { b'\'' } else { b'"' }
}

pub fn string_literal(text: &str) -> String {
    let quote = quote_for(text.as_bytes());
    let escaped = fmt::from_fn(|f| {
        let mut follows_code = false;
        text.chars().try_for_each(|character| {
            // In C, a digit after `\x01` would be part of that escape.
            let is_code = character.is_ascii_control() && !matches!(character, '\n' | '\r' | '\t');
            follows_code = is_code || follows_code && character.is_ascii_hexdigit();
            match character {
                _ if follows_code => write!(f, "\\x{:02x}", character as u8),
                '\n' | '\r' | '\t' => write!(f, "{}", character.escape_default()),
                _ if character.is_ascii() => write_bytes(f, &[character as u8], Some(quote)),
                _ => f.write_char(character),
            }
        })
    });
    format!("{0}{escaped}{0}", char::from(quote))
}

pub fn bytes_literal(bytes: &[u8]) -> String {
    let quote = quote_for(bytes);
    format!("b{0}{1}{0}", char::from(quote), fmt::from_fn(|f| write_bytes(f, bytes, Some(quote))))
}

fn write_bytes(f: &mut fmt::Formatter<'_>, bytes: &[u8], quote: Option<u8>) -> fmt::Result {
    bytes.iter().try_for_each(|&byte| match byte {
        _ if byte == b'\\' || Some(byte) == quote => write!(f, "\\{}", char::from(byte)),
        b' '..=b'~' => f.write_char(byte.into()),
        _ => write!(f, "\\x{byte:02x}"),
    })
}
