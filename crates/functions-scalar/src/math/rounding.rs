//! `ROUND`, `TRUNC`, `FLOOR` and `CEIL`.

use collet_functions::{Prepare, Shape, builtin};
use collet_types::{
    ALMOST_HALF, POWERS_OF_TEN, Result, Rounding, Value, ValueError, ValueResult, divide_big,
};
use num_bigint::BigInt;

use super::float::floating_point_error;
use super::number::Decimal;

/// Beyond this many digits on either side of the point, a float has none.
const FLOAT_DIGITS: i64 = 330;

/// The standard library's is a call, unless the build may assume SSE 4.1.
#[inline(always)]
fn whole_part(x: f64) -> f64 {
    if x.abs() < (1u64 << 52) as f64 { (x as i64 as f64).copysign(x) } else { x }
}

#[builtin("FLOOR(FLOAT64) -> FLOAT64", inline)]
#[inline]
fn floor(x: f64) -> f64 {
    let whole = whole_part(x);
    whole - f64::from(u8::from(whole > x))
}

#[builtin("CEIL|CEILING(FLOAT64) -> FLOAT64", inline)]
fn ceil(x: f64) -> f64 {
    -floor(-x)
}

fn may_overflow(constants: &[Option<&Value>]) -> bool {
    !matches!(constants, [_, Some(Value::Int64(-290..))])
}

#[builtin("ROUND(FLOAT64, INT64 = 0) -> FLOAT64", inline, fails_with = may_overflow)]
#[inline]
fn round(x: f64, digits: i64) -> ValueResult<f64> {
    match round_float(x, digits, Rounding::HalfAwayFromZero) {
        rounded if rounded.is_finite() || !x.is_finite() => Ok(rounded),
        _ => Err(floating_point_error("ROUND", &[x, digits as f64])),
    }
}

#[builtin("TRUNC(FLOAT64, INT64 = 0) -> FLOAT64", inline)]
fn trunc(x: f64, digits: i64) -> f64 {
    round_float(x, digits, Rounding::TowardZero)
}

/// Rounds the float's exact binary value, so 2.675, which lies below 2.675, rounds to 2.67.
#[inline(always)]
fn round_float(x: f64, digits: i64, rounding: Rounding) -> f64 {
    let to_whole = |x: f64| match rounding {
        Rounding::TowardZero => whole_part(x),
        _ => whole_part(x + ALMOST_HALF.copysign(x)),
    };
    if digits == 0 || !x.is_finite() {
        return to_whole(x);
    }
    // Such a power of ten is exact, and such a product has room for its fraction.
    if let 1..=18 = digits
        && let scale = POWERS_OF_TEN[digits as usize] as f64
        && let scaled = x * scale
        && scaled.abs() < 1e15
    {
        // The product's own rounding matters only if it landed on a whole or a half.
        let is_on_edge = whole_part(scaled * 2.0) == scaled * 2.0;
        let overshot = is_on_edge && x.abs().mul_add(scale, -scaled.abs()) < 0.0;
        return to_whole(if overshot { scaled.abs().next_down().copysign(x) } else { scaled })
            / scale;
    }
    round_exactly(x, digits.clamp(-FLOAT_DIGITS, FLOAT_DIGITS), rounding)
}

#[inline(never)]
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
#[inline]
fn round_decimal<T: Decimal>(x: T, digits: i64, mode: &Mode) -> ValueResult<T> {
    x.rounded(digits, mode.0)
}

#[builtin("TRUNC(T, INT64 = 0) -> T", infallible, for T in [NUMERIC, BIGNUMERIC])]
fn trunc_decimal<T: Decimal>(x: T, digits: i64) -> ValueResult<T> {
    x.rounded(digits, Rounding::TowardZero)
}

#[builtin("FLOOR(T) -> T", inline, for T in [NUMERIC, BIGNUMERIC])]
fn floor_decimal<T: Decimal>(x: T) -> ValueResult<T> {
    x.rounded(0, Rounding::Floor)
}

#[builtin("CEIL|CEILING(T) -> T", inline, for T in [NUMERIC, BIGNUMERIC])]
fn ceil_decimal<T: Decimal>(x: T) -> ValueResult<T> {
    x.rounded(0, Rounding::Ceiling)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn whole_numbers_are_those_of_the_standard_library() {
        let edges =
            [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 2f64.powi(51), 2f64.powi(52), 2f64.powi(53), 1e300];
        let near = edges.into_iter().flat_map(|x| [x.next_down(), x, x.next_up(), f64::INFINITY]);
        for x in near.flat_map(|x| [x, -x]) {
            let actual = [floor(x), ceil(x), trunc(x, 0), round(x, 0).unwrap()];
            let expected = [x.floor(), x.ceil(), x.trunc(), x.round()];
            assert_eq!(actual.map(f64::to_bits), expected.map(f64::to_bits), "{x}");
        }
    }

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
