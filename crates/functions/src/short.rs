//! Tests and searches for short texts, where a library call costs more than the work.

const LOW_BITS: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = LOW_BITS << 7;
/// After so many words, a search is worth a call of the library's.
const MAX_WORDS: usize = 4;

/// Two words that between them hold each of up to 16 bytes.
#[inline(always)]
fn ends(bytes: &[u8]) -> (u64, u64) {
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from_le_bytes(*first), u64::from_le_bytes(*last))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into())
    } else if let Some(last) = bytes.last() {
        (u16::from_le_bytes([bytes[0], bytes[bytes.len() / 2]]).into(), (*last).into())
    } else {
        (0, 0)
    }
}

#[inline(always)]
pub fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    text.get(..prefix.len()).is_some_and(|start| match prefix.len() {
        ..=16 => ends(start) == ends(prefix),
        _ => start == prefix,
    })
}

#[inline(always)]
pub fn ends_with(text: &[u8], suffix: &[u8]) -> bool {
    text.len().checked_sub(suffix.len()).is_some_and(|start| starts_with(&text[start..], suffix))
}

#[inline(always)]
pub fn is_ascii(text: &[u8]) -> bool {
    let both = |bytes: &[u8]| {
        let (first, last) = ends(bytes);
        first | last
    };
    let bits = match text.last_chunk::<16>() {
        Some(last) => text.as_chunks::<16>().0.iter().fold(both(last), |bits, at| bits | both(at)),
        None => both(text),
    };
    bits & HIGH_BITS == 0
}

#[inline(always)]
pub fn find_byte(text: &[u8], byte: u8) -> Option<usize> {
    find_either(text, byte, byte)
}

#[inline(always)]
pub fn find_either(text: &[u8], one: u8, other: u8) -> Option<usize> {
    // A byte's high bit is set if it is equal, and in none before the first such.
    let equal = |word: u64, byte: u8| {
        let differences = word ^ (LOW_BITS * u64::from(byte));
        differences.wrapping_sub(LOW_BITS) & !differences
    };
    let first_in = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        let found = (equal(word, one) | equal(word, other)) & HIGH_BITS;
        (found != 0).then(|| found.trailing_zeros() as usize / 8)
    };
    let mut at = 0;
    while let Some(word) = text[at..].first_chunk() {
        if let Some(found) = first_in(word) {
            return Some(at + found);
        }
        at += 8;
        if at == MAX_WORDS * 8 {
            return Some(at + memchr::memchr2(one, other, &text[at..])?);
        }
    }
    match text.last_chunk() {
        Some(last) => Some(text.len() - 8 + first_in(last)?),
        None => text.iter().position(|byte| *byte == one || *byte == other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_byte_is_noticed_at_any_place() {
        for size in 0..50 {
            let plain = vec![b'a'; size];
            assert!(is_ascii(&plain) && starts_with(&plain, &plain) && ends_with(&plain, &plain));
            assert_eq!(find_byte(&plain, 0xe9), None);
            for at in 0..size {
                let mut odd = plain.clone();
                odd[at] = 0xe9;
                assert!(!is_ascii(&odd) && !starts_with(&odd, &plain) && !ends_with(&odd, &plain));
                assert!(starts_with(&odd, &plain[..at]) && ends_with(&odd, &plain[at + 1..]));
                assert_eq!(find_byte(&odd, 0xe9), Some(at));
            }
        }
    }
}
