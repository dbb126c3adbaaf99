//! The calendar and the clock, on plain integers, for years 1 to 9999.
//!
//! Invariant: no accessor panics on an out-of-range value, since one may lie under a NULL.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Date, DateTime, Time, TimeZone, Timestamp, ValueError, ValueResult};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// The calendar repeats every 400 years.
const DAYS_PER_ERA: u32 = 146_097;
/// Days to 1970 from 1 March of the year -400. Years that start in March end with the leap day.
const EPOCH_DAY: u32 = 719_468 + DAYS_PER_ERA;

impl Date {
    pub const MIN: Date = Date(-719_162);
    pub const MAX: Date = Date(2_932_896);

    /// `None` outside the type's range.
    #[inline]
    pub fn new(days: i64) -> Option<Date> {
        (i64::from(Self::MIN.0)..=i64::from(Self::MAX.0))
            .contains(&days)
            .then_some(Date(days as i32))
    }

    /// `None` unless it is a day of the years 1 to 9999.
    #[inline]
    pub fn from_ymd(year: i64, month: i64, day: i64) -> Option<Date> {
        let exists = (1..=9999).contains(&year)
            && (1..=12).contains(&month)
            && (1..=i64::from(Date::days_in_month(year as i32, month as u32))).contains(&day);
        exists.then(|| Date::from_parts(year as i32, month as u32, day as u32))
    }

    /// Unchecked, and right for some centuries on either side of the type's range.
    #[inline]
    pub fn from_parts(year: i32, month: u32, day: u32) -> Date {
        let (year, month) =
            if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
        let leap_days = year / 4 - year / 100 + year / 400;
        Date(year * 365 + leap_days + ((153 * month + 2) / 5 + day) as i32 - 1 - EPOCH_DAY as i32)
    }

    /// Year, month and day, by Neri and Schneider's method, which has no branch.
    #[inline(always)]
    pub fn ymd(self) -> (i32, u32, u32) {
        let quarter_days = (self.0 as u32).wrapping_add(EPOCH_DAY) << 2 | 3;
        let (century, in_century) =
            (quarter_days / DAYS_PER_ERA, (quarter_days % DAYS_PER_ERA) | 3);
        let (year, day_of_year) = (century * 100 + in_century / 1461, in_century % 1461 / 4);
        let month_and_day = 2141 * day_of_year + 197_913;
        let wraps = u32::from(day_of_year >= 306);
        let (month, day) =
            ((month_and_day >> 16) - 12 * wraps, (month_and_day & 0xffff) / 2141 + 1);
        ((year + wraps) as i32 - 400, month, day)
    }

    #[inline(always)]
    pub fn year(self) -> i32 {
        self.ymd().0
    }

    /// 0 is Sunday.
    #[inline]
    pub fn weekday(self) -> u32 {
        (self.0 as u32).wrapping_add(EPOCH_DAY + 3) % 7
    }

    #[inline]
    pub fn days_in_month(year: i32, month: u32) -> u32 {
        match month {
            2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    #[inline]
    pub fn at_time(self, time: Time) -> DateTime {
        DateTime(i64::from(self.0).wrapping_mul(MICROS_PER_DAY).wrapping_add(time.0))
    }

    #[inline]
    pub fn midnight(self) -> DateTime {
        self.at_time(Time(0))
    }
}

impl Time {
    pub const MIN: Time = Time(0);
    pub const MAX: Time = Time(MICROS_PER_DAY - 1);

    /// `None` unless the clock shows such a time.
    pub fn from_hms(hour: i64, minute: i64, second: i64) -> Option<Time> {
        let exists =
            (0..24).contains(&hour) && (0..60).contains(&minute) && (0..60).contains(&second);
        exists.then(|| Time(((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND))
    }

    /// Hour, minute and second.
    #[inline]
    pub fn hms(self) -> (u32, u32, u32) {
        let seconds = (self.0 / MICROS_PER_SECOND) as u32;
        (seconds / 3600, seconds / 60 % 60, seconds % 60)
    }

    /// The microseconds within the second.
    #[inline]
    pub fn microsecond(self) -> u32 {
        (self.0 % MICROS_PER_SECOND) as u32
    }
}

impl DateTime {
    pub const MIN: DateTime = DateTime(Date::MIN.0 as i64 * MICROS_PER_DAY);
    pub const MAX: DateTime = DateTime(Date::MAX.0 as i64 * MICROS_PER_DAY + Time::MAX.0);

    /// `None` outside the type's range.
    #[inline]
    pub fn new(micros: i64) -> Option<DateTime> {
        (Self::MIN.0..=Self::MAX.0).contains(&micros).then_some(DateTime(micros))
    }

    #[inline]
    pub fn date(self) -> Date {
        // Counting from long ago makes the division unsigned, which takes fewer steps.
        const DAYS_AGO: i64 = 100_000_000;
        let since = self.0.wrapping_add(DAYS_AGO * MICROS_PER_DAY) as u64;
        Date(((since / MICROS_PER_DAY as u64) as i64 - DAYS_AGO) as i32)
    }

    #[inline]
    pub fn time(self) -> Time {
        Time(self.0.rem_euclid(MICROS_PER_DAY))
    }

    /// The moment at which the zone's clocks show this.
    #[inline]
    pub fn to_timestamp(self, zone: &TimeZone) -> ValueResult<Timestamp> {
        Timestamp::new(zone.instant(self).0).ok_or_else(|| {
            ValueError::new(format!(
                "Cannot convert Datetime {self} at timezone {zone} to a Timestamp"
            ))
        })
    }
}

impl Timestamp {
    pub const MIN: Timestamp = Timestamp(DateTime::MIN.0);
    pub const MAX: Timestamp = Timestamp(DateTime::MAX.0);

    /// `None` outside the type's range.
    #[inline]
    pub fn new(micros: i64) -> Option<Timestamp> {
        DateTime::new(micros).map(|_| Timestamp(micros))
    }

    pub fn now() -> Timestamp {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Timestamp(elapsed.as_micros() as i64)
    }

    /// What the zone's clocks show at this moment.
    #[inline]
    pub fn to_datetime(self, zone: &TimeZone) -> ValueResult<DateTime> {
        DateTime::new(zone.local(self).0).ok_or_else(|| {
            let moment = self.display(&TimeZone::UTC);
            ValueError::new(format!("Timestamp {moment} is out of range in time zone {zone}"))
        })
    }
}
