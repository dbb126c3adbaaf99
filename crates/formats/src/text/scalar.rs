//! One value from its text, in the spellings that BigQuery's loads accept.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use collet_types::{
    BigNumeric, Date, DateTime, Error, Field, Interval, Mode, Numeric, Result, TableSchema, Time,
    TimeZone, Timestamp, Type, Value, json, parse_float,
};

use super::batches::RowResult;
use super::excerpt;

/// Reads the values of one field that is not a record.
pub struct ScalarReader {
    /// The field's name, after those of the records around it.
    pub path: String,
    pub ty: Type,
    pub zone: TimeZone,
    /// A table of just this field, if it has limits such as `STRING(10)`.
    limited: Option<TableSchema>,
}

impl ScalarReader {
    pub fn new(path: String, field: &Field, zone: &TimeZone) -> Result<Self> {
        let ty = field.element_type();
        if ty == Type::Geography {
            return Err(Error::not_implemented(format!("loading the GEOGRAPHY column {path}")));
        }
        let alone = || TableSchema::new(vec![Field { mode: Mode::Nullable, ..field.clone() }]);
        Ok(Self { path, ty, zone: zone.clone(), limited: field.parameters.map(|_| alone()) })
    }

    pub fn read(&self, text: &str) -> RowResult<Value> {
        let value = parse(text, &self.ty, &self.zone).ok_or_else(|| self.refusal(text))?;
        // Storage checks limits too, but by then the line is unknown.
        if let Some(schema) = &self.limited {
            RecordBatch::try_new(schema.arrow_schema(), vec![value.to_array(&self.ty)])
                .map_err(Error::from)
                .and_then(|batch| schema.conform(batch))
                .map_err(|error| format!("{} does not fit: {error}.", excerpt(text)))?;
        }
        Ok(value)
    }

    pub fn refusal(&self, text: &str) -> String {
        let advice = match self.ty {
            Type::Date => " Write dates as YYYY-MM-DD.",
            Type::DateTime | Type::Timestamp => " Write it as YYYY-MM-DD HH:MM:SS.",
            Type::Time => " Write times as HH:MM:SS.",
            Type::Bytes => " Write bytes in Base64.",
            _ if self.ty.is_numeric() && text.contains(',') => {
                " Write numbers with a decimal point and no thousands separator."
            }
            _ => "",
        };
        format!("Could not parse {} as {} for field {}.{advice}", excerpt(text), self.ty, self.path)
    }
}

/// `None` if the text is no value of the type.
pub fn parse(raw: &str, ty: &Type, zone: &TimeZone) -> Option<Value> {
    let text = raw.trim();
    Some(match ty {
        Type::String(_) => Value::String(raw.to_owned()),
        Type::Bool => Value::Bool(boolean(text)?),
        Type::Int64 => Value::Int64(text.parse().ok()?),
        Type::Float64 => Value::Float64(parse_float(text).ok()?),
        Type::Numeric => Value::Numeric(Numeric::parse(text).ok()?),
        Type::BigNumeric => Value::BigNumeric(BigNumeric::parse(text).ok()?),
        Type::Bytes => Value::Bytes(STANDARD.decode(text).ok()?),
        Type::Date => Value::Date(Date::parse(&with_dashes(text)).ok()?),
        Type::Time => Value::Time(Time::parse(&with_seconds(text)).ok()?),
        Type::DateTime => Value::DateTime(DateTime::parse(&with_seconds(&with_dashes(text))).ok()?),
        Type::Timestamp => Value::Timestamp(timestamp(text, zone)?),
        Type::Interval => Value::Interval(Interval::parse(text).ok()?),
        Type::Json => Value::Json(json::canonicalize(text).ok()?),
        Type::Range(bound) => {
            let (start, end) = text.strip_prefix('[')?.strip_suffix(')')?.split_once(',')?;
            range(Some(start), Some(end), bound, zone)?
        }
        Type::Geography | Type::Array(_) | Type::Struct(_) => return None,
    })
}

/// A range from the texts of its bounds, unless they are out of order.
pub fn range(start: Option<&str>, end: Option<&str>, ty: &Type, zone: &TimeZone) -> Option<Value> {
    let bound = |text: Option<&str>| match text.map(str::trim) {
        Some(text) if !is_one_of(text, &["unbounded", "null"]) => parse(text, ty, zone),
        _ => Some(Value::Null),
    };
    let (start, end) = (bound(start)?, bound(end)?);
    let ordered = end.is_null() || collet_types::compare_values(ty, &start, &end).is_lt();
    ordered.then(|| Value::Range(Box::new([start, end])))
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn boolean(text: &str) -> Option<bool> {
    if is_one_of(text, &["true", "t", "yes", "y", "1"]) {
        return Some(true);
    }
    is_one_of(text, &["false", "f", "no", "n", "0"]).then_some(false)
}

fn timestamp(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    Timestamp::parse(&with_seconds(&with_dashes(text)), zone).ok().or_else(|| {
        let nanos_since_epoch = Numeric::parse(text).ok()?.0;
        let time = Timestamp(nanos_since_epoch.div_euclid(1000).try_into().ok()?);
        (Timestamp::MIN..=Timestamp::MAX).contains(&time).then_some(time)
    })
}

/// `2020/01/31` as `2020-01-31`. A year that comes first leaves no doubt about the order.
fn with_dashes(text: &str) -> Cow<'_, str> {
    if text.as_bytes().get(4) == Some(&b'/') {
        text.replacen('/', "-", 2).into()
    } else {
        text.into()
    }
}

/// `12:30` as `12:30:00`, wherever the time of day is in the text.
fn with_seconds(text: &str) -> Cow<'_, str> {
    match text.find(':').and_then(|colon| text.split_at_checked(colon + 3)) {
        Some((minutes, rest)) if !rest.starts_with([':', '.']) => {
            format!("{minutes}:00{rest}").into()
        }
        _ => text.into(),
    }
}
