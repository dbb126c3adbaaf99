//! One schema for several text files, with the types that their values would have in one file.

use std::collections::HashMap;

use collet_types::{Field, FieldKind, Mode, Result, Type};

use crate::text::guess::Guess;
use crate::{Detected, Format, Source, csv, data_error, json, path_to};

const MAX_LAYOUT_NOTES: usize = 20;

/// By the path of a field, in lower case.
pub(crate) type Guesses = HashMap<String, Guess>;

/// What some CSV or JSON files show.
pub struct Survey {
    pub(crate) detected: Detected,
    pub(crate) guesses: Guesses,
    /// Only a CSV file without a header has none.
    pub(crate) has_names: bool,
}

impl Survey {
    pub fn of(source: &Source) -> Result<Self> {
        match &source.options.format {
            Format::Csv(options) => csv::survey(source, options),
            _ => json::survey(source),
        }
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        if self.detected.schema.fields.is_empty() || other.has_names && !self.has_names {
            std::mem::swap(&mut self, &mut other);
        }
        for note in other.detected.notes {
            let notes = &mut self.detected.notes;
            let has_room = notes.len() < MAX_LAYOUT_NOTES || note.field.is_some();
            if has_room && !notes.iter().any(|known| known.repeats(&note)) {
                notes.push(note);
            }
        }
        let (known, fields) = (&mut self.detected.schema.fields, other.detected.schema.fields);
        let mut merge = Merge { own: &mut self.guesses, other: other.guesses };
        if other.has_names {
            merge.by_name(known, fields, "");
        // A file of nothing but text may well have a header, which reading will tell by its names.
        } else if !self.has_names || fields.iter().any(|field| field.ty() != Type::STRING) {
            known.iter_mut().zip(fields).for_each(|(known, field)| merge.field(known, field, ""));
        }
        self
    }

    pub fn finish(mut self) -> Result<Detected> {
        let fields = &mut self.detected.schema.fields;
        if fields.is_empty() {
            return Err(data_error("The files have no data, so no schema can be detected."));
        }
        for (place, field) in fields.iter_mut().enumerate().filter(|_| !self.has_names) {
            field.name = csv::generic_name(&field.ty(), place);
        }
        self.detected.schema.validate().map(|()| self.detected)
    }
}

struct Merge<'a> {
    own: &'a mut Guesses,
    other: Guesses,
}

impl Merge<'_> {
    fn by_name(&mut self, known: &mut Vec<Field>, fields: Vec<Field>, parent: &str) {
        let names = known.iter().map(|field| field.name.to_lowercase());
        let places: HashMap<_, _> = names.zip(0..).collect();
        for field in fields {
            let place = places.get(&field.name.to_lowercase()).copied().unwrap_or_else(|| {
                known.push(Field::new(&field.name, &Type::STRING));
                known.len() - 1
            });
            self.field(&mut known[place], field, parent);
        }
    }

    /// An array or a record prevails over a scalar, which may have been NULL. If it was not,
    /// reading says so.
    fn field(&mut self, known: &mut Field, field: Field, parent: &str) {
        if field.mode == Mode::Repeated {
            known.mode = Mode::Repeated;
        }
        let path = path_to(parent, &known.name).to_lowercase();
        let later = self.other.remove(&path_to(parent, &field.name).to_lowercase());
        match (&mut known.kind, field.kind) {
            (FieldKind::Record(known), FieldKind::Record(inner)) => {
                self.by_name(known, inner, &path)
            }
            (kind, FieldKind::Record(inner)) => {
                let mut fields = Vec::new();
                self.by_name(&mut fields, inner, &path);
                *kind = FieldKind::Record(fields);
            }
            (FieldKind::Record(_) | FieldKind::Scalar(Type::Json), _) => {}
            (kind, json @ FieldKind::Scalar(Type::Json)) => *kind = json,
            (kind, _) => {
                let guess = self.own.entry(path).or_default();
                guess.merge(later.unwrap_or_default());
                *kind = FieldKind::Scalar(guess.ty());
            }
        }
    }
}
