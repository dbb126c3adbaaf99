//! Avro's binary encoding of single values.

/// Why bytes are not what their schema says.
pub type Fault = &'static str;

const ENDS_EARLY: Fault = "a value runs past the end of its block";

pub struct Cursor<'a> {
    pub rest: &'a [u8],
    /// How many more values may be visited. Some take no bytes, so bytes alone bound nothing.
    pub allowance: u64,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn long(&mut self) -> Result<i64, Fault> {
        let mut zigzag = 0;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err("a number has no end")
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// Without a fixed size, the length comes first.
    #[inline]
    pub fn bytes(&mut self, fixed: Option<usize>) -> Result<&'a [u8], Fault> {
        let length = match fixed {
            Some(length) => length,
            None => self.long()? as usize,
        };
        self.rest.split_off(..length).ok_or(ENDS_EARLY)
    }

    /// The place of a union's branch or an enum's symbol.
    #[inline]
    pub fn index(&mut self, choices: usize) -> Result<usize, Fault> {
        let index = self.long()? as usize;
        if index < choices { Ok(index) } else { Err("a union or an enum has no such choice") }
    }

    /// Calls `read` for each item of an array or a map.
    #[inline]
    pub fn items(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                // The size of these items in bytes.
                self.long()?;
            }
            self.spend(count.unsigned_abs())?;
            (0..count.unsigned_abs()).try_for_each(|_| read(self))?;
        }
    }

    #[inline]
    pub fn spend(&mut self, values: u64) -> Result<(), Fault> {
        let left = self.allowance.checked_sub(values);
        self.allowance = left.ok_or("a block counts more values than it can hold")?;
        Ok(())
    }
}

#[inline]
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// A big-endian integer without the leading bytes that only repeat its sign.
#[inline]
pub fn shortest(bytes: &[u8]) -> &[u8] {
    let repeats = |pair: &&[u8]| pair[0] as i8 == pair[1] as i8 >> 7;
    &bytes[bytes.windows(2).take_while(repeats).count()..]
}

/// A big-endian integer of any length as one of `N` bytes.
#[inline]
pub fn widen<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Fault> {
    let bytes = if bytes.len() > N { shortest(bytes) } else { bytes };
    let start = N.checked_sub(bytes.len()).ok_or("a decimal has too many digits")?;
    let mut wide = [bytes.first().map_or(0, |&first| (first as i8 >> 7) as u8); N];
    wide[start..].copy_from_slice(bytes);
    Ok(wide)
}
