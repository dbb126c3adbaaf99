//! `EXTRACT` of a number from a date, a time or an interval.

use arrow::array::ArrayRef;
use collet_functions::{Call, Context, Shape, builtin, map_unary};
use collet_types::{Date, Interval, Result, Time, TimeZone, Type};

use crate::moment::{Moment, Zone, constant_zone, only_on_zone, steady_offset, zone_of};
use crate::part::{Part, check_part, for_each_part, iso_year, iso_year_start, week_start};

#[builtin("$EXTRACT(T, PART) -> INT64", for T in [DATE, TIME, DATETIME],
    fast = extract_constant_part::<T>, check = check, infallible)]
#[builtin("$EXTRACT(T, PART, [STRING]) -> INT64", for T in [TIMESTAMP],
    fast = extract_constant_part::<T>, check = check, fails_with = only_on_zone::<2>)]
fn extract<T: Moment>(value: T, part: &Part, zone: Zone<'_>, context: &Context) -> i64 {
    field(value, *part, zone_of(zone, context))
}

fn extract_constant_part<T: Moment>(call: &Call<'_>) -> Option<ArrayRef> {
    let part = Part::constant(call, 1)?;
    let offset = steady_offset::<T>(call, &constant_zone(call, 2)?)?;
    for_each_part!(part in [Hour, Day, DayOfWeek, Month, Quarter, Year] => {
        map_unary(call, |value: T| Some(field(value, part(), &TimeZone::fixed(offset))))
    })
}

#[inline(always)]
fn field<T: Moment>(value: T, part: Part, zone: &TimeZone) -> i64 {
    if part.is_of_clock() {
        time_field(value.local(zone).time(), part)
    } else {
        date_field(value.local_date(zone), part)
    }
}

#[inline(always)]
pub fn date_field(date: Date, part: Part) -> i64 {
    let (year, month, day) = date.ymd();
    let days_into_year = |date: Date| date.0 - Date::from_parts(year, 1, 1).0;
    i64::from(match part {
        Part::Year => year,
        Part::Quarter => month.div_ceil(3) as i32,
        Part::Month => month as i32,
        Part::DayOfWeek => date.weekday() as i32 + 1,
        Part::DayOfYear => days_into_year(date) + 1,
        Part::Week(start) => (days_into_year(week_start(date, start)) + 7) / 7,
        Part::IsoYear => iso_year(date),
        Part::IsoWeek => (date.0 - iso_year_start(iso_year(date)).0) / 7 + 1,
        _ => day as i32,
    })
}

/// It also serves an interval's time, which may be negative or longer than a day.
#[inline(always)]
fn time_field(Time(micros): Time, part: Part) -> i64 {
    match part {
        Part::Hour => micros / Part::Hour.micros(),
        Part::Minute => micros / Part::Minute.micros() % 60,
        Part::Second => micros / Part::Second.micros() % 60,
        Part::Millisecond => micros / Part::Millisecond.micros() % 1000,
        _ => micros % Part::Second.micros(),
    }
}

#[builtin("$EXTRACT(INTERVAL, PART) -> INT64", check = check, infallible)]
fn extract_from_interval(interval: Interval, part: &Part) -> i64 {
    match part {
        Part::Year => (interval.months / 12).into(),
        Part::Month => (interval.months % 12).into(),
        Part::Day => interval.days.into(),
        _ => time_field(Time(interval.micros), *part),
    }
}

fn check(shape: &Shape<'_>) -> Result<()> {
    let ty = &shape.arg_types[0];
    let allowed = |part: Part| match ty {
        Type::Interval => part <= Part::Day || part == Part::Month || part == Part::Year,
        _ => part.belongs_to(ty),
    };
    check_part(shape, 1, allowed, |part| {
        format!("EXTRACT from {ty} does not support the {part} date part")
    })
}
