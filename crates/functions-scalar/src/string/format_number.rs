//! Writes numbers as `printf` does, for `FORMAT`.

use collet_types::{Value, ValueResult};

use super::magnitude::Magnitude;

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
            if self.grouped && index > 0 && (digits.len() - index).is_multiple_of(size) {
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
    crate::require(
        number >= 0 || radix_prefix.is_empty(),
        "FORMAT cannot write a negative INT64 in octal or hexadecimal",
    )?;
    let digits = digits.trim_start_matches('0');
    let padded = "0".repeat(precision.unwrap_or(1).saturating_sub(digits.len())) + digits;
    // Octal's prefix is a leading zero, which the precision may have supplied.
    let has_prefix = flags.alternate && number != 0 && !padded.starts_with(radix_prefix);
    let prefix = flags.sign(number < 0) + if has_prefix { radix_prefix } else { "" };
    let takes_zeros = precision.is_none() || flags.grouped || !radix_prefix.is_empty();
    Ok((prefix, flags.group(&padded, group, separator), takes_zeros))
}

/// A FLOAT64, NUMERIC or BIGNUMERIC under `%f`, `%e` or `%g`, or their upper-case forms.
pub fn fraction(value: &Value, conversion: char, flags: Flags, precision: usize) -> Formatted {
    let (is_negative, magnitude) = Magnitude::of(value);
    let mut body = match &magnitude {
        Ok(magnitude) => lay_out(magnitude, conversion.to_ascii_lowercase(), flags, precision),
        Err(word) => (*word).to_owned(),
    };
    if conversion.is_ascii_uppercase() {
        body.make_ascii_uppercase();
    }
    (flags.sign(is_negative), body, magnitude.is_ok())
}

fn lay_out(magnitude: &Magnitude, conversion: char, flags: Flags, precision: usize) -> String {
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
