//! Arithmetic without rounding or overflow on the integers behind INT64, NUMERIC and BIGNUMERIC.

use collet_types::{BigNumeric, Native, Numeric, Raw, Rounding, divide_big};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

/// A type whose values are whole numbers of one unit.
pub trait Exact: Native {
    /// The unit is 10 to the power of minus this.
    const SCALE: u32;

    fn to_big(raw: Raw<Self>) -> BigInt;

    /// `count` times `unit`, which is 1 for INT64.
    fn multiple(count: i64, unit: i64) -> Raw<Self>;

    /// `None` outside the type's range.
    fn from_big(units: &BigInt) -> Option<Self>;

    /// `None` outside the type's range.
    fn checked(raw: Raw<Self>) -> Option<Self> {
        Some(Self::from_raw(raw))
    }

    /// The wrapped sum, and whether it wrapped.
    fn overflowing_add(a: Raw<Self>, b: Raw<Self>) -> (Raw<Self>, bool);

    /// `dividend / divisor` units, rounded half away from zero. `None` outside the type's range.
    fn from_quotient(dividend: BigInt, divisor: &BigInt) -> Option<Self> {
        Self::from_big(&divide_big(dividend, divisor, Rounding::HalfAwayFromZero))
    }

    /// How many units make 1.
    fn one() -> BigInt {
        BigInt::from(10).pow(Self::SCALE)
    }
}

impl Exact for i64 {
    const SCALE: u32 = 0;

    fn to_big(raw: i64) -> BigInt {
        raw.into()
    }

    #[inline(always)]
    fn multiple(count: i64, _: i64) -> i64 {
        count
    }

    fn from_big(units: &BigInt) -> Option<Self> {
        units.to_i64()
    }

    #[inline(always)]
    fn overflowing_add(a: i64, b: i64) -> (i64, bool) {
        a.overflowing_add(b)
    }
}

macro_rules! exact_decimals {
    ($($decimal:ident),*) => {$(
        impl Exact for $decimal {
            const SCALE: u32 = $decimal::SCALE;

            fn to_big(raw: Raw<Self>) -> BigInt {
                $decimal(raw).big_units()
            }

            #[inline(always)]
            fn multiple(count: i64, unit: i64) -> Raw<Self> {
                (i128::from(count) * i128::from(unit)).into()
            }

            fn from_big(units: &BigInt) -> Option<Self> {
                Self::from_big_units(units)
            }

            fn checked(raw: Raw<Self>) -> Option<Self> {
                Self::from_units(raw)
            }

            #[inline(always)]
            fn overflowing_add(a: Raw<Self>, b: Raw<Self>) -> (Raw<Self>, bool) {
                (a.wrapping_add(b), a.checked_add(b).is_none())
            }
        }
    )*};
}

exact_decimals!(Numeric, BigNumeric);

pub fn to_float(value: &BigInt) -> f64 {
    value.to_f64().unwrap_or(f64::NAN)
}
