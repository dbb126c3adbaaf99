//! Writes numbers as `printf` does, for `FORMAT`.

use collet_types::{TimeZone, Value, ValueResult};

/// A float has no nonzero digit beyond this place, and Rust refuses much larger precisions.
const FLOAT_PLACES: usize = 1100;

#[derive(Clone, Copy)]
pub struct Flags {
    pub left: bool,
    pub zeros: bool,
    positive_sign: &'static str,
    alternate: bool,
    grouped: bool,
}

impl Flags {
    pub fn new(text: &str) -> Self {
        Flags {
            left: text.contains('-'),
            zeros: text.contains('0'),
            positive_sign: ["+", " "].into_iter().find(|sign| text.contains(sign)).unwrap_or(""),
            alternate: text.contains('#'),
            grouped: text.contains('\''),
        }
    }

    fn sign(self, is_negative: bool) -> String {
        if is_negative { "-" } else { self.positive_sign }.to_owned()
    }

    fn group(self, digits: &str, size: usize, separator: char) -> String {
        let mut text = String::new();
        for (index, digit) in digits.char_indices() {
            if self.grouped && index > 0 && (digits.len() - index) % size == 0 {
                text.push(separator);
            }
            text.push(digit);
        }
        text
    }
}

/// A sign or radix prefix, the rest, and whether zeros may pad between the two.
type Formatted = (String, String, bool);

pub fn integer(
    number: i64,
    conversion: char,
    flags: Flags,
    precision: Option<usize>,
) -> ValueResult<Formatted> {
    let magnitude = number.unsigned_abs();
    let (digits, radix_prefix, group, separator) = match conversion {
        'o' => (format!("{magnitude:o}"), "0", 4, ','),
        'x' => (format!("{magnitude:x}"), "0x", 4, ':'),
        'X' => (format!("{magnitude:X}"), "0X", 4, ':'),
        _ => (magnitude.to_string(), "", 3, ','),
    };
    let prefix = match radix_prefix {
        "" => flags.sign(number < 0),
        _ => {
            crate::require(
                number >= 0,
                "FORMAT cannot write a negative INT64 in octal or hexadecimal",
            )?;
            if flags.alternate && number != 0 { radix_prefix } else { "" }.to_owned()
        }
    };
    let digits = digits.trim_start_matches('0');
    let padded = "0".repeat(precision.unwrap_or(1).saturating_sub(digits.len())) + digits;
    Ok((prefix, flags.group(&padded, group, separator), precision.is_none()))
}

/// A FLOAT64, NUMERIC or BIGNUMERIC under `%f`, `%e` or `%g`, or their upper-case forms.
pub fn fraction(value: &Value, conversion: char, flags: Flags, precision: usize) -> Formatted {
    let plain = value.display(&TimeZone::UTC).to_string();
    let unsigned = plain.trim_start_matches('-');
    let (is_negative, magnitude) = match value {
        Value::Float64(x) if !x.is_finite() => (*x < 0.0, None),
        Value::Float64(x) => (x.is_sign_negative(), Some(Magnitude::Float(x.abs()))),
        _ => (plain != unsigned, Some(Magnitude::Decimal(unsigned))),
    };
    let mut body = magnitude.as_ref().map_or(unsigned.to_owned(), |magnitude| {
        lay_out(magnitude, conversion.to_ascii_lowercase(), flags, precision)
    });
    if conversion.is_ascii_uppercase() {
        body.make_ascii_uppercase();
    }
    (flags.sign(is_negative), body, magnitude.is_some())
}

fn lay_out(magnitude: &Magnitude<'_>, conversion: char, flags: Flags, precision: usize) -> String {
    let scientific = |places| {
        let (digits, exponent) = magnitude.significant(places + 1);
        (digits, places, Some(exponent))
    };
    let fixed = |places| (magnitude.scaled(places), places, None);
    let (digits, places, exponent) = match conversion {
        'f' => fixed(precision),
        'e' => scientific(precision),
        _ => match scientific(precision.max(1) - 1) {
            (_, places, Some(exponent)) if (-4..=places as i64).contains(&exponent) => {
                fixed((places as i64 - exponent) as usize)
            }
            number => number,
        },
    };
    let (whole, mut fraction) = digits.split_at(digits.len() - places);
    if conversion == 'g' && !flags.alternate {
        fraction = fraction.trim_end_matches('0');
    }
    let point = if flags.alternate || !fraction.is_empty() { "." } else { "" };
    let exponent = exponent.map(|exponent| format!("e{exponent:+03}")).unwrap_or_default();
    format!("{}{point}{fraction}{exponent}", flags.group(whole, 3, ','))
}

/// A finite number without its sign. An exact half rounds to even in a float, and up in a decimal.
enum Magnitude<'a> {
    Float(f64),
    /// Digits, perhaps with a point.
    Decimal(&'a str),
}

impl Magnitude<'_> {
    /// The digits up to `places` after the point, with at least one before it.
    fn scaled(&self, places: usize) -> String {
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
    fn significant(&self, count: usize) -> (String, i64) {
        match self {
            Magnitude::Float(x) => {
                let text = format!("{x:.*e}", count.min(FLOAT_PLACES) - 1).replace('.', "");
                let (digits, exponent) = text.split_once('e').unwrap_or_default();
                (round_digits(digits, count), exponent.parse().unwrap_or_default())
            }
            Magnitude::Decimal("0") => ("0".repeat(count), 0),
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
