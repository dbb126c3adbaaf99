//! ORC's run-length encodings of integers, whose coders the library hides.

use collet_types::Result;
use orc_prost::encoding::{decode_varint, encode_varint};

use super::damaged;

/// The most values that both versions allow in a run of literals.
pub const MAX_LITERALS: usize = 128;

#[derive(Clone, Copy)]
pub struct Coding {
    pub is_version_1: bool,
    pub is_signed: bool,
}

impl Coding {
    /// Sums wrap around, as they do in the writers.
    pub fn runs(self, bytes: &[u8]) -> impl Iterator<Item = Result<Vec<i64>>> {
        let mut stream = Stream { rest: bytes, is_signed: self.is_signed };
        std::iter::from_fn(move || {
            let header = stream.byte()?;
            let run = if self.is_version_1 { stream.old_run(header) } else { stream.run(header) };
            Some(run.ok_or_else(|| damaged("its integers cannot be decoded")))
        })
    }

    /// A run of one to [`MAX_LITERALS`] values.
    pub fn literals(self, values: &[i64]) -> Vec<u8> {
        let stored =
            |&value: &i64| if self.is_signed { (value << 1) ^ (value >> 63) } else { value };
        let (count, stored) = (values.len() as u8, values.iter().map(stored));
        if self.is_version_1 {
            let mut out = vec![count.wrapping_neg()];
            stored.for_each(|value| encode_varint(value as u64, &mut out));
            return out;
        }
        const DIRECT_OF_64_BITS: u8 = 0b0111_1110;
        [DIRECT_OF_64_BITS, count - 1]
            .into_iter()
            .chain(stored.flat_map(i64::to_be_bytes))
            .collect()
    }
}

struct Stream<'a> {
    rest: &'a [u8],
    is_signed: bool,
}

impl Stream<'_> {
    fn byte(&mut self) -> Option<usize> {
        self.rest.split_off_first().map(|&byte| byte.into())
    }

    fn value(&self, stored: u64) -> i64 {
        if self.is_signed { unzigzag(stored) } else { stored as i64 }
    }

    fn varint(&mut self) -> Option<i64> {
        decode_varint(&mut self.rest).ok().map(|stored| self.value(stored))
    }

    fn packed(&mut self, count: usize, width: usize) -> Option<Vec<u64>> {
        let bytes = self.rest.split_off(..(count * width).div_ceil(8))?;
        let push =
            |value: u64, bit: usize| value << 1 | u64::from(bytes[bit / 8] >> (7 - bit % 8) & 1);
        Some((0..count).map(|index| (index * width..(index + 1) * width).fold(0, push)).collect())
    }

    fn direct(&mut self, count: usize, width: usize) -> Option<Vec<i64>> {
        Some(self.packed(count, width)?.into_iter().map(|stored| self.value(stored)).collect())
    }

    fn old_run(&mut self, header: usize) -> Option<Vec<i64>> {
        if header >= 128 {
            return (header..256).map(|_| self.varint()).collect();
        }
        let (step, first) = (i64::from(self.byte()? as i8), self.varint()?);
        Some((0..header as i64 + 3).map(|index| first.wrapping_add(index * step)).collect())
    }

    fn run(&mut self, header: usize) -> Option<Vec<i64>> {
        if header >> 6 == 0 {
            return Some(self.direct(1, 8 * ((header >> 3) + 1))?.repeat((header & 7) + 3));
        }
        let (code, count) = (header >> 1 & 31, ((header & 1) << 8 | self.byte()?) + 1);
        match header >> 6 {
            1 => self.direct(count, width(code)),
            2 => self.patched(count, width(code)),
            _ => {
                let mut values = vec![self.varint()?];
                let step = unzigzag(decode_varint(&mut self.rest).ok()?);
                let mut steps = vec![step.unsigned_abs(); count - 1];
                if code > 0 {
                    let later = self.packed(count.checked_sub(2)?, width(code))?;
                    steps[1..].copy_from_slice(&later);
                }
                let advance =
                    if step < 0 { i64::wrapping_sub_unsigned } else { i64::wrapping_add_unsigned };
                for step in steps {
                    values.push(advance(*values.last()?, step));
                }
                Some(values)
            }
        }
    }

    fn patched(&mut self, count: usize, bits: usize) -> Option<Vec<i64>> {
        let (third, fourth) = (self.byte()?, self.byte()?);
        let base_bits = 8 * ((third >> 5) + 1);
        let (base, sign) = (self.packed(1, base_bits)?.pop()?, 1_u64 << (base_bits - 1));
        let base = if base & sign == 0 { base as i64 } else { -((base ^ sign) as i64) };
        let mut values = self.packed(count, bits)?;
        let patch_bits = width(third & 31);
        let entry_bits = (0..32).map(width).find(|&bits| bits > patch_bits + (fourth >> 5))?;
        let mut at = 0;
        for entry in self.packed(fourth & 31, entry_bits)? {
            at += (entry >> patch_bits) as usize;
            *values.get_mut(at)? |= (entry & ((1 << patch_bits) - 1)).checked_shl(bits as u32)?;
        }
        Some(values.into_iter().map(|value| base.wrapping_add_unsigned(value)).collect())
    }
}

fn unzigzag(stored: u64) -> i64 {
    (stored >> 1) as i64 ^ -((stored & 1) as i64)
}

fn width(code: usize) -> usize {
    if code < 24 { code + 1 } else { [26, 28, 30, 32, 40, 48, 56, 64][code - 24] }
}
