//! Walks the fields of an encoded message, without copying.

use collet_protobuf::read_varint;

/// The error is what to tell the writer about the row.
pub type Decoded<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    Bytes(&'a [u8]),
}

pub const VARINT: u64 = 0;
pub const FIXED64: u64 = 1;
pub const BYTES: u64 = 2;
pub const FIXED32: u64 = 5;

#[cold]
pub fn malformed() -> String {
    "The protocol buffer is malformed or cut off".into()
}

/// The next field's number and value.
#[inline]
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Decoded<Option<(u64, Wire<'a>)>> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let field = varint(bytes).and_then(|tag| Some((tag >> 3, next_value(tag & 7, bytes)?)));
    field.map(Some).ok_or_else(malformed)
}

#[inline]
pub fn next_value<'a>(wire_type: u64, bytes: &mut &'a [u8]) -> Option<Wire<'a>> {
    Some(match wire_type {
        VARINT => Wire::Varint(varint(bytes)?),
        FIXED64 => Wire::Fixed64(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        FIXED32 => Wire::Fixed32(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?)),
        BYTES => {
            let length = usize::try_from(varint(bytes)?).ok()?;
            Wire::Bytes(bytes.split_off(..length)?)
        }
        _ => return None,
    })
}

/// The value that a singular field ends up with.
pub fn last_field(mut message: &[u8], number: u64) -> Decoded<Option<Wire<'_>>> {
    let mut last = None;
    while let Some((found, value)) = next_field(&mut message)? {
        last = if found == number { Some(value) } else { last };
    }
    Ok(last)
}

/// Most tags and lengths take one byte.
#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [first @ ..0x80, ..] => bytes.split_off_first().map(|_| first.into()),
        _ => read_varint(bytes),
    }
}
