//! A keyset, and its bytes: the protocol buffer `google.crypto.tink.Keyset`.

use collet_protobuf::{Message, Writer};
use collet_types::{ValueError, ValueResult};

// Fields of a keyset.
const PRIMARY_ID: u64 = 1;
const KEY: u64 = 2;

// Fields of a key.
const DATA: u64 = 1;
const STATUS: u64 = 2;
const ID: u64 = 3;
const PREFIX: u64 = 4;

// Fields of its data.
const TYPE_URL: u64 = 1;
const VALUE: u64 = 2;
const MATERIAL: u64 = 3;

pub const STATUS_ENABLED: u64 = 1;
pub const MATERIAL_SYMMETRIC: u64 = 1;
pub const PREFIX_TINK: u64 = 1;
pub const PREFIX_LEGACY: u64 = 2;
pub const PREFIX_RAW: u64 = 3;
pub const PREFIX_CRUNCHY: u64 = 4;

#[derive(Default)]
pub struct Keyset {
    pub primary_id: u32,
    pub keys: Vec<Key>,
}

pub struct Key {
    /// A destroyed key has none.
    pub data: Option<KeyData>,
    pub status: u64,
    pub id: u32,
    /// How its ciphertexts name it.
    pub prefix: u64,
}

pub struct KeyData {
    pub type_url: String,
    /// A message of that type.
    pub value: Vec<u8>,
    pub material: u64,
}

impl Keyset {
    pub fn decode(bytes: &[u8]) -> ValueResult<Self> {
        let keyset = Message::parse(bytes).and_then(|message| {
            let keys = message.repeated(KEY).map(Key::decode).collect::<Option<_>>()?;
            Some(Self { primary_id: message.number(PRIMARY_ID).try_into().ok()?, keys })
        });
        keyset.ok_or_else(|| ValueError::new("Invalid keyset: the bytes are no Tink keyset"))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut message = Writer::default();
        write_unless_zero(&mut message, PRIMARY_ID, self.primary_id.into());
        for key in &self.keys {
            message.bytes(KEY, &key.encode());
        }
        message.0
    }
}

impl Key {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let message = Message::parse(bytes)?;
        let data = match message.bytes(DATA) {
            Some(data) => Some(KeyData::decode(data)?),
            None => None,
        };
        let id = message.number(ID).try_into().ok()?;
        Some(Self { data, status: message.number(STATUS), id, prefix: message.number(PREFIX) })
    }

    fn encode(&self) -> Vec<u8> {
        let mut message = Writer::default();
        if let Some(data) = &self.data {
            message.bytes(DATA, &data.encode());
        }
        for (field, value) in [(STATUS, self.status), (ID, self.id.into()), (PREFIX, self.prefix)] {
            write_unless_zero(&mut message, field, value);
        }
        message.0
    }
}

impl KeyData {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let message = Message::parse(bytes)?;
        let [type_url, value] =
            [TYPE_URL, VALUE].map(|field| message.bytes(field).unwrap_or_default().to_vec());
        let type_url = String::from_utf8(type_url).ok()?;
        Some(Self { type_url, value, material: message.number(MATERIAL) })
    }

    fn encode(&self) -> Vec<u8> {
        let mut message = Writer::default();
        message.bytes(TYPE_URL, self.type_url.as_bytes());
        message.bytes(VALUE, &self.value);
        write_unless_zero(&mut message, MATERIAL, self.material);
        message.0
    }
}

fn write_unless_zero(message: &mut Writer, field: u64, value: u64) {
    if value != 0 {
        message.number(field, value);
    }
}
