//! `CAST(moment AS STRING FORMAT model)`.

use collet_functions::{Context, Optional, builtin};
use collet_types::{DateTime, MICROS_PER_SECOND, TimeZone, Timestamp, ValueError, ValueResult};

use super::{Deferred, Element, Model, Token};
use crate::extract::date_field;
use crate::moment::{Moment, Zone, zone_of};
use crate::names::{
    MONTHS, WEEKDAYS, abbreviated, hour_of_twelve, push_fraction, push_number, push_offset_hours,
    push_offset_minutes,
};
use crate::part::Part;

#[builtin("$CAST_TO_STRING(T, STRING) -> STRING", for T in [DATE, TIME, DATETIME, TIMESTAMP])]
fn format<T: Moment>(
    value: T,
    model: &Model,
    zone: Zone<'_>,
    context: &Context,
    out: &mut String,
) -> ValueResult<()> {
    let only_parsed = || model.elements.iter().find(|each| each.token == Token::YearWithComma);
    if let Some(element) = model.element_beyond(T::HAS).or_else(only_parsed) {
        let name = element.text.to_ascii_uppercase();
        return Err(ValueError::new(format!("{} does not support '{name}'", T::TYPE)));
    }
    let (local, offset) = value.printed(zone_of(zone, context));
    model.elements.iter().for_each(|element| print(element, local, offset, out));
    Ok(())
}

/// A bad zone is an error even for a NULL value.
#[builtin("$CAST_TO_STRING(TIMESTAMP, STRING, STRING) -> STRING")]
fn format_in_zone(
    value: Option<Timestamp>,
    model: &Deferred<Model>,
    zone: &TimeZone,
    context: &Context,
    out: &mut String,
) -> ValueResult<Option<()>> {
    value.map(|value| format(value, model.get()?, Optional(Some(zone)), context, out)).transpose()
}

fn print(element: &Element, local: DateTime, offset: i32, out: &mut String) {
    let (date, time) = (local.date(), local.time());
    let ((year, month, day), (hour, minute, second)) = (date.ymd(), time.hms());
    let (month_name, weekday_name) =
        (MONTHS[month as usize - 1], WEEKDAYS[date.weekday() as usize]);
    match element.token {
        Token::Literal | Token::Spaces => out.push_str(&element.text),
        Token::FullYear | Token::YearWithComma => push_number(out, year, 4, '0'),
        Token::YearDigits(count) => push_number(out, year % 10i32.pow(count), count as usize, '0'),
        Token::NearYear => push_number(out, year % 100, 2, '0'),
        Token::Month => push_number(out, month, 2, '0'),
        Token::MonthName => push_name(out, month_name, &element.text),
        Token::ShortMonthName => push_name(out, abbreviated(month_name), &element.text),
        Token::Day => push_number(out, day, 2, '0'),
        Token::DayOfYear => push_number(out, date_field(date, Part::DayOfYear), 3, '0'),
        Token::Weekday => push_number(out, date_field(date, Part::DayOfWeek), 1, '0'),
        Token::WeekdayName => push_name(out, weekday_name, &element.text),
        Token::ShortWeekdayName => push_name(out, abbreviated(weekday_name), &element.text),
        Token::Hour12 => push_number(out, hour_of_twelve(hour), 2, '0'),
        Token::Hour24 => push_number(out, hour, 2, '0'),
        Token::Minute => push_number(out, minute, 2, '0'),
        Token::Second => push_number(out, second, 2, '0'),
        Token::SecondOfDay => push_number(out, time.0 / MICROS_PER_SECOND, 5, '0'),
        Token::Fraction(digits) => push_fraction(out, time.microsecond(), digits),
        Token::Meridian(words) => {
            push_name(out, words[usize::from(hour >= 12)], &element.text[..1])
        }
        Token::OffsetHours => push_offset_hours(out, offset),
        Token::OffsetMinutes => push_offset_minutes(out, offset),
    }
}

/// Appends a name in the letter case of the element's first two letters.
fn push_name(out: &mut String, name: &str, element: &str) {
    let start = out.len();
    out.push_str(name);
    match element.as_bytes() {
        [b'a'..=b'z', ..] => out[start..].make_ascii_lowercase(),
        [_, b'A'..=b'Z', ..] => out[start..].make_ascii_uppercase(),
        _ => {}
    }
}
