//! The canonical texts of DATE, TIME, DATETIME and TIMESTAMP, as literals and CAST use them.

use std::fmt;

use crate::zone::write_offset;
use crate::{
    Date, DateTime, MICROS_PER_DAY, MICROS_PER_SECOND, Scanner, Time, TimeZone, Timestamp,
    ValueError, ValueResult,
};

/// A zone can bring a day of the year 0 or 10000 into TIMESTAMP's range, so the range is unchecked.
fn scan_date(scanner: &mut Scanner<'_>) -> Option<Date> {
    let year = if scanner.eat_word("10000") { 10_000 } else { scanner.number(4, 4)? as i32 };
    let mut part = || scanner.expect(b'-').and_then(|()| scanner.number(1, 2));
    let (month, day) = (part()? as u32, part()? as u32);
    let exists = (1..=12).contains(&month) && (1..=Date::days_in_month(year, month)).contains(&day);
    exists.then(|| Date::from_parts(year, month, day))
}

/// Microseconds since midnight. A leap second is the start of the next minute, and only in a
/// TIMESTAMP does it keep its fraction.
fn scan_clock(scanner: &mut Scanner<'_>, is_timestamp: bool) -> Option<i64> {
    let hour = scanner.number(1, 2)?;
    let mut part = || scanner.expect(b':').and_then(|()| scanner.number(1, 2));
    let (minute, second) = (part()?, part()?);
    let fraction = if scanner.eat(b'.') { scanner.micros(6)? } else { 0 };
    let in_minute =
        second * MICROS_PER_SECOND + if second < 60 || is_timestamp { fraction } else { 0 };
    Time::from_hms(hour, minute, 0).filter(|_| second <= 60).map(|start| start.0 + in_minute)
}

fn scan_datetime(scanner: &mut Scanner<'_>, is_timestamp: bool) -> Option<DateTime> {
    let date = scan_date(scanner)?;
    let clock = match scanner.rest().as_bytes() {
        [separator @ (b' ' | b'T' | b't'), b'0'..=b'9', ..] => {
            scanner.eat(*separator);
            scan_clock(scanner, is_timestamp)?
        }
        _ => 0,
    };
    Some(DateTime(date.midnight().0 + clock))
}

fn scan_all<T>(text: &str, scan: fn(&mut Scanner<'_>) -> Option<T>) -> Option<T> {
    let mut scanner = Scanner::new(text);
    scan(&mut scanner).filter(|_| scanner.is_done())
}

impl Date {
    pub fn parse(text: &str) -> ValueResult<Date> {
        let date = scan_all(text, scan_date)
            .ok_or_else(|| ValueError::new(format!("Invalid date: '{text}'")))?;
        Date::new(date.0.into())
            .ok_or_else(|| ValueError::new(format!("Date value out of range: '{text}'")))
    }
}

impl Time {
    pub fn parse(text: &str) -> ValueResult<Time> {
        let time =
            scan_all(text, |s| scan_clock(s, false)).map(|micros| Time(micros % MICROS_PER_DAY));
        time.ok_or_else(|| ValueError::new(format!("Invalid time string \"{text}\"")))
    }
}

impl DateTime {
    pub fn parse(text: &str) -> ValueResult<DateTime> {
        let datetime =
            scan_all(text, |s| scan_datetime(s, false)).and_then(|read| DateTime::new(read.0));
        datetime.ok_or_else(|| ValueError::new(format!("Invalid datetime string \"{text}\"")))
    }
}

impl Timestamp {
    /// `zone` applies unless the text names its own.
    pub fn parse(text: &str, zone: &TimeZone) -> ValueResult<Timestamp> {
        Self::parse_zoned(text, zone).map(|(timestamp, _)| timestamp)
    }

    /// As [`Timestamp::parse`], and also tells whether the text named a zone.
    pub fn parse_zoned(text: &str, zone: &TimeZone) -> ValueResult<(Timestamp, bool)> {
        let invalid = || ValueError::new(format!("Invalid timestamp: '{text}'"));
        let mut scanner = Scanner::new(text);
        let local = scan_datetime(&mut scanner, true).ok_or_else(invalid)?;
        let suffix = scanner.rest();
        let instant = match suffix.as_bytes() {
            [] => zone.instant(local),
            // A zone may follow only a time.
            _ if !text[..text.len() - suffix.len()].contains(':') => return Err(invalid()),
            [b'Z' | b'z'] => Timestamp(local.0),
            [b'+' | b'-', ..] => TimeZone::parse(suffix).map_err(|_| invalid())?.instant(local),
            [b' ', b'A'..=b'Z' | b'a'..=b'z', ..] => TimeZone::parse(&suffix[1..])?.instant(local),
            _ => return Err(invalid()),
        };
        let timestamp = Timestamp::new(instant.0).ok_or_else(|| {
            ValueError::new(format!("Timestamp is out of supported range: '{text}'"))
        })?;
        Ok((timestamp, !suffix.is_empty()))
    }

    /// The zone's clock reading and offset, as `2020-01-01 08:00:00+08`.
    pub fn display(self, zone: &TimeZone) -> impl fmt::Display + use<> {
        let offset = zone.printed_offset(self);
        let local = TimeZone::fixed(offset).local(self);
        fmt::from_fn(move |f| write!(f, "{local}").and_then(|()| write_offset(f, offset)))
    }
}

/// Writes two-digit numbers with a separator, much faster than `write!` pads them.
fn write_pairs(f: &mut fmt::Formatter<'_>, numbers: [u32; 3], separator: u8) -> fmt::Result {
    let mut text = [separator; 8];
    for (pair, number) in text.chunks_mut(3).zip(numbers) {
        pair[..2].copy_from_slice(&[b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]);
    }
    f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
}

/// Writes a second's fraction with no digits, three or six.
pub(crate) fn write_fraction(f: &mut fmt::Formatter<'_>, micros: u32) -> fmt::Result {
    match micros {
        0 => Ok(()),
        _ if micros.is_multiple_of(1000) => write!(f, ".{:03}", micros / 1000),
        _ => write!(f, ".{micros:06}"),
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, month, day) = self.ymd();
        f.write_str(if year < 1000 { "0" } else { "" })?;
        f.write_str(itoa::Buffer::new().format(year / 100))?;
        write_pairs(f, [year as u32, month, day], b'-')
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_pairs(f, self.hms().into(), b':')?;
        write_fraction(f, self.microsecond())
    }
}

impl fmt::Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.date(), self.time())
    }
}
