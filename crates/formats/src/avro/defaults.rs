//! Turns a field's default, which a schema spells as JSON, into the bytes that a row would have.

use collet_types::Result;
use serde_json::Value as Json;

use super::cursor::{put_bytes, put_long};
use super::schema::{Member, Schema, Shape};
use crate::data_error;

const MAX_BYTES: usize = 64 << 10;
/// A default may draw on those of its record's fields, and so on without end.
const MAX_DEPTH: usize = 100;

pub fn encode(schema: &Schema, member: &Member) -> Result<Vec<u8>> {
    let mut encoder = Encoder { schema, out: Vec::new(), tries: 0 };
    encoder.put(member.ty, &member.default, 0).map(|()| encoder.out).ok_or_else(|| {
        data_error(format!(
            "The file lacks the field {}, whose default in the Avro schema is not of its type, or \
             is larger than {} KiB.",
            member.name,
            MAX_BYTES >> 10
        ))
    })
}

struct Encoder<'a> {
    schema: &'a Schema,
    out: Vec<u8>,
    tries: usize,
}

impl Encoder<'_> {
    fn put(&mut self, ty: usize, value: &Json, depth: usize) -> Option<()> {
        self.tries += 1;
        if depth > MAX_DEPTH || self.tries > MAX_BYTES {
            return None;
        }
        let (schema, out) = (self.schema, &mut self.out);
        // JSON has no number for NaN or an infinity.
        let float = || value.as_f64().or_else(|| value.as_str()?.parse().ok());
        match &schema.types[ty].shape {
            Shape::Null => value.as_null()?,
            Shape::Bool => out.push(value.as_bool()?.into()),
            Shape::Long => put_long(out, value.as_i64()?),
            Shape::Float => out.extend((float()? as f32).to_le_bytes()),
            Shape::Double => out.extend(float()?.to_le_bytes()),
            Shape::String => put_bytes(out, value.as_str()?.as_bytes()),
            Shape::Bytes(fixed) => {
                let bytes = value.as_str()?.chars().map(|c| u8::try_from(c).ok());
                let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
                match fixed {
                    Some(size) => out.extend((bytes.len() == *size).then_some(bytes)?),
                    None => put_bytes(out, &bytes),
                }
            }
            Shape::Enum(symbols) => {
                put_long(out, symbols.iter().position(|symbol| value == symbol)? as i64);
            }
            Shape::Array(item) => {
                let entry = |(key, value)| serde_json::json!({"key": key, "value": value});
                let items = match value {
                    Json::Object(map) if schema.types[ty].name == "map" => {
                        map.iter().map(entry).collect()
                    }
                    _ => value.as_array()?.clone(),
                };
                for value in &items {
                    put_long(&mut self.out, 1);
                    self.put(*item, value, depth + 1)?;
                }
                put_long(&mut self.out, 0);
            }
            Shape::Record(members) => {
                for member in members {
                    let value = value.as_object()?.get(&member.name).unwrap_or(&member.default);
                    self.put(member.ty, value, depth + 1)?;
                }
            }
            Shape::Union(branches) => {
                let start = out.len();
                (0..).zip(branches).find_map(|(index, &branch)| {
                    self.out.truncate(start);
                    put_long(&mut self.out, index);
                    self.put(branch, value, depth + 1)
                })?;
            }
        }
        (self.out.len() <= MAX_BYTES).then_some(())
    }
}
