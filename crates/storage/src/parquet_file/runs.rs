//! Parquet's runs of repeated and bit-packed numbers, which hold levels and dictionary codes.
//! The parquet crate keeps its decoder private.

use collet_types::Result;

use super::malformed;

/// Packed numbers come in groups of this many, so a group has as many bytes as a number has bits.
pub(super) const GROUP: usize = 8;

/// The widest group, and room to read a word from its last byte.
const WINDOW: usize = 32 + 8;

/// Appends what `count` numbers of `width` bits mean. It needs room for a [`GROUP`] more, and may
/// ask the meaning of any number.
pub(super) fn append<T: Copy + Default>(
    mut bytes: &[u8],
    width: usize,
    count: usize,
    meaning: impl Fn(usize) -> T + Copy,
    values: &mut Vec<T>,
) -> Result<()> {
    if width > 32 {
        return Err(malformed());
    }
    let (mut at, end) = (values.len(), values.len() + count);
    values.resize(end + GROUP, T::default());
    while at < end {
        match take_run(&mut bytes, width).ok_or_else(malformed)? {
            Run::Repeated { number, count } => {
                values[at..end.min(at + count)].fill(meaning(number));
                at += count;
            }
            Run::Packed { groups } => {
                let count = GROUP * groups.min((end - at).div_ceil(GROUP));
                for group in values[at..at + count].as_chunks_mut().0 {
                    match bytes.first_chunk() {
                        Some(window) => unpack(window, width, meaning, group),
                        None => unpack(&padded(bytes), width, meaning, group),
                    }
                    bytes = bytes.get(width..).ok_or_else(malformed)?;
                }
                at += count;
            }
        }
    }
    values.truncate(end);
    Ok(())
}

/// Whether they start with `count` times `number`, in one run.
pub(super) fn repeat(mut bytes: &[u8], width: usize, count: usize, number: usize) -> bool {
    take_run(&mut bytes, width) == Some(Run::Repeated { number, count })
}

#[derive(PartialEq)]
enum Run {
    Repeated { number: usize, count: usize },
    Packed { groups: usize },
}

#[inline(always)]
fn take_run(bytes: &mut &[u8], width: usize) -> Option<Run> {
    let header = take_varint(bytes)?;
    if header & 1 == 1 {
        return Some(Run::Packed { groups: header >> 1 });
    }
    let number = bytes.split_off(..width.div_ceil(8))?;
    let number = number.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte));
    Some(Run::Repeated { number, count: header >> 1 })
}

#[inline(always)]
fn unpack<T>(
    window: &[u8; WINDOW],
    width: usize,
    meaning: impl Fn(usize) -> T,
    group: &mut [T; GROUP],
) {
    let value = |bits: u64| meaning((bits & ((1 << width) - 1)) as usize);
    let word_at = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| window[at % 32 + i]));
    if width <= 8 {
        let word = word_at(0);
        *group = std::array::from_fn(|at| value(word >> (at * width)));
    } else {
        *group = std::array::from_fn(|at| value(word_at(at * width / 8) >> (at * width % 8)));
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; WINDOW] {
    let mut window = [0; WINDOW];
    window[..bytes.len()].copy_from_slice(bytes);
    window
}

#[inline(always)]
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
