//! The decimal digits of a number, rounded to any length.

use collet_types::{TimeZone, Value};

/// A float has no nonzero digit beyond this place, and Rust refuses much larger precisions.
const FLOAT_PLACES: usize = 1100;

/// A finite number without its sign. An exact half rounds to even in a float, and up in a decimal.
pub enum Magnitude {
    Float(f64),
    /// Digits, perhaps with a point.
    Decimal(String),
}

impl Magnitude {
    /// Whether a value of a numeric type is negative, and its magnitude, or else `inf` or `nan`.
    pub fn of(value: &Value) -> (bool, Result<Magnitude, &'static str>) {
        match value {
            Value::Float64(x) if x.is_nan() => (false, Err("nan")),
            Value::Float64(x) if x.is_infinite() => (*x < 0.0, Err("inf")),
            Value::Float64(x) => (*x < 0.0, Ok(Magnitude::Float(x.abs()))),
            _ => {
                let text = value.display(&TimeZone::UTC).to_string();
                (text.starts_with('-'), Ok(Magnitude::Decimal(text.replace('-', ""))))
            }
        }
    }

    /// The digits up to `places` after the point, with at least one before it.
    pub fn scaled(&self, places: usize) -> String {
        match self {
            Magnitude::Float(x) => {
                let shown = places.min(FLOAT_PLACES);
                format!("{x:.shown$}").replace('.', "") + &"0".repeat(places - shown)
            }
            Magnitude::Decimal(text) => {
                round_digits(&text.replace('.', ""), text.find('.').unwrap_or(text.len()) + places)
            }
        }
    }

    /// The first `count` significant digits, and the power of ten of the first.
    pub fn significant(&self, count: usize) -> (String, i64) {
        match self {
            Magnitude::Float(x) => {
                let text = format!("{x:.*e}", count.min(FLOAT_PLACES) - 1).replace('.', "");
                let (digits, exponent) = text.split_once('e').unwrap_or_default();
                (round_digits(digits, count), exponent.parse().unwrap_or_default())
            }
            Magnitude::Decimal(text) if text == "0" => ("0".repeat(count), 0),
            Magnitude::Decimal(text) => {
                let all = text.replace('.', "");
                let digits = all.trim_start_matches('0');
                let whole = text.find('.').unwrap_or(text.len()) as i64;
                let rounded = round_digits(digits, count);
                let (zeros, carry) = (all.len() - digits.len(), rounded.len() - count);
                (rounded[..count].to_owned(), whole - 1 - zeros as i64 + carry as i64)
            }
        }
    }
}

/// Pads or rounds to `count` digits, which a carry may make one more.
fn round_digits(digits: &str, count: usize) -> String {
    let (kept, dropped) = digits.split_at(count.min(digits.len()));
    if dropped < "5" {
        return kept.to_owned() + &"0".repeat(count - kept.len());
    }
    let stem = kept.trim_end_matches('9');
    let (head, last) = stem.split_at(stem.len().saturating_sub(1));
    format!("{head}{}{}", last.parse().unwrap_or(0u8) + 1, "0".repeat(kept.len() - stem.len()))
}
