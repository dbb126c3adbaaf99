//! The Avro schema that BigQuery gives a table.

use std::collections::HashSet;

use collet_types::{Error, Field, FieldKind, Mode, Result, TableSchema, Type, TypeParameters};
use serde_json::{Value as Json, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AvroStyle {
    /// Of the Storage Read API. Without display names, a name that Avro forbids is an error.
    Read { display_names: bool },
    /// Without logical types DATE and TIME are text, but TIMESTAMP is not.
    Extract { logical_types: bool },
    /// Of `EXPORT DATA` without logical types, in which TIMESTAMP is text too.
    PlainExport,
}

impl AvroStyle {
    /// Whether a type that has an Avro logical type goes without.
    pub(super) fn is_plain(self, ty: &Type) -> bool {
        match ty {
            Type::Timestamp => self == AvroStyle::PlainExport,
            Type::Date | Type::Time | Type::DateTime => {
                matches!(self, AvroStyle::PlainExport | AvroStyle::Extract { logical_types: false })
            }
            _ => false,
        }
    }

    fn is_read(self) -> bool {
        matches!(self, AvroStyle::Read { .. })
    }
}

pub fn schema_text(table: &TableSchema, style: AvroStyle) -> Result<String> {
    let mut writer = SchemaWriter { style, records: 0, ranges: HashSet::new() };
    let name = if style.is_read() { "__root__" } else { "Root" };
    Ok(writer.record(name, &table.fields)?.to_string())
}

pub fn precision_and_scale(ty: &Type, parameters: Option<TypeParameters>) -> (u8, u8) {
    match (parameters, ty) {
        (Some(TypeParameters::Decimal { precision, scale }), _) => (precision, scale),
        (_, Type::Numeric) => (38, 9),
        _ => (77, 38),
    }
}

struct SchemaWriter {
    style: AvroStyle,
    records: usize,
    /// A named type is defined once, and referred to from then on.
    ranges: HashSet<String>,
}

impl SchemaWriter {
    fn record(&mut self, name: &str, fields: &[Field]) -> Result<Json> {
        let members = (0..fields.len()).map(|place| self.member(fields, place));
        Ok(json!({"type": "record", "name": name, "fields": members.collect::<Result<Vec<_>>>()?}))
    }

    fn member(&mut self, fields: &[Field], place: usize) -> Result<Json> {
        let field = &fields[place];
        let value = match &field.kind {
            FieldKind::Record(fields) => {
                self.records += 1;
                self.record(&format!("__s_{}", self.records - 1), fields)?
            }
            FieldKind::Scalar(ty) => self.scalar(ty, field)?,
        };
        let name = self.name(fields, place)?;
        let mut member = match field.mode {
            Mode::Required => json!({"name": name, "type": value}),
            Mode::Nullable => json!({"name": name, "type": ["null", value], "default": null}),
            Mode::Repeated => json!({"name": name, "type": {"type": "array", "items": value}}),
        };
        if let Some(description) = &field.description {
            member["doc"] = description.as_str().into();
        }
        if name != field.name || self.style == (AvroStyle::Read { display_names: true }) {
            member["displayName"] = field.name.as_str().into();
        }
        Ok(member)
    }

    fn name(&self, fields: &[Field], place: usize) -> Result<String> {
        let name = &fields[place].name;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if name.chars().all(is_allowed) && name.starts_with(|c: char| !c.is_ascii_digit()) {
            return Ok(name.clone());
        }
        if self.style == (AvroStyle::Read { display_names: false }) {
            return Err(Error::invalid(format!(
                "Avro does not allow the field name {name}. Set enable_display_name_attribute, \
                 or read Arrow."
            )));
        }
        let mut placeholder = format!("_field_{}", place + 1);
        while fields.iter().any(|field| field.name == placeholder) {
            placeholder.push('_');
        }
        Ok(placeholder)
    }

    fn scalar(&mut self, ty: &Type, field: &Field) -> Result<Json> {
        let logical = |base: &str, logical: &str| json!({"type": base, "logicalType": logical});
        Ok(match ty {
            _ if self.style.is_plain(ty) || matches!(ty, Type::Json | Type::Interval) => {
                json!({"type": "string", "sqlType": ty.to_string()})
            }
            Type::Bool => "boolean".into(),
            Type::Int64 => "long".into(),
            Type::Float64 => "double".into(),
            Type::String(_) => "string".into(),
            Type::Bytes => "bytes".into(),
            Type::Date => logical("int", "date"),
            Type::Time => logical("long", "time-micros"),
            Type::DateTime => logical("string", "datetime"),
            Type::Timestamp => logical("long", "timestamp-micros"),
            Type::Numeric | Type::BigNumeric => {
                let (precision, scale) = precision_and_scale(ty, field.parameters);
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Type::Range(bound) if self.style.is_read() => {
                let name = format!("RANGE_{bound}");
                if !self.ranges.insert(name.clone()) {
                    return Ok(format!("google.sqlType.{name}").into());
                }
                let bound = self.scalar(bound, field)?;
                let fields =
                    ["start", "end"].map(|name| json!({"name": name, "type": ["null", bound]}));
                json!({"type": "record", "namespace": "google.sqlType", "name": name, "sqlType": "RANGE", "fields": fields})
            }
            Type::Range(_) => {
                return Err(Error::invalid(format!(
                    "Field {} is a RANGE, which cannot be exported as Avro.",
                    field.name
                )));
            }
            _ => {
                return Err(Error::not_implemented(format!("{ty} in Avro (field {})", field.name)));
            }
        })
    }
}
