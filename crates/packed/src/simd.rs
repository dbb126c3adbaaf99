//! Loops that use the widest vector instructions that the processor has, chosen at run time.
#![allow(unsafe_code, reason = "wider instructions are used only once they have been detected")]

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::ArrowNativeType;

/// Runs `work`, compiled for each instruction set. That takes a closure marked `#[inline(always)]`
/// with plain loops over slices: what is not inlined, such as `collect`, stays narrow.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    match *x86::LEVEL {
        // SAFETY: the level says that the processor has these instructions.
        x86::Level::Avx512 => return unsafe { x86::with_avx512(work) },
        // SAFETY: as above.
        x86::Level::Avx2 => return unsafe { x86::with_avx2(work) },
        x86::Level::Base => {}
    }
    work()
}

/// A bit for each value that passes `test`.
#[inline(always)]
pub fn bits_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    pairs_where(values, values, |value, _| test(value))
}

/// A bit for each pair that passes `test`. The slices have one length.
#[inline(always)]
pub(crate) fn pairs_where<T: Copy>(
    left: &[T],
    right: &[T],
    test: impl Fn(T, T) -> bool,
) -> BooleanBuffer {
    let mut words = vec![0; left.len().div_ceil(64)];
    let ((lefts, left_rest), (rights, right_rest)) =
        (left.as_chunks::<64>(), right.as_chunks::<64>());
    vectorized(
        #[inline(always)]
        || {
            for ((word, left), right) in words.iter_mut().zip(lefts).zip(rights) {
                let mut flags = [0; 64];
                for at in 0..64 {
                    flags[at] = u8::from(test(left[at], right[at])).wrapping_neg();
                }
                *word = word_of(&flags);
            }
        },
    );
    for (at, (left, right)) in left_rest.iter().zip(right_rest).enumerate() {
        words[lefts.len()] |= u64::from(test(*left, *right)) << at;
    }
    BooleanBuffer::new(words.into(), 0, left.len())
}

/// For each value, the bit of `words` at its `place`, or their last bit if it lies beyond them.
#[inline(always)]
pub fn bits_at<T: Copy>(
    values: &[T],
    words: &[u32],
    place: impl Fn(T) -> u32 + Copy,
) -> BooleanBuffer {
    let last = u32::try_from(32 * words.len() as i64 - 1).expect("1 to 2^27 words");
    let place = move |value| last.min(place(value));
    // SAFETY: no place is beyond the last bit.
    let bit = move |place: u32| unsafe { words.get_unchecked((place / 32) as usize) } >> (place % 32) & 1 == 1;
    #[cfg(target_arch = "x86_64")]
    if *x86::LEVEL == x86::Level::Avx512 {
        // SAFETY: the processor has these instructions.
        return unsafe { x86::bits_at(values, words, place, bit) };
    }
    bits_where(values, move |value| bit(place(value)))
}

/// The top bit of each flag.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
fn word_of(flags: &[u8; 64]) -> u64 {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
    let mut word = 0;
    for (at, part) in flags.as_chunks::<16>().0.iter().enumerate() {
        // SAFETY: every x86-64 processor has SSE2, and the part has 16 bytes.
        let bits = unsafe { _mm_movemask_epi8(_mm_loadu_si128(part.as_ptr().cast())) };
        word |= u64::from(bits as u16) << (16 * at);
    }
    word
}

#[inline(always)]
#[cfg(not(target_arch = "x86_64"))]
fn word_of(flags: &[u8; 64]) -> u64 {
    let mut word = 0;
    for (at, part) in flags.as_chunks::<8>().0.iter().enumerate() {
        let ones = u64::from_le_bytes(*part) & 0x0101_0101_0101_0101;
        word |= (ones.wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * at);
    }
    word
}

/// The numbers of the set bits.
pub fn set_rows(mask: &BooleanBuffer) -> Vec<u32> {
    #[cfg(target_arch = "x86_64")]
    if *x86::LEVEL == x86::Level::Avx512 {
        // SAFETY: the processor has these instructions.
        return unsafe { x86::set_rows(mask) };
    }
    let mut rows = Vec::with_capacity(vectorized(
        #[inline(always)]
        || mask.count_set_bits(),
    ));
    rows.extend(mask.set_indices_u32());
    rows
}

/// The values whose bit is set.
pub fn compress<T: ArrowNativeType>(values: &[T], mask: &BooleanBuffer) -> Vec<T> {
    assert_eq!(values.len(), mask.len());
    #[cfg(target_arch = "x86_64")]
    if *x86::LEVEL == x86::Level::Avx512 && size_of::<T>() <= 8 {
        // SAFETY: the processor has these instructions, and the lengths agree.
        return unsafe { x86::compress(values, mask) };
    }
    let mut kept = Vec::with_capacity(mask.count_set_bits());
    for (chunk, mut word) in values.chunks(64).zip(mask.bit_chunks().iter_padded()) {
        if word == u64::MAX {
            kept.extend_from_slice(chunk);
            continue;
        }
        kept.extend((0..word.count_ones()).map(|_| {
            let at = word.trailing_zeros();
            word &= word - 1;
            chunk[at as usize]
        }));
    }
    kept
}

/// The bits whose bit in `mask` is set.
pub(crate) fn compress_bits(bits: &BooleanBuffer, mask: &BooleanBuffer) -> BooleanBuffer {
    let (mut words, mut length) = (vec![0u64; mask.len() / 64 + 2], 0);
    let (bits, masks) = (bits.bit_chunks(), mask.bit_chunks());
    vectorized(
        #[inline(always)]
        || {
            for (bits, mask) in bits.iter_padded().zip(masks.iter_padded()) {
                let kept = u128::from(extract(bits, mask)) << (length % 64);
                words[length / 64] |= kept as u64;
                words[length / 64 + 1] = (kept >> 64) as u64;
                length += mask.count_ones() as usize;
            }
        },
    );
    BooleanBuffer::new(words.into(), 0, length)
}

#[inline(always)]
fn extract(bits: u64, mut mask: u64) -> u64 {
    // Processors of the level below may have the instruction, but take long over it.
    #[cfg(target_arch = "x86_64")]
    if *x86::LEVEL == x86::Level::Avx512 {
        // SAFETY: this level includes BMI2.
        return unsafe { std::arch::x86_64::_pext_u64(bits, mask) };
    }
    let mut kept = 0;
    for at in 0..mask.count_ones() {
        kept |= (bits >> mask.trailing_zeros() & 1) << at;
        mask &= mask - 1;
    }
    kept
}

/// Asks for the memory of both ends of `bytes`, which will soon be read.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for end in [bytes.as_ptr(), bytes.as_ptr_range().end.wrapping_sub(1)] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(end.cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(bytes.first().copied());
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::sync::LazyLock;

    use arrow::buffer::BooleanBuffer;
    use arrow::datatypes::ArrowNativeType;

    #[derive(Clone, Copy, PartialEq)]
    pub(super) enum Level {
        Base,
        Avx2,
        Avx512,
    }

    pub(super) static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if !has!("avx2", "bmi1", "bmi2", "popcnt") {
            Level::Base
        } else if has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vbmi2") {
            Level::Avx512
        } else {
            Level::Avx2
        }
    });

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    pub(super) fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
    pub(super) fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "popcnt")]
    fn count(mask: &BooleanBuffer) -> usize {
        let mut count = 0;
        for word in mask.bit_chunks().iter_padded() {
            count += word.count_ones() as usize;
        }
        count
    }

    #[target_feature(enable = "avx512f,popcnt")]
    pub(super) fn set_rows(mask: &BooleanBuffer) -> Vec<u32> {
        let (mut rows, mut length) = (Vec::<u32>::with_capacity(count(mask) + 16), 0);
        let mut numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        for word in mask.bit_chunks().iter_padded() {
            for part in 0..4 {
                let bits = (word >> (16 * part)) as u16;
                let kept = _mm512_maskz_compress_epi32(bits, numbers);
                // SAFETY: there is room for a whole vector beyond the last row.
                unsafe { _mm512_storeu_si512(rows.as_mut_ptr().add(length).cast(), kept) };
                length += bits.count_ones() as usize;
                numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32(16));
            }
        }
        // SAFETY: so many were stored.
        unsafe { rows.set_len(length) };
        rows
    }

    /// Sorted values have their bits close together, where registers serve far faster than memory.
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2")]
    pub(super) fn bits_at<T: Copy>(
        values: &[T],
        words: &[u32],
        place: impl Fn(T) -> u32,
        bit: impl Fn(u32) -> bool,
    ) -> BooleanBuffer {
        // SAFETY: the part has 64 bytes.
        let load = |part: &[u32; 16]| unsafe { _mm512_loadu_si512(part.as_ptr().cast()) };
        let mut results = vec![0; values.len().div_ceil(64)];
        let (chunks, rest) = values.as_chunks::<64>();
        for (result, chunk) in results.iter_mut().zip(chunks) {
            let (first, mut places, mut reach) = (place(chunk[0]) / 32, [0; 64], 0);
            for at in 0..64 {
                places[at] = place(chunk[at]);
                reach |= (places[at] / 32).wrapping_sub(first);
            }
            if let ([low, high, ..], ..32) = (words[first as usize..].as_chunks::<16>().0, reach) {
                for (at, part) in places.as_chunks::<16>().0.iter().enumerate() {
                    let (part, first) = (load(part), _mm512_set1_epi32(first as i32));
                    let near = _mm512_sub_epi32(_mm512_srli_epi32::<5>(part), first);
                    let found = _mm512_permutex2var_epi32(load(low), near, load(high));
                    let bits = _mm512_test_epi32_mask(
                        _mm512_rorv_epi32(found, part),
                        _mm512_set1_epi32(1),
                    );
                    *result |= u64::from(bits) << (16 * at);
                }
            } else {
                let mut flags = [0; 64];
                for at in 0..64 {
                    flags[at] = u8::from(bit(places[at])).wrapping_neg();
                }
                *result = super::word_of(&flags);
            }
        }
        for (at, value) in rest.iter().enumerate() {
            results[chunks.len()] |= u64::from(bit(place(*value))) << at;
        }
        BooleanBuffer::new(results.into(), 0, values.len())
    }

    /// # Safety
    /// The mask has a bit for each value, and a value has at most 8 bytes.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,popcnt")]
    pub(super) unsafe fn compress<T: ArrowNativeType>(
        values: &[T],
        mask: &BooleanBuffer,
    ) -> Vec<T> {
        let (lanes, words) = (64 / size_of::<T>(), mask.bit_chunks());
        let (mut kept, mut length) = (Vec::<T>::with_capacity(count(mask) + lanes), 0);
        let (chunks, rest) = values.as_chunks::<64>();
        for (chunk, word) in chunks.iter().zip(words.iter()) {
            for part in 0..size_of::<T>() {
                let bits = word >> (lanes * part) & u64::MAX >> (64 - lanes);
                // SAFETY: a chunk is as many vectors as a value has bytes.
                let vector = unsafe { _mm512_loadu_si512(chunk.as_ptr().add(lanes * part).cast()) };
                let vector = match size_of::<T>() {
                    1 => _mm512_maskz_compress_epi8(bits, vector),
                    2 => _mm512_maskz_compress_epi16(bits as u32, vector),
                    4 => _mm512_maskz_compress_epi32(bits as u16, vector),
                    _ => _mm512_maskz_compress_epi64(bits as u8, vector),
                };
                // SAFETY: there is room for a whole vector beyond the last value.
                unsafe { _mm512_storeu_si512(kept.as_mut_ptr().add(length).cast(), vector) };
                length += bits.count_ones() as usize;
            }
        }
        // SAFETY: so many were stored.
        unsafe { kept.set_len(length) };
        let last = words.remainder_bits();
        kept.extend((0..rest.len()).filter(|at| last >> at & 1 == 1).map(|at| rest[at]));
        kept
    }
}
