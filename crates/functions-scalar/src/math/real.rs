//! Logarithms and exponentials in binary fixed point, precise enough for every digit of BIGNUMERIC.

use std::sync::LazyLock;

use collet_types::{Rounding, divide_big};
use num_bigint::BigInt;
use num_traits::{One, ToPrimitive, Zero};

/// Bits after the point: 256 for a result, 128 each that a tiny argument and a huge exponent can
/// cost, and as many to spare.
const BITS: u64 = 640;

/// Results are enlarged by one part in 2^300, so that an exact half, such as POW(0.5, 10) has,
/// rounds away from zero even if the series fell just short of it.
const NUDGE: u64 = 300;

/// An exponential beyond two to this power, or its inverse, is out of every decimal's reach.
const MAX_DOUBLINGS: i64 = 200;

static LN_2: LazyLock<BigInt> = LazyLock::new(|| ln_near_one(&(one() * 2)));

fn one() -> BigInt {
    BigInt::one() << BITS
}

/// The sum of the series for `2 atanh((x - 1) / (x + 1))`, where 1 <= x <= 2.
fn ln_near_one(x: &BigInt) -> BigInt {
    let mut power = ((x - one()) << BITS) / (x + one());
    let square = (&power * &power) >> BITS;
    let (mut sum, mut divisor) = (BigInt::zero(), 1u32);
    while !power.is_zero() {
        sum += &power / divisor;
        (power, divisor) = ((power * &square) >> BITS, divisor + 2);
    }
    sum * 2
}

fn times_power_of_two(value: BigInt, exponent: i64) -> BigInt {
    if exponent < 0 { value >> -exponent } else { value << exponent }
}

pub struct Real(BigInt);

impl Real {
    pub fn ratio(numerator: BigInt, denominator: &BigInt) -> Real {
        Real((numerator << BITS) / denominator)
    }

    pub fn times(self, other: Real) -> Real {
        Real((self.0 * other.0) >> BITS)
    }

    pub fn over(self, other: Real) -> Real {
        Real::ratio(self.0, &other.0)
    }

    /// Of a positive number.
    pub fn ln(self) -> Real {
        let doublings = self.0.bits() as i64 - 1 - BITS as i64;
        Real(ln_near_one(&times_power_of_two(self.0, -doublings)) + &*LN_2 * doublings)
    }

    /// Saturates at a value too large, or too small, for any decimal.
    pub fn exp(self) -> Real {
        let limit = &*LN_2 * MAX_DOUBLINGS;
        let x = self.0.clamp(-&limit, limit);
        let doublings = (&x / &*LN_2).to_i64().unwrap_or_default();
        let rest = x - &*LN_2 * doublings;
        let (mut sum, mut term, mut index) = (BigInt::zero(), one(), 1u32);
        while !term.is_zero() {
            sum += &term;
            (term, index) = (((term * &rest) >> BITS) / index, index + 1);
        }
        Real(times_power_of_two(sum, doublings))
    }

    /// The nearest whole number of units, of which `unit` make one.
    pub fn to_units(&self, unit: &BigInt) -> BigInt {
        divide_big((&self.0 + (&self.0 >> NUDGE)) * unit, &one(), Rounding::HalfAwayFromZero)
    }
}
