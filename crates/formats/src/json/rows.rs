//! Turns JSON objects into rows of a table.

use std::collections::HashMap;

use collet_types::{Field, FieldKind, Mode, Result, Type, Value};

use super::folded;
use super::node::{Members, Node, Raw};
use crate::text::columns::Column;
use crate::text::excerpt;
use crate::text::scalar::{self, ScalarReader};
use crate::{Spelling, path_to};

/// Why an object is no row of its table.
#[derive(Clone, Debug, PartialEq)]
pub struct RowError {
    /// The path of the field, or nothing if the whole row is at fault.
    pub location: String,
    pub message: String,
}

impl From<String> for RowError {
    fn from(message: String) -> Self {
        Self { location: String::new(), message }
    }
}

type Outcome = std::result::Result<(), RowError>;

fn fail(location: &str, message: String) -> Outcome {
    Err(RowError { location: location.to_owned(), message })
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub spelling: &'a Spelling,
    pub ignore_unknown: bool,
    /// In a stream, a string for a JSON field is the text of its document, and no option sets
    /// the spelling.
    pub is_streamed: bool,
}

pub struct RecordReader {
    path: String,
    fields: Vec<FieldReader>,
    by_folded_name: HashMap<String, usize>,
    ignore_unknown: bool,
    is_streamed: bool,
}

struct FieldReader {
    name: String,
    path: String,
    mode: Mode,
    element: Element,
    is_streamed: bool,
}

enum Element {
    Scalar(ScalarReader),
    Record(RecordReader),
}

impl RecordReader {
    pub fn new(path: &str, fields: &[Field], rules: Rules) -> Result<Self> {
        let reader = |field: &Field| {
            let path = path_to(path, &field.name);
            let element = match &field.kind {
                FieldKind::Record(fields) => Element::Record(Self::new(&path, fields, rules)?),
                FieldKind::Scalar(_) => {
                    let mut reader = ScalarReader::new(path.clone(), field, rules.spelling)?;
                    reader.has_options = !rules.is_streamed;
                    Element::Scalar(reader)
                }
            };
            let (name, is_streamed) = (field.name.clone(), rules.is_streamed);
            Ok(FieldReader { name, path, mode: field.mode, element, is_streamed })
        };
        Ok(Self {
            path: path.to_owned(),
            fields: fields.iter().map(reader).collect::<Result<_>>()?,
            by_folded_name: fields.iter().map(|field| field.name.to_lowercase()).zip(0..).collect(),
            ignore_unknown: rules.ignore_unknown,
            is_streamed: rules.is_streamed,
        })
    }

    /// Pushes the object's members as `row` of the columns.
    pub fn fill(&self, object: Members, columns: &mut [Column], row: usize) -> Outcome {
        self.push_members(object, columns, row)?;
        self.check_required(|index| columns[index].has_value(row))
    }

    pub fn push_members(&self, object: Members, columns: &mut [Column], row: usize) -> Outcome {
        let mut next = 0;
        for &(ref name, raw) in &object.0 {
            // Most files write their fields in the table's order.
            let in_place = self.fields.get(next).filter(|field| field.name == *name).map(|_| next);
            let Some(index) = in_place.or_else(|| self.by_folded_name.get(&*folded(name)).copied())
            else {
                if self.ignore_unknown {
                    continue;
                }
                let path = path_to(&self.path, name);
                if self.is_streamed {
                    // BigQuery's words, which its users' code looks for.
                    return fail(&path, format!("no such field: {path}."));
                }
                let advice = "Set ignoreUnknownValues to leave it out.";
                return fail(&path, format!("No such field: {}. {advice}", excerpt(&path)));
            };
            next = index + 1;
            let (field, column) = (&self.fields[index], &mut columns[index]);
            if column.has_slot(row) {
                return fail(
                    &field.path,
                    format!("Multiple definitions of field: {}.", field.path),
                );
            }
            field.push(raw, column).or_else(|error| match error.location.is_empty() {
                true => fail(&field.path, error.message),
                false => Err(error),
            })?;
        }
        Ok(())
    }

    pub fn check_required(&self, is_filled: impl Fn(usize) -> bool) -> Outcome {
        let mut fields = self.fields.iter().enumerate();
        match fields.find(|(index, field)| field.mode == Mode::Required && !is_filled(*index)) {
            Some((_, field)) => {
                fail(&field.path, format!("Missing required field: {}.", field.path))
            }
            None => Ok(()),
        }
    }
}

impl FieldReader {
    fn push(&self, raw: Raw, column: &mut Column) -> Outcome {
        if self.mode != Mode::Repeated {
            return self.push_element(raw, column);
        }
        let elements = match Node::of(raw)? {
            Node::Null => Vec::new(),
            Node::Array(elements) => elements,
            _ => return self.mismatch("Repeated field must be imported as a JSON array", raw),
        };
        column.push_array(|column| {
            for raw in elements {
                let row = column.rows();
                self.push_element(raw, column)?;
                if !column.has_value(row) {
                    let path = &self.path;
                    return fail(
                        path,
                        format!("Only optional fields can be set to NULL. Field: {path}."),
                    );
                }
            }
            Ok(())
        })
    }

    fn push_element(&self, raw: Raw, column: &mut Column) -> Outcome {
        if let Element::Scalar(reader @ ScalarReader { ty: Type::Json, .. }) = &self.element
            && !(self.is_streamed && raw.json.starts_with(['"', 'n']))
        {
            return Ok(reader.push(raw.json, column)?);
        }
        match (&self.element, Node::of(raw)?) {
            (_, Node::Null) => column.push(&Value::Null),
            (_, Node::Array(_)) => self.mismatch("Array specified for non-repeated field", raw)?,
            (Element::Record(record), Node::Object(members)) => {
                column.push_struct(|columns, row| record.fill(members, columns, row))?;
            }
            (Element::Record(_), _) => {
                self.mismatch("Flat value specified for record field", raw)?
            }
            (Element::Scalar(reader), Node::String(text)) => reader.push(&text, column)?,
            (Element::Scalar(reader @ ScalarReader { ty: Type::Int64, .. }), Node::Bare(text)) => {
                // Many writers give every number a fraction.
                let whole = text.trim_end_matches('0').strip_suffix('.');
                reader.push(whole.unwrap_or(text), column)?;
            }
            (Element::Scalar(reader), Node::Bare(text)) => reader.push(text, column)?,
            (Element::Scalar(reader), Node::Object(members)) => match &reader.ty {
                Type::Range(bound) => column.push(
                    &range(members, bound, &reader.spelling)
                        .ok_or_else(|| reader.refusal(raw.json))?,
                ),
                _ => self.mismatch("JSON object specified for non-record field", raw)?,
            },
        }
        Ok(())
    }

    fn mismatch(&self, what: &str, raw: Raw) -> Outcome {
        fail(&self.path, format!("{what}. Field: {}; Value: {}.", self.path, excerpt(raw.json)))
    }
}

/// `{"start": ..., "end": ...}`
fn range(object: Members, bound: &Type, spelling: &Spelling) -> Option<Value> {
    let mut bounds = [Value::Null, Value::Null];
    for (name, raw) in object.0 {
        let index = ["start", "end"].iter().position(|side| name.eq_ignore_ascii_case(side))?;
        if let Some(text) = serde_json::from_str::<Option<String>>(raw.json).ok()?
            && !text.eq_ignore_ascii_case("unbounded")
        {
            bounds[index] = scalar::parse(&text, bound, spelling)?;
        }
    }
    let [start, end] = bounds;
    Value::range(start, end, bound).ok()
}
