//! A writer's `DescriptorProto`, with the types that are nested in it.

use std::collections::HashMap;
use std::sync::Arc;

use collet_protobuf::Message;
use collet_types::{Error, Result};

use super::wire::{Wire, last_field};

const MAX_NESTING: usize = 100;
const MAX_TYPE_NAME_BYTES: usize = 4096;

/// BigQuery's field option for column names that are no identifiers.
const COLUMN_NAME_OPTION: u64 = 454_943_157;

/// The names of an enum's values.
pub type EnumNames = Arc<HashMap<i32, String>>;

/// The form of a writer's protobuf rows.
pub struct ProtoSchema {
    pub(super) root: String,
    /// Both by their paths, which start with the root's name.
    messages: HashMap<String, Vec<ProtoField>>,
    enums: HashMap<String, EnumNames>,
}

pub struct ProtoField {
    pub column: String,
    pub number: u64,
    pub is_required: bool,
    pub is_repeated: bool,
    pub ty: ProtoType,
    pub type_name: String,
    pub default: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtoType {
    Double,
    Float,
    Int64,
    UInt64,
    Int32,
    Fixed64,
    Fixed32,
    Bool,
    String,
    Group,
    Message,
    Bytes,
    UInt32,
    Enum,
    SFixed32,
    SFixed64,
    SInt32,
    SInt64,
}

impl ProtoType {
    fn numbered(number: u64) -> Option<Self> {
        use ProtoType::*;
        let all = [
            Double, Float, Int64, UInt64, Int32, Fixed64, Fixed32, Bool, String, Group, Message,
            Bytes, UInt32, Enum, SFixed32, SFixed64, SInt32, SInt64,
        ];
        all.get(usize::try_from(number.checked_sub(1)?).ok()?).copied()
    }
}

impl ProtoSchema {
    pub fn parse(descriptor: &[u8]) -> Result<Self> {
        let root = parse(descriptor)?;
        let name = type_name(text(&root, 1)?.into())?;
        let mut schema =
            Self { root: name.clone(), messages: HashMap::new(), enums: HashMap::new() };
        schema.add_message(name, &root, 0)?;
        Ok(schema)
    }

    /// The top-level columns that its rows can give.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.fields(&self.root).iter().map(|field| field.column.as_str())
    }

    pub(super) fn fields(&self, path: &str) -> &[ProtoField] {
        &self.messages[path]
    }

    /// The path of the type that a field of the message at `scope` names.
    pub(super) fn message_path(&self, scope: &str, name: &str) -> Result<&str> {
        self.resolve(&self.messages, scope, name).map(|(path, _)| path.as_str())
    }

    pub(super) fn enum_names(&self, scope: &str, name: &str) -> Result<EnumNames> {
        self.resolve(&self.enums, scope, name).map(|(_, names)| names.clone())
    }

    /// A descriptor does not know its package, so a full name may have any before the root's.
    fn resolve<'a, T>(
        &self,
        types: &'a HashMap<String, T>,
        scope: &str,
        name: &str,
    ) -> Result<(&'a String, &'a T)> {
        let scopes = std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0));
        let tails = std::iter::successors(Some(name), |name| Some(name.split_once('.')?.1));
        let in_root = format!("{}.{}", self.root, name.trim_start_matches('.'));
        let relative = scopes.map(|scope| format!("{scope}.{name}"));
        let mut paths = relative.chain(tails.map(str::to_owned)).chain([in_root]);
        paths.find_map(|path| types.get_key_value(&path)).ok_or_else(|| {
            invalid(format!("\"{name}\" is not defined. Nest every type in the row's descriptor"))
        })
    }

    fn add_message(&mut self, path: String, message: &Message, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(invalid(format!("types are nested more than {MAX_NESTING} deep")));
        }
        let path_of = |nested: &Message| type_name(format!("{path}.{}", text(nested, 1)?));
        for nested in message.repeated(3) {
            let nested = parse(nested)?;
            self.add_message(path_of(&nested)?, &nested, depth + 1)?;
        }
        for nested in message.repeated(4) {
            let nested = parse(nested)?;
            let mut names = HashMap::new();
            for value in nested.repeated(2) {
                let value = parse(value)?;
                names.entry(value.number(2) as i32).or_insert(text(&value, 1)?.to_owned());
            }
            self.enums.insert(path_of(&nested)?, Arc::new(names));
        }
        self.messages.insert(path, message.repeated(2).map(field).collect::<Result<_>>()?);
        Ok(())
    }
}

fn field(bytes: &[u8]) -> Result<ProtoField> {
    let field = parse(bytes)?;
    let options = field.bytes(8).unwrap_or_default();
    let column = match last_field(options, COLUMN_NAME_OPTION).map_err(invalid)? {
        Some(Wire::Bytes(name)) => str::from_utf8(name).map_err(invalid)?,
        _ => text(&field, 1)?,
    };
    let ty = ProtoType::numbered(field.number(5));
    Ok(ProtoField {
        column: column.into(),
        number: field.number(3),
        is_required: field.number(4) == 2,
        is_repeated: field.number(4) == 3,
        ty: ty.ok_or_else(|| invalid(format!("field {column} has no type")))?,
        type_name: type_name(text(&field, 6)?.into())?,
        default: field.bytes(7).map(|_| text(&field, 7).map(str::to_owned)).transpose()?,
    })
}

fn type_name(name: String) -> Result<String> {
    if name.len() > MAX_TYPE_NAME_BYTES {
        return Err(invalid(format!("a type's name is over {MAX_TYPE_NAME_BYTES} bytes long")));
    }
    Ok(name)
}

fn parse(bytes: &[u8]) -> Result<Message<'_>> {
    Message::parse(bytes).ok_or_else(|| invalid("the descriptor is malformed"))
}

fn text<'a>(message: &Message<'a>, field: u64) -> Result<&'a str> {
    str::from_utf8(message.bytes(field).unwrap_or_default()).map_err(invalid)
}

pub fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("Invalid proto schema: {cause}"))
}
