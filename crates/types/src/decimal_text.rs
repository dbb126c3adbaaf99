//! NUMERIC and BIGNUMERIC as text.

use std::fmt;

use arrow::array::ArrowNativeTypeOp;

use crate::decimal::divide_by_billion;
use crate::{BigNumeric, Numeric, ValueError, ValueResult};

/// A number written as `[sign]digits[.digits][e[sign]digits]`.
pub(crate) struct DecimalText<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> DecimalText<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (is_negative, rest) = split_sign(text.as_bytes());
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (is_negative, rest) = split_sign(rest);
                let (digits @ [_, ..], []) = split_digits(rest) else { return None };
                let size =
                    digits.iter().fold(0, |n, d| (n * 10 + i64::from(d - b'0')).min(1 << 40));
                if is_negative { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self {
            is_negative,
            whole,
            fraction,
            exponent,
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    /// The digits without outer zeros, and the power of ten that makes `0.digits` the magnitude.
    pub(crate) fn significant(&self) -> (Vec<u8>, i64) {
        let mut digits: Vec<u8> = self.digits().skip_while(|digit| *digit == 0).collect();
        let point = digits.len() as i64 - self.fraction.len() as i64 + self.exponent;
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        let point = if digits.is_empty() { 0 } else { point };
        (digits, point)
    }

    /// The number in units of 10^-scale, rounded half away from zero.
    fn units<U: ArrowNativeTypeOp + From<i64>>(&self, scale: u32) -> Option<U> {
        // Accumulating with the sign reaches the one negative value that has no opposite.
        let sign = if self.is_negative { -1 } else { 1 };
        let append = |units: U, chunk: i64, width: u32| {
            let shifted = units.mul_checked(10i64.pow(width).into()).ok()?;
            shifted.add_checked((sign * chunk).into()).ok()
        };
        let written = (self.whole.len() + self.fraction.len()) as i64;
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut digits = self.digits();
        let (mut units, mut chunk, mut width) = (U::ZERO, 0, 0);
        for digit in digits.by_ref().take(kept.max(0) as usize) {
            (chunk, width) = (chunk * 10 + i64::from(digit), width + 1);
            if width == 18 {
                (units, chunk, width) = (append(units, chunk, width)?, 0, 0);
            }
        }
        let rounds_up = kept >= 0 && digits.next().is_some_and(|digit| digit >= 5);
        units = append(units, chunk + i64::from(rounds_up), width)?;
        let mut zeros = kept - written;
        while zeros > 0 && !units.is_zero() {
            units = append(units, 0, zeros.min(18) as u32)?;
            zeros -= 18;
        }
        Some(units)
    }
}

/// How many digits a decimal number has after its point, without trailing zeros.
pub fn decimal_places(text: &str) -> u64 {
    let number = DecimalText::parse(text.trim_ascii());
    let (digits, point) = number.map(|number| number.significant()).unwrap_or_default();
    (digits.len() as i64 - point).try_into().unwrap_or(0)
}

/// Whether `text` starts with `-`, and what follows its sign.
#[inline]
pub(crate) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

#[inline]
pub(crate) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

impl Numeric {
    pub fn parse(text: &str) -> ValueResult<Self> {
        DecimalText::parse(text.trim_ascii())
            .and_then(|number| Self::from_units(number.units(Self::SCALE)?))
            .ok_or_else(|| ValueError::new(format!("Invalid NUMERIC value: {text}")))
    }
}

impl BigNumeric {
    pub fn parse(text: &str) -> ValueResult<Self> {
        DecimalText::parse(text.trim_ascii())
            .and_then(|number| Self::from_units(number.units(Self::SCALE)?))
            .ok_or_else(|| ValueError::new(format!("Invalid BIGNUMERIC value: {text}")))
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (whole, fraction) = divide_by_billion(self.0.unsigned_abs());
        let (mut first, mut second) = (itoa::Buffer::new(), itoa::Buffer::new());
        write_decimal(
            f,
            self.is_negative(),
            first.format(whole),
            second.format(fraction),
            Self::SCALE,
        )
    }
}

impl fmt::Display for BigNumeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [whole, fraction] = [self.0 / Self::ONE.0, self.0 % Self::ONE.0]
            .map(|part| part.wrapping_abs().to_string());
        write_decimal(f, self.is_negative(), &whole, &fraction, Self::SCALE)
    }
}

/// `fraction` counts units of 10^-scale.
fn write_decimal(
    f: &mut fmt::Formatter<'_>,
    is_negative: bool,
    whole: &str,
    fraction: &str,
    scale: u32,
) -> fmt::Result {
    const POINT_AND_ZEROS: &str = ".00000000000000000000000000000000000000";
    f.write_str(if is_negative { "-" } else { "" })?;
    f.write_str(whole)?;
    if fraction != "0" {
        f.write_str(&POINT_AND_ZEROS[..=scale as usize - fraction.len()])?;
        f.write_str(fraction.trim_end_matches('0'))?;
    }
    Ok(())
}
