//! Time zones: their names, and the offset from UTC at a moment or at a clock reading.

use std::fmt;

use jiff::tz::{self, AmbiguousOffset};

use crate::scanner::Scanner;
use crate::{DateTime, MICROS_PER_SECOND, Timestamp, ValueError, ValueResult};

#[derive(Clone, Debug, PartialEq)]
pub struct TimeZone(Rules);

#[derive(Clone, Debug, PartialEq)]
enum Rules {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(tz::TimeZone),
}

impl TimeZone {
    pub const UTC: TimeZone = TimeZone(Rules::Fixed(0));

    /// The zone that is always this many seconds east of UTC.
    #[inline]
    pub fn fixed(seconds: i32) -> TimeZone {
        TimeZone(Rules::Fixed(seconds))
    }

    /// Reads a name from the tz database, or `[UTC]{+|-}H[H][[:]M[M]]`.
    pub fn parse(text: &str) -> ValueResult<TimeZone> {
        match text {
            "" => return Err(ValueError::new("Invalid empty time zone")),
            "UTC" | "Etc/UTC" => return Ok(TimeZone::UTC),
            _ => {}
        }
        if let Some(seconds) = parse_offset(text.strip_prefix("UTC").unwrap_or(text)) {
            return Ok(TimeZone::fixed(seconds));
        }
        // jiff ignores letter case, and SQL does not.
        let zone = tz::db().get(text).unwrap_or(tz::TimeZone::unknown());
        let hint = match zone.iana_name() {
            Some(name) if name == text => return Ok(TimeZone(Rules::Named(zone))),
            Some(name) => format!("; Did you mean {name}?"),
            None => String::new(),
        };
        Err(ValueError::new(format!("Invalid time zone: {text}{hint}")))
    }

    /// Seconds east of UTC at a moment.
    #[inline]
    pub fn offset(&self, at: Timestamp) -> i32 {
        match &self.0 {
            Rules::Fixed(seconds) => *seconds,
            Rules::Named(zone) => zone.to_offset(clamped(at.0)).seconds(),
        }
    }

    /// The offset, if it is the same at each of these moments.
    pub fn steady_offset(&self, micros: &[i64]) -> Option<i32> {
        let zone = match &self.0 {
            Rules::Fixed(seconds) => return Some(*seconds),
            Rules::Named(zone) => zone,
        };
        let widen = |(first, last): (i64, i64), at: &i64| (first.min(*at), last.max(*at));
        let (first, last) = micros.iter().fold((i64::MAX, i64::MIN), widen);
        let (first, last) = (Timestamp::new(first)?, Timestamp::new(last)?);
        let change = zone.following(clamped(first.0)).next();
        change.is_none_or(|change| change.timestamp() > clamped(last.0)).then(|| self.offset(first))
    }

    /// The offset without its seconds, which no text form shows. Only old local times have any.
    #[inline]
    pub fn printed_offset(&self, at: Timestamp) -> i32 {
        self.offset(at) / 60 * 60
    }

    /// The clock reading at a moment. It may lie a day outside DATETIME's range.
    #[inline]
    pub fn local(&self, at: Timestamp) -> DateTime {
        DateTime(at.0.wrapping_add(i64::from(self.offset(at)) * MICROS_PER_SECOND))
    }

    /// The moment of a clock reading, which may lie a day outside TIMESTAMP's range. A reading that
    /// the clocks skipped or showed twice takes the offset from before their change.
    #[inline]
    pub fn instant(&self, local: DateTime) -> Timestamp {
        let seconds = match &self.0 {
            Rules::Fixed(seconds) => *seconds,
            Rules::Named(zone) => offset_of_reading(zone, local),
        };
        Timestamp(local.0.wrapping_sub(i64::from(seconds) * MICROS_PER_SECOND))
    }
}

fn offset_of_reading(zone: &tz::TimeZone, local: DateTime) -> i32 {
    match zone.to_ambiguous_timestamp(tz::Offset::UTC.to_datetime(clamped(local.0))).offset() {
        AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. } => offset.seconds(),
    }
}

/// jiff's range ends a day before ours, and no zone changes its offset on that day.
fn clamped(micros: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(micros.div_euclid(MICROS_PER_SECOND))
        .unwrap_or(jiff::Timestamp::MAX)
}

fn parse_offset(text: &str) -> Option<i32> {
    let mut scanner = Scanner::new(text);
    let sign = scanner.sign()?;
    let hours = scanner.number(1, 2)?;
    let minutes = if scanner.is_done() {
        0
    } else {
        scanner.eat(b':');
        scanner.number(1, 2)?
    };
    let total = hours * 60 + minutes;
    (scanner.is_done() && minutes < 60 && total <= 14 * 60).then_some((sign * total * 60) as i32)
}

/// Writes an offset in seconds as `+HH` or `+HH:MM`.
pub(crate) fn write_offset(f: &mut fmt::Formatter<'_>, seconds: i32) -> fmt::Result {
    let minutes = seconds.unsigned_abs() / 60;
    write!(f, "{}{:02}", if seconds < 0 { '-' } else { '+' }, minutes / 60)?;
    if minutes.is_multiple_of(60) { Ok(()) } else { write!(f, ":{:02}", minutes % 60) }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Rules::Fixed(0) => f.write_str("UTC"),
            Rules::Fixed(seconds) => write_offset(f, *seconds),
            Rules::Named(zone) => f.write_str(zone.iana_name().unwrap_or_default()),
        }
    }
}
