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
    let (short, long) =
        if a.raw().len() <= b.raw().len() { (a.raw(), b.raw()) } else { (b.raw(), a.raw()) };
    if (1..=64).contains(&short.len()) && (!T::IS_STRING || short.is_ascii() && long.is_ascii()) {
        return Ok(bit_parallel_distance(short, long).min(limit));
    }
    let [a, b] = [a, b].map(|text| text.units().map(Text::raw).collect::<Vec<_>>());
    if a.len().abs_diff(b.len()) as i64 >= limit {
        return Ok(limit);
    }
    require(a.len() * b.len() <= MAX_COMPARISONS, "The arguments of EDIT_DISTANCE are too long")?;
    Ok((strsim::generic_levenshtein(&a, &b) as i64).min(limit))
}

/// Myers' algorithm (1999), which keeps a column of the table in two words. `short` has 1 to 64 bytes.
fn bit_parallel_distance(short: &[u8], long: &[u8]) -> i64 {
    let mut places = [0u64; 256];
    short.iter().enumerate().for_each(|(at, byte)| places[usize::from(*byte)] |= 1 << at);
    let (mut rises, mut falls, mut distance) = (u64::MAX, 0, short.len() as i64);
    let last = 1 << (short.len() - 1);
    for byte in long {
        let equal = places[usize::from(*byte)] | falls;
        let same = ((equal & rises).wrapping_add(rises) ^ rises) | equal;
        let (grown, shrunk) = (falls | !(same | rises), rises & same);
        distance += i64::from(grown & last != 0) - i64::from(shrunk & last != 0);
        let grown = grown << 1 | 1;
        (rises, falls) = (shrunk << 1 | !(same | grown), grown & same);
    }
    distance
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

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    #[test]
    fn the_bit_parallel_distance_is_the_table_s() {
        let mut random = StdRng::seed_from_u64(1);
        for length in (1..=64).cycle().take(256) {
            let lengths = [length, length + random.random_range(0..9)];
            let [short, long] = lengths
                .map(|length| (0..length).map(|_| random.random_range(0..3)).collect::<Vec<u8>>());
            let expected = strsim::generic_levenshtein(&short, &long) as i64;
            assert_eq!(super::bit_parallel_distance(&short, &long), expected);
        }
    }
}
