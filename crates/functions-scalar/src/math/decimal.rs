//! Roots, powers, logarithms and lenient parsing for NUMERIC and BIGNUMERIC.

use std::fmt::Arguments;

use collet_functions::builtin;
use collet_types::{ValueError, ValueResult};
use num_traits::{Signed, Zero};

use super::number::Decimal;
use super::real::Real;

fn real<T: Decimal>(x: T) -> Real {
    Real::ratio(x.units(), &T::UNIT.units())
}

fn nearest<T: Decimal>(x: Real, call: Arguments<'_>) -> ValueResult<T> {
    T::with_units(&x.to_units(&T::UNIT.units()), call)
}

/// Fails with `fault`, and the `call` that has it, unless `condition` holds.
fn defined(condition: bool, fault: &str, call: Arguments<'_>) -> ValueResult<()> {
    if condition { Ok(()) } else { Err(ValueError::new(format!("{fault}: {call}"))) }
}

#[builtin("SQRT(T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn sqrt<T: Decimal>(x: T) -> ValueResult<T> {
    let call = format_args!("SQRT({x})");
    defined(x >= T::default(), "SQRT is undefined for negative value", call)?;
    let twice_the_root = (x.units() * T::UNIT.units() * 4u32).sqrt();
    T::with_units(&((twice_the_root + 1) / 2), call)
}

#[builtin("EXP(T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn exp<T: Decimal>(x: T) -> ValueResult<T> {
    nearest(real(x).exp(), format_args!("EXP({x})"))
}

#[builtin("LN|LOG(T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn ln<T: Decimal>(x: T) -> ValueResult<T> {
    let call = format_args!("LN({x})");
    defined(x > T::default(), "LN is undefined for zero or negative value", call)?;
    nearest(real(x).ln(), call)
}

#[builtin("LOG10(T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn log10<T: Decimal>(x: T) -> ValueResult<T> {
    let call = format_args!("LOG10({x})");
    defined(x > T::default(), "LOG10 is undefined for zero or negative value", call)?;
    nearest(real(x).ln().over(Real::ratio(10.into(), &1.into()).ln()), call)
}

#[builtin("LOG(T, T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn log<T: Decimal>(x: T, base: T) -> ValueResult<T> {
    let call = format_args!("LOG({x}, {base})");
    let fault = "LOG is undefined for zero or negative value, or when base equals 1";
    defined(x > T::default() && base > T::default() && base != T::UNIT, fault, call)?;
    nearest(real(x).ln().over(real(base).ln()), call)
}

#[builtin("POW|POWER(T, T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn pow<T: Decimal>(x: T, y: T) -> ValueResult<T> {
    let (call, zero, unit) = (format_args!("POW({x}, {y})"), T::default(), T::UNIT.units());
    if x == zero {
        defined(y >= zero, "division by zero", call)?;
        return Ok(if y == zero { T::UNIT } else { zero });
    }
    let fault = format!("Negative {} value cannot be raised to a fractional power", T::TYPE);
    defined(x > zero || (y.units() % &unit).is_zero(), &fault, call)?;
    let magnitude = Real::ratio(x.units().abs(), &unit).ln().times(real(y)).exp().to_units(&unit);
    let is_negative = x < zero && (y.units() / &unit).bit(0);
    T::with_units(&if is_negative { -magnitude } else { magnitude }, call)
}

/// Allows commas before the point, and a sign on either side that spaces may set apart.
#[builtin("PARSE_NUMERIC(STRING) -> T", for T in [NUMERIC])]
#[builtin("PARSE_BIGNUMERIC(STRING) -> T", for T in [BIGNUMERIC])]
fn parse<T: Decimal>(text: &str) -> ValueResult<T> {
    let trimmed = text.trim();
    let is_negative = trimmed.starts_with('-') || trimmed.ends_with('-');
    let unsigned = trimmed.strip_prefix(['+', '-']).or(trimmed.strip_suffix(['+', '-']));
    let number = unsigned.unwrap_or(trimmed).trim();
    let (whole, rest) = number.split_at(number.find(['.', 'e', 'E']).unwrap_or(number.len()));
    let digits = whole.replace(',', "");
    T::from_text(&format!("{}{digits}{rest}", if is_negative { '-' } else { '+' }))
        .ok()
        .filter(|_| digits.is_empty() == whole.is_empty())
        .ok_or_else(|| ValueError::new(format!("Invalid input to PARSE_{}: {text:?}", T::TYPE)))
}
