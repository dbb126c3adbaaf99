//! The part of the protocol buffer encoding that sketches use: numbers and byte strings.

const WIRE_VARINT: u64 = 0;
const WIRE_BYTES: u64 = 2;

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | WIRE_VARINT);
        self.varint(value);
    }

    pub fn bytes(&mut self, field: u64, value: &[u8]) {
        self.varint(field << 3 | WIRE_BYTES);
        self.varint(value.len() as u64);
        self.0.extend_from_slice(value);
    }
}

pub fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
}

#[derive(Default)]
pub struct Message<'a> {
    numbers: Vec<(u64, u64)>,
    strings: Vec<(u64, &'a [u8])>,
}

impl<'a> Message<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let mut message = Self::default();
        while !bytes.is_empty() {
            let (tag, value) = (read_varint(&mut bytes)?, read_varint(&mut bytes)?);
            match tag & 7 {
                WIRE_VARINT => message.numbers.push((tag >> 3, value)),
                WIRE_BYTES => message.strings.push((tag >> 3, bytes.split_off(..value as usize)?)),
                _ => return None,
            }
        }
        Some(message)
    }

    pub fn number(&self, field: u64) -> u64 {
        self.numbers.iter().rfind(|(found, _)| *found == field).map_or(0, |(_, value)| *value)
    }

    pub fn bytes(&self, field: u64) -> Option<&'a [u8]> {
        self.repeated(field).last()
    }

    pub fn repeated(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.strings.iter().filter(move |(found, _)| *found == field).map(|(_, value)| *value)
    }
}
