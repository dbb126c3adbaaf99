//! Date parts such as `DAY` and `WEEK(MONDAY)`, and the periods of the calendar that they name.

use std::fmt;

use arrow::array::AsArray;
use collet_functions::{Call, Prepare, Shape};
use collet_types::{
    Date, DateTime, Error, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
    Result, Type, Value, ValueError, ValueResult,
};

use crate::names::WEEKDAYS;

pub const SUNDAY: u32 = 0;
pub const MONDAY: u32 = 1;

/// In order of length, but for the last two, which only `EXTRACT` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    /// With the weekday on which it starts.
    Week(u32),
    IsoWeek,
    Month,
    Quarter,
    Year,
    IsoYear,
    DayOfWeek,
    DayOfYear,
}

const NAMES: [(&str, Part); 14] = [
    ("MICROSECOND", Part::Microsecond),
    ("MILLISECOND", Part::Millisecond),
    ("SECOND", Part::Second),
    ("MINUTE", Part::Minute),
    ("HOUR", Part::Hour),
    ("DAY", Part::Day),
    ("WEEK", Part::Week(SUNDAY)),
    ("ISOWEEK", Part::IsoWeek),
    ("MONTH", Part::Month),
    ("QUARTER", Part::Quarter),
    ("YEAR", Part::Year),
    ("ISOYEAR", Part::IsoYear),
    ("DAYOFWEEK", Part::DayOfWeek),
    ("DAYOFYEAR", Part::DayOfYear),
];

impl Prepare for Part {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Part> {
        let named = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let week = || {
            let (week, day) = name.strip_suffix(')')?.split_once('(')?;
            let start = WEEKDAYS.iter().position(|known| known.eq_ignore_ascii_case(day))?;
            week.eq_ignore_ascii_case("WEEK").then_some(Part::Week(start as u32))
        };
        named.map(|(_, part)| *part).or_else(week).ok_or_else(|| {
            ValueError::new(format!("A valid date part name is required but found {name}"))
        })
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (NAMES.iter().find(|(_, part)| part == self), self) {
            (Some((name, _)), _) => f.write_str(name),
            (None, Part::Week(start)) => {
                write!(f, "WEEK({})", WEEKDAYS[*start as usize].to_ascii_uppercase())
            }
            (None, _) => Err(fmt::Error),
        }
    }
}

impl Part {
    /// Argument `index` of a call, if it is one part for every row.
    pub fn constant(call: &Call<'_>, index: usize) -> Option<Part> {
        let name = call.args.get(index).filter(|arg| arg.is_constant())?.array();
        Part::prepare(name.as_string_view_opt()?.iter().next()??).ok()
    }

    /// Whether it is shorter than a day.
    #[inline(always)]
    pub fn is_of_clock(self) -> bool {
        use Part::*;
        matches!(self, Microsecond | Millisecond | Second | Minute | Hour)
    }

    /// The length of a part up to a week. That of a longer one is in [`Part::months`].
    #[inline]
    pub fn micros(self) -> i64 {
        match self {
            Part::Microsecond => 1,
            Part::Millisecond => 1000,
            Part::Second => MICROS_PER_SECOND,
            Part::Minute => MICROS_PER_MINUTE,
            Part::Hour => MICROS_PER_HOUR,
            Part::Week(_) | Part::IsoWeek => 7 * MICROS_PER_DAY,
            _ => MICROS_PER_DAY,
        }
    }

    #[inline]
    pub fn months(self) -> Option<u32> {
        match self {
            Part::Month => Some(1),
            Part::Quarter => Some(3),
            Part::Year => Some(12),
            _ => None,
        }
    }

    /// Whether it may follow `INTERVAL n`.
    pub fn is_duration(self) -> bool {
        self <= Part::Week(SUNDAY) || self.months().is_some()
    }

    /// Whether it divides time into periods.
    pub fn is_period(self) -> bool {
        self <= Part::IsoYear
    }

    /// Whether values of `ty` have this part.
    pub fn belongs_to(self, ty: &Type) -> bool {
        match ty {
            Type::Date => self >= Part::Day,
            Type::Time => self < Part::Day,
            _ => true,
        }
    }

    /// The first day of the period that holds `date`. It may lie outside DATE's range.
    #[inline(always)]
    pub fn first_day(self, date: Date) -> Date {
        match (self, self.months()) {
            (Part::Week(start), _) => week_start(date, start),
            (Part::IsoWeek, _) => week_start(date, MONDAY),
            (Part::IsoYear, _) => iso_year_start(iso_year(date)),
            (_, Some(months)) => {
                let (year, month, _) = date.ymd();
                Date::from_parts(year, month - (month - 1) % months, 1)
            }
            (_, None) => date,
        }
    }

    /// The start of the period that holds `local`.
    #[inline(always)]
    pub fn start(self, local: DateTime) -> DateTime {
        if self.is_of_clock() {
            DateTime(local.0 - local.0.rem_euclid(self.micros()))
        } else {
            self.first_day(local.date()).midnight()
        }
    }

    /// Numbers the periods consecutively.
    #[inline(always)]
    pub fn ordinal(self, local: DateTime) -> i64 {
        match (self, self.months()) {
            (Part::IsoYear, _) => iso_year(local.date()).into(),
            (Part::Week(_) | Part::IsoWeek, _) => {
                self.first_day(local.date()).0.div_euclid(7).into()
            }
            (_, Some(months)) => month_number(local.date()) / i64::from(months),
            (_, None) => local.0.div_euclid(self.micros()),
        }
    }
}

/// Evaluates `$body` in one copy for each listed part, in which `$part()` is a constant. Then the
/// other parts' arms fold away, and a division by the part's length becomes a multiplication.
macro_rules! for_each_part {
    ($part:ident in [$($listed:ident),*] => $body:expr) => {
        match $part {
            $(Part::$listed => {
                let $part = || Part::$listed;
                $body
            })*
            other => {
 let $part = move || other;
 $body
 }
        }
    };
}
pub(crate) use for_each_part;

/// Months since the start of the year 0.
#[inline]
pub fn month_number(date: Date) -> i64 {
    let (year, month, _) = date.ymd();
    i64::from(year) * 12 + i64::from(month) - 1
}

/// The last day up to `date` that is the weekday `start`.
#[inline]
pub fn week_start(date: Date, start: u32) -> Date {
    Date(date.0 - ((date.weekday() + 7 - start) % 7) as i32)
}

/// The year of the week's Thursday.
pub fn iso_year(date: Date) -> i32 {
    Date(week_start(date, MONDAY).0 + 3).year()
}

/// The first ISO week is the one that holds 4 January.
pub fn iso_year_start(year: i32) -> Date {
    week_start(Date::from_parts(year, 1, 4), MONDAY)
}

/// Vets the part that is argument `index` of a call. `refusal` words the error for a part's name.
pub fn check_part(
    shape: &Shape<'_>,
    index: usize,
    allowed: impl Fn(Part) -> bool,
    refusal: impl Fn(&str) -> String,
) -> Result<()> {
    let Some(Some(Value::String(name))) = shape.constants.get(index) else { return Ok(()) };
    match Part::prepare(name) {
        Ok(part) if allowed(part) => Ok(()),
        Err(error) if !["DATE", "TIME", "DATETIME", "NANOSECOND"].contains(&name.as_str()) => {
            Err(Error::invalid_query(error.to_string()))
        }
        _ => Err(Error::invalid_query(refusal(name))),
    }
}

/// As [`check_part`], for a part that the first argument's type must also have. A DATE that is
/// coerced to DATETIME gains no parts, except in `DATETIME_DIFF` and `TIMESTAMP_DIFF`.
pub fn check_part_of_first(
    shape: &Shape<'_>,
    index: usize,
    allowed: impl Fn(Part, &Type) -> bool,
) -> Result<()> {
    let name = shape.name;
    let ty = match shape.given_type(0) {
        Some(date @ Type::Date) if !matches!(name, "DATETIME_DIFF" | "TIMESTAMP_DIFF") => date,
        _ => &shape.arg_types[0],
    };
    check_part(
        shape,
        index,
        |part| part.belongs_to(ty) && allowed(part, ty),
        |part| {
            format!("{name} does not support the {part} date part when the argument is {ty} type")
        },
    )
}
