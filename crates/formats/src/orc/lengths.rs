//! Adds up a stream of lengths in ORC's run-length encodings, whose decoder the library hides.

/// None if the stream is malformed or has a negative base.
pub fn count_and_sum(bytes: &[u8], is_version_1: bool) -> Option<(u64, u64)> {
    let mut stream = Stream(bytes);
    let (mut count, mut sum) = (0, 0_u64);
    while let Some(header) = stream.byte() {
        let run = if is_version_1 { stream.old_run(header) } else { stream.run(header) }?;
        count += run.len() as u64;
        sum = run.into_iter().try_fold(sum, u64::checked_add)?;
    }
    Some((count, sum))
}

struct Stream<'a>(&'a [u8]);

impl Stream<'_> {
    fn byte(&mut self) -> Option<usize> {
        self.0.split_off_first().map(|&byte| byte.into())
    }

    fn varint(&mut self) -> Option<u64> {
        orc_prost::encoding::decode_varint(&mut self.0).ok()
    }

    fn packed(&mut self, count: usize, width: usize) -> Option<Vec<u64>> {
        let bytes = self.0.split_off(..(count * width).div_ceil(8))?;
        let push =
            |value: u64, bit: usize| value << 1 | u64::from(bytes[bit / 8] >> (7 - bit % 8) & 1);
        Some((0..count).map(|index| (index * width..(index + 1) * width).fold(0, push)).collect())
    }

    fn old_run(&mut self, header: usize) -> Option<Vec<u64>> {
        if header >= 128 {
            return (header..256).map(|_| self.varint()).collect();
        }
        let (step, first) = (i64::from(self.byte()? as i8), self.varint()?);
        (0..header as i64 + 3).map(|index| first.checked_add_signed(index * step)).collect()
    }

    fn run(&mut self, header: usize) -> Option<Vec<u64>> {
        if header >> 6 == 0 {
            return Some(self.packed(1, 8 * ((header >> 3) + 1))?.repeat((header & 7) + 3));
        }
        let (code, count) = (header >> 1 & 31, ((header & 1) << 8 | self.byte()?) + 1);
        match header >> 6 {
            1 => self.packed(count, width(code)),
            2 => self.patched(count, width(code)),
            _ => {
                let (mut values, step) = (vec![self.varint()?], self.varint()?);
                let mut steps = vec![step.div_ceil(2); count - 1];
                if code > 0 {
                    steps.get_mut(1..)?.copy_from_slice(&self.packed(count - 2, width(code))?);
                }
                let advance = if step & 1 == 0 { u64::checked_add } else { u64::checked_sub };
                for step in steps {
                    values.push(advance(*values.last()?, step)?);
                }
                Some(values)
            }
        }
    }

    fn patched(&mut self, count: usize, bits: usize) -> Option<Vec<u64>> {
        let (third, fourth) = (self.byte()?, self.byte()?);
        let base_bits = 8 * ((third >> 5) + 1);
        let base = self.packed(1, base_bits)?.pop().filter(|base| base >> (base_bits - 1) == 0)?;
        let mut values = self.packed(count, bits)?;
        let patch_bits = width(third & 31);
        let entry_bits = (0..32).map(width).find(|&bits| bits > patch_bits + (fourth >> 5))?;
        let mut at = 0;
        for entry in self.packed(fourth & 31, entry_bits)? {
            at += (entry >> patch_bits) as usize;
            *values.get_mut(at)? |= (entry & ((1 << patch_bits) - 1)).checked_shl(bits as u32)?;
        }
        values.into_iter().map(|value| value.checked_add(base)).collect()
    }
}

fn width(code: usize) -> usize {
    if code < 24 { code + 1 } else { [26, 28, 30, 32, 40, 48, 56, 64][code - 24] }
}
