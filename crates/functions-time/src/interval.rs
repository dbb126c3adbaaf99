//! Makes intervals, normalizes them and computes with them.

use collet_functions::{Optional, Prepare, Shape, builtin};
use collet_types::{
    Error, Interval, IntervalField, MICROS_PER_DAY, MICROS_PER_SECOND, Result, Value, ValueError,
    ValueResult, parse_int64,
};

use crate::part::{Part, check_part};

#[builtin("$INTERVAL(INT64, PART) -> INTERVAL", check = check_single)]
fn interval(count: i64, part: &Part) -> ValueResult<Interval> {
    let times = |size: i64| i128::from(count) * i128::from(size);
    match part.months() {
        Some(months) => Interval::new(times(months.into()), 0, 0),
        None if *part >= Part::Day => Interval::new(0, times(part.micros() / MICROS_PER_DAY), 0),
        None => Interval::new(0, 0, times(part.micros())),
    }
}

fn check_single(shape: &Shape<'_>) -> Result<()> {
    check_part(shape, 1, Part::is_duration, refusal)
}

fn refusal(part: &str) -> String {
    format!("INTERVAL does not support the {part} date part")
}

#[builtin("$PARSE_INTERVAL(STRING, PART, [PART]) -> INTERVAL", check = check_run)]
fn parse_interval(text: &str, first: &Part, last: Optional<&Part>) -> ValueResult<Interval> {
    match (text_field(*first), text_field(*last.0.unwrap_or(first))) {
        (Some(first), Some(last)) => Interval::parse_fields(text, first, last),
        _ => {
            let invalid = |_| ValueError::new(format!("Invalid INTERVAL value '{text}'"));
            interval(parse_int64(text).map_err(invalid)?, first)
        }
    }
}

fn text_field(part: Part) -> Option<IntervalField> {
    Some(match part {
        Part::Year => IntervalField::Year,
        Part::Month => IntervalField::Month,
        Part::Day => IntervalField::Day,
        Part::Hour => IntervalField::Hour,
        Part::Minute => IntervalField::Minute,
        Part::Second => IntervalField::Second,
        _ => return None,
    })
}

fn check_run(shape: &Shape<'_>) -> Result<()> {
    let [_, Some(Value::String(first)), Some(Value::String(last))] = shape.constants else {
        return check_single(shape);
    };
    let field = |name: &str| text_field(Part::prepare(name).ok()?);
    match field(first).zip(field(last)) {
        Some((first, last)) if first < last => Ok(()),
        _ => Err(Error::invalid_query(format!(
            "Invalid interval datetime fields: {first} TO {last}"
        ))),
    }
}

#[builtin(
    "MAKE_INTERVAL(year => INT64 = 0, month => INT64 = 0, day => INT64 = 0, \
    hour => INT64 = 0, minute => INT64 = 0, second => INT64 = 0) -> INTERVAL"
)]
fn make_interval(
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    minute: i64,
    second: i64,
) -> ValueResult<Interval> {
    let [year, month, day, hour, minute, second] =
        [year, month, day, hour, minute, second].map(i128::from);
    let seconds = (hour * 60 + minute) * 60 + second;
    Interval::new(year * 12 + month, day, seconds * i128::from(MICROS_PER_SECOND))
}

#[builtin("JUSTIFY_HOURS(INTERVAL) -> INTERVAL")]
fn justify_hours(interval: Interval) -> ValueResult<Interval> {
    let [months, days, micros] = interval.wide_fields();
    let (days, micros) = carry(days, micros, MICROS_PER_DAY);
    Interval::new(months, days, micros)
}

#[builtin("JUSTIFY_DAYS(INTERVAL) -> INTERVAL")]
fn justify_days(interval: Interval) -> ValueResult<Interval> {
    let [months, days, micros] = interval.wide_fields();
    let (months, days) = carry(months, days, Interval::DAYS_PER_MONTH);
    Interval::new(months, days, micros)
}

#[builtin("JUSTIFY_INTERVAL(INTERVAL) -> INTERVAL")]
fn justify_interval(interval: Interval) -> ValueResult<Interval> {
    let (days, micros) = carry(0, interval.total_micros().into(), MICROS_PER_DAY);
    let (months, days) = carry(0, days, Interval::DAYS_PER_MONTH);
    Interval::new(months, days, micros)
}

/// The same total, with fewer than `ratio` small units, and one sign for both.
fn carry(large: i128, small: i128, ratio: i64) -> (i128, i128) {
    let ratio = i128::from(ratio);
    let total = large * ratio + small;
    (total / ratio, total % ratio)
}

#[builtin("$NEGATE(INTERVAL) -> INTERVAL")]
fn negate(interval: Interval) -> Interval {
    interval.negated()
}

#[builtin("$ADD(INTERVAL, INTERVAL) -> INTERVAL")]
fn add(left: Interval, right: Interval) -> ValueResult<Interval> {
    left.checked_add(right)
}

#[builtin("$SUBTRACT(INTERVAL, INTERVAL) -> INTERVAL")]
fn subtract(left: Interval, right: Interval) -> ValueResult<Interval> {
    left.checked_sub(right)
}

#[builtin("$MULTIPLY(INTERVAL, INT64) -> INTERVAL")]
fn multiply(interval: Interval, factor: i64) -> ValueResult<Interval> {
    interval.checked_mul(factor)
}

#[builtin("$MULTIPLY(INT64, INTERVAL) -> INTERVAL")]
fn multiply_reversed(factor: i64, interval: Interval) -> ValueResult<Interval> {
    interval.checked_mul(factor)
}

#[builtin("$DIVIDE(INTERVAL, INT64) -> INTERVAL")]
fn divide(interval: Interval, divisor: i64) -> ValueResult<Interval> {
    interval.checked_div(divisor)
}
