//! The start of the bucket that holds a date or a time, among equal ones laid out from an origin.

use std::cell::Cell;
use std::iter::successors;

use arrow::array::ArrayRef;
use collet_functions::{Call, Context, MAX_GENERATED, Optional, builtin, map_unary};
use collet_types::{Date, DateTime, Interval, Value, ValueError, ValueResult};

use crate::arithmetic::shifted;
use crate::moment::{Components, Moment};
use crate::part::{Part, month_number};

#[builtin("DATE_BUCKET|DATETIME_BUCKET|TIMESTAMP_BUCKET(T, INTERVAL, [T]) -> T",
    for T in [DATE, DATETIME, TIMESTAMP], fast = bucket_all::<T>)]
fn bucket<T: Moment>(
    value: T,
    width: Interval,
    origin: Optional<T>,
    context: &Context,
) -> ValueResult<T> {
    if let Some(fault) = step_fault::<T>(width) {
        return Err(ValueError::new(format!("Bucket width INTERVAL {fault}")));
    }
    if width.days != 0 && width.micros != 0 {
        return Err(ValueError::new(
            "Bucket width INTERVAL with mixed DAY and time parts is not allowed",
        ));
    }
    let start =
        origin.0.or_else(|| default_origin(context)).and_then(|origin| match width.months {
            0 => {
                let excess = (value.micros() - origin.micros()).rem_euclid(width.total_micros());
                T::from_micros(value.micros() - excess)
            }
            months => month_bucket(value, months.into(), origin),
        });
    start.ok_or_else(|| ValueError::new(format!("Bucket for {} is out of range", value.describe())))
}

/// Buckets of one fixed width. A row in the same bucket as the one before takes no division.
fn bucket_all<T: Moment>(call: &Call<'_>) -> Option<ArrayRef> {
    let Value::Interval(width @ Interval { months: 0, .. }) = call.constant(1)? else {
        return None;
    };
    let origin = match call.args.len() {
        2 => default_origin::<T>(call.context)?,
        _ => T::from_value(&call.constant(2)?)?,
    };
    bucket(origin, width, Optional(Some(origin)), call.context).ok()?;
    let (width, start) = (width.total_micros(), Cell::new(origin.micros()));
    map_unary(call, |value: T| {
        let since = value.micros() - start.get();
        if !(0..width).contains(&since) {
            start.set(value.micros() - since.rem_euclid(width));
        }
        T::from_micros(start.get())
    })
}

fn default_origin<T: Moment>(context: &Context) -> Option<T> {
    T::from_local(Date::from_parts(1950, 1, 1).midnight(), &context.time_zone)
}

/// For GAP_FILL: the starts of buckets from `first` until before `next`, or at `first` alone if
/// nothing follows it.
#[builtin("$BUCKET_STARTS(T, T, INTERVAL, [T]) -> ARRAY<T>", for T in [DATE, DATETIME, TIMESTAMP])]
fn bucket_starts<T: Moment>(
    first: T,
    next: Option<T>,
    width: Interval,
    origin: Optional<T>,
    context: &Context,
) -> ValueResult<Vec<T>> {
    let origin = origin.0.or_else(|| default_origin(context));
    let after = |start: &T| match i64::from(width.months) {
        0 => T::from_micros(start.micros().checked_add(width.total_micros())?),
        months => shifted(origin?, (month(*start) - month(origin?) + months).into(), Part::Month),
    };
    let starts = successors(Some(bucket(first, width, Optional(origin), context)?), after)
        .skip_while(|start| *start < first)
        .take_while(|start| next.map_or(*start == first, |next| *start < next));
    let starts: Vec<T> = starts.take(MAX_GENERATED + 1).collect();
    if starts.len() > MAX_GENERATED {
        return Err(ValueError::new(format!(
            "GAP_FILL cannot fill a gap of more than {MAX_GENERATED} buckets"
        )));
    }
    Ok(starts)
}

#[builtin("$MICROS_BETWEEN(T, T) -> INT64", for T in [DATE, DATETIME, TIMESTAMP])]
fn micros_between<T: Moment>(earlier: T, later: T) -> i64 {
    later.micros() - earlier.micros()
}

fn month<T: Moment>(moment: T) -> i64 {
    month_number(DateTime(moment.micros()).date())
}

fn month_bucket<T: Moment>(value: T, width: i64, origin: T) -> Option<T> {
    let months = (month(value) - month(origin)).div_euclid(width) * width;
    let start = |months: i64| shifted(origin, months.into(), Part::Month);
    start(months).filter(|start| *start <= value).or_else(|| start(months - width))
}

/// Why `step` cannot divide values of `T` into equal periods, if it cannot.
pub fn step_fault<T: Moment>(step: Interval) -> Option<&'static str> {
    let Interval { months, days, micros } = step;
    if months < 0 || days < 0 || micros < 0 || step == Interval::default() {
        Some("must be positive")
    } else if months != 0 && T::HAS_ZONE {
        Some("with non-zero MONTH part is not allowed")
    } else if micros != 0 && !T::HAS.include(Components::TIME) {
        Some("with non-zero time part is not allowed")
    } else if months != 0 && (days != 0 || micros != 0) {
        Some("with mixed MONTH and smaller parts is not allowed")
    } else {
        None
    }
}
