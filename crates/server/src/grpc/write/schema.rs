//! A table's schema, as writers are told it.

use collet_types::{Field, FieldKind, Mode, TableSchema, Type, TypeParameters};

use super::api;
use super::api::table_field_schema::{self as wire, FieldElementType};

pub fn of_table(schema: &TableSchema) -> api::TableSchema {
    api::TableSchema { fields: schema.fields.iter().map(of_field).collect() }
}

fn of_field(field: &Field) -> api::TableFieldSchema {
    let mode = match field.mode {
        Mode::Nullable => wire::Mode::Nullable,
        Mode::Required => wire::Mode::Required,
        Mode::Repeated => wire::Mode::Repeated,
    };
    let mut described = api::TableFieldSchema {
        name: field.name.clone(),
        r#type: of_type(&field.element_type()),
        mode: mode.into(),
        description: field.description.clone().unwrap_or_default(),
        default_value_expression: field.default.clone().unwrap_or_default(),
        ..Default::default()
    };
    match &field.kind {
        FieldKind::Record(fields) => described.fields = fields.iter().map(of_field).collect(),
        FieldKind::Scalar(Type::Range(bound)) => {
            described.range_element_type = Some(FieldElementType { r#type: of_type(bound) });
        }
        FieldKind::Scalar(_) => {}
    }
    match field.parameters {
        Some(TypeParameters::MaxLength(length)) => described.max_length = length as i64,
        Some(TypeParameters::Decimal { precision, scale }) => {
            (described.precision, described.scale) = (precision.into(), scale.into());
        }
        None => {}
    }
    described
}

fn of_type(ty: &Type) -> i32 {
    i32::from(match ty {
        Type::Bool => wire::Type::Bool,
        Type::Int64 => wire::Type::Int64,
        Type::Float64 => wire::Type::Double,
        Type::Numeric => wire::Type::Numeric,
        Type::BigNumeric => wire::Type::Bignumeric,
        Type::String(_) => wire::Type::String,
        Type::Bytes => wire::Type::Bytes,
        Type::Date => wire::Type::Date,
        Type::Time => wire::Type::Time,
        Type::DateTime => wire::Type::Datetime,
        Type::Timestamp => wire::Type::Timestamp,
        Type::Interval => wire::Type::Interval,
        Type::Json => wire::Type::Json,
        Type::Geography => wire::Type::Geography,
        Type::Range(_) => wire::Type::Range,
        Type::Struct(_) | Type::Array(_) => wire::Type::Struct,
    })
}
