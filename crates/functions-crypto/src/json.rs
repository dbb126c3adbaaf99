//! A keyset as JSON, by the mapping that protocol buffers define.

use std::fmt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use collet_functions::builtin;
use collet_types::{ValueError, ValueResult};
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::{Value as Json, json};

use crate::keyset::{Key, KeyData, Keyset};

// The names of each enumeration's values, from 0.
const STATUSES: &[&str] = &["UNKNOWN_STATUS", "ENABLED", "DISABLED", "DESTROYED"];
const PREFIXES: &[&str] = &["UNKNOWN_PREFIX", "TINK", "LEGACY", "RAW", "CRUNCHY"];
const MATERIALS: &[&str] =
    &["UNKNOWN_KEYMATERIAL", "SYMMETRIC", "ASYMMETRIC_PRIVATE", "ASYMMETRIC_PUBLIC", "REMOTE"];

#[builtin("KEYS.KEYSET_TO_JSON(BYTES) -> STRING")]
fn keyset_to_json(bytes: &[u8]) -> ValueResult<String> {
    let name = |names: &[&str], value| names.get(value as usize).map_or(json!(value), |n| json!(n));
    let write_key = |key: &Key| {
        let mut object = json!({
            "keyId": key.id,
            "outputPrefixType": name(PREFIXES, key.prefix),
            "status": name(STATUSES, key.status),
        });
        if let Some(data) = &key.data {
            object["keyData"] = json!({
                "keyMaterialType": name(MATERIALS, data.material),
                "typeUrl": data.type_url,
                "value": BASE64_STANDARD.encode(&data.value),
            });
        }
        object
    };
    let keyset = Keyset::decode(bytes)?;
    let keys: Vec<_> = keyset.keys.iter().map(write_key).collect();
    let mut object = json!({"key": keys, "primaryKeyId": keyset.primary_id});
    object.sort_all_objects();
    Ok(object.to_string())
}

#[builtin("KEYS.KEYSET_FROM_JSON(STRING) -> BYTES")]
fn keyset_from_json(text: &str) -> ValueResult<Vec<u8>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let members = parser.deserialize_map(Members).ok().filter(|_| parser.end().is_ok());
    let mut keyset = Keyset::default();
    for (name, value) in members.ok_or_else(|| invalid("it must be a JSON object"))? {
        let read = match (name.as_str(), &value) {
            ("primaryKeyId" | "primary_key_id", _) => id(&value).map(|id| keyset.primary_id = id),
            ("key", Json::Array(keys)) => {
                keyset.keys.extend(keys.iter().map(read_key).collect::<ValueResult<Vec<_>>>()?);
                Some(())
            }
            _ => None,
        };
        read.ok_or_else(|| bad_field(&name))?;
    }
    Ok(keyset.encode())
}

fn read_key(json: &Json) -> ValueResult<Key> {
    let mut key = Key { data: None, status: 0, id: 0, prefix: 0 };
    for (name, value) in json.as_object().ok_or_else(|| bad_field("key"))? {
        let bad = || bad_field(name);
        match name.as_str() {
            "keyData" | "key_data" => key.data = Some(read_data(value)?),
            "status" => key.status = code(STATUSES, value).ok_or_else(bad)?,
            "keyId" | "key_id" => key.id = id(value).ok_or_else(bad)?,
            "outputPrefixType" | "output_prefix_type" => {
                key.prefix = code(PREFIXES, value).ok_or_else(bad)?;
            }
            _ => return Err(bad()),
        }
    }
    Ok(key)
}

fn read_data(json: &Json) -> ValueResult<KeyData> {
    let mut data = KeyData { type_url: String::new(), value: Vec::new(), material: 0 };
    for (name, value) in json.as_object().ok_or_else(|| bad_field("keyData"))? {
        let bad = || bad_field(name);
        match (name.as_str(), value) {
            ("typeUrl" | "type_url", Json::String(url)) => data.type_url.clone_from(url),
            ("value", Json::String(text)) => {
                let digits = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
                data.value = BASE64_STANDARD_NO_PAD.decode(digits).map_err(|_| bad())?;
            }
            ("keyMaterialType" | "key_material_type", _) => {
                data.material = code(MATERIALS, value).ok_or_else(bad)?;
            }
            _ => return Err(bad()),
        }
    }
    Ok(data)
}

fn id(json: &Json) -> Option<u32> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok())?.try_into().ok()
}

fn code(names: &[&str], json: &Json) -> Option<u64> {
    json.as_u64().or_else(|| Some(names.iter().position(|name| json == name)? as u64))
}

fn invalid(reason: &str) -> ValueError {
    ValueError::new(format!("Invalid JSON keyset: {reason}"))
}

fn bad_field(name: &str) -> ValueError {
    invalid(&format!("the field {name} is unknown or has a wrong value"))
}

/// Reads all of an object's members, since each repeat of `key` adds to the keys.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, Json)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
