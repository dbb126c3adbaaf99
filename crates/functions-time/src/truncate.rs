//! The start and the last day of the period that holds a date or a time.

use std::cell::Cell;

use arrow::array::ArrayRef;
use collet_functions::{Call, Context, Prepare, Shape, builtin, map_unary};
use collet_types::{Date, Result, TimeZone, Value, ValueError, ValueResult};

use crate::moment::{Components, Moment, Zone, constant_zone, steady_offset, zone_of};
use crate::part::{Part, check_part_of_first, for_each_part, iso_year, iso_year_start};

#[builtin("DATE_TRUNC(T, PART) -> T", for T in [DATE],
    fast = truncate_all::<T>, check = check, fails_with = only_on_weeks)]
#[builtin("TIME_TRUNC(T, PART) -> T", for T in [TIME], check = check, infallible)]
#[builtin("DATE_TRUNC|DATETIME_TRUNC|TIMESTAMP_TRUNC(T, PART) -> T", for T in [DATETIME],
    fast = truncate_all::<T>, check = check, fails_with = only_on_weeks)]
#[builtin("DATE_TRUNC|DATETIME_TRUNC|TIMESTAMP_TRUNC(T, PART, [STRING]) -> T", for T in [TIMESTAMP],
    fast = truncate_all::<T>, check = check)]
fn truncate<T: Moment>(value: T, part: &Part, zone: Zone<'_>, context: &Context) -> ValueResult<T> {
    start_of(value, *part, zone_of(zone, context)).ok_or_else(|| {
        let value = value.describe();
        ValueError::new(format!("Truncating {value} to {part} resulted in an out of range value"))
    })
}

fn truncate_all<T: Moment>(call: &Call<'_>) -> Option<ArrayRef> {
    let (part, zone) = (Part::constant(call, 1)?, constant_zone(call, 2)?);
    let offset = steady_offset::<T>(call, &zone)?;
    if T::HAS_ZONE && !part.is_of_clock() && zone != TimeZone::fixed(offset) {
        // A period may start under another offset, which is looked up once for a run of its rows.
        let last = Cell::new(None);
        return map_unary(call, |value: T| {
            let start = part.start(value.local(&TimeZone::fixed(offset)));
            if last.get().is_none_or(|(known, _)| known != start) {
                last.set(Some((start, T::from_local(start, &zone))));
            }
            last.get()?.1
        });
    }
    if T::HAS == Components::DATE {
        return for_each_part!(part in [IsoWeek, Month, Quarter, Year] => {
            map_unary(call, |date: Date| Date::new(part().first_day(date).0.into()))
        });
    }
    for_each_part!(part in [Minute, Hour, Day, Month, Year] => {
        map_unary(call, |value: T| start_of(value, part(), &TimeZone::fixed(offset)))
    })
}

#[inline(always)]
fn start_of<T: Moment>(value: T, part: Part, zone: &TimeZone) -> Option<T> {
    let local = value.local(zone);
    if part.is_of_clock() {
        // Going back, rather than converting, keeps apart the two runs of a repeated hour.
        T::from_micros(value.micros() - (local.0 - part.start(local).0))
    } else {
        T::from_local(part.start(local), zone)
    }
}

/// The calendar starts on Monday, 1 January, so only a week can start before it.
fn only_on_weeks(constants: &[Option<&Value>]) -> bool {
    let part = constants.get(1).and_then(|name| Part::prepare((*name)?.as_str()?).ok());
    matches!(part, None | Some(Part::Week(_)))
}

fn check(shape: &Shape<'_>) -> Result<()> {
    check_part_of_first(shape, 1, |part, _| part.is_period())
}

#[builtin("LAST_DAY(T, PART = 'MONTH') -> DATE", for T in [DATE, DATETIME], check = check_last_day)]
fn last_day<T: Moment>(value: T, part: &Part) -> ValueResult<Date> {
    let first = part.first_day(value.local_date(&TimeZone::UTC));
    let last = match (part, part.months()) {
        (Part::IsoYear, _) => iso_year_start(iso_year(first) + 1).0 - 1,
        (_, Some(months)) => {
            let (year, first_month, _) = first.ymd();
            let month = first_month + months - 1;
            Date::from_parts(year, month, Date::days_in_month(year, month)).0
        }
        (_, None) => first.0 + 6,
    };
    Date::new(last.into()).ok_or_else(|| {
        ValueError::new(format!(
            "The last day of the {part} of {} is out of range",
            value.describe()
        ))
    })
}

fn check_last_day(shape: &Shape<'_>) -> Result<()> {
    check_part_of_first(shape, 1, |part, _| part > Part::Day && part.is_period())
}
