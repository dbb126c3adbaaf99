//! Parquet's runs of repeated and bit-packed numbers, which hold levels and dictionary codes.
//! The parquet crate keeps its decoder private.

use arrow::datatypes::ArrowNativeType;
use collet_types::Result;

use super::malformed;

/// Packed numbers come in groups of this many, so a group has as many bytes as a number has bits.
pub(super) const GROUP: usize = 8;

/// The widest group, and room to read a word from its last byte.
const WINDOW: usize = 32 + 8;

/// Appends `count` numbers of `width` bits. It needs room for a [`GROUP`] more.
pub(super) fn append<T: ArrowNativeType>(
    mut bytes: &[u8],
    width: usize,
    count: usize,
    numbers: &mut Vec<T>,
) -> Result<()> {
    if width > 32 {
        return Err(malformed());
    }
    let (mut at, end) = (numbers.len(), numbers.len() + count);
    numbers.resize(end + GROUP, T::default());
    while at < end {
        let header = take_varint(&mut bytes).ok_or_else(malformed)?;
        if header & 1 == 0 {
            let value = bytes.split_off(..width.div_ceil(8)).ok_or_else(malformed)?;
            let value = value.iter().rfold(0, |value, byte| value << 8 | usize::from(*byte));
            let length = (header >> 1).min(end - at);
            numbers[at..at + length].fill(T::usize_as(value));
            at += length;
        } else {
            let count = (header >> 1).min((end - at).div_ceil(GROUP));
            for group in numbers[at..at + count * GROUP].as_chunks_mut().0 {
                match bytes.first_chunk() {
                    Some(window) => unpack(window, width, group),
                    None => unpack(&padded(bytes), width, group),
                }
                bytes = bytes.get(width..).ok_or_else(malformed)?;
            }
            at += count * GROUP;
        }
    }
    numbers.truncate(end);
    Ok(())
}

#[inline(always)]
fn unpack<T: ArrowNativeType>(window: &[u8; WINDOW], width: usize, group: &mut [T; GROUP]) {
    let mask = (1 << width) - 1;
    let word_at = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| window[at % 32 + i]));
    if width <= 8 {
        let word = word_at(0);
        *group = std::array::from_fn(|at| T::usize_as((word >> (at * width) & mask) as usize));
    } else {
        let number = |bit: usize| T::usize_as((word_at(bit / 8) >> (bit % 8) & mask) as usize);
        *group = std::array::from_fn(|at| number(at * width));
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; WINDOW] {
    let mut window = [0; WINDOW];
    window[..bytes.len()].copy_from_slice(bytes);
    window
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    for shift in (0..32).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
