//! Makes dates and times from the clock, from numbers and from each other.

use std::fmt::Write;

use arrow::array::ArrayRef;
use collet_functions::{Call, Context, Optional, Shape, builtin, map_unary};
use collet_types::{
    Date, DateTime, Error, MICROS_PER_MINUTE, MICROS_PER_SECOND, Result, Time, TimeZone, Timestamp,
    Value, ValueError, ValueResult,
};

use crate::moment::{Moment, Zone, constant_zone, only_on_zone, steady_offset, zone_of};

#[builtin("CURRENT_TIMESTAMP() -> TIMESTAMP", stable)]
fn current_timestamp(context: &Context) -> Timestamp {
    context.now
}

#[builtin("CURRENT_DATE([STRING]) -> T", for T in [DATE], stable, fails_with = only_on_zone::<0>)]
#[builtin("CURRENT_TIME([STRING]) -> T", for T in [TIME], stable, fails_with = only_on_zone::<0>)]
#[builtin("CURRENT_DATETIME([STRING]) -> T", for T in [DATETIME], stable, fails_with = only_on_zone::<0>)]
fn current<T: Moment>(zone: Zone<'_>, context: &Context) -> ValueResult<T> {
    from_timestamp(context.now, zone, context)
}

#[builtin("DATE|$EXTRACT_DATE(TIMESTAMP, [STRING]) -> T", for T in [DATE], fast = all_from_timestamps::<T>)]
#[builtin("TIME|$EXTRACT_TIME(TIMESTAMP, [STRING]) -> T", for T in [TIME],
    fast = all_from_timestamps::<T>, fails_with = only_on_zone::<1>)]
#[builtin("DATETIME|$EXTRACT_DATETIME(TIMESTAMP, [STRING]) -> T", for T in [DATETIME],
    fast = all_from_timestamps::<T>)]
fn from_timestamp<T: Moment>(
    timestamp: Timestamp,
    zone: Zone<'_>,
    context: &Context,
) -> ValueResult<T> {
    let zone = zone_of(zone, context);
    T::from_micros(zone.local(timestamp).0).ok_or_else(|| {
        let (timestamp, ty) = (timestamp.describe(), T::TYPE);
        ValueError::new(format!("The {timestamp} is out of range for {ty} in time zone {zone}"))
    })
}

fn all_from_timestamps<T: Moment>(call: &Call<'_>) -> Option<ArrayRef> {
    let offset = steady_offset::<Timestamp>(call, &constant_zone(call, 1)?)?;
    map_unary(call, |at: Timestamp| T::from_micros(TimeZone::fixed(offset).local(at).0))
}

#[builtin("DATE(T) -> T", for T in [DATE], inline)]
#[builtin("TIME(T) -> T", for T in [TIME], inline)]
#[builtin("DATETIME(T) -> T", for T in [DATETIME], inline)]
#[builtin("TIMESTAMP(T) -> T", for T in [TIMESTAMP], inline)]
fn unchanged<T>(value: T) -> T {
    value
}

#[builtin("DATE|$EXTRACT_DATE(DATETIME) -> DATE", inline)]
fn date_of(datetime: DateTime) -> Date {
    datetime.date()
}

#[builtin("TIME|$EXTRACT_TIME(DATETIME) -> TIME", inline)]
fn time_of(datetime: DateTime) -> Time {
    datetime.time()
}

#[builtin("DATETIME(DATE, [TIME]) -> DATETIME")]
fn date_at_time(date: Date, time: Optional<Time>) -> DateTime {
    date.at_time(time.0.unwrap_or_default())
}

#[builtin("TIMESTAMP(T, [STRING]) -> TIMESTAMP", for T in [DATE, DATETIME])]
fn timestamp_of<T: Moment>(civil: T, zone: Zone<'_>, context: &Context) -> ValueResult<Timestamp> {
    DateTime(civil.micros()).to_timestamp(zone_of(zone, context))
}

/// A literal is coerced to TIMESTAMP during analysis, where `SAFE.` cannot hide a fault.
fn check_date_literal(shape: &Shape<'_>) -> Result<()> {
    match &shape.constants[0] {
        Some(Value::String(text)) if Timestamp::parse(text, &TimeZone::UTC).is_err() => {
            Err(Error::invalid_query(format!("Could not cast literal {text:?} to type TIMESTAMP")))
        }
        _ => Ok(()),
    }
}

/// The text may also be a timestamp's.
#[builtin("DATE(STRING) -> DATE", check = check_date_literal)]
fn date_of_text(text: &str, context: &Context) -> ValueResult<Date> {
    Date::parse(text).or_else(|error| {
        let timestamp = Timestamp::parse(text, &context.time_zone).map_err(|_| error)?;
        from_timestamp(timestamp, Optional(None), context)
    })
}

#[builtin("DATETIME(STRING) -> DATETIME")]
fn datetime_of_text(text: &str) -> ValueResult<DateTime> {
    DateTime::parse(text)
}

#[builtin("TIMESTAMP(STRING, [STRING]) -> TIMESTAMP")]
fn timestamp_of_text(text: &str, zone: Zone<'_>, context: &Context) -> ValueResult<Timestamp> {
    match Timestamp::parse_zoned(text, zone_of(zone, context))? {
        (_, true) if zone.0.is_some() => {
            Err(ValueError::new(format!("Timezone is not allowed in \"{text}\"")))
        }
        (timestamp, _) => Ok(timestamp),
    }
}

#[builtin("STRING(T) -> STRING", for T in [DATE, TIME, DATETIME], infallible)]
#[builtin("STRING(T, [STRING]) -> STRING", for T in [TIMESTAMP], fails_with = only_on_zone::<1>)]
fn text_of<T: Moment>(value: T, zone: Zone<'_>, context: &Context, out: &mut String) {
    // Writing to a `String` cannot fail.
    let _ = write!(out, "{}", value.into_value().display(zone_of(zone, context)));
}

#[builtin("DATE(INT64, INT64, INT64) -> DATE")]
fn date_of_fields(year: i64, month: i64, day: i64) -> ValueResult<Date> {
    Date::from_ymd(year, month, day)
        .ok_or_else(|| invalid_input("date", format!("{year:04}-{month:02}-{day:02}")))
}

#[builtin("TIME(INT64, INT64, INT64) -> TIME")]
fn time_of_fields(hour: i64, minute: i64, second: i64) -> ValueResult<Time> {
    clock_micros(hour, minute, second)
        .and_then(Time::from_micros)
        .ok_or_else(|| invalid_input("time", format!("{hour:02}:{minute:02}:{second:02}")))
}

#[builtin("DATETIME(INT64, INT64, INT64, INT64, INT64, INT64) -> DATETIME")]
fn datetime_of_fields(
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    minute: i64,
    second: i64,
) -> ValueResult<DateTime> {
    let parts = Date::from_ymd(year, month, day).zip(clock_micros(hour, minute, second));
    parts.and_then(|(date, clock)| DateTime::new(date.micros() + clock)).ok_or_else(|| {
        let fields = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
        invalid_input("datetime", fields)
    })
}

/// Microseconds since midnight. A leap second is the start of the next minute.
fn clock_micros(hour: i64, minute: i64, second: i64) -> Option<i64> {
    match second {
        60 => Some(Time::from_hms(hour, minute, 0)?.0 + MICROS_PER_MINUTE),
        _ => Some(Time::from_hms(hour, minute, second)?.0),
    }
}

#[cold]
fn invalid_input(kind: &str, fields: String) -> ValueError {
    ValueError::new(format!("Input calculates to invalid {kind}: {fields}"))
}

#[builtin("DATE_FROM_UNIX_DATE(INT64) -> DATE", inline)]
fn date_from_unix_date(days: i64) -> ValueResult<Date> {
    Date::new(days).ok_or_else(|| {
        let (min, max) = (Date::MIN.0, Date::MAX.0);
        ValueError::new(format!("DATE_FROM_UNIX_DATE range is {min} to {max} but saw {days}"))
    })
}

#[builtin("UNIX_DATE(DATE) -> INT64", inline)]
fn unix_date(date: Date) -> i64 {
    date.0.into()
}

#[builtin("TIMESTAMP_SECONDS(INT64) -> TIMESTAMP", inline)]
fn timestamp_seconds(seconds: i64) -> ValueResult<Timestamp> {
    since_epoch(seconds, MICROS_PER_SECOND)
}

#[builtin("TIMESTAMP_MILLIS(INT64) -> TIMESTAMP", inline)]
fn timestamp_millis(millis: i64) -> ValueResult<Timestamp> {
    since_epoch(millis, 1000)
}

#[builtin("TIMESTAMP_MICROS(INT64) -> TIMESTAMP", inline)]
fn timestamp_micros(micros: i64) -> ValueResult<Timestamp> {
    since_epoch(micros, 1)
}

#[inline]
fn since_epoch(count: i64, unit_micros: i64) -> ValueResult<Timestamp> {
    count.checked_mul(unit_micros).and_then(Timestamp::new).ok_or_else(|| {
        let (min, max) = (Timestamp::MIN.0, Timestamp::MAX.0);
        ValueError::new(format!(
            "Input value {count} cannot be converted into a TIMESTAMP, because it would be out of \
             the allowed range between {min} to {max} (microseconds)"
        ))
    })
}

#[builtin("UNIX_SECONDS(TIMESTAMP) -> INT64", inline)]
fn unix_seconds(timestamp: Timestamp) -> i64 {
    timestamp.0.div_euclid(MICROS_PER_SECOND)
}

#[builtin("UNIX_MILLIS(TIMESTAMP) -> INT64", inline)]
fn unix_millis(timestamp: Timestamp) -> i64 {
    timestamp.0.div_euclid(1000)
}

#[builtin("UNIX_MICROS(TIMESTAMP) -> INT64", inline)]
fn unix_micros(timestamp: Timestamp) -> i64 {
    timestamp.0
}
