//! What DATE, TIME, DATETIME and TIMESTAMP share, so that a function is written once for them all.

use collet_functions::{Arg, Call, Context, Optional, prepared};
use collet_types::{Date, DateTime, MICROS_PER_DAY, Native, Time, TimeZone, Timestamp, Value};

/// A set of the components that a type has, or that a format element needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Components(u8);

impl Components {
    pub const NONE: Components = Components(0);
    pub const DATE: Components = Components(1);
    pub const TIME: Components = Components(2);
    pub const DATETIME: Components = Components(3);
    pub const ZONE: Components = Components(4);
    pub const ALL: Components = Components(7);

    pub fn include(self, other: Components) -> bool {
        self.0 & other.0 == other.0
    }
}

pub trait Moment: Native + Ord {
    const HAS: Components;
    const HAS_ZONE: bool = Self::HAS.0 & Components::ZONE.0 != 0;

    /// Microseconds since the start of 1970-01-01, on which a TIME lies.
    fn micros(self) -> i64;
    /// Drops the components that the type lacks. `None` outside its range.
    fn from_micros(micros: i64) -> Option<Self>;

    #[inline]
    fn from_wide_micros(micros: i128) -> Option<Self> {
        Self::from_micros(micros.try_into().ok()?)
    }

    /// The clock reading. Only a TIMESTAMP's depends on the zone.
    #[inline(always)]
    fn local(self, zone: &TimeZone) -> DateTime {
        if Self::HAS_ZONE { zone.local(Timestamp(self.micros())) } else { DateTime(self.micros()) }
    }

    #[inline]
    fn local_date(self, zone: &TimeZone) -> Date {
        self.local(zone).date()
    }

    #[inline]
    fn from_local(local: DateTime, zone: &TimeZone) -> Option<Self> {
        Self::from_micros(if Self::HAS_ZONE { zone.instant(local).0 } else { local.0 })
    }

    /// The clock reading and the offset from UTC, in seconds, that formats show.
    #[inline]
    fn printed(self, zone: &TimeZone) -> (DateTime, i32) {
        let offset = if Self::HAS_ZONE { zone.printed_offset(Timestamp(self.micros())) } else { 0 };
        (self.local(&TimeZone::fixed(offset)), offset)
    }

    /// As error messages show it: `date 2020-01-31`.
    #[cold]
    fn describe(self) -> String {
        let kind = Self::TYPE.kind_name().to_ascii_lowercase();
        format!("{kind} {}", self.into_value().display(&TimeZone::UTC))
    }
}

impl Moment for Date {
    const HAS: Components = Components::DATE;

    #[inline]
    fn micros(self) -> i64 {
        self.midnight().0
    }

    #[inline]
    fn from_micros(micros: i64) -> Option<Date> {
        DateTime::new(micros).map(DateTime::date)
    }

    #[inline]
    fn local_date(self, _: &TimeZone) -> Date {
        self
    }
}

impl Moment for Time {
    const HAS: Components = Components::TIME;

    #[inline]
    fn micros(self) -> i64 {
        self.0
    }

    #[inline]
    fn from_micros(micros: i64) -> Option<Time> {
        Some(DateTime(micros).time())
    }

    fn from_wide_micros(micros: i128) -> Option<Time> {
        Self::from_micros((micros % i128::from(MICROS_PER_DAY)) as i64)
    }
}

macro_rules! counted_in_micros {
    ($rust:ty, $components:expr) => {
        impl Moment for $rust {
            const HAS: Components = $components;

            #[inline]
            fn micros(self) -> i64 {
                self.0
            }

            #[inline]
            fn from_micros(micros: i64) -> Option<Self> {
                Self::new(micros)
            }
        }
    };
}

counted_in_micros!(DateTime, Components::DATETIME);
counted_in_micros!(Timestamp, Components::ALL);

/// A function's optional time zone argument.
pub type Zone<'a> = Optional<&'a TimeZone>;

/// The zone that the call names, or else the statement's.
#[inline]
pub fn zone_of<'a>(given: Zone<'a>, context: &'a Context) -> &'a TimeZone {
    given.0.unwrap_or(&context.time_zone)
}

/// The zone of every row of a call, whose optional zone is argument `index`.
pub fn constant_zone(call: &Call<'_>, index: usize) -> Option<TimeZone> {
    if index >= call.args.len() {
        return Some(call.context.time_zone.clone());
    }
    prepared::<TimeZone>(call.constant(index)?.as_str()?).ok().as_deref().cloned()
}

/// The seconds from each value of the first argument to its clock reading, if they are the same.
pub fn steady_offset<T: Moment>(call: &Call<'_>, zone: &TimeZone) -> Option<i32> {
    if T::HAS_ZONE { zone.steady_offset(Timestamp::slots(call.args[0].array())) } else { Some(0) }
}

/// For a function that fails only on a bad zone, which is its argument `INDEX` if it has one.
pub fn only_on_zone<const INDEX: usize>(constants: &[Option<&Value>]) -> bool {
    constants.get(INDEX).is_some_and(|zone| <&TimeZone>::can_fail_on(*zone))
}
