//! Checked arithmetic on the four numeric types, behind one trait.

use std::fmt::Display;

use collet_types::{
    BigNumeric, Native, Numeric, Rounding, ValueError, ValueResult, format_general,
};
use num_bigint::BigInt;

/// Why an operation on machine numbers failed. It is plain data that becomes text only when it is
/// reported, so a loop over these operations has no call in it and can be vectorised.
#[derive(Clone, Copy)]
pub enum Fault {
    Integer(&'static str),
    IntegerByZero(i64),
    Float(f64, char, f64),
}

const OVERFLOW: Fault = Fault::Integer("Integer Overflow");
const NO_OPPOSITE: Fault = Fault::Integer("int64 overflow: -(-9223372036854775808)");

impl From<Fault> for ValueError {
    #[cold]
    fn from(fault: Fault) -> Self {
        ValueError::new(match fault {
            Fault::Integer(message) => message.to_owned(),
            Fault::IntegerByZero(dividend) => format!("division by zero: {dividend} / 0"),
            Fault::Float(a, operator, b) => {
                let kind = if b == 0.0 { "division by zero" } else { "double overflow" };
                format!("{kind}: {} {operator} {}", format_general(a, 6), format_general(b, 6))
            }
        })
    }
}

pub trait Number: Native {
    type Fault;
    const UNIT: Self;

    fn add(self, other: Self) -> Result<Self, Self::Fault>;
    fn subtract(self, other: Self) -> Result<Self, Self::Fault>;
    fn multiply(self, other: Self) -> Result<Self, Self::Fault>;
    /// For INT64 this is `DIV`.
    fn divide(self, other: Self) -> Result<Self, Self::Fault>;
    fn negate(self) -> Result<Self, Self::Fault>;
    fn absolute(self) -> Result<Self, Self::Fault>;
    fn approximate(self) -> f64;

    /// The term at `index` of an arithmetic series, whose term before that is `self`.
    fn term(self, _first: Self, step: Self, _index: u32) -> Option<Self> {
        self.add(step).ok()
    }
}

impl Number for i64 {
    type Fault = Fault;
    const UNIT: Self = 1;

    // Tests of sign bits vectorise, where the processor's overflow flag does not.
    #[inline(always)]
    fn add(self, other: Self) -> Result<Self, Fault> {
        let sum = self.wrapping_add(other);
        if (self ^ sum) & (other ^ sum) < 0 { Err(OVERFLOW) } else { Ok(sum) }
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Result<Self, Fault> {
        let difference = self.wrapping_sub(other);
        if (self ^ other) & (self ^ difference) < 0 { Err(OVERFLOW) } else { Ok(difference) }
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Result<Self, Fault> {
        self.checked_mul(other).ok_or(OVERFLOW)
    }

    #[inline(always)]
    fn divide(self, other: Self) -> Result<Self, Fault> {
        self.checked_div(other).ok_or(if other == 0 {
            Fault::IntegerByZero(self)
        } else {
            NO_OPPOSITE
        })
    }

    #[inline(always)]
    fn negate(self) -> Result<Self, Fault> {
        self.checked_neg().ok_or(NO_OPPOSITE)
    }

    #[inline(always)]
    fn absolute(self) -> Result<Self, Fault> {
        self.checked_abs().ok_or(NO_OPPOSITE)
    }

    fn approximate(self) -> f64 {
        self as f64
    }
}

/// Only finite operands can overflow.
#[inline(always)]
fn unless_overflowed(result: f64, a: f64, operator: char, b: f64) -> Result<f64, Fault> {
    let overflowed = !result.is_finite() & a.is_finite() & b.is_finite();
    if overflowed { Err(Fault::Float(a, operator, b)) } else { Ok(result) }
}

impl Number for f64 {
    type Fault = Fault;
    const UNIT: Self = 1.0;

    #[inline(always)]
    fn add(self, other: Self) -> Result<Self, Fault> {
        unless_overflowed(self + other, self, '+', other)
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Result<Self, Fault> {
        unless_overflowed(self - other, self, '-', other)
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Result<Self, Fault> {
        unless_overflowed(self * other, self, '*', other)
    }

    #[inline(always)]
    fn divide(self, other: Self) -> Result<Self, Fault> {
        let quotient = unless_overflowed(self / other, self, '/', other);
        if other == 0.0 { Err(Fault::Float(self, '/', other)) } else { quotient }
    }

    #[inline(always)]
    fn negate(self) -> Result<Self, Fault> {
        Ok(-self)
    }

    #[inline(always)]
    fn absolute(self) -> Result<Self, Fault> {
        Ok(self.abs())
    }

    /// Repeated addition would gather rounding errors.
    fn term(self, first: f64, step: f64, index: u32) -> Option<f64> {
        Some(first + step * f64::from(index)).filter(|term| term.is_finite())
    }

    fn approximate(self) -> f64 {
        self
    }
}

/// NUMERIC or BIGNUMERIC: a whole number of units, of which `UNIT` holds a power of ten.
pub trait Decimal: Number<Fault = ValueError> + Display {
    fn units(self) -> BigInt;
    /// Fails with an overflow of `expression` if the units do not fit.
    fn with_units(units: &BigInt, expression: impl Display) -> ValueResult<Self>;
    fn rounded(self, digits: i64, rounding: Rounding) -> ValueResult<Self>;
    fn whole_quotient(self, other: Self) -> ValueResult<Self>;
    fn remainder(self, other: Self) -> ValueResult<Self>;
    fn from_text(text: &str) -> ValueResult<Self>;
}

/// Implements methods by the inherent methods of other names.
macro_rules! forward {
    ($($name:ident($($parameter:ident: $ty:ty),*) = $method:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($parameter: $ty),*) -> ValueResult<Self> {
            self.$method($($parameter),*)
        }
    )*};
}

macro_rules! decimal {
    ($name:ty) => {
        impl Number for $name {
            type Fault = ValueError;
            const UNIT: Self = Self::ONE;

            forward! {
                add(other: Self) = checked_add;
                subtract(other: Self) = checked_sub;
                multiply(other: Self) = checked_mul;
                divide(other: Self) = checked_div;
                negate() = checked_neg;
                absolute() = checked_abs;
            }

            fn approximate(self) -> f64 {
                self.to_f64()
            }
        }

        impl Decimal for $name {
            forward! {
                rounded(digits: i64, rounding: Rounding) = round;
                whole_quotient(other: Self) = checked_div_trunc;
                remainder(other: Self) = checked_rem;
            }

            fn units(self) -> BigInt {
                self.big_units()
            }

            fn with_units(units: &BigInt, expression: impl Display) -> ValueResult<Self> {
                Self::from_big_units(units).ok_or_else(|| Self::overflow(expression))
            }

            fn from_text(text: &str) -> ValueResult<Self> {
                Self::parse(text)
            }
        }
    };
}

decimal!(Numeric);
decimal!(BigNumeric);
