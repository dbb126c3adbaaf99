//! How alike two texts are spelled or sound.

use collet_functions::{Optional, Text, builtin};
use collet_types::ValueResult;

use super::units::Units;
use crate::require;

/// Bounds the quadratic work for one pair of texts.
const MAX_COMPARISONS: usize = 1 << 30;

#[builtin("EDIT_DISTANCE(T, T, [max_distance => INT64]) -> INT64", for T in [STRING, BYTES])]
fn edit_distance<T: Text + ?Sized>(a: &T, b: &T, limit: Optional<i64>) -> ValueResult<i64> {
    let limit = limit.0.unwrap_or(i64::MAX);
    require(limit >= 0, "Max distance must be non-negative")?;
    let [a, b] = [a, b].map(|text| text.units().map(Text::raw).collect::<Vec<_>>());
    if a.len().abs_diff(b.len()) as i64 >= limit {
        return Ok(limit);
    }
    require(a.len() * b.len() <= MAX_COMPARISONS, "The arguments of EDIT_DISTANCE are too long")?;
    Ok((strsim::generic_levenshtein(&a, &b) as i64).min(limit))
}

#[builtin("SOUNDEX(STRING) -> STRING COLLATED")]
fn soundex(text: &str, out: &mut String) {
    // The digit of each letter. In GoogleSQL, unlike the census, no vowel parts equal digits.
    const DIGITS: &[u8; 26] = b"01230120022455012623010202";
    let digit = |letter: u8| DIGITS[usize::from(letter.to_ascii_uppercase() - b'A')];
    let mut letters = text.bytes().filter(u8::is_ascii_alphabetic);
    let Some(first) = letters.next() else { return };
    let mut previous = digit(first);
    let sounds = (letters.map(digit))
        .filter(|digit| *digit != b'0' && std::mem::replace(&mut previous, *digit) != *digit);
    out.extend([first].into_iter().chain(sounds).chain(*b"000").take(4).map(char::from));
}
