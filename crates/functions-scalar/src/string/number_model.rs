//! `CAST(number AS STRING FORMAT '$999,999.00')`.

use collet_functions::{Prepare, builtin};
use collet_types::{Value, ValueError, ValueResult};

use super::magnitude::Magnitude;
use crate::require;

const MAX_MODEL_BYTES: usize = 1024;
const MAX_HEXADECIMAL_DIGITS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// `S` before the digits.
    Leading,
    /// `S` after them.
    Trailing,
    /// `MI`.
    Minus,
    /// `PR`.
    Brackets,
}

#[derive(Default)]
struct Model {
    /// The elements before the point: `0`, `9`, `X`, `x` and `,`.
    whole: String,
    /// `.`, or `V`, which scales without showing a point.
    point: Option<char>,
    places: usize,
    /// The letter that starts the exponent.
    exponent: Option<char>,
    roman: Option<char>,
    sign: Option<Sign>,
    currency: Option<&'static str>,
    /// `FM`.
    compact: bool,
    /// `B`.
    blanks_zero: bool,
}

impl Prepare for Model {
    type Source = str;

    fn prepare(source: &str) -> ValueResult<Self> {
        Model::parse(source)
            .ok_or_else(|| ValueError::new(format!("Invalid format for a number: {source:?}")))
    }
}

impl Model {
    fn parse(source: &str) -> Option<Model> {
        let (mut model, upper) = (Model::default(), source.to_ascii_uppercase());
        let mut at = 0;
        while let Some(written) = source[at..].chars().next() {
            let words = ["EEEE", "FM", "MI", "PR", "RN"].into_iter();
            let word =
                words.chain(upper.get(at..=at)).find(|word| upper[at..].starts_with(word))?;
            at += word.len();
            model.add(word, written).then_some(())?;
        }
        let has_only = |allowed: &str| upper.replace("FM", "").chars().all(|c| allowed.contains(c));
        let is_valid = match (model.roman, model.is_hexadecimal()) {
            (Some(_), _) => has_only("RN"),
            (_, true) => has_only("0XSMIPR") && model.whole.len() <= MAX_HEXADECIMAL_DIGITS,
            _ => model.whole.contains(['0', '9']) || model.places > 0,
        };
        (is_valid && source.len() <= MAX_MODEL_BYTES).then_some(model)
    }

    /// Adds an element, whose first character is `written`. False if it cannot stand here.
    fn add(&mut self, element: &str, written: char) -> bool {
        let has_digits = !self.whole.is_empty() || self.point.is_some();
        let has_ended =
            self.exponent.is_some() || self.sign.is_some_and(|sign| sign != Sign::Leading);
        match element {
            "FM" => !std::mem::replace(&mut self.compact, true),
            "B" => !std::mem::replace(&mut self.blanks_zero, true),
            "$" | "L" => self.currency.replace("$").is_none(),
            "C" => self.currency.replace(if written == 'C' { "USD" } else { "usd" }).is_none(),
            "S" if has_digits => self.sign.replace(Sign::Trailing).is_none(),
            "S" => self.sign.replace(Sign::Leading).is_none(),
            "MI" => self.sign.replace(Sign::Minus).is_none(),
            "PR" => self.sign.replace(Sign::Brackets).is_none(),
            "RN" => self.roman.replace(written).is_none(),
            _ if has_ended => false,
            "EEEE" => {
                let is_allowed = !self.whole.contains(',') && self.point != Some('V');
                (self.exponent, self.whole) = (Some(written), "0".into());
                has_digits && is_allowed
            }
            "." | "D" => self.point.replace('.').is_none(),
            "V" => self.point.replace('V').is_none(),
            "0" | "9" if self.point.is_some() => {
                self.places += 1;
                true
            }
            "0" | "9" | "X" | "," | "G" => {
                let is_separator = matches!(element, "," | "G");
                self.whole.push(if is_separator { ',' } else { written });
                self.point.is_none() && (has_digits || self.sign.is_some() || !is_separator)
            }
            _ => false,
        }
    }

    fn is_hexadecimal(&self) -> bool {
        self.whole.contains(['X', 'x'])
    }

    /// The digit elements, with `#` for each digit.
    fn overflowed(&self) -> String {
        let whole = self.whole.replace(|c| c != ',', "#");
        let exponent = if self.exponent.is_some() { "####" } else { "" };
        format!("{whole}{}{}{exponent}", self.shown_point(), "#".repeat(self.places))
    }

    fn shown_point(&self) -> &str {
        if self.point == Some('.') { "." } else { "" }
    }

    /// Sets `digits` into the elements before the point. `None` if they do not fit.
    fn fill_whole(&self, digits: &str) -> Option<String> {
        let first_zero = self.whole.find('0').unwrap_or(usize::MAX);
        let (mut digits, mut reversed, mut is_lower) = (digits.to_owned(), Vec::new(), false);
        for (at, element) in self.whole.char_indices().rev() {
            is_lower = element == 'x' || is_lower && element != 'X';
            reversed.push(match element {
                _ if digits.is_empty() && at < first_zero => break,
                ',' => ',',
                _ if is_lower => digits.pop().unwrap_or('0').to_ascii_lowercase(),
                _ => digits.pop().unwrap_or('0'),
            });
        }
        digits.is_empty().then(|| reversed.into_iter().rev().collect())
    }

    /// The number without sign or padding, and whether its whole part is zero.
    fn digits(&self, magnitude: &Magnitude) -> Option<(String, bool)> {
        let (digits, exponent) = match self.exponent {
            Some(letter) => {
                let (digits, exponent) = magnitude.significant(self.places + 1);
                (digits, format!("{letter}{exponent:+03}"))
            }
            None if self.is_hexadecimal() => (format!("{:X}", nearest(magnitude)?), String::new()),
            None => (magnitude.scaled(self.places), String::new()),
        };
        let (whole, mut fraction) = digits.split_at(digits.len() - self.places);
        if self.compact {
            fraction = fraction.trim_end_matches('0');
        }
        let is_zero = whole == "0";
        let whole = self.fill_whole(if is_zero && !fraction.is_empty() { "" } else { whole })?;
        Some((format!("{whole}{}{fraction}{exponent}", self.shown_point()), is_zero))
    }
}

/// The nearest whole number; halves go up.
fn nearest(magnitude: &Magnitude) -> Option<u128> {
    match magnitude {
        Magnitude::Float(x) => Some(x.round() as u128),
        Magnitude::Decimal(_) => magnitude.scaled(0).parse().ok(),
    }
}

fn roman(number: Option<u128>) -> ValueResult<String> {
    const SYMBOLS: &str = "M CM D CD C XC L XL X IX V IV I";
    const VALUES: [u128; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut rest = number.unwrap_or(0);
    require((1..4000).contains(&rest), "A Roman numeral must be between 1 and 3999")?;
    let mut text = String::new();
    for (symbol, value) in SYMBOLS.split(' ').zip(VALUES) {
        text += &symbol.repeat((rest / value) as usize);
        rest %= value;
    }
    Ok(text)
}

#[builtin("$CAST_TO_STRING(T, STRING) -> STRING", for T in [INT64, FLOAT64, NUMERIC, BIGNUMERIC])]
fn cast_to_string(value: Value, model: &Model) -> ValueResult<String> {
    let (is_negative, magnitude) = Magnitude::of(&value);
    let fit = |text: String, width: usize| match model.compact {
        true => text.trim().to_owned(),
        false => format!("{text:>width$}"),
    };
    if let Some(letter) = model.roman {
        let numeral = roman(magnitude.ok().filter(|_| !is_negative).as_ref().and_then(nearest))?;
        return Ok(fit(if letter == 'r' { numeral.to_lowercase() } else { numeral }, 15));
    }
    let overflowed = model.overflowed();
    let has_room_for_word = model.whole.len() >= 3 || model.exponent.is_some();
    let (digits, is_zero) = match &magnitude {
        // Separators with no digit among them are left out, even of an overflow.
        Ok(magnitude) => model.digits(magnitude).or_else(|| {
            let rest = overflowed.trim_start_matches(',');
            model.whole.chars().all(|element| element == ',').then(|| (rest.to_owned(), false))
        }),
        Err(word) => (has_room_for_word && !model.is_hexadecimal()).then(|| {
            let after = overflowed.len() - model.whole.len();
            let padding =
                " ".repeat(if model.exponent.is_some() || model.compact { 0 } else { after });
            (word.to_uppercase() + &padding, false)
        }),
    }
    .unwrap_or_else(|| (overflowed.clone(), false));
    let plus = if matches!(magnitude, Err("nan")) { " " } else { "+" };
    let (before, after) = match (model.sign, is_negative) {
        (None, false) => (" ", ""),
        (None | Some(Sign::Leading), true) => ("-", ""),
        (Some(Sign::Leading), false) => (plus, ""),
        (Some(Sign::Trailing), false) => ("", plus),
        (Some(Sign::Minus), false) => ("", " "),
        (Some(Sign::Trailing | Sign::Minus), true) => ("", "-"),
        (Some(Sign::Brackets), false) => (" ", " "),
        (Some(Sign::Brackets), true) => ("<", ">"),
    };
    let currency = model.currency.unwrap_or_default();
    let width = before.len() + currency.len() + overflowed.len() + after.len();
    let is_blank = model.blanks_zero && is_zero;
    Ok(fit(
        if is_blank { String::new() } else { format!("{before}{currency}{digits}{after}") },
        width,
    ))
}
