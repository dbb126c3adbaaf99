//! `ROUND`, `TRUNC`, `FLOOR` and `CEIL`.

use collet_functions::{Prepare, Shape, builtin};
use collet_types::{Result, Rounding, Value, ValueError, ValueResult, divide_big};
use num_bigint::BigInt;

use super::float::floating_point_error;
use super::number::Decimal;

/// Beyond this many digits on either side of the point, a float has none.
const FLOAT_DIGITS: i64 = 330;

#[builtin("FLOOR(FLOAT64) -> FLOAT64", inline)]
fn floor(x: f64) -> f64 {
    x.floor()
}

#[builtin("CEIL|CEILING(FLOAT64) -> FLOAT64", inline)]
fn ceil(x: f64) -> f64 {
    x.ceil()
}

fn may_overflow(constants: &[Option<&Value>]) -> bool {
    !matches!(constants, [_, Some(Value::Int64(-290..))])
}

#[builtin("ROUND(FLOAT64, INT64 = 0) -> FLOAT64", fails_with = may_overflow)]
fn round(x: f64, digits: i64) -> ValueResult<f64> {
    match round_float(x, digits, Rounding::HalfAwayFromZero) {
        rounded if rounded.is_finite() || !x.is_finite() => Ok(rounded),
        _ => Err(floating_point_error("ROUND", &[x, digits as f64])),
    }
}

#[builtin("TRUNC(FLOAT64, INT64 = 0) -> FLOAT64")]
fn trunc(x: f64, digits: i64) -> f64 {
    round_float(x, digits, Rounding::TowardZero)
}

/// Rounds the float's exact binary value, so 2.675, which lies below 2.675, rounds to 2.67.
#[inline]
fn round_float(x: f64, digits: i64, rounding: Rounding) -> f64 {
    let to_whole = |x: f64| if rounding == Rounding::TowardZero { x.trunc() } else { x.round() };
    if digits == 0 || !x.is_finite() {
        return to_whole(x);
    }
    // Such a power of ten is exact, and such a product has room for its fraction.
    if let 1..=18 = digits
        && let scale = 10i64.pow(digits as u32) as f64
        && let scaled = x * scale
        && scaled.abs() < 1e15
    {
        // The product's own rounding matters only if it landed on a whole or a half.
        let is_on_edge = (scaled * 2.0).fract() == 0.0;
        let overshot = is_on_edge && x.abs().mul_add(scale, -scaled.abs()) < 0.0;
        return to_whole(if overshot { scaled.abs().next_down().copysign(x) } else { scaled })
            / scale;
    }
    round_exactly(x, digits.clamp(-FLOAT_DIGITS, FLOAT_DIGITS), rounding)
}

fn round_exactly(x: f64, digits: i64, rounding: Rounding) -> f64 {
    let (mantissa, exponent, _) = num_traits::Float::integer_decode(x);
    let scale = |twos: i16, tens: i64| BigInt::from(10).pow(tens.max(0) as u32) << twos.max(0);
    let whole =
        divide_big(scale(exponent, digits) * mantissa, &scale(-exponent, -digits), rounding);
    format!("{whole}e{}", -digits).parse().unwrap_or(x).copysign(x)
}

struct Mode(Rounding);

impl Prepare for Mode {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        match name {
            "ROUND_HALF_AWAY_FROM_ZERO" => Ok(Mode(Rounding::HalfAwayFromZero)),
            "ROUND_HALF_EVEN" => Ok(Mode(Rounding::HalfEven)),
            _ => Err(ValueError::new(format!(
                "Could not cast literal {name:?} to type ROUNDING_MODE"
            ))),
        }
    }
}

fn check_mode(shape: &Shape<'_>) -> Result<()> {
    shape.constants[2].as_ref().and_then(Value::as_str).map(Mode::prepare).transpose()?;
    Ok(())
}

#[builtin(
    "ROUND(T, INT64 = 0, CONST STRING = 'ROUND_HALF_AWAY_FROM_ZERO') -> T",
    for T in [NUMERIC, BIGNUMERIC],
    check = check_mode
)]
fn round_decimal<T: Decimal>(x: T, digits: i64, mode: &Mode) -> ValueResult<T> {
    x.rounded(digits, mode.0)
}

#[builtin("TRUNC(T, INT64 = 0) -> T", infallible, for T in [NUMERIC, BIGNUMERIC])]
fn trunc_decimal<T: Decimal>(x: T, digits: i64) -> ValueResult<T> {
    x.rounded(digits, Rounding::TowardZero)
}

#[builtin("FLOOR(T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn floor_decimal<T: Decimal>(x: T) -> ValueResult<T> {
    x.rounded(0, Rounding::Floor)
}

#[builtin("CEIL|CEILING(T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn ceil_decimal<T: Decimal>(x: T) -> ValueResult<T> {
    x.rounded(0, Rounding::Ceiling)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_quick_path_agrees_with_exact_arithmetic() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..5_000 {
            let x = f64::from(random.random_range(-100_000..100_000)) / 1000.0;
            let digits = random.random_range(1..5);
            for rounding in [Rounding::HalfAwayFromZero, Rounding::TowardZero] {
                let exact = round_exactly(x, digits, rounding);
                assert_eq!(round_float(x, digits, rounding), exact, "{x} {digits} {rounding:?}");
            }
        }
    }
}
