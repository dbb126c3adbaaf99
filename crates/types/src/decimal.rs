//! NUMERIC and BIGNUMERIC: arithmetic, rounding, and conversion to and from other numbers.
//!
//! Every inexact result rounds half away from zero unless a [`Rounding`] says otherwise.

use std::fmt::Display;

use arrow::datatypes::i256;
use num_bigint::BigInt;
use num_traits::Signed;
use serde::{Deserialize, Serialize};

use crate::{BigNumeric, Numeric, ValueError, ValueResult, format_float};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    #[default]
    HalfAwayFromZero,
    HalfEven,
    TowardZero,
    Floor,
    Ceiling,
}

const BILLION: u64 = 1_000_000_000;

pub const POWERS_OF_TEN: [u64; 19] = {
    let (mut powers, mut exponent) = ([1; 19], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// What the two types share. `$title` is how BigQuery's overflow messages name the type.
macro_rules! decimal {
    ($name:ident, $units:ty, $title:literal) => {
        impl $name {
            /// `None` if the units lie outside the type's range.
            #[inline]
            pub fn from_units(units: $units) -> Option<Self> {
                (Self::MIN.0..=Self::MAX.0).contains(&units).then_some(Self(units))
            }

            /// `None` if the units lie outside the type's range.
            pub fn from_big_units(units: &BigInt) -> Option<Self> {
                let mut bytes = [if units.is_negative() { 0xff } else { 0 }; size_of::<$units>()];
                let given = units.to_signed_bytes_le();
                bytes.get_mut(..given.len())?.copy_from_slice(&given);
                Self::from_units(<$units>::from_le_bytes(bytes))
            }

            pub fn big_units(self) -> BigInt {
                BigInt::from_signed_bytes_le(&self.0.to_le_bytes())
            }

            #[inline]
            pub fn from_i64(value: i64) -> Self {
                Self(<$units>::from(value).wrapping_mul(Self::ONE.0))
            }

            #[inline]
            pub fn to_i64(self) -> ValueResult<i64> {
                if let Some(whole) = self.narrow_quotient(BILLION, Rounding::HalfAwayFromZero) {
                    return Ok(whole);
                }
                let whole = Self::quotient(self.0, Self::ONE.0, Rounding::HalfAwayFromZero);
                let whole = i256::from(whole).to_i128().and_then(|whole| whole.try_into().ok());
                whole.ok_or_else(|| ValueError::new(format!("int64 out of range: {self}")))
            }

            /// The nearest value to the float's exact binary value.
            pub fn from_f64(value: f64) -> ValueResult<Self> {
                if !value.is_finite() {
                    return Err(non_finite(value, $title));
                }
                let (mantissa, exponent, sign) = num_traits::Float::integer_decode(value);
                let scaled = Self::from_i64(mantissa as i64 * i64::from(sign)).0;
                let shift = u8::try_from(exponent.unsigned_abs()).ok();
                let shift = shift.filter(|shift| usize::from(*shift) < 8 * size_of::<$units>() - 1);
                let units = match shift.map(|shift| <$units>::from(1) << shift) {
                    Some(power) if exponent >= 0 => scaled.checked_mul(power),
                    Some(power) => Some(Self::quotient(scaled, power, Rounding::HalfAwayFromZero)),
                    None => (exponent < 0).then_some(Self::ZERO.0),
                };
                units.and_then(Self::from_units).ok_or_else(|| {
                    ValueError::new(format!("{} out of range: {}", $title, format_float(value)))
                })
            }

            #[inline]
            pub fn is_zero(self) -> bool {
                self == Self::ZERO
            }

            #[inline]
            pub fn is_negative(self) -> bool {
                self < Self::ZERO
            }

            /// -1, 0 or 1.
            #[inline]
            pub fn signum(self) -> Self {
                Self::from_i64(self.cmp(&Self::ZERO) as i64)
            }

            #[inline]
            pub fn checked_neg(self) -> ValueResult<Self> {
                let negated = self.0.checked_neg().map(Self);
                negated.ok_or_else(|| Self::overflow(format_args!("-({self})")))
            }

            #[inline]
            pub fn checked_abs(self) -> ValueResult<Self> {
                let absolute = self.0.checked_abs().map(Self);
                absolute.ok_or_else(|| Self::overflow(format_args!("ABS({self})")))
            }

            #[inline]
            pub fn checked_add(self, other: Self) -> ValueResult<Self> {
                let sum = self.0.checked_add(other.0).and_then(Self::from_units);
                sum.ok_or_else(|| self.operator_overflow('+', other))
            }

            #[inline]
            pub fn checked_sub(self, other: Self) -> ValueResult<Self> {
                let difference = self.0.checked_sub(other.0).and_then(Self::from_units);
                difference.ok_or_else(|| self.operator_overflow('-', other))
            }

            #[inline]
            pub fn checked_mul(self, other: Self) -> ValueResult<Self> {
                self.product(other).ok_or_else(|| self.operator_overflow('*', other))
            }

            #[inline]
            pub fn checked_div(self, other: Self) -> ValueResult<Self> {
                if other.is_zero() {
                    return Err(division_by_zero(format_args!("{self} / {other}")));
                }
                self.ratio(other).ok_or_else(|| self.operator_overflow('/', other))
            }

            /// `DIV`: the quotient without its fraction.
            pub fn checked_div_trunc(self, other: Self) -> ValueResult<Self> {
                if other.is_zero() {
                    return Err(division_by_zero(format_args!("{self} / {other}")));
                }
                let whole = self.0.checked_div(other.0).and_then(|n| n.checked_mul(Self::ONE.0));
                whole.and_then(Self::from_units).ok_or_else(|| self.operator_overflow('/', other))
            }

            /// `MOD`: it has the sign of `self`.
            pub fn checked_rem(self, other: Self) -> ValueResult<Self> {
                if other.is_zero() {
                    return Err(division_by_zero(format_args!("MOD({self}, {other})")));
                }
                Ok(Self(self.0.wrapping_rem(other.0)))
            }

            /// Keeps `digits` digits after the point; a negative count clears digits before it.
            #[inline(always)]
            pub fn round(self, digits: i64, rounding: Rounding) -> ValueResult<Self> {
                self.round_narrow(digits, rounding)
                    .map_or_else(|| self.round_wide(digits, rounding), Ok)
            }

            fn round_wide(self, digits: i64, rounding: Rounding) -> ValueResult<Self> {
                let dropped = i64::from(Self::SCALE).saturating_sub(digits).clamp(0, 100) as u32;
                let rounded = match <$units>::from(10).checked_pow(dropped) {
                    Some(step) => Self::quotient(self.0, step, rounding).checked_mul(step),
                    // The step is too large for the type, so only zero is a multiple of it.
                    None => {
                        let step = BigInt::from(10).pow(dropped);
                        let multiple = divide_big(self.big_units(), &step, rounding);
                        Self::from_big_units(&(multiple * step)).map(|value| value.0)
                    }
                };
                rounded.and_then(Self::from_units).ok_or_else(|| match rounding {
                    Rounding::Floor => Self::overflow(format_args!("FLOOR({self})")),
                    Rounding::Ceiling => Self::overflow(format_args!("CEIL({self})")),
                    _ => Self::overflow(format_args!("ROUND({self}, {digits})")),
                })
            }

            pub fn trunc(self, digits: i64) -> Self {
                self.round(digits, Rounding::TowardZero).unwrap_or_default()
            }

            pub fn floor(self) -> ValueResult<Self> {
                self.round(0, Rounding::Floor)
            }

            pub fn ceil(self) -> ValueResult<Self> {
                self.round(0, Rounding::Ceiling)
            }

            /// BigQuery's error for an `expression` whose result does not fit.
            #[cold]
            pub fn overflow(expression: impl Display) -> ValueError {
                ValueError::new(format!("{} overflow: {expression}", $title))
            }

            #[cold]
            #[inline(never)]
            fn operator_overflow(self, operator: char, other: Self) -> ValueError {
                Self::overflow(format_args!("{self} {operator} {other}"))
            }

            /// `units / divisor`, for a positive divisor.
            #[inline]
            fn quotient(units: $units, divisor: $units, rounding: Rounding) -> $units {
                let whole = units / divisor;
                let rest = (units - whole * divisor).wrapping_abs();
                let is_odd = whole.to_le_bytes()[0] & 1 == 1;
                let half = rest.cmp(&(divisor - rest));
                if rest != Self::ZERO.0 && rounding.moves_away(units < Self::ZERO.0, is_odd, half) {
                    whole + units.signum()
                } else {
                    whole
                }
            }
        }
    };
}

decimal!(Numeric, i128, "numeric");
decimal!(BigNumeric, i256, "BIGNUMERIC");

impl Rounding {
    /// Whether an inexact quotient moves away from zero. `half` compares its fraction with 1/2.
    #[inline]
    fn moves_away(self, is_negative: bool, is_odd: bool, half: std::cmp::Ordering) -> bool {
        match self {
            Rounding::HalfAwayFromZero => half.is_ge(),
            Rounding::HalfEven => half.is_gt() || half.is_eq() && is_odd,
            Rounding::TowardZero => false,
            Rounding::Floor => is_negative,
            Rounding::Ceiling => !is_negative,
        }
    }
}

/// `dividend / divisor`, for a divisor that is not zero.
pub fn divide_big(dividend: BigInt, divisor: &BigInt, rounding: Rounding) -> BigInt {
    let sign = dividend.signum() * divisor.signum();
    let (whole, rest) = num_integer::Integer::div_rem(&dividend, divisor);
    let half = (rest.magnitude() * 2u32).cmp(divisor.magnitude());
    let moves = rest.bits() > 0 && rounding.moves_away(sign.is_negative(), whole.bit(0), half);
    if moves { whole + sign } else { whole }
}

impl Numeric {
    pub const SCALE: u32 = 9;
    pub const ZERO: Numeric = Numeric(0);
    pub const ONE: Numeric = Numeric(BILLION as i128);
    pub const MAX: Numeric = Numeric(10i128.pow(38) - 1);
    pub const MIN: Numeric = Numeric(-Self::MAX.0);

    /// The product of two values whose units fit 64 bits, which cannot overflow.
    #[inline(always)]
    pub fn narrow_product(left: i64, right: i64) -> Numeric {
        let product = u128::from(left.unsigned_abs()) * u128::from(right.unsigned_abs());
        let magnitude = divide_by_billion(product + u128::from(BILLION / 2)).0 as i128;
        Numeric(if (left ^ right) < 0 { -magnitude } else { magnitude })
    }

    #[inline(always)]
    fn product(self, other: Self) -> Option<Self> {
        match (i64::try_from(self.0), i64::try_from(other.0)) {
            (Ok(left), Ok(right)) => Some(Self::narrow_product(left, right)),
            _ => Self::multiply_divide(self.0, other.0, Self::ONE.0),
        }
    }

    #[inline]
    fn ratio(self, other: Self) -> Option<Self> {
        let (Ok(left), Ok(right)) = (i64::try_from(self.0), i64::try_from(other.0)) else {
            let one = Self::ONE.0 * other.0.signum();
            return Self::multiply_divide(self.0, one, other.0.wrapping_abs());
        };
        let [dividend, divisor] = [left, right].map(|units| u128::from(units.unsigned_abs()));
        let magnitude = ((dividend * u128::from(BILLION) + divisor / 2) / divisor) as i128;
        Some(Numeric(if (left ^ right) < 0 { -magnitude } else { magnitude }))
    }

    /// `left * right / divisor`, for a positive divisor.
    #[inline(never)]
    fn multiply_divide(left: i128, right: i128, divisor: i128) -> Option<Self> {
        let rounding = Rounding::HalfAwayFromZero;
        Self::from_units(match left.checked_mul(right) {
            Some(product) => Self::quotient(product, divisor, rounding),
            None => {
                let product = i256::from_i128(left).wrapping_mul(i256::from_i128(right));
                BigNumeric::quotient(product, i256::from_i128(divisor), rounding).to_i128()?
            }
        })
    }

    /// The units divided by `divisor`, if they fit 64 bits, in which division is far quicker.
    #[inline(always)]
    fn narrow_quotient(self, divisor: u64, rounding: Rounding) -> Option<i64> {
        let magnitude = i64::try_from(self.0).ok()?.checked_abs()? as u64;
        let (whole, rest) = (magnitude / divisor, magnitude % divisor);
        let moves = rounding.moves_away(self.0 < 0, whole & 1 == 1, rest.cmp(&(divisor - rest)));
        let rounded = (whole + u64::from(rest != 0 && moves)) as i64;
        Some(if self.0 < 0 { -rounded } else { rounded })
    }

    #[inline(always)]
    fn round_narrow(self, digits: i64, rounding: Rounding) -> Option<Self> {
        let step =
            *POWERS_OF_TEN.get(usize::try_from(digits.saturating_neg().saturating_add(9)).ok()?)?;
        Some(Numeric(i128::from(self.narrow_quotient(step, rounding)?) * i128::from(step)))
    }

    /// The nearest float.
    #[inline]
    pub fn to_f64(self) -> f64 {
        let magnitude = self.0.unsigned_abs();
        if magnitude < 1 << f64::MANTISSA_DIGITS {
            return self.0 as i64 as f64 / BILLION as f64;
        }
        // A full-width quotient whose last bit records a remainder rounds as the exact one does.
        let shift = magnitude.leading_zeros();
        let (quotient, rest) = divide_by_billion(magnitude << shift);
        let scale = f64::from_bits(u64::from(1023 - shift) << 52);
        let nearest = (quotient | u128::from(rest != 0)) as f64 * scale;
        if self.0 < 0 { -nearest } else { nearest }
    }
}

impl BigNumeric {
    pub const SCALE: u32 = 38;
    pub const ZERO: BigNumeric = BigNumeric(i256::ZERO);
    pub const ONE: BigNumeric = BigNumeric(i256::from_i128(10i128.pow(Self::SCALE)));
    pub const MAX: BigNumeric = BigNumeric(i256::MAX);
    pub const MIN: BigNumeric = BigNumeric(i256::MIN);
    /// The units in one unit of NUMERIC.
    const NUMERIC_UNIT: i256 = i256::from_i128(10i128.pow(Self::SCALE - Numeric::SCALE));

    fn product(self, other: Self) -> Option<Self> {
        let limbs = |value: Self| {
            let (low, high) = value.0.wrapping_abs().to_parts();
            [low as u64, (low >> 64) as u64, high as u64, (high >> 64) as u64]
        };
        let mut wide = [0u64; 8];
        for (shift, left) in limbs(self).into_iter().enumerate() {
            let mut carry = 0;
            for (limb, right) in wide[shift..].iter_mut().zip(limbs(other)) {
                (*limb, carry) = left.carrying_mul_add(right, *limb, carry);
            }
            wide[shift + 4] = carry;
        }
        // One is the square of this. The second remainder holds the digits that decide the rounding.
        const ROOT: u128 = 10u128.pow(BigNumeric::SCALE / 2);
        let mut divide = || {
            wide.iter_mut().rev().skip_while(|limb| **limb == 0).fold(0, |rest: u128, limb| {
                let part = rest << 64 | u128::from(*limb);
                *limb = (part / ROOT) as u64;
                part - u128::from(*limb) * ROOT
            })
        };
        let (_, rounds_up) = (divide(), divide() >= ROOT / 2);
        let half = |at: usize| u128::from(wide[at]) | u128::from(wide[at + 1]) << 64;
        let magnitude = i256::from_parts(half(0), half(2) as i128);
        if wide[4..] != [0; 4] || wide[3] >> 62 != 0 {
            return Self::multiply_divide(self, other, Self::ONE);
        }
        let magnitude = magnitude.wrapping_add(i256::from_i128(rounds_up.into()));
        let is_negative = self.0.is_negative() != other.0.is_negative();
        Some(BigNumeric(if is_negative { magnitude.wrapping_neg() } else { magnitude }))
    }

    fn ratio(self, other: Self) -> Option<Self> {
        Self::multiply_divide(self, Self::ONE, other)
    }

    /// No useful value has so few units.
    fn narrow_quotient(self, _: u64, _: Rounding) -> Option<i64> {
        None
    }

    fn round_narrow(self, _: i64, _: Rounding) -> Option<Self> {
        None
    }

    fn multiply_divide(left: Self, right: Self, divisor: Self) -> Option<Self> {
        let product = left.big_units() * right.big_units();
        Self::from_big_units(&divide_big(product, &divisor.big_units(), Rounding::HalfAwayFromZero))
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or_default()
    }

    pub fn to_numeric(self) -> ValueResult<Numeric> {
        let units = Self::quotient(self.0, Self::NUMERIC_UNIT, Rounding::HalfAwayFromZero);
        let narrowed = units.to_i128().and_then(Numeric::from_units);
        narrowed.ok_or_else(|| ValueError::new(format!("numeric out of range: {self}")))
    }
}

impl From<Numeric> for BigNumeric {
    #[inline]
    fn from(value: Numeric) -> Self {
        BigNumeric(i256::from_i128(value.0).wrapping_mul(Self::NUMERIC_UNIT))
    }
}

/// Quotient and remainder, by 64-bit divisions that compile to multiplications.
#[inline(always)]
pub(crate) fn divide_by_billion(value: u128) -> (u128, u64) {
    let (high, low) = ((value >> 64) as u64, value as u64);
    let middle = (high % BILLION) << 32 | low >> 32;
    let last = (middle % BILLION) << 32 | low & 0xffff_ffff;
    let low_quotient = (middle / BILLION) << 32 | (last / BILLION);
    (u128::from(high / BILLION) << 64 | u128::from(low_quotient), last % BILLION)
}

#[cold]
fn division_by_zero(expression: impl Display) -> ValueError {
    ValueError::new(format!("division by zero: {expression}"))
}

#[cold]
pub(crate) fn non_finite(value: f64, target: &str) -> ValueError {
    let value = format_float(value);
    ValueError::new(format!(
        "Illegal conversion of non-finite floating point number to {target}: {value}"
    ))
}
