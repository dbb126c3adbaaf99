//! The arithmetic operators, their `SAFE_` forms, and the functions built on them.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use collet_functions::{Call, MAX_GENERATED, Optional, builtin, map_unary};
use collet_types::{Native, Value, ValueError, ValueResult};

use super::number::{Decimal, Fault, Number};
use crate::require;

macro_rules! operator {
    (
        $method:ident($($operand:ident),*): $signature:literal,
        $safe:ident: $safe_signature:literal for $types:tt
    ) => {
        #[builtin($signature, inline, for T in $types)]
        #[inline(always)]
        fn $method<T: Number>($($operand: T),*) -> Result<T, T::Fault> {
            T::$method($($operand),*)
        }

        #[builtin($safe_signature, inline, for T in $types)]
        #[inline(always)]
        fn $safe<T: Number>($($operand: T),*) -> Option<T> {
            T::$method($($operand),*).ok()
        }
    };
}

operator!(add(a, b): "$ADD(T, T) -> T", safe_add: "SAFE_ADD(T, T) -> T"
    for [INT64, FLOAT64, NUMERIC, BIGNUMERIC]);
operator!(subtract(a, b): "$SUBTRACT(T, T) -> T", safe_subtract: "SAFE_SUBTRACT(T, T) -> T"
    for [INT64, FLOAT64, NUMERIC, BIGNUMERIC]);
operator!(multiply(a, b): "$MULTIPLY(T, T) -> T", safe_multiply: "SAFE_MULTIPLY(T, T) -> T"
    for [INT64, FLOAT64, NUMERIC, BIGNUMERIC]);
operator!(divide(a, b): "$DIVIDE(T, T) -> T", safe_divide: "SAFE_DIVIDE(T, T) -> T"
    for [FLOAT64, NUMERIC, BIGNUMERIC]);
operator!(negate(a): "$NEGATE(T) -> T", safe_negate: "SAFE_NEGATE(T) -> T"
    for [INT64, FLOAT64, NUMERIC, BIGNUMERIC]);

#[builtin("ABS(T) -> T", inline, for T in [INT64, BIGNUMERIC])]
#[builtin("ABS(T) -> T", inline, infallible, for T in [FLOAT64, NUMERIC])]
fn abs<T: Number>(value: T) -> Result<T, T::Fault> {
    value.absolute()
}

#[builtin("SIGN(T) -> T", infallible, for T in [INT64, FLOAT64, NUMERIC, BIGNUMERIC])]
fn sign<T: Number>(value: T) -> Result<T, T::Fault> {
    match value.partial_cmp(&T::default()) {
        Some(Ordering::Less) => T::UNIT.negate(),
        Some(Ordering::Equal) => Ok(T::default()),
        Some(Ordering::Greater) => Ok(T::UNIT),
        None => Ok(value),
    }
}

fn divisor_may_fail(constants: &[Option<&Value>]) -> bool {
    !matches!(constants, [_, Some(Value::Int64(1..))])
}

/// Gives `result` each dividend, its quotient and the divisor, if that is a constant and all fit 32
/// bits. Then a multiplication by the inverse is exact (Lemire, Kaser and Kurz, 2019).
#[inline(always)]
fn divide_small(call: &Call<'_>, result: impl Fn(i64, i64, i64) -> i64) -> Option<ArrayRef> {
    let Value::Int64(divisor @ 2..=0xffff_ffff) = call.constant(1)? else { return None };
    u32::try_from(i64::at(call.args[0].array(), 0)).ok()?;
    let inverse = u128::from(u64::MAX / divisor as u64 + 1);
    map_unary(call, |dividend: i64| {
        let quotient = (inverse * u128::from(u32::try_from(dividend).ok()?)) >> 64;
        Some(result(dividend, quotient as i64, divisor))
    })
}

fn quotients(call: &Call<'_>) -> Option<ArrayRef> {
    divide_small(call, |_, quotient, _| quotient)
}

fn remainders(call: &Call<'_>) -> Option<ArrayRef> {
    divide_small(call, |dividend, quotient, divisor| dividend - quotient * divisor)
}

#[builtin("DIV(INT64, INT64) -> INT64", fast = quotients, inline, fails_with = divisor_may_fail)]
fn div(a: i64, b: i64) -> Result<i64, Fault> {
    a.divide(b)
}

#[builtin("MOD(INT64, INT64) -> INT64", fast = remainders, inline, fails_with = divisor_may_fail)]
fn modulo(a: i64, b: i64) -> ValueResult<i64> {
    match b {
        0 => Err(ValueError::new(format!("division by zero: MOD({a}, 0)"))),
        _ => Ok(a.wrapping_rem(b)),
    }
}

#[builtin("DIV(T, T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn div_decimal<T: Decimal>(a: T, b: T) -> ValueResult<T> {
    a.whole_quotient(b)
}

#[builtin("MOD(T, T) -> T", for T in [NUMERIC, BIGNUMERIC])]
fn modulo_decimal<T: Decimal>(a: T, b: T) -> ValueResult<T> {
    a.remainder(b)
}

#[builtin("GENERATE_ARRAY(T, T, [T]) -> ARRAY<T>", for T in [INT64, FLOAT64, NUMERIC, BIGNUMERIC])]
fn generate_array<T: Number>(start: T, end: T, step: Optional<T>) -> ValueResult<Vec<T>> {
    let step = step.0.unwrap_or(T::UNIT);
    let [from, to, by] = [start, end, step].map(T::approximate);
    require(
        ![from, to, by].iter().any(|n| n.is_nan()),
        "Sequence start, end, and step cannot be NaN.",
    )?;
    require(by != 0.0, "Sequence step cannot be 0.")?;
    require(by.is_finite(), "Sequence step cannot be +/-inf.")?;
    let too_many = || {
        ValueError::new(format!("GENERATE_ARRAY cannot make more than {MAX_GENERATED} elements"))
    };
    if start == end {
        return Ok(vec![start]);
    }
    // The estimate only saves time: it is inexact, so the count below decides.
    if to / by - from / by > 2.0 * MAX_GENERATED as f64 {
        return Err(too_many());
    }
    let next = |&(index, value): &(u32, T)| Some((index + 1, value.term(start, step, index + 1)?));
    let values: Vec<_> = std::iter::successors(Some((0, start)), next)
        .map(|(_, value)| value)
        .take_while(|value| if by > 0.0 { *value <= end } else { *value >= end })
        .take(MAX_GENERATED + 1)
        .collect();
    if values.len() > MAX_GENERATED { Err(too_many()) } else { Ok(values) }
}
