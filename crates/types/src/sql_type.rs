//! BigQuery's data types.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How strings compare. It travels with the type, so it reaches every operator that needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collation {
    /// By code point.
    #[default]
    Binary,
    /// `und:ci`.
    CaseInsensitive,
}

/// A SQL type. `==` also compares field names and collations; see [`Type::is_equivalent`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Bool,
    Int64,
    Float64,
    Numeric,
    BigNumeric,
    String(Collation),
    Bytes,
    Date,
    Time,
    DateTime,
    Timestamp,
    Interval,
    Json,
    Geography,
    Range(Arc<Type>),
    Array(Arc<Type>),
    Struct(Arc<[StructField]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StructField {
    /// Empty for an anonymous field.
    pub name: String,
    pub ty: Type,
}

impl StructField {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

impl Type {
    pub const STRING: Type = Type::String(Collation::Binary);

    pub fn array(element: Type) -> Type {
        Type::Array(Arc::new(element))
    }

    pub fn range(element: Type) -> Type {
        Type::Range(Arc::new(element))
    }

    pub fn structure(fields: impl IntoIterator<Item = StructField>) -> Type {
        Type::Struct(fields.into_iter().collect())
    }

    /// The element type of an ARRAY.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Type::Array(element) => Some(element),
            _ => None,
        }
    }

    /// The fields of a STRUCT.
    pub fn fields(&self) -> Option<&[StructField]> {
        match self {
            Type::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    /// Equal but for field names and collations. Equivalent types share one Arrow encoding.
    pub fn is_equivalent(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::String(_), Type::String(_)) => true,
            (Type::Array(a), Type::Array(b)) => a.is_equivalent(b),
            (Type::Struct(a), Type::Struct(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.ty.is_equivalent(&b.ty))
            }
            _ => self == other,
        }
    }

    /// Whether `test` holds for this type or for any type inside it.
    pub fn contains(&self, test: &dyn Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Type::Array(element) | Type::Range(element) => element.contains(test),
                Type::Struct(fields) => fields.iter().any(|field| field.ty.contains(test)),
                _ => false,
            }
    }

    /// The scalar type that SQL calls `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Type> {
        Some(match name.to_ascii_uppercase().as_str() {
            "BOOL" | "BOOLEAN" => Type::Bool,
            "INT64" | "INT" | "SMALLINT" | "INTEGER" | "BIGINT" | "TINYINT" | "BYTEINT" => {
                Type::Int64
            }
            "FLOAT64" => Type::Float64,
            "NUMERIC" | "DECIMAL" => Type::Numeric,
            "BIGNUMERIC" | "BIGDECIMAL" => Type::BigNumeric,
            "STRING" => Type::STRING,
            "BYTES" => Type::Bytes,
            "DATE" => Type::Date,
            "TIME" => Type::Time,
            "DATETIME" => Type::DateTime,
            "TIMESTAMP" => Type::Timestamp,
            "INTERVAL" => Type::Interval,
            "JSON" => Type::Json,
            "GEOGRAPHY" => Type::Geography,
            _ => return None,
        })
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Type::Int64 | Type::Float64 | Type::Numeric | Type::BigNumeric)
    }

    /// Whether `=` applies.
    pub fn is_equatable(&self) -> bool {
        !self.contains(&|ty| matches!(ty, Type::Json | Type::Geography | Type::Array(_)))
    }

    /// Whether `<` and `ORDER BY` apply.
    pub fn is_orderable(&self) -> bool {
        self.is_equatable() && self.fields().is_none()
    }

    /// Whether `GROUP BY` and `SELECT DISTINCT` apply.
    pub fn is_groupable(&self) -> bool {
        !self.contains(&|ty| matches!(ty, Type::Json | Type::Geography))
    }

    /// Whether a string in it, at any depth, has a collation.
    pub fn has_collation(&self) -> bool {
        self.contains(&|ty| *ty == Type::String(Collation::CaseInsensitive))
    }

    pub fn without_collation(&self) -> Type {
        match self {
            Type::String(_) => Type::STRING,
            Type::Array(element) => Type::array(element.without_collation()),
            Type::Struct(fields) => Type::structure(
                fields.iter().map(|f| StructField::new(&f.name, f.ty.without_collation())),
            ),
            other => other.clone(),
        }
    }

    /// The name without parameters: `ARRAY` for `ARRAY<INT64>`.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Type::Bool => "BOOL",
            Type::Int64 => "INT64",
            Type::Float64 => "FLOAT64",
            Type::Numeric => "NUMERIC",
            Type::BigNumeric => "BIGNUMERIC",
            Type::String(_) => "STRING",
            Type::Bytes => "BYTES",
            Type::Date => "DATE",
            Type::Time => "TIME",
            Type::DateTime => "DATETIME",
            Type::Timestamp => "TIMESTAMP",
            Type::Interval => "INTERVAL",
            Type::Json => "JSON",
            Type::Geography => "GEOGRAPHY",
            Type::Range(_) => "RANGE",
            Type::Array(_) => "ARRAY",
            Type::Struct(_) => "STRUCT",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind_name())?;
        match self {
            Type::Array(element) | Type::Range(element) => write!(f, "<{element}>"),
            Type::Struct(fields) => {
                f.write_str("<")?;
                for (index, field) in fields.iter().enumerate() {
                    if index > 0 {
                        f.write_str(", ")?;
                    }
                    if !field.name.is_empty() {
                        write!(f, "{} ", field.name)?;
                    }
                    write!(f, "{}", field.ty)?;
                }
                f.write_str(">")
            }
            _ => Ok(()),
        }
    }
}
