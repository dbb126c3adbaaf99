//! BOOL, INT64 and FLOAT64: their text forms, and the conversion of a float to an integer.

use crate::decimal::non_finite;
use crate::decimal_text::{DecimalText, split_sign};
use crate::{ValueError, ValueResult};

pub fn parse_bool(text: &str) -> ValueResult<bool> {
    [false, true]
        .into_iter()
        .find(|&value| text.eq_ignore_ascii_case(if value { "true" } else { "false" }))
        .ok_or_else(|| ValueError::new(format!("Bad bool value: {text}")))
}

/// Text that is no number of its kind. It takes no memory, since `SAFE_CAST` drops it.
pub(crate) struct BadNumber<'a> {
    kind: &'static str,
    text: &'a str,
}

impl From<BadNumber<'_>> for ValueError {
    fn from(BadNumber { kind, text }: BadNumber<'_>) -> Self {
        ValueError::new(format!("Bad {kind} value: {text}"))
    }
}

/// Reads decimal or `0x` digits after an optional sign.
#[inline]
pub fn parse_int64(text: &str) -> ValueResult<i64> {
    Ok(read_int64(text)?)
}

#[inline]
pub(crate) fn read_int64(text: &str) -> Result<i64, BadNumber<'_>> {
    let trimmed = text.trim_ascii();
    let value = trimmed.parse().ok().or_else(|| parse_hexadecimal(trimmed));
    value.ok_or(BadNumber { kind: "int64", text })
}

fn parse_hexadecimal(text: &str) -> Option<i64> {
    let (is_negative, [b'0', b'x' | b'X', digits @ ..]) = split_sign(text.as_bytes()) else {
        return None;
    };
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    let magnitude = i128::from(u64::from_str_radix(digits, 16).ok()?);
    i64::try_from(if is_negative { -magnitude } else { magnitude }).ok()
}

/// Reads what C's `strtod` does.
pub fn parse_float(text: &str) -> ValueResult<f64> {
    Ok(read_float(text)?)
}

#[inline]
pub(crate) fn read_float(text: &str) -> Result<f64, BadNumber<'_>> {
    let trimmed = text.trim_ascii();
    let value = trimmed.parse().ok().or_else(|| match split_sign(trimmed.as_bytes()).1 {
        [b'0', b'x' | b'X', ..] | [.., b')'] => parse_rare_float(&trimmed.to_ascii_lowercase()),
        _ => None,
    });
    value.ok_or(BadNumber { kind: "double", text })
}

/// `0x1.8p3` or `nan(payload)`, after an optional sign.
fn parse_rare_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Some(payload) = unsigned.strip_prefix("nan(") {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        return payload.strip_suffix(')')?.bytes().all(is_word).then_some(f64::NAN);
    }
    let number = unsigned.strip_prefix("0x")?;
    let (digits, exponent) = number.split_once('p').unwrap_or((number, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Further digits only break a tie in rounding.
            (mantissa, exponent) = (mantissa | u64::from(digit != 0), exponent + 4);
        }
    }
    // In two steps, so that neither power of two leaves the range.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    let magnitude = mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    (whole.len() + fraction.len() > 0).then_some(sign * magnitude)
}

/// Adding this away from zero and dropping the fraction rounds any float, with no library call.
pub const ALMOST_HALF: f64 = 0.5f64.next_down();

/// The nearest integer; halves go away from zero.
#[inline]
pub fn float_to_int64(value: f64) -> ValueResult<i64> {
    if (i64::MIN as f64..-(i64::MIN as f64)).contains(&value) {
        Ok((value + ALMOST_HALF.copysign(value)) as i64)
    } else if value.is_finite() {
        Err(ValueError::new(format!("int64 out of range: {}", format_general(value, 6))))
    } else {
        Err(non_finite(value, "an integer"))
    }
}

/// CAST's text: 15 significant digits if they identify the value, and otherwise 17.
pub fn format_float(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    if value.is_normal() {
        let (digits, point) = shortest_digits(value);
        if digits.len() > 15 {
            return format_general(value, 17);
        }
        return lay_out(value, &digits, point, 15);
    }
    let short = format_general(value, 15);
    if short.parse() == Ok(value) { short } else { format_general(value, 17) }
}

/// What [`format_float`] gives, if that is the shortest text and has no exponent.
#[inline]
pub(crate) fn format_plain_float(value: f64, buffer: &mut ryu::Buffer) -> Option<&str> {
    let text = (1e-4..1e14).contains(&value.abs()).then(|| buffer.format_finite(value))?;
    (text.len() <= 16).then(|| text.strip_suffix(".0").unwrap_or(text))
}

/// C's `%.{precision}g`. Error messages show floats with a precision of 6.
pub fn format_general(value: f64, precision: usize) -> String {
    if !value.is_finite() {
        return value.to_string().to_ascii_lowercase();
    }
    let (digits, point) = significant_digits(&format!("{value:.*e}", precision.max(1) - 1));
    lay_out(value, &digits, point, precision.max(1))
}

/// The fewest digits that identify a finite value, with a point or an exponent, as in JSON.
pub(crate) fn format_shortest(value: f64) -> String {
    let (digits, point) = shortest_digits(value);
    with_point(lay_out(value, &digits, point, 15))
}

/// Keeps a float's text from reading as an integer.
pub(crate) fn with_point(text: String) -> String {
    if text.contains(['.', 'e']) { text } else { text + ".0" }
}

pub(crate) fn shortest_digits(value: f64) -> (Vec<u8>, i64) {
    significant_digits(ryu::Buffer::new().format_finite(value))
}

pub(crate) fn significant_digits(text: &str) -> (Vec<u8>, i64) {
    DecimalText::parse(text).map(|number| number.significant()).unwrap_or_default()
}

/// Writes `0.digits * 10^point`, with an exponent if it has more than `precision` whole digits.
fn lay_out(value: f64, digits: &[u8], point: i64, precision: usize) -> String {
    let is_plain = (-3..=precision as i64).contains(&point);
    let whole = if is_plain { point } else { 1 };
    let mut text = String::with_capacity(24);
    text.extend(value.is_sign_negative().then_some('-'));
    for place in (whole - 1).min(0)..whole.max(digits.len() as i64) {
        text.extend((place == whole).then_some('.'));
        let digit = usize::try_from(place).ok().and_then(|place| digits.get(place));
        text.push(char::from(b'0' + digit.unwrap_or(&0)));
    }
    if is_plain { text } else { format!("{text}e{:+03}", point - 1) }
}
