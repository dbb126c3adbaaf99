//! FarmHash's `Fingerprint64`, whose output is fixed for ever. All arithmetic wraps.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);
const BLOCK: usize = 64;

pub fn fingerprint64(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    let size = Wrapping(length as u64);
    let factor = K2 + size + size;
    let head = |at| word::<8>(bytes, at);
    let tail = |back| word::<8>(bytes, length - back);
    let hash = match length {
        0 => K2,
        1..=3 => {
            let byte = |at| word::<1>(bytes, at);
            let low = byte(0) + (byte(length / 2) << 8);
            let high = size + (byte(length - 1) << 2);
            shift_mix((low * K2) ^ (high * K0)) * K2
        }
        4..=7 => mix(size + (word::<4>(bytes, 0) << 3), word::<4>(bytes, length - 4), factor),
        8..=16 => {
            let (a, b) = (head(0) + K2, tail(8));
            mix(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
        17..=BLOCK => {
            let a = head(0) * if length <= 32 { K1 } else { K2 };
            let (b, c) = (head(8), tail(8) * factor);
            let y = rotate(a + b, 43) + rotate(c, 30) + tail(16) * K2;
            let z = mix(y, a + rotate(b + K2, 18) + c, factor);
            if length <= 32 {
                return z.0;
            }
            let (e, f) = (head(16) * factor, head(24));
            let (g, h) = ((y + tail(32)) * factor, (z + tail(24)) * factor);
            mix(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)
        }
        _ => hash_blocks(bytes),
    };
    hash.0
}

#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: (Word, Word),
    w: (Word, Word),
}

impl State {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let State { x, y, z, v, w } = *self;
        let at = |offset| word::<8>(block, offset);
        let x = (rotate(x + y + v.0 + at(8), 37) * factor) ^ (w.1 * weight);
        let y = rotate(y + v.1 + at(48), 42) * factor + v.0 * weight + at(40);
        let z = rotate(z + w.0, 33) * factor;
        let v = weak_hash(&block[..32], v.1 * factor, x + w.0);
        let w = weak_hash(&block[32..], z + w.1, y + at(16));
        *self = State { x: z, y, z: x, v, w };
    }
}

/// The last block is the last 64 bytes, which may overlap the block before.
fn hash_blocks(bytes: &[u8]) -> Word {
    let seed = Wrapping(81);
    let y = seed * K1 + Wrapping(113);
    let z = shift_mix(y * K2 + Wrapping(113)) * K2;
    let mut state = State { x: seed * K2 + word::<8>(bytes, 0), y, z, ..State::default() };
    for block in bytes[..bytes.len() - 1].chunks_exact(BLOCK) {
        state.absorb(block, K1, Wrapping(1));
    }
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w.0 += ((bytes.len() - 1) % BLOCK) as u64;
    state.v.0 += state.w.0;
    state.w.0 += state.v.0;
    state.absorb(&bytes[bytes.len() - BLOCK..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    mix(mix(v.0, w.0, factor) + shift_mix(y) * K0 + z, mix(v.1, w.1, factor) + x, factor)
}

fn weak_hash(bytes: &[u8], a: Word, b: Word) -> (Word, Word) {
    let [first, second, third, last] = [0, 8, 16, 24].map(|at| word::<8>(bytes, at));
    let start = a + first;
    let sum = start + second + third;
    (sum + last, rotate(b + start + last, 21) + rotate(sum, 44) + start)
}

fn mix(u: Word, v: Word, factor: Word) -> Word {
    shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor
}

fn shift_mix(value: Word) -> Word {
    value ^ (value >> 47)
}

fn rotate(value: Word, bits: u32) -> Word {
    Wrapping(value.0.rotate_right(bits))
}

/// `N` bytes, little-endian.
fn word<const N: usize>(bytes: &[u8], at: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[at..at + N]);
    Wrapping(u64::from_le_bytes(word))
}

#[cfg(test)]
mod tests {
    /// The values are those of GoogleSQL's reference implementation.
    #[test]
    fn matches_at_every_class_of_length() {
        let cases: [(&str, usize, i64); 11] = [
            ("", 1, -7286425919675154353),
            ("a", 1, -5528939962900187677),
            ("abcde", 1, -4454264111583329068),
            ("abcdefghijk", 1, 2119837359311335017),
            ("abc", 8, -2404869739323735327),
            ("abc", 15, 4451593137122490248),
            ("abcd", 16, 6869103078685999451),
            ("abcde", 13, 5533807672786412951),
            ("abcd", 32, -4572304472508239749),
            ("abc", 64, 527318381717945282),
            ("abcdefg", 100, 8602190790663534969),
        ];
        for (text, count, expected) in cases {
            let actual = super::fingerprint64(text.repeat(count).as_bytes());
            assert_eq!(actual as i64, expected, "{text} x {count}");
        }
    }
}
