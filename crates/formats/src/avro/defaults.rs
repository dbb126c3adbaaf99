//! Refuses files that would need the defaults of another file's schema, which are not applied.

use std::collections::HashSet;

use collet_types::{Error, Result};

use super::container::Header;
use super::schema::{Member, Schema, Shape};
use crate::Input;

/// Fails if one of `files` lacks a field to which `reference` gives a default.
pub fn require_no_avro_defaults(reference: &Input, files: &[Input]) -> Result<()> {
    let schema_of = |file| Schema::parse(&Header::read(file)?.schema);
    let wanted = schema_of(reference)?;
    let mut members = (0..wanted.types.len()).flat_map(|ty| members(&wanted, ty));
    if !members.any(|member| member.has_default) {
        return Ok(());
    }
    for file in files {
        // A damaged file is reported when it is read.
        if let Some(field) = schema_of(file).ok().and_then(|own| needed_default(&wanted, &own)) {
            return Err(Error::not_implemented(format!(
                "Avro defaults. The schema gives one to the field {field}, which {} lacks. Read the \
                 files of each schema separately.",
                file.name
            )));
        }
    }
    Ok(())
}

fn needed_default(wanted: &Schema, own: &Schema) -> Option<String> {
    let (mut pending, mut seen) = (vec![(wanted.root, own.root)], HashSet::new());
    while let Some((theirs, ours)) = pending.pop() {
        if !seen.insert((theirs, ours)) {
            continue;
        }
        match (&wanted.types[theirs].shape, &own.types[ours].shape) {
            (Shape::Union(choices), _) => pending.extend(choices.iter().map(|ty| (*ty, ours))),
            (_, Shape::Union(choices)) => pending.extend(choices.iter().map(|ty| (theirs, *ty))),
            (Shape::Array(theirs), Shape::Array(ours)) => pending.push((*theirs, *ours)),
            (Shape::Record(members), Shape::Record(present))
                if theirs == wanted.root || wanted.types[theirs].name == own.types[ours].name =>
            {
                for member in members {
                    match present.iter().find(|own| own.name.eq_ignore_ascii_case(&member.name)) {
                        Some(own) => pending.push((member.ty, own.ty)),
                        None if member.has_default => return Some(member.name.clone()),
                        None => {}
                    }
                }
            }
            _ => {}
        }
    }
    None
}

fn members(schema: &Schema, ty: usize) -> &[Member] {
    match &schema.types[ty].shape {
        Shape::Record(members) => members,
        _ => &[],
    }
}
