//! Puts numbers and times on one line, so that their ranges can be reckoned with.

use collet_plan::Expr;
use collet_types::{Type, Value};

pub const MICROS_PER_DAY: f64 = 86_400e6;

/// A value's place on the line. Types that coerce to each other share their unit.
pub fn position(value: &Value) -> Option<f64> {
    let position = match value {
        Value::Int64(number) => *number as f64,
        Value::Float64(number) => *number,
        Value::Numeric(number) => number.0 as f64 / 1e9,
        Value::Date(date) => f64::from(date.0) * MICROS_PER_DAY,
        Value::Time(time) => time.0 as f64,
        Value::DateTime(time) => time.0 as f64,
        Value::Timestamp(time) => time.0 as f64,
        _ => return None,
    };
    // Also keeps the range of a sum finite.
    (position.abs() < 1e200).then_some(position)
}

pub fn is_on_calendar(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::DateTime | Type::Timestamp)
}

/// The most microseconds that a date part such as `MONTH` lasts.
pub fn part_length(part: &Expr) -> Option<f64> {
    Some(match part.as_literal()?.as_str()? {
        "YEAR" | "ISOYEAR" => 371.0 * MICROS_PER_DAY,
        "QUARTER" => 92.0 * MICROS_PER_DAY,
        "MONTH" => 31.0 * MICROS_PER_DAY,
        week if week.contains("WEEK") => 7.0 * MICROS_PER_DAY,
        "DAY" => MICROS_PER_DAY,
        "HOUR" => 3600e6,
        "MINUTE" => 60e6,
        "SECOND" => 1e6,
        _ => return None,
    })
}
