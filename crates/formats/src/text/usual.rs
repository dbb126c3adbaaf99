//! Short cuts for the spellings that most files use. `None` leaves a text to the full parsers.

use collet_types::{Date, DateTime, Time, TimeZone, Timestamp};

/// `2020-01-31`, in a year that is in range in every time zone.
#[inline]
pub fn date(text: &[u8]) -> Option<Date> {
    let &[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let year = (pair(c1, c2)? * 100 + pair(y1, y2)?) as i32;
    let (month, day) = (pair(m1, m2)?, pair(d1, d2)?);
    let exists = (2..9999).contains(&year)
        && (1..=12).contains(&month)
        && (1..=Date::days_in_month(year, month)).contains(&day);
    exists.then(|| Date::from_parts(year, month, day))
}

/// `2020-01-31` or `2020-01-31 12:30:00`, which may also have a `T` and a `Z`.
#[inline]
pub fn timestamp(text: &[u8], zone: &TimeZone) -> Option<Timestamp> {
    let (day, clock) = text.split_at_checked(10)?;
    let midnight = date(day)?.midnight();
    match *clock {
        [] => Some(zone.instant(midnight)),
        [b' ' | b'T', h1, h2, b':', m1, m2, b':', s1 @ ..=b'5', s2, ref suffix @ ..] => {
            let (hour, minute, second) = (pair(h1, h2)?, pair(m1, m2)?, pair(s1, s2)?);
            let micros = midnight.0 + Time::from_hms(hour.into(), minute.into(), second.into())?.0;
            match suffix {
                [] => Some(zone.instant(DateTime(micros))),
                [b'Z'] => Some(Timestamp(micros)),
                _ => None,
            }
        }
        _ => None,
    }
}

#[inline]
pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" => Some(true),
        "false" => Some(false),
        _ => None,
    }
}

/// As [`str::trim`], which decodes characters even where there is nothing to trim.
#[inline]
pub fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens * 10 + ones))
}
