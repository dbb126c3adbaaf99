//! Field ids, and the schema changes under which written segments stay valid.

use std::sync::Arc;

use collet_types::{Field, FieldId, FieldKind, Mode, TableSchema};

/// These fields and all that they contain, parents first.
pub fn all_fields(fields: &[Field]) -> Vec<&Field> {
    let mut found = Vec::with_capacity(fields.len());
    let mut pending: Vec<_> = fields.iter().rev().collect();
    while let Some(field) = pending.pop() {
        found.push(field);
        pending.extend(children(field).iter().rev());
    }
    found
}

/// Numbers the fields of a schema that belongs to no table, such as a query result's.
/// A table's schema is returned as it is.
pub fn with_field_ids(mut schema: Arc<TableSchema>) -> Arc<TableSchema> {
    if schema.fields.iter().any(|field| field.id == FieldId::default()) {
        assign_ids(&mut Arc::make_mut(&mut schema).fields, &[], &mut 1);
    }
    schema
}

/// A field keeps the id of the `old` one with its name and type, unless only one is an array.
pub(crate) fn assign_ids(fields: &mut [Field], old: &[Field], next_id: &mut u32) {
    for (position, field) in fields.iter_mut().enumerate() {
        let before = namesake(old, position, field).filter(|old| {
            has_same_type(old, field)
                && (old.mode == Mode::Repeated) == (field.mode == Mode::Repeated)
        });
        field.id = before.map_or(FieldId(*next_id), |before| before.id);
        *next_id += u32::from(before.is_none());
        if let FieldKind::Record(fields) = &mut field.kind {
            assign_ids(fields, before.map_or(&[], children), next_id);
        }
    }
}

pub(crate) fn assign_missing_ids(fields: &mut [Field], next_id: &mut u32) {
    for field in fields {
        if field.id == FieldId::default() {
            field.id = FieldId(*next_id);
            *next_id += 1;
        }
        if let FieldKind::Record(fields) = &mut field.kind {
            assign_missing_ids(fields, next_id);
        }
    }
}

/// Why rows written with the `old` fields cannot be rows of the `new` ones, in BigQuery's words.
pub(crate) fn incompatibility(old: &[Field], new: &[Field], prefix: &str) -> Option<String> {
    let changed = old.iter().enumerate().find_map(|(position, old)| {
        let path = format!("{prefix}{}", old.name);
        let Some(new) = namesake(new, position, old) else {
            return Some(format!("Field {path} is missing in new schema"));
        };
        let is_relaxed = old.mode == Mode::Required && new.mode == Mode::Nullable;
        let has_other_mode = old.mode != new.mode && !is_relaxed;
        if !has_same_type(old, new) || old.id != new.id && !has_other_mode {
            let (from, to) = (type_name(old), type_name(new));
            Some(format!("Field {path} has changed type from {from} to {to}"))
        } else if has_other_mode {
            let [from, to] = [old, new].map(|field| format!("{:?}", field.mode).to_uppercase());
            Some(format!("Field {path} has changed mode from {from} to {to}"))
        } else if new.parameters.is_some() && old.parameters != new.parameters {
            Some(format!("Field {path} has changed its type parameters"))
        } else {
            incompatibility(children(old), children(new), &format!("{path}."))
        }
    });
    changed.or_else(|| {
        let (_, added) = new.iter().enumerate().find(|(position, new)| {
            new.mode == Mode::Required && namesake(old, *position, new).is_none()
        })?;
        let name = &added.name;
        Some(format!("Cannot add required fields to an existing schema. (field: {prefix}{name})"))
    })
}

/// The fields of a record, and none for a scalar.
pub fn children(field: &Field) -> &[Field] {
    match &field.kind {
        FieldKind::Record(fields) => fields,
        FieldKind::Scalar(_) => &[],
    }
}

/// Fields seldom move, so trying `position` first keeps wide schemas linear.
pub(crate) fn namesake<'a>(
    fields: &'a [Field],
    position: usize,
    field: &Field,
) -> Option<&'a Field> {
    let name = field.name.to_lowercase();
    fields.get(position).into_iter().chain(fields).find(|other| other.name.to_lowercase() == name)
}

pub(crate) fn has_same_type(a: &Field, b: &Field) -> bool {
    matches!((&a.kind, &b.kind), (FieldKind::Record(_), FieldKind::Record(_))) || a.kind == b.kind
}

/// The name that the REST API gives the type.
fn type_name(field: &Field) -> &'static str {
    match field.element_type().kind_name() {
        "INT64" => "INTEGER",
        "FLOAT64" => "FLOAT",
        "BOOL" => "BOOLEAN",
        "STRUCT" => "RECORD",
        name => name,
    }
}
