//! INTERVAL: its range, its order and its arithmetic.

use std::fmt::Display;

use crate::{Interval, MICROS_PER_DAY, ValueError, ValueResult};

impl Interval {
    /// Wherever months must become days, in comparing and dividing, they have this many.
    pub const DAYS_PER_MONTH: i64 = 30;
    const MAX_MONTHS: i64 = 10_000 * 12;
    const MAX_DAYS: i64 = 10_000 * 366;

    /// Fails if a field lies outside the type's range.
    pub fn new(months: i128, days: i128, micros: i128) -> ValueResult<Interval> {
        let checked = |name: &str, value: i128, limit: i64| {
            if value.unsigned_abs() <= limit as u128 {
                return Ok(value as i64);
            }
            Err(ValueError::new(format!(
                "Interval field {name} '{value}' is out of range -{limit} to {limit}"
            )))
        };
        Ok(Interval {
            months: checked("months", months, Self::MAX_MONTHS)? as i32,
            days: checked("days", days, Self::MAX_DAYS)? as i32,
            micros: checked("micros", micros, Self::MAX_DAYS * MICROS_PER_DAY)?,
        })
    }

    /// The length by which intervals compare.
    #[inline]
    pub fn total_micros(self) -> i64 {
        let days = i64::from(self.months) * Self::DAYS_PER_MONTH + i64::from(self.days);
        days.wrapping_mul(MICROS_PER_DAY).wrapping_add(self.micros)
    }

    /// Months, days and microseconds, wide enough to add up or multiply.
    pub fn wide_fields(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    pub fn negated(self) -> Interval {
        Interval {
            months: self.months.wrapping_neg(),
            days: self.days.wrapping_neg(),
            micros: self.micros.wrapping_neg(),
        }
    }

    pub fn checked_add(self, other: Interval) -> ValueResult<Interval> {
        let (left, right) = (self.wide_fields(), other.wide_fields());
        Interval::new(left[0] + right[0], left[1] + right[1], left[2] + right[2])
    }

    pub fn checked_sub(self, other: Interval) -> ValueResult<Interval> {
        self.checked_add(other.negated())
    }

    pub fn checked_mul(self, factor: i64) -> ValueResult<Interval> {
        let [months, days, micros] = self.wide_fields().map(|field| field * i128::from(factor));
        Interval::new(months, days, micros)
    }

    pub fn checked_div(self, divisor: i64) -> ValueResult<Interval> {
        Interval::quotient(self.wide_fields(), divisor)
    }

    /// Divides wide fields; what is left of the months goes to the days, and so on down.
    pub fn quotient([months, days, micros]: [i128; 3], divisor: i64) -> ValueResult<Interval> {
        if divisor == 0 {
            return Err(ValueError::new("Interval division by zero"));
        }
        let divisor = i128::from(divisor);
        let days = days + months % divisor * i128::from(Self::DAYS_PER_MONTH);
        let micros = micros + days % divisor * i128::from(MICROS_PER_DAY);
        Interval::new(months / divisor, days / divisor, micros / divisor)
    }

    #[cold]
    pub(crate) fn invalid(text: impl Display) -> ValueError {
        ValueError::new(format!("Invalid INTERVAL value '{text}'"))
    }
}
