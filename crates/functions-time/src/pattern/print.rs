//! `FORMAT_DATE` and its kin.

use collet_functions::{Context, builtin};
use collet_types::{DateTime, MICROS_PER_SECOND};

use super::{Pattern, Token};
use crate::extract::date_field;
use crate::moment::{Components, Moment, Zone, only_on_zone, zone_of};
use crate::names::{
    MONTHS, WEEKDAYS, abbreviated, hour_of_twelve, push_fraction, push_number, push_offset_hours,
    push_offset_minutes,
};
use crate::part::{MONDAY, Part, SUNDAY};

#[builtin("FORMAT_DATE(STRING, T) -> STRING COLLATED", for T in [DATE], infallible)]
#[builtin("FORMAT_TIME(STRING, T) -> STRING COLLATED", for T in [TIME], infallible)]
#[builtin("FORMAT_DATE|FORMAT_DATETIME|FORMAT_TIMESTAMP(STRING, T) -> STRING COLLATED", for T in [DATETIME], infallible)]
#[builtin("FORMAT_DATE|FORMAT_DATETIME|FORMAT_TIMESTAMP(STRING, T, [STRING]) -> STRING COLLATED", for T in [TIMESTAMP],
    fails_with = only_on_zone::<2>)]
fn format<T: Moment>(
    pattern: &Pattern,
    value: T,
    zone: Zone<'_>,
    context: &Context,
    out: &mut String,
) {
    let (local, offset) = value.printed(zone_of(zone, context));
    print(pattern, T::HAS, local, offset, out);
}

/// An element that needs more than the type `has` comes out as it is written.
fn print(pattern: &Pattern, has: Components, local: DateTime, offset: i32, out: &mut String) {
    let time = local.time();
    for element in &pattern.elements {
        match if has.include(element.needs) { element.token } else { Token::Unknown } {
            Token::Unknown => out.push_str(&element.source),
            Token::Character(character) => out.push(character),
            Token::FourDigitYear => push_number(out, local.date().year(), 4, '0'),
            Token::OffsetWithColon => push_offset(out, offset, ":"),
            Token::Seconds(digits) => {
                push_number(out, time.hms().2, 2, '0');
                let digits = digits.unwrap_or_else(|| significant_digits(time.microsecond()));
                out.extend((digits > 0).then_some('.'));
                push_fraction(out, time.microsecond(), digits);
            }
            Token::Fraction(digits) => {
                let digits =
                    digits.unwrap_or_else(|| significant_digits(time.microsecond()).max(1));
                push_fraction(out, time.microsecond(), digits);
            }
            Token::Letter { letter, flag } => {
                let start = out.len();
                match (number(letter, local, offset), flag) {
                    (Some((value, ..)), Some(b'-')) => push_number(out, value, 0, ' '),
                    (Some((value, width, _)), Some(b'_')) => push_number(out, value, width, ' '),
                    (Some((value, width, _)), Some(b'0')) => push_number(out, value, width, '0'),
                    (Some((value, width, fill)), _) => push_number(out, value, width, fill),
                    (None, _) => push_word(out, letter, local, offset),
                }
                if flag == Some(b'^') {
                    out[start..].make_ascii_uppercase();
                }
            }
        }
    }
}

/// The value of a numeric element, with its width and what fills that.
fn number(letter: u8, local: DateTime, offset: i32) -> Option<(i64, usize, char)> {
    let date = local.date();
    let field = |part| date_field(date, part);
    let clock = || local.time().hms();
    let (value, width) = match letter {
        b'Y' => (field(Part::Year), 1),
        b'y' => (field(Part::Year) % 100, 2),
        b'C' => (field(Part::Year) / 100, 2),
        b'G' => (field(Part::IsoYear), 4),
        b'g' => (field(Part::IsoYear).rem_euclid(100), 2),
        b'Q' => (field(Part::Quarter), 1),
        b'm' => (field(Part::Month), 2),
        b'U' => (field(Part::Week(SUNDAY)), 2),
        b'W' => (field(Part::Week(MONDAY)), 2),
        b'V' => (field(Part::IsoWeek), 2),
        b'j' => (field(Part::DayOfYear), 3),
        b'J' => ((date.0 - Part::IsoYear.first_day(date).0 + 1).into(), 3),
        b'd' | b'e' => (field(Part::Day), 2),
        b'w' => (date.weekday().into(), 1),
        b'u' => (((date.weekday() + 6) % 7 + 1).into(), 1),
        b'H' | b'k' => (clock().0.into(), 2),
        b'I' | b'l' => (hour_of_twelve(clock().0).into(), 2),
        b'M' => (clock().1.into(), 2),
        b'S' => (clock().2.into(), 2),
        b's' => (local.0.div_euclid(MICROS_PER_SECOND) - i64::from(offset), 1),
        _ => return None,
    };
    Some((value, width, if b"ekl".contains(&letter) { ' ' } else { '0' }))
}

fn push_word(out: &mut String, letter: u8, local: DateTime, offset: i32) {
    let weekday = WEEKDAYS[local.date().weekday() as usize];
    let month = MONTHS[local.date().ymd().1 as usize - 1];
    let half = usize::from(local.time().hms().0 >= 12);
    match letter {
        b'A' => out.push_str(weekday),
        b'a' => out.push_str(abbreviated(weekday)),
        b'B' => out.push_str(month),
        b'b' | b'h' => out.push_str(abbreviated(month)),
        b'p' => out.push_str(["AM", "PM"][half]),
        b'P' => out.push_str(["am", "pm"][half]),
        b'Z' => push_zone_name(out, offset),
        _ => push_offset(out, offset, ""),
    }
}

/// `UTC`, `UTC-5` or `UTC+0530`.
fn push_zone_name(out: &mut String, offset: i32) {
    out.push_str("UTC");
    if offset % 3600 != 0 {
        push_offset(out, offset, "");
    } else if offset != 0 {
        out.extend((offset > 0).then_some('+'));
        push_number(out, offset / 3600, 0, '0');
    }
}

fn push_offset(out: &mut String, offset: i32, separator: &str) {
    push_offset_hours(out, offset);
    out.push_str(separator);
    push_offset_minutes(out, offset);
}

/// The digits of a second's fraction before its trailing zeros.
fn significant_digits(micros: u32) -> usize {
    (0..6).find(|digits| micros.is_multiple_of(10u32.pow(6 - digits))).unwrap_or(6) as usize
}
