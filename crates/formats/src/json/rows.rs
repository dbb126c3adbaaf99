//! Turns JSON objects into rows of a table.

use std::collections::HashMap;

use collet_types::{Field, FieldKind, Mode, Result, TableSchema, Type, Value};
use serde_json::value::RawValue;

use super::node::{Members, Node, next_object};
use crate::text::batches::{Batches, Row, RowResult, Rows};
use crate::text::excerpt;
use crate::text::lines::Lines;
use crate::text::scalar::{self, ScalarReader};
use crate::{Part, ReadOptions, Source, Spelling, path_to};

pub fn read(source: &Source, schema: &TableSchema) -> Result<Box<dyn Part>> {
    let record = RecordReader::new("", &schema.fields, &source.options)?;
    let rows = JsonRows { lines: Lines::open(source)?, record };
    Ok(Batches::of(Box::new(rows), schema, source.options.max_bad_records))
}

struct JsonRows {
    lines: Lines,
    record: RecordReader,
}

impl Rows for JsonRows {
    fn next_row(&mut self, values: &mut [Value]) -> Result<Option<Row>> {
        next_object(&mut self.lines, |line, bytes, members| Row {
            line,
            bytes,
            outcome: members.and_then(|members| self.record.fill(members, values)),
        })
    }
}

struct RecordReader {
    path: String,
    fields: Vec<FieldReader>,
    by_folded_name: HashMap<String, usize>,
    ignore_unknown: bool,
}

struct FieldReader {
    name: String,
    path: String,
    mode: Mode,
    element: Element,
}

enum Element {
    Scalar(ScalarReader),
    Record(RecordReader),
}

impl RecordReader {
    fn new(path: &str, fields: &[Field], options: &ReadOptions) -> Result<Self> {
        let reader = |field: &Field| {
            let path = path_to(path, &field.name);
            let element = match &field.kind {
                FieldKind::Record(fields) => Element::Record(Self::new(&path, fields, options)?),
                FieldKind::Scalar(_) => {
                    Element::Scalar(ScalarReader::new(path.clone(), field, &options.spelling)?)
                }
            };
            Ok(FieldReader { name: field.name.clone(), path, mode: field.mode, element })
        };
        Ok(Self {
            path: path.to_owned(),
            fields: fields.iter().map(reader).collect::<Result<_>>()?,
            by_folded_name: fields.iter().map(|field| field.name.to_lowercase()).zip(0..).collect(),
            ignore_unknown: options.ignore_unknown_values,
        })
    }

    fn fill(&self, object: Members, values: &mut [Value]) -> RowResult<()> {
        let mut given = vec![false; self.fields.len()];
        for (place, (name, raw)) in object.0.into_iter().enumerate() {
            // Most files write their fields in the table's order.
            let in_place = self.fields.get(place).filter(|field| field.name == name).map(|_| place);
            let Some(index) =
                in_place.or_else(|| self.by_folded_name.get(&name.to_lowercase()).copied())
            else {
                if self.ignore_unknown {
                    continue;
                }
                let path = excerpt(&path_to(&self.path, &name));
                return Err(format!(
                    "No such field: {path}. Set ignoreUnknownValues to leave it out."
                ));
            };
            let field = &self.fields[index];
            if std::mem::replace(&mut given[index], true) {
                return Err(format!("Multiple definitions of field: {}.", field.path));
            }
            values[index] = field.read(raw)?;
        }
        for (field, value) in self.fields.iter().zip(values).filter(|(_, value)| value.is_null()) {
            match field.mode {
                Mode::Required => return Err(format!("Missing required field: {}.", field.path)),
                Mode::Repeated => *value = Value::Array(Vec::new()),
                Mode::Nullable => {}
            }
        }
        Ok(())
    }
}

impl FieldReader {
    fn read(&self, raw: &RawValue) -> RowResult<Value> {
        if self.mode != Mode::Repeated {
            return self.element(raw);
        }
        let element = |raw| match self.element(raw)? {
            Value::Null => {
                Err(format!("Only optional fields can be set to NULL. Field: {}.", self.path))
            }
            value => Ok(value),
        };
        match Node::of(raw)? {
            Node::Null => Ok(Value::Null),
            Node::Array(elements) => {
                elements.into_iter().map(element).collect::<RowResult<_>>().map(Value::Array)
            }
            _ => Err(self.mismatch("Repeated field must be imported as a JSON array", raw)),
        }
    }

    fn element(&self, raw: &RawValue) -> RowResult<Value> {
        if let Element::Scalar(reader @ ScalarReader { ty: Type::Json, .. }) = &self.element {
            return reader.read(raw.get());
        }
        match (&self.element, Node::of(raw)?) {
            (_, Node::Null) => Ok(Value::Null),
            (_, Node::Array(_)) => {
                Err(self.mismatch("Array specified for non-repeated field", raw))
            }
            (Element::Record(record), Node::Object(members)) => {
                let mut values = vec![Value::Null; record.fields.len()];
                record.fill(members, &mut values)?;
                Ok(Value::Struct(values))
            }
            (Element::Record(_), _) => {
                Err(self.mismatch("Flat value specified for record field", raw))
            }
            (Element::Scalar(reader), Node::String(text)) => reader.read(&text),
            (Element::Scalar(reader), Node::Bare(text)) if reader.ty == Type::Int64 => {
                // Many writers give every number a fraction.
                let whole =
                    text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|b| b == b'0'));
                reader.read(whole.map_or(text, |(whole, _)| whole))
            }
            (Element::Scalar(reader), Node::Bare(text)) => reader.read(text),
            (Element::Scalar(reader), Node::Object(members)) => match &reader.ty {
                Type::Range(bound) => {
                    range(members, bound, &reader.spelling).ok_or_else(|| reader.refusal(raw.get()))
                }
                _ => Err(self.mismatch("JSON object specified for non-record field", raw)),
            },
        }
    }

    fn mismatch(&self, what: &str, raw: &RawValue) -> String {
        format!("{what}. Field: {}; Value: {}.", self.path, excerpt(raw.get()))
    }
}

/// `{"start": ..., "end": ...}`
fn range(object: Members, bound: &Type, spelling: &Spelling) -> Option<Value> {
    let mut bounds = [Value::Null, Value::Null];
    for (name, raw) in object.0 {
        let index = ["start", "end"].iter().position(|side| name.eq_ignore_ascii_case(side))?;
        if let Some(text) = serde_json::from_str::<Option<String>>(raw.get()).ok()?
            && !text.eq_ignore_ascii_case("unbounded")
        {
            bounds[index] = scalar::parse(&text, bound, spelling)?;
        }
    }
    let [start, end] = bounds;
    Value::range(start, end, bound).ok()
}
