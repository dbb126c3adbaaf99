//! Tests eight bytes at a time, for searches too short to repay a call of `memchr`.
//!
//! A test gives marks: the high bit of each byte that passes it.

const ONES: u64 = u64::MAX / 0xff;
const LOW_BITS: u64 = ONES * 0x7f;

/// The eight bytes from `at` on. Those past the end are 0xff, which is never marked.
#[inline]
pub fn word_at(bytes: &[u8], at: usize) -> u64 {
    match bytes[at..].first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes[at..].iter().rfold(u64::MAX, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[inline]
pub fn below(word: u64, ascii: u8) -> u64 {
    !(((word & LOW_BITS) + ONES * u64::from(0x80 - ascii)) | word | LOW_BITS)
}

#[inline]
pub fn equal(word: u64, ascii: u8) -> u64 {
    below(word ^ (ONES * u64::from(ascii)), 1)
}

/// The place in its word of the first marked byte.
#[inline]
pub fn first(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}
