//! The schema in a file's header.

use std::collections::HashMap;

use collet_types::Result;
use serde_json::Value as Json;

use super::cursor::{Cursor, Fault};
use super::damaged;

/// How deep a value of a recursive type may go.
const MAX_VALUE_DEPTH: usize = 1_000;

/// Types refer to each other by their places here, since they may be recursive.
#[derive(Debug)]
pub struct Schema {
    pub types: Vec<AvroType>,
    pub root: usize,
}

#[derive(Debug, Default)]
pub struct AvroType {
    pub shape: Shape,
    /// Of a record, enum or fixed type its own; of others that of their kind.
    pub name: String,
    pub doc: Option<String>,
    pub logical_type: String,
    pub sql_type: String,
    pub precision: u64,
    pub scale: u64,
}

#[derive(Debug, Default)]
pub enum Shape {
    #[default]
    Null,
    Bool,
    /// `int` is encoded alike.
    Long,
    Float,
    Double,
    String,
    /// With its size, if that is fixed.
    Bytes(Option<usize>),
    Enum(Vec<String>),
    /// A map is encoded as an array of records of a key and a value.
    Array(usize),
    Record(Vec<Member>),
    Union(Vec<usize>),
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub doc: Option<String>,
    pub ty: usize,
    /// Null if it has none.
    pub default: Json,
}

impl Schema {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let json = serde_json::from_slice(text).map_err(invalid)?;
        let mut parser = Parser::default();
        let root = parser.parse(&json, "")?;
        Ok(Self { types: parser.types, root })
    }

    /// What stands for another schema's type `written`: `ty`, or the branch of it that does.
    pub fn counterpart(&self, ty: usize, written: &AvroType) -> Option<usize> {
        let branches = match (&self.types[ty].shape, &written.shape) {
            (_, Shape::Union(_)) => return Some(ty),
            (Shape::Union(branches), _) => branches.iter().copied(),
            _ => return Some(ty),
        };
        let values: Vec<_> =
            branches.filter(|&ty| !matches!(self.types[ty].shape, Shape::Null)).collect();
        values.iter().copied().find(|&ty| values.len() == 1 || self.types[ty].name == written.name)
    }

    /// Passes over a value.
    pub fn skip(&self, ty: usize, cursor: &mut Cursor, depth: usize) -> Result<(), Fault> {
        if depth > MAX_VALUE_DEPTH {
            return Err("a value is nested more than 1,000 levels deep");
        }
        match &self.types[ty].shape {
            Shape::Null => Ok(()),
            Shape::Bool => cursor.array::<1>().map(drop),
            Shape::Long | Shape::Enum(_) => cursor.long().map(drop),
            Shape::Float => cursor.array::<4>().map(drop),
            Shape::Double => cursor.array::<8>().map(drop),
            Shape::String => cursor.bytes(None).map(drop),
            Shape::Bytes(fixed) => cursor.bytes(*fixed).map(drop),
            Shape::Array(item) => cursor.items(|cursor| self.skip(*item, cursor, depth + 1)),
            Shape::Record(members) => {
                cursor.spend(1)?;
                members.iter().try_for_each(|member| self.skip(member.ty, cursor, depth + 1))
            }
            Shape::Union(branches) => {
                self.skip(branches[cursor.index(branches.len())?], cursor, depth + 1)
            }
        }
    }
}

#[derive(Default)]
struct Parser {
    types: Vec<AvroType>,
    full_names: HashMap<String, usize>,
}

impl Parser {
    fn add(&mut self, shape: Shape, name: &str) -> usize {
        self.types.push(AvroType { shape, name: name.into(), ..AvroType::default() });
        self.types.len() - 1
    }

    fn parse(&mut self, json: &Json, namespace: &str) -> Result<usize> {
        let kind = match json {
            Json::String(name) => name,
            Json::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace));
                let shape = Shape::Union(branches.collect::<Result<_>>()?);
                return Ok(self.add(shape, "union"));
            }
            _ => match &json["type"] {
                Json::String(kind) => kind,
                Json::Null => return Err(invalid("a type is missing")),
                inner => return self.parse(inner, namespace),
            },
        };
        let text = |key: &str| json[key].as_str().unwrap_or_default();
        let mut name = kind.as_str();
        let mut namespace = namespace;
        let place = self.types.len();
        let is_named = json.is_object() && matches!(name, "record" | "error" | "enum" | "fixed");
        if is_named {
            let stated = json["namespace"].as_str().unwrap_or(namespace);
            (namespace, name) = text("name").rsplit_once('.').unwrap_or((stated, text("name")));
            self.full_names.insert(full_name(namespace, name), place);
        }
        // Takes its place before its members, which may refer to it.
        self.add(Shape::Null, name);
        let list =
            |key: &str| json[key].as_array().ok_or_else(|| invalid(format!("{name} has no {key}")));
        let shape = match kind.as_str() {
            "null" => Shape::Null,
            "boolean" => Shape::Bool,
            "int" | "long" => Shape::Long,
            "float" => Shape::Float,
            "double" => Shape::Double,
            "string" => Shape::String,
            "bytes" => Shape::Bytes(None),
            "fixed" if is_named => {
                let size = json["size"].as_u64().ok_or_else(|| invalid("a size is missing"))?;
                Shape::Bytes(Some(size as usize))
            }
            "enum" if is_named => {
                Shape::Enum(list("symbols")?.iter().map(name_in).collect::<Result<_>>()?)
            }
            "record" | "error" if is_named => {
                let members = list("fields")?.iter().map(|field| {
                    Ok(Member {
                        name: name_in(field.get("displayName").unwrap_or(&field["name"]))?,
                        doc: field["doc"].as_str().map(Into::into),
                        ty: self.parse(&field["type"], namespace)?,
                        default: field["default"].clone(),
                    })
                });
                Shape::Record(members.collect::<Result<_>>()?)
            }
            "array" if json.is_object() => Shape::Array(self.parse(&json["items"], namespace)?),
            "map" if json.is_object() => {
                let key = self.add(Shape::String, "string");
                let value = self.parse(&json["values"], namespace)?;
                let members = [("key", key), ("value", value)].map(|(name, ty)| Member {
                    name: name.into(),
                    doc: None,
                    ty,
                    default: Json::Null,
                });
                Shape::Array(self.add(Shape::Record(members.into()), "entry"))
            }
            _ => {
                self.types.pop();
                let known = self.full_names.get(&full_name(namespace, kind));
                let known = known.or_else(|| self.full_names.get(kind)).copied();
                return known.ok_or_else(|| invalid(format!("the type {kind} is not defined")));
            }
        };
        self.types[place] = AvroType {
            shape,
            name: name.into(),
            doc: json["doc"].as_str().map(Into::into),
            logical_type: text("logicalType").into(),
            sql_type: text("sqlType").to_ascii_uppercase(),
            precision: number_in(&json["precision"]),
            scale: number_in(&json["scale"]),
        };
        Ok(place)
    }
}

fn full_name(namespace: &str, name: &str) -> String {
    crate::path_to(namespace, name)
}

fn name_in(json: &Json) -> Result<String> {
    json.as_str().map(Into::into).ok_or_else(|| invalid("a name is missing"))
}

/// Some writers quote their numbers.
fn number_in(json: &Json) -> u64 {
    json.as_u64().or_else(|| json.as_str()?.parse().ok()).unwrap_or(0)
}

fn invalid(why: impl std::fmt::Display) -> collet_types::Error {
    damaged(format!("its schema cannot be read: {why}"))
}
