//! What BigQuery allows in a table's schema: names, type parameters, width and depth.

use std::collections::HashSet;
use std::fmt;

use crate::{
    BigNumeric, Error, Field, FieldKind, Numeric, Result, TableSchema, Type, TypeParameters,
};

const MAX_FIELDS: usize = 10_000;
const MAX_RECORD_DEPTH: usize = 15;
const MAX_NAME_CHARACTERS: usize = 300;
const FORBIDDEN_CHARACTERS: &str = "!\"$()*,./;?@[\\]^`{}~";
const RESERVED_PREFIXES: [&str; 9] = [
    "_PARTITION",
    "_TABLE_",
    "_FILE_",
    "_ROW_TIMESTAMP",
    "__ROOT__",
    "_COLIDENTIFIER",
    "_CHANGE_SEQUENCE_NUMBER",
    "_CHANGE_TYPE",
    "_CHANGE_TIMESTAMP",
];

impl TableSchema {
    pub fn validate(&self) -> Result<()> {
        match validate_fields(&self.fields, "", 0)? {
            ..=MAX_FIELDS => Ok(()),
            count => Err(Error::invalid(format!(
                "Too many total leaf fields: {count}, max allowed field count: {MAX_FIELDS}"
            ))),
        }
    }
}

/// Gives the number of leaf fields.
fn validate_fields(fields: &[Field], prefix: &str, depth: usize) -> Result<usize> {
    let mut names = HashSet::new();
    let mut leaves = 0;
    for field in fields {
        validate_name(&field.name)?;
        let path = format!("{prefix}{}", field.name);
        let invalid = |fault: &str| Err(Error::invalid(format!("Field {path} {fault}")));
        if !names.insert(field.name.to_lowercase()) {
            return invalid("already exists in schema");
        }
        leaves += match &field.kind {
            FieldKind::Scalar(Type::Array(_)) => return invalid("is an array of arrays"),
            FieldKind::Scalar(_) => 1,
            FieldKind::Record(fields) if fields.is_empty() => {
                return invalid("is type RECORD but has no schema");
            }
            FieldKind::Record(_) if depth == MAX_RECORD_DEPTH => {
                return invalid(&format!(
                    "is too deeply nested: the limit is {depth} levels of RECORD"
                ));
            }
            FieldKind::Record(fields) => validate_fields(fields, &format!("{path}."), depth + 1)?,
        };
        if let Some(Err(error)) = field.parameters.map(|p| p.validate(&field.element_type())) {
            return invalid(&format!("has invalid type parameters: {error}"));
        }
    }
    Ok(leaves)
}

fn validate_name(name: &str) -> Result<()> {
    let invalid =
        |rule: String| Err(Error::invalid(format!("Invalid field name \"{name}\". {rule}")));
    let is_forbidden = |c: char| FORBIDDEN_CHARACTERS.contains(c) || c.is_control();
    if !(1..=MAX_NAME_CHARACTERS).contains(&name.chars().count()) || name.contains(is_forbidden) {
        return invalid(format!(
            "Fields must contain the allowed characters, and be at most {MAX_NAME_CHARACTERS} characters long."
        ));
    }
    let upper = name.to_ascii_uppercase();
    match RESERVED_PREFIXES.iter().find(|prefix| upper.starts_with(**prefix)) {
        Some(prefix) => invalid(format!(
            "Field names are not allowed to start with the (case-insensitive) prefix {prefix}"
        )),
        None => Ok(()),
    }
}

impl TypeParameters {
    /// Whether `ty` takes these parameters.
    pub fn validate(self, ty: &Type) -> Result<()> {
        let fault = match (self, ty) {
            (TypeParameters::MaxLength(0), Type::String(_) | Type::Bytes) => {
                format!("{ty} length must be more than 0")
            }
            (TypeParameters::MaxLength(_), Type::String(_) | Type::Bytes) => return Ok(()),
            (TypeParameters::Decimal { precision, scale }, Type::Numeric | Type::BigNumeric) => {
                let (max_scale, max_whole) = if *ty == Type::Numeric {
                    (Numeric::SCALE, 29)
                } else {
                    (BigNumeric::SCALE, 38)
                };
                let (precision, scale) = (u32::from(precision), u32::from(scale));
                let (least, most) = (scale.max(1), scale + max_whole);
                if scale > max_scale {
                    format!("In {ty}(P, S), S must be between 0 and {max_scale}")
                } else if !(least..=most).contains(&precision) {
                    format!("In {ty}(P, {scale}), P must be between {least} and {most}")
                } else {
                    return Ok(());
                }
            }
            _ => format!("{} does not take the parameters {self}", ty.kind_name()),
        };
        Err(Error::invalid_query(fault))
    }
}

/// As written after a type's name: `(5, 2)`.
impl fmt::Display for TypeParameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TypeParameters::MaxLength(length) => write!(f, "({length})"),
            TypeParameters::Decimal { precision, scale: 0 } => write!(f, "({precision})"),
            TypeParameters::Decimal { precision, scale } => write!(f, "({precision}, {scale})"),
        }
    }
}
