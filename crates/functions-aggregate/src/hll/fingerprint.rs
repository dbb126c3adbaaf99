//! Google's Fingerprint2011 hash, which BigQuery's sketches are built on.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xa5b8_5c5e_198e_d849);
const K1: Word = Wrapping(0x8d58_ac26_afe1_2e47);
const K2: Word = Wrapping(0xc47b_6e9e_3a97_0ed3);
const K3: Word = Wrapping(0xc6a4_a793_5bd1_e995);

#[inline(always)]
pub fn fingerprint(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    let hash = match length {
        ..=32 => short(bytes),
        33..=64 => medium(bytes),
        _ => long(bytes),
    };
    let first = if length >= 8 { word(bytes, 0) } else { K0 };
    let last = if length >= 9 { word(bytes, length - 8) } else { K0 };
    match combine(hash + last, first).0 {
        reserved @ (0 | 1) => reserved + !1,
        hash => hash,
    }
}

/// Up to eight bytes from `at`, little-endian.
#[inline(always)]
fn word(bytes: &[u8], at: usize) -> Word {
    let bytes = &bytes[at..];
    let padded = || bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    Wrapping(bytes.first_chunk().map_or_else(padded, |&bytes| u64::from_le_bytes(bytes)))
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn mix(word: Word) -> Word {
    word ^ word >> 47
}

fn combine(high: Word, low: Word) -> Word {
    mix((high ^ mix((low ^ high) * K3)) * K3) * K3
}

#[inline(always)]
fn short(bytes: &[u8]) -> Word {
    let seed = K0 ^ K1 ^ K2 ^ (Wrapping(bytes.len() as u64) * K3);
    let (words, rest) = bytes.as_chunks::<8>();
    let mut hash =
        words.iter().fold(seed, |hash, data| (hash ^ (mix(word(data, 0) * K3) * K3)) * K3);
    if !rest.is_empty() {
        let padded = match bytes.len().checked_sub(8) {
            Some(last) => word(bytes, last) >> (64 - 8 * rest.len()),
            None => word(rest, 0),
        };
        hash = (hash ^ padded) * K3;
    }
    mix(mix(hash) * K3)
}

#[inline(never)]
fn medium(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let half = |start: Word, at: usize| {
        let [second, third, last] = [8, 16, 24].map(|offset| word(bytes, at + offset));
        let sum = start + second + third;
        let rotated = rotate(start + last, 52) + rotate(start, 37) + rotate(start + second, 7);
        (sum + last, rotated + rotate(sum, 31))
    };
    let front = half(word(bytes, 0) + (Wrapping(length as u64) + word(bytes, length - 16)) * K0, 0);
    let back = half(word(bytes, 16) + word(bytes, length - 32), length - 32);
    let mixed = mix((front.0 + back.1) * K2 + (back.0 + front.1) * K0);
    mix(mixed * K0 + front.1) * K2
}

/// Stirs the first 32 bytes into two seeds.
fn stir(bytes: &[u8], a: Word, b: Word) -> (Word, Word) {
    let [first, second, third, last] = [0, 8, 16, 24].map(|at| word(bytes, at));
    let (start, sum) = (a + first, a + first + second + third);
    (sum + last, rotate(b + start + last, 51) + rotate(sum, 23) + start)
}

#[inline(never)]
fn long(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let (size, seed) = (Wrapping(length as u64), word(bytes, length - 16) ^ K1);
    let mut v = stir(&bytes[length - 64..], size, seed);
    let mut w = stir(&bytes[length - 32..], size * K1, K0);
    let mut z = (word(bytes, length - 56) ^ K0) + mix(v.1) * K1;
    let mut x = rotate(z + word(bytes, 0), 39) * K1;
    let mut y = rotate(seed, 33) * K1;
    for block in bytes[..length - 1].chunks_exact(64) {
        x = (rotate(x + y + v.0 + word(block, 16), 37) * K1) ^ w.1;
        y = (rotate(y + v.1 + word(block, 48), 42) * K1) ^ v.0;
        z = rotate(z ^ w.0, 33);
        v = stir(block, v.1 * K1, x + w.0);
        w = stir(&block[32..], z + w.1, y);
        (x, z) = (z, x);
    }
    combine(combine(v.0, w.0) + mix(y) * K1 + z, combine(v.1, w.1) + x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_bytes_of_a_short_text_are_padded_with_zeros() {
        let text = b"abcdefghijklmnopqrstuvwxyz012345";
        for length in 0..=text.len() {
            let seed = K0 ^ K1 ^ K2 ^ (Wrapping(length as u64) * K3);
            let hash = text[..length].chunks(8).fold(seed, |hash, chunk| {
                let data = word(chunk, 0);
                (hash ^ if chunk.len() == 8 { mix(data * K3) * K3 } else { data }) * K3
            });
            assert_eq!(short(&text[..length]), mix(mix(hash) * K3));
        }
    }

    /// All but the third are published values of Guava's implementation.
    #[test]
    fn agrees_with_known_values() {
        let of_repeats = |count| fingerprint("test".repeat(count).as_bytes());
        assert_eq!(of_repeats(1), 8473225671271759044);
        assert_eq!(of_repeats(8), 7345148637025587076);
        assert_eq!(of_repeats(13), 9719942881951556768);
        assert_eq!(of_repeats(64), 4904844928629814570);
    }
}
