//! INTERVAL as text: `Y-M D H:M:S.F`, any run of those fields, and ISO 8601 durations.

use std::fmt;

use crate::civil_text::write_fraction;
use crate::{
    Interval, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Scanner, Time, ValueResult,
};

/// The fields of an interval's text, in their order there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

use IntervalField::{Day, Hour, Minute, Month, Second, Year};

/// Months, days and microseconds, before their range is checked.
type Totals = [i128; 3];

impl IntervalField {
    fn add(self, totals: &mut Totals, count: i64) {
        let (index, size) = match self {
            Year => (0, 12),
            Month => (0, 1),
            Day => (1, 1),
            Hour => (2, MICROS_PER_HOUR),
            Minute => (2, MICROS_PER_MINUTE),
            Second => (2, MICROS_PER_SECOND),
        };
        totals[index] = totals[index].saturating_add(i128::from(count) * i128::from(size));
    }
}

impl Interval {
    /// Reads an ISO 8601 duration, or a run of fields that its separators identify.
    pub fn parse(text: &str) -> ValueResult<Interval> {
        if let Some(duration) = text.strip_prefix('P') {
            return checked(text, scan_duration(Scanner::new(duration)));
        }
        let has_year = text.as_bytes().windows(2).any(|w| w[0].is_ascii_digit() && w[1] == b'-');
        let (first, last) = match (has_year, text.matches(' ').count(), text.matches(':').count()) {
            (true, 0, 0) => (Year, Month),
            (true, 1, 0) => (Year, Day),
            (false, 0, 2) => (Hour, Second),
            (false, 1, colons @ 1..=2) => (Day, [Minute, Second][colons - 1]),
            (_, 2, colons @ 0..=2) => {
                (if has_year { Year } else { Month }, [Hour, Minute, Second][colons])
            }
            _ => return Err(Interval::invalid(text)),
        };
        Interval::parse_fields(text, first, last)
    }

    /// Reads the text of `INTERVAL 'text' first TO last`.
    pub fn parse_fields(
        text: &str,
        first: IntervalField,
        last: IntervalField,
    ) -> ValueResult<Interval> {
        checked(text, scan_fields(Scanner::new(text), first, last))
    }
}

fn checked(text: &str, totals: Option<Totals>) -> ValueResult<Interval> {
    let [months, days, micros] = totals.ok_or_else(|| Interval::invalid(text))?;
    Interval::new(months, days, micros)
}

fn scan_fields(
    mut scanner: Scanner<'_>,
    first: IntervalField,
    last: IntervalField,
) -> Option<Totals> {
    let mut totals = Totals::default();
    let mut sign = 1;
    for field in [Year, Month, Day, Hour, Minute, Second] {
        if field < first || field > last {
            continue;
        }
        let separator = match field {
            Month => b'-',
            Minute | Second => b':',
            _ => b' ',
        };
        if field != first {
            scanner.expect(separator)?;
        }
        // A sign covers all the fields up to the next space.
        if field == first || separator == b' ' {
            sign = scanner.sign().unwrap_or(1);
        }
        let lacks_whole = field == first && scanner.rest().starts_with('.');
        field.add(&mut totals, sign * if lacks_whole { 0 } else { scanner.number(1, usize::MAX)? });
    }
    if last == Second && scanner.eat(b'.') {
        totals[2] += i128::from(sign * scanner.micros(6)?);
    }
    scanner.is_done().then_some(totals)
}

/// What follows the `P` of a duration.
fn scan_duration(mut scanner: Scanner<'_>) -> Option<Totals> {
    let mut totals = Totals::default();
    let mut in_time = false;
    loop {
        if !in_time && scanner.eat(b'T') {
            in_time = true;
        } else {
            let sign = if scanner.eat(b'-') { -1 } else { 1 };
            let count = sign * scanner.number(1, usize::MAX)?;
            let has_fraction = scanner.eat(b'.') || scanner.eat(b',');
            if has_fraction {
                totals[2] += i128::from(sign * scanner.micros(6)?);
            }
            match (scanner.take_while(1, |_| true), in_time, has_fraction) {
                ("Y", false, false) => Year.add(&mut totals, count),
                ("M", false, false) => Month.add(&mut totals, count),
                ("W", false, false) => Day.add(&mut totals, count.checked_mul(7)?),
                ("D", false, false) => Day.add(&mut totals, count),
                ("H", true, false) => Hour.add(&mut totals, count),
                ("M", true, false) => Minute.add(&mut totals, count),
                ("S", true, _) => Second.add(&mut totals, count),
                _ => return None,
            }
        }
        if scanner.is_done() {
            return Some(totals);
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |is_negative| if is_negative { "-" } else { "" };
        let (months, clock) = (self.months.unsigned_abs(), Time(self.micros.wrapping_abs()));
        let seconds = clock.0 / MICROS_PER_SECOND;
        write!(f, "{}{}-{} {} ", sign(self.months < 0), months / 12, months % 12, self.days)?;
        write!(
            f,
            "{}{}:{}:{}",
            sign(self.micros < 0),
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )?;
        write_fraction(f, clock.microsecond())
    }
}

impl Interval {
    /// The ISO 8601 duration, as `P1Y2M3DT4H5M6.789S`, which is the interval's form in JSON.
    pub fn to_iso8601(self) -> String {
        let part =
            |count: i64, unit| if count == 0 { String::new() } else { format!("{count}{unit}") };
        let (months, micros) = (i64::from(self.months), self.micros);
        let date = part(months / 12, 'Y') + &part(months % 12, 'M') + &part(self.days.into(), 'D');
        if micros == 0 {
            return format!("P{}", if date.is_empty() { "0Y" } else { &date });
        }
        let clock =
            part(micros / MICROS_PER_HOUR, 'H') + &part(micros / MICROS_PER_MINUTE % 60, 'M');
        match micros % MICROS_PER_MINUTE {
            0 => format!("P{date}T{clock}"),
            rest => format!("P{date}T{clock}{}S", crate::Numeric(i128::from(rest) * 1000)),
        }
    }
}
