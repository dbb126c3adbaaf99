//! One schema for several files.

use collet_formats::{Detected, Format, Input, ReadOptions, Source};
use collet_types::{Error, Field, FieldKind, Mode, Result, Type};
use futures::{StreamExt, TryStreamExt, stream};

use super::files::in_file;
use crate::reshape::positions;
use crate::runtime::blocking;

/// Of files that state a schema, that of the last by name. Of text, one that fits them all.
pub(crate) async fn detect_all(files: &[Input], options: &ReadOptions) -> Result<Detected> {
    let is_csv = matches!(options.format, Format::Csv(_));
    let witnesses = match options.format {
        Format::Csv(_) | Format::JsonLines => files.to_vec(),
        _ => Vec::from_iter(files.iter().max_by_key(|file| &file.name).cloned()),
    };
    let detection_threads = (options.detection_threads / witnesses.len().max(1)).max(1);
    let options = ReadOptions { detection_threads, ..options.clone() };
    let detect = move |input| {
        let source = Source { input, options: options.clone() };
        blocking(move || source.detect().map_err(|error| in_file(error, &source.input)))
    };
    let detections: Vec<_> = witnesses.into_iter().map(detect).collect();
    let mut detections = stream::iter(detections).buffered(super::threads());
    let none = || Error::invalid("There are no files, so no schema can be detected.");
    let mut all = detections.try_next().await?.ok_or_else(none)?;
    while let Some(next) = detections.try_next().await? {
        let (known, fields) = (&mut all.schema.fields, next.schema.fields);
        // A header cannot be told in a file that has nothing but text, though it can in another.
        match (is_csv && has_no_header(known), is_csv && has_no_header(&fields)) {
            (false, false) => merge(known, fields),
            (false, true) => {}
            (true, false) => (*known, all.notes) = (fields, next.notes),
            (true, true) => known.iter_mut().zip(fields).for_each(|(old, new)| widen(old, new)),
        }
    }
    all.schema.validate()?;
    Ok(all)
}

fn has_no_header(fields: &[Field]) -> bool {
    fields.iter().enumerate().all(|(place, field)| field.name.ends_with(&format!("_field_{place}")))
}

fn merge(known: &mut Vec<Field>, fields: Vec<Field>) {
    let places = positions(known);
    for field in fields {
        match places.get(&field.name.to_lowercase()) {
            Some(&place) => widen(&mut known[place], field),
            None => known.push(field),
        }
    }
}

/// A field with only NULLs looks like a STRING, so a record or an array prevails over one. If it
/// truly is one, reading says so.
fn widen(known: &mut Field, field: Field) {
    if field.mode == Mode::Repeated {
        known.mode = Mode::Repeated;
    }
    let types = (known.element_type(), field.element_type());
    match (&mut known.kind, field.kind) {
        (FieldKind::Record(known), FieldKind::Record(fields)) => merge(known, fields),
        (FieldKind::Record(_), _) => {}
        (kind, record @ FieldKind::Record(_)) => *kind = record,
        (kind, _) => {
            let ty = match types {
                (one, other) if one == other => one,
                (Type::Int64, Type::Float64) | (Type::Float64, Type::Int64) => Type::Float64,
                (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
                _ => Type::STRING,
            };
            *kind = Field::new("", &ty).kind;
        }
    }
}
