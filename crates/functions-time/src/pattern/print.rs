//! `FORMAT_DATE` and its kin.

use arrow::array::ArrayRef;
use collet_functions::{Call, Context, TextBuilder, builtin, each_row, prepared};
use collet_types::{DateTime, MICROS_PER_SECOND};

use super::{Pattern, Token};
use crate::extract::date_field;
use crate::moment::{Components, Moment, Zone, constant_zone, only_on_zone, zone_of};
use crate::names::{
    MONTHS, WEEKDAYS, abbreviated, hour_of_twelve, push_fraction, push_number, push_offset_hours,
    push_offset_minutes,
};
use crate::part::{MONDAY, Part, SUNDAY};

const MAX_REMEMBERED: usize = 4096;

#[builtin("FORMAT_DATE(STRING, T) -> STRING COLLATED", for T in [DATE], fast = format_all::<T>, infallible)]
#[builtin("FORMAT_TIME(STRING, T) -> STRING COLLATED", for T in [TIME], infallible)]
#[builtin("FORMAT_DATE|FORMAT_DATETIME|FORMAT_TIMESTAMP(STRING, T) -> STRING COLLATED", for T in [DATETIME],
    fast = format_all::<T>, infallible)]
#[builtin("FORMAT_DATE|FORMAT_DATETIME|FORMAT_TIMESTAMP(STRING, T, [STRING]) -> STRING COLLATED", for T in [TIMESTAMP],
    fast = format_all::<T>, fails_with = only_on_zone::<2>)]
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

/// Prints each of the finest periods that the pattern shows about once for a batch.
fn format_all<T: Moment>(call: &Call<'_>) -> Option<ArrayRef> {
    let pattern = prepared::<Pattern>(call.constant(0)?.as_str()?).ok()?;
    let (zone, values) = (constant_zone(call, 2)?, &call.args[1]);
    let slots = T::slots(values.array());
    let period = pattern.finest_part()?;
    // For each remainder of a period's number: that number, its offset, and a row that printed it.
    let mut printed = vec![None; call.rows.next_power_of_two().min(MAX_REMEMBERED)];
    let (mask, mut text) = (printed.len() - 1, String::new());
    each_row(call, &[], &mut |row, out: &mut TextBuilder<str>| {
        let (local, offset) = T::from_raw(slots[values.index(row)]).printed(&zone);
        let key = (period.ordinal(local), offset);
        match &mut printed[key.0 as usize & mask] {
            Some((known, earlier)) if *known == key => out.repeat(*earlier),
            slot => {
                *slot = Some((key, row));
                text.clear();
                print(&pattern, T::HAS, local, offset, &mut text);
                out.copy(&text);
            }
        }
        Ok(())
    })
    .ok()
}

impl Pattern {
    /// A period throughout which it prints the same, unless it shows fractions of a second.
    fn finest_part(&self) -> Option<Part> {
        self.elements.iter().try_fold(Part::Month, |finest, element| {
            Some(finest.min(match element.token {
                Token::Seconds(_) | Token::Fraction(_) => return None,
                Token::Letter { letter: b'S' | b's', .. } => Part::Second,
                Token::Letter { letter: b'M', .. } => Part::Minute,
                token if token.needs().include(Components::TIME) => Part::Hour,
                Token::Letter { letter: b'Y' | b'y' | b'Q' | b'm' | b'B' | b'b', .. }
                | Token::FourDigitYear
                | Token::Character(_) => Part::Month,
                _ => Part::Day,
            }))
        })
    }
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
#[inline(always)]
fn number(letter: u8, local: DateTime, offset: i32) -> Option<(i64, usize, char)> {
    let date = local.date();
    let clock = || local.time().hms();
    let (value, width) = match letter {
        b'Y' => (date_field(date, Part::Year), 1),
        b'y' => (date_field(date, Part::Year) % 100, 2),
        b'C' => (date_field(date, Part::Year) / 100, 2),
        b'G' => (date_field(date, Part::IsoYear), 4),
        b'g' => (date_field(date, Part::IsoYear).rem_euclid(100), 2),
        b'Q' => (date_field(date, Part::Quarter), 1),
        b'm' => (date_field(date, Part::Month), 2),
        b'U' => (date_field(date, Part::Week(SUNDAY)), 2),
        b'W' => (date_field(date, Part::Week(MONDAY)), 2),
        b'V' => (date_field(date, Part::IsoWeek), 2),
        b'j' => (date_field(date, Part::DayOfYear), 3),
        b'J' => ((date.0 - Part::IsoYear.first_day(date).0 + 1).into(), 3),
        b'd' | b'e' => (date_field(date, Part::Day), 2),
        b'w' => (date.weekday().into(), 1),
        b'u' => (((date.weekday() + 6) % 7 + 1).into(), 1),
        b'H' | b'k' => (clock().0.into(), 2),
        b'I' | b'l' => (hour_of_twelve(clock().0).into(), 2),
        b'M' => (clock().1.into(), 2),
        b'S' => (clock().2.into(), 2),
        b's' => (local.0.div_euclid(MICROS_PER_SECOND) - i64::from(offset), 1),
        _ => return None,
    };
    Some((value, width, if matches!(letter, b'e' | b'k' | b'l') { ' ' } else { '0' }))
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
