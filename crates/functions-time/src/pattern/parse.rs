//! `PARSE_DATE` and its kin.

use std::ops::RangeInclusive;

use collet_functions::{Context, builtin};
use collet_types::{
    Date, DateTime, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Scanner, TimeZone,
    ValueError, ValueResult, string_literal,
};

use super::{Pattern, Token};
use crate::moment::{Moment, Zone, zone_of};
use crate::names::{MONTHS, WEEKDAYS, abbreviated, scan_name, scan_text, skip_space};
use crate::part::{MONDAY, SUNDAY, iso_year_start, week_start};

#[builtin("PARSE_DATE(STRING, STRING) -> T", for T in [DATE])]
#[builtin("PARSE_TIME(STRING, STRING) -> T", for T in [TIME])]
#[builtin("PARSE_DATETIME(STRING, STRING) -> T", for T in [DATETIME])]
#[builtin("PARSE_TIMESTAMP(STRING, STRING, [STRING]) -> T", for T in [TIMESTAMP])]
fn parse<T: Moment>(
    pattern: &Pattern,
    text: &str,
    zone: Zone<'_>,
    context: &Context,
) -> ValueResult<T> {
    if let Some(element) = pattern.elements.iter().find(|element| !T::HAS.include(element.needs)) {
        let (source, ty) = (&element.source, T::TYPE);
        return Err(ValueError::new(format!(
            "Invalid format: {source} is not allowed for the {ty} type."
        )));
    }
    let fields = Fields::scan(pattern, text)?;
    let value = match fields.epoch_seconds {
        Some(seconds) => seconds.checked_mul(MICROS_PER_SECOND).and_then(T::from_micros),
        None => {
            let zone = fields.zone.as_ref().unwrap_or(zone_of(zone, context));
            fields.local().and_then(|local| T::from_local(local, zone))
        }
    };
    value.ok_or_else(|| {
        let text = string_literal(text);
        ValueError::new(format!("Out-of-range datetime field in parsing function: {text}"))
    })
}

/// A day's place in its year.
#[derive(Clone, Copy)]
enum Position {
    Day(i32),
    /// A week's number, and the weekday on which it starts.
    Week(i32, u32),
}

/// What the text has said so far. A later element overrides an earlier one.
#[derive(Default)]
struct Fields {
    year: Option<i32>,
    century: Option<i32>,
    year_in_century: Option<i32>,
    position: Option<Position>,
    month: Option<i32>,
    day: Option<i32>,
    weekday: Option<u32>,
    iso_year: Option<i32>,
    iso_position: Option<Position>,
    hour: i32,
    is_twelve_hour: bool,
    is_afternoon: bool,
    minute: i32,
    second: i32,
    micros: i64,
    epoch_seconds: Option<i64>,
    zone: Option<TimeZone>,
}

impl Fields {
    fn scan(pattern: &Pattern, text: &str) -> ValueResult<Fields> {
        let failed =
            || ValueError::new(format!("Failed to parse input string {}", string_literal(text)));
        let mut fields = Fields::default();
        let mut scanner = Scanner::new(text.trim_start());
        for (index, element) in pattern.elements.iter().enumerate() {
            if let Token::Letter { letter: b'Z', .. } = element.token {
                let name = scanner.take_while(usize::MAX, |byte| !byte.is_ascii_whitespace());
                fields.zone = Some(TimeZone::parse(name)?);
                continue;
            }
            let is_delimited = pattern.elements.get(index + 1).is_none_or(|next| {
                matches!(next.token, Token::Character(_)) && !next.source.starts_with('%')
            });
            if fields.scan_token(element.token, is_delimited, &mut scanner).is_none() {
                return Err(match (element.token, scanner.rest().chars().next()) {
                    (Token::Character(expected), Some(found)) => ValueError::new(format!(
                        "Mismatch between format character '{expected}' and string character '{found}'"
                    )),
                    _ => failed(),
                });
            }
        }
        if scanner.rest().trim_start().is_empty() { Ok(fields) } else { Err(failed()) }
    }

    fn scan_token(
        &mut self,
        token: Token,
        is_delimited: bool,
        scanner: &mut Scanner<'_>,
    ) -> Option<()> {
        match token {
            Token::Character(space) if space.is_whitespace() => _ = skip_space(scanner),
            Token::Character(character) => scan_text(scanner, character.encode_utf8(&mut [0; 4]))?,
            Token::Letter { letter: b'Y', .. } => {
                self.set_year(number(scanner, if is_delimited { 5 } else { 4 }, 0..=10_000)?);
            }
            Token::Letter { letter: b'C', .. } => {
                self.century = Some(number(scanner, if is_delimited { 3 } else { 2 }, 0..=100)?);
            }
            Token::Letter { letter, .. } => self.scan_letter(letter, scanner)?,
            Token::FourDigitYear => self.set_year(scanner.number(4, 4)? as i32),
            Token::OffsetWithColon => self.zone = Some(scan_offset(scanner, true)?),
            Token::Seconds(Some(7..)) | Token::Fraction(Some(7..)) => return None,
            Token::Seconds(digits) => {
                self.second = number(scanner, 2, 0..=60)?;
                if digits != Some(0) && scanner.eat(b'.') {
                    self.micros = scanner.micros(digits.unwrap_or(usize::MAX))?;
                }
            }
            Token::Fraction(digits) => {
                self.micros = scanner.micros(digits.unwrap_or(usize::MAX))?
            }
            Token::Unknown => return None,
        }
        Some(())
    }

    fn scan_letter(&mut self, letter: u8, scanner: &mut Scanner<'_>) -> Option<()> {
        let width = if b"ekl".contains(&letter) && scanner.eat(b' ') { 1 } else { 2 };
        match letter {
            b'y' => self.year_in_century = Some(number(scanner, 2, 0..=99)?),
            b'G' => self.iso_year = Some(number(scanner, 5, 0..=10_000)?),
            b'g' => self.iso_year = Some(pivoted(number(scanner, 2, 0..=99)?)),
            b'V' => self.iso_position = Some(Position::Week(number(scanner, 2, 1..=53)?, MONDAY)),
            b'J' => self.iso_position = Some(Position::Day(number(scanner, 3, 1..=371)?)),
            b'j' => self.set_position(Position::Day(number(scanner, 3, 1..=366)?)),
            b'U' => self.set_position(Position::Week(number(scanner, 2, 0..=53)?, SUNDAY)),
            b'W' => self.set_position(Position::Week(number(scanner, 2, 0..=53)?, MONDAY)),
            b'Q' => (self.month, self.day) = (Some(number(scanner, 1, 1..=4)? * 3 - 2), Some(1)),
            b'm' => self.month = Some(number(scanner, 2, 1..=12)?),
            b'B' | b'b' | b'h' => self.month = Some(scan_any_name(scanner, &MONTHS)? as i32 + 1),
            b'd' | b'e' => self.day = Some(number(scanner, width, 1..=31)?),
            b'A' | b'a' => self.weekday = Some(scan_any_name(scanner, &WEEKDAYS)?),
            b'u' => self.weekday = Some(number(scanner, 1, 1..=7)? as u32 % 7),
            b'w' => self.weekday = Some(number(scanner, 1, 0..=6)? as u32),
            b'H' | b'k' => {
                (self.hour, self.is_twelve_hour) = (number(scanner, width, 0..=23)?, false)
            }
            b'I' | b'l' => {
                (self.hour, self.is_twelve_hour) = (number(scanner, width, 1..=12)? % 12, true)
            }
            b'p' => self.is_afternoon = scan_any_name(scanner, &["AM", "PM"])? == 1,
            b'M' => self.minute = number(scanner, 2, 0..=59)?,
            b'S' => self.second = number(scanner, 2, 0..=60)?,
            b's' => self.epoch_seconds = Some(scanner.sign().unwrap_or(1) * scanner.number(1, 19)?),
            b'z' => self.zone = Some(scan_offset(scanner, false)?),
            _ => return None,
        }
        Some(())
    }

    fn set_year(&mut self, year: i32) {
        (self.year, self.century, self.year_in_century) = (Some(year), None, None);
    }

    fn set_position(&mut self, position: Position) {
        // A week says less than a day of the year, and does not override one.
        if !matches!((self.position, position), (Some(Position::Day(_)), Position::Week(..))) {
            (self.position, self.month, self.day) = (Some(position), None, None);
        }
    }

    /// `None` if the fields name no day.
    fn local(&self) -> Option<DateTime> {
        let hour = self.hour + if self.is_twelve_hour && self.is_afternoon { 12 } else { 0 };
        // A leap second is the start of the next minute.
        let seconds =
            (i64::from(self.second) * MICROS_PER_SECOND + self.micros).min(MICROS_PER_MINUTE);
        let clock = i64::from(hour) * MICROS_PER_HOUR + i64::from(self.minute) * MICROS_PER_MINUTE;
        Some(DateTime(self.date()?.midnight().0 + clock + seconds))
    }

    fn date(&self) -> Option<Date> {
        let year = match (self.century, self.year_in_century) {
            (Some(century), rest) => Some(century * 100 + rest.or(self.year).unwrap_or(0) % 100),
            (None, rest) => rest.map(pivoted).or(self.year),
        };
        let is_iso_only = year.or(self.month).or(self.day).is_none() && self.position.is_none();
        if let Some(year) = self.iso_year.filter(|_| is_iso_only) {
            let days = iso_year_start(year).0..iso_year_start(year + 1).0;
            let day = days.start
                + self.iso_position.map_or(0, |position| self.days_after_first(position));
            return days.contains(&day).then_some(Date(day));
        }
        let year = year.unwrap_or(1970);
        let is_overridden = self.month.is_some() && self.day.is_some();
        let (year, month, day) = match self.position.filter(|_| !is_overridden) {
            Some(position) => self.day_at(year, position)?.ymd(),
            None => (year, 1, 1),
        };
        let (month, day) =
            (self.month.map_or(month, |m| m as u32), self.day.map_or(day, |d| d as u32));
        (day <= Date::days_in_month(year, month)).then(|| Date::from_parts(year, month, day))
    }

    /// A week may reach into the year before or after, but must have a day in this one.
    fn day_at(&self, year: i32, position: Position) -> Option<Date> {
        let days = Date::from_parts(year, 1, 1).0..Date::from_parts(year + 1, 1, 1).0;
        let (first, span) = match position {
            Position::Day(_) => (days.start, 0),
            Position::Week(_, start) => (week_start(Date(days.start + 6), start).0, 6),
        };
        let day = Date(first + self.days_after_first(position));
        let earliest = match position {
            Position::Day(_) => day.0,
            Position::Week(_, start) => week_start(day, start).0,
        };
        (earliest < days.end && earliest + span >= days.start).then_some(day)
    }

    /// Counts from day 1, or from the start of week 1.
    fn days_after_first(&self, position: Position) -> i32 {
        match position {
            Position::Day(day) => day - 1,
            Position::Week(week, start) => {
                (week - 1) * 7 + self.weekday.map_or(0, |weekday| (weekday + 7 - start) % 7) as i32
            }
        }
    }
}

fn number(scanner: &mut Scanner<'_>, width: usize, range: RangeInclusive<i32>) -> Option<i32> {
    Some(scanner.number(1, width)? as i32).filter(|value| range.contains(value))
}

/// The year that two digits stand for.
fn pivoted(year: i32) -> i32 {
    year + if year < 69 { 2000 } else { 1900 }
}

/// Takes a name in full or abbreviated.
fn scan_any_name(scanner: &mut Scanner<'_>, names: &[&str]) -> Option<u32> {
    scan_name(scanner, names, |name| name).or_else(|| scan_name(scanner, names, abbreviated))
}

/// A sign, hours and perhaps minutes, each of two digits. RFC 3339 also allows a colon between
/// them, and `Z`.
fn scan_offset(scanner: &mut Scanner<'_>, is_rfc_3339: bool) -> Option<TimeZone> {
    if is_rfc_3339 && scanner.eat_word("Z") {
        return Some(TimeZone::UTC);
    }
    let pair = |scanner: &mut Scanner<'_>, most| scanner.number(2, 2).filter(|pair| *pair <= most);
    let (sign, hours) = (scanner.sign()?, pair(scanner, 14)?);
    let mut ahead = *scanner;
    if is_rfc_3339 {
        ahead.eat(b':');
    }
    let minutes = pair(&mut ahead, 59).inspect(|_| *scanner = ahead).unwrap_or(0);
    Some(TimeZone::fixed((sign * (hours * 60 + minutes) * 60) as i32))
}
