//! Moves dates and times by an amount, and measures the distance between two.

use arrow::array::ArrayRef;
use collet_functions::{Call, Shape, builtin, map_binary, map_unary};
use collet_types::{
    Date, DateTime, Interval, MICROS_PER_DAY, Result, TimeZone, Timestamp, Type, Value, ValueError,
    ValueResult,
};

use crate::moment::{Components, Moment};
use crate::part::{Part, check_part_of_first, for_each_part};

/// `None` if the result is out of range. A TIME wraps around midnight instead.
#[inline]
pub fn shifted<T: Moment>(value: T, count: i128, part: Part) -> Option<T> {
    match part.months() {
        Some(months) => {
            T::from_micros(add_months(DateTime(value.micros()), count * i128::from(months))?.0)
        }
        None => T::from_wide_micros(i128::from(value.micros()) + count * i128::from(part.micros())),
    }
}

/// A day that the new month lacks becomes its last.
#[inline]
fn add_months(datetime: DateTime, months: i128) -> Option<DateTime> {
    let (year, month, day) = datetime.date().ymd();
    let number = u32::try_from(i128::from(year) * 12 + i128::from(month) - 1 + months).ok()?;
    let (year, month) = (number / 12, number % 12 + 1);
    let day = day.min(Date::days_in_month(year as i32, month));
    Some(Date::from_ymd(year.into(), month.into(), day.into())?.at_time(datetime.time()))
}

#[builtin("DATE_ADD(T, INT64, PART) -> T", for T in [DATE], fast = shift_all::<T, 1>, check = check_shift::<2>)]
#[builtin("TIME_ADD(T, INT64, PART) -> T", for T in [TIME], check = check_shift::<2>, infallible)]
#[builtin("DATE_ADD|DATETIME_ADD|TIMESTAMP_ADD(T, INT64, PART) -> T", for T in [DATETIME, TIMESTAMP],
    fast = shift_all::<T, 1>, check = check_shift::<2>)]
fn add<T: Moment>(value: T, count: i64, part: &Part) -> ValueResult<T> {
    shifted(value, count.into(), *part).ok_or_else(|| {
        ValueError::new(format!("Adding {count} {part} to {} causes overflow", value.describe()))
    })
}

#[builtin("DATE_SUB(T, INT64, PART) -> T", for T in [DATE], fast = shift_all::<T, -1>, check = check_shift::<2>)]
#[builtin("TIME_SUB(T, INT64, PART) -> T", for T in [TIME], check = check_shift::<2>, infallible)]
#[builtin("DATE_SUB|DATETIME_SUB|TIMESTAMP_SUB(T, INT64, PART) -> T", for T in [DATETIME, TIMESTAMP],
    fast = shift_all::<T, -1>, check = check_shift::<2>)]
fn subtract<T: Moment>(value: T, count: i64, part: &Part) -> ValueResult<T> {
    shifted(value, -i128::from(count), *part).ok_or_else(|| {
        ValueError::new(format!(
            "Subtracting {count} {part} from {} causes overflow",
            value.describe()
        ))
    })
}

fn shift_all<T: Moment, const SIGN: i128>(call: &Call<'_>) -> Option<ArrayRef> {
    let part = Part::constant(call, 2)?;
    if part.months().is_some() {
        return map_binary(call, |value: T, count: i64| {
            shifted(value, SIGN * i128::from(count), part)
        });
    }
    let step = SIGN as i64 * part.micros();
    map_binary(call, |value: T, count: i64| {
        T::from_micros(count.checked_mul(step)?.checked_add(value.micros())?)
    })
}

/// A TIMESTAMP has no calendar, so nothing longer than 24 hours applies to it.
fn suits(part: Part, ty: &Type) -> bool {
    *ty != Type::Timestamp || part <= Part::Day
}

/// Vets the part of `INTERVAL n part`, which is argument `INDEX`.
pub fn check_shift<const INDEX: usize>(shape: &Shape<'_>) -> Result<()> {
    check_part_of_first(shape, INDEX, |part, ty| part.is_duration() && suits(part, ty))
}

/// Counts the boundaries between two civil values, but whole periods between two timestamps.
#[builtin("DATE_DIFF(T, T, PART) -> INT64", for T in [DATE], fast = diff_all::<T>, check = check_diff, infallible)]
#[builtin("TIME_DIFF(T, T, PART) -> INT64", for T in [TIME], check = check_diff, infallible)]
#[builtin("DATE_DIFF|DATETIME_DIFF|TIMESTAMP_DIFF(T, T, PART) -> INT64", for T in [DATETIME, TIMESTAMP],
    fast = diff_all::<T>, check = check_diff, infallible)]
#[inline(always)]
fn diff<T: Moment>(end: T, start: T, part: &Part) -> i64 {
    if T::HAS == Components::DATE && matches!(part, Part::Day) {
        return i64::from(end.local_date(&TimeZone::UTC).0 - start.local_date(&TimeZone::UTC).0);
    }
    let (end, start) = (end.micros(), start.micros());
    if T::HAS_ZONE {
        (end - start) / part.micros()
    } else {
        part.ordinal(DateTime(end)) - part.ordinal(DateTime(start))
    }
}

fn diff_all<T: Moment>(call: &Call<'_>) -> Option<ArrayRef> {
    let part = Part::constant(call, 2)?;
    for_each_part!(part in [Second, Minute, Day, Month] => {
        map_binary(call, |end: T, start: T| Some(diff(end, start, &part())))
    })
}

fn check_diff(shape: &Shape<'_>) -> Result<()> {
    check_part_of_first(shape, 2, |part, ty| part.is_period() && suits(part, ty))
}

#[builtin("$ADD(DATE, INT64) -> DATE", inline)]
fn date_plus_days(date: Date, days: i64) -> ValueResult<Date> {
    Date::new(days.saturating_add(date.0.into())).map_or_else(|| add(date, days, &Part::Day), Ok)
}

#[builtin("$ADD(INT64, DATE) -> DATE", inline)]
fn days_plus_date(days: i64, date: Date) -> ValueResult<Date> {
    date_plus_days(date, days)
}

#[builtin("$SUBTRACT(DATE, INT64) -> DATE", inline)]
fn date_minus_days(date: Date, days: i64) -> ValueResult<Date> {
    Date::new(i64::from(date.0).saturating_sub(days))
        .map_or_else(|| subtract(date, days, &Part::Day), Ok)
}

/// Adds the months, then the days, then the time. `None` if any step leaves the range, where for a
/// TIMESTAMP the days and the time are one step.
pub fn moved<T: Moment>(value: T, interval: Interval) -> Option<T> {
    let value = match interval.months {
        0 => value,
        months => shifted(value, months.into(), Part::Month)?,
    };
    if T::HAS_ZONE {
        return T::from_micros(value.micros() + Interval { months: 0, ..interval }.total_micros());
    }
    let value = shifted(value, interval.days.into(), Part::Day)?;
    T::from_micros(value.micros() + interval.micros)
}

fn move_all<T: Moment, const SIGN: i64>(call: &Call<'_>) -> Option<ArrayRef> {
    let Value::Interval(Interval { months: 0, days, micros }) = call.constant(1)? else {
        return None;
    };
    let (days, micros) = (SIGN * i64::from(days) * MICROS_PER_DAY, SIGN * micros);
    map_unary(call, |value: T| {
        T::from_micros(T::from_micros(value.micros() + days)?.micros() + micros)
    })
}

#[builtin("$ADD(T, INTERVAL) -> T", for T in [DATETIME, TIMESTAMP], fast = move_all::<T, 1>)]
fn plus_interval<T: Moment>(value: T, interval: Interval) -> ValueResult<T> {
    if T::HAS_ZONE && interval.months != 0 {
        return Err(ValueError::new(
            "TIMESTAMP +/- INTERVAL is not supported for intervals with non-zero MONTH or YEAR part.",
        ));
    }
    moved(value, interval).ok_or_else(|| {
        ValueError::new(format!("Adding {interval} to {} causes overflow", value.describe()))
    })
}

#[builtin("$ADD(INTERVAL, T) -> T", for T in [DATETIME, TIMESTAMP])]
fn interval_plus<T: Moment>(interval: Interval, value: T) -> ValueResult<T> {
    plus_interval(value, interval)
}

#[builtin("$SUBTRACT(T, INTERVAL) -> T", for T in [DATETIME, TIMESTAMP], fast = move_all::<T, -1>)]
fn minus_interval<T: Moment>(value: T, interval: Interval) -> ValueResult<T> {
    plus_interval(value, interval.negated())
}

#[builtin("$SUBTRACT(T, T) -> INTERVAL", for T in [DATE, TIME, DATETIME])]
fn civil_distance<T: Moment>(end: T, start: T) -> Interval {
    let micros = end.micros() - start.micros();
    Interval { months: 0, days: (micros / MICROS_PER_DAY) as i32, micros: micros % MICROS_PER_DAY }
}

#[builtin("$SUBTRACT(TIMESTAMP, TIMESTAMP) -> INTERVAL")]
fn elapsed(end: Timestamp, start: Timestamp) -> Interval {
    Interval { months: 0, days: 0, micros: end.0 - start.0 }
}
