//! Matches a message's fields to a table's by name, and gathers their values as columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, NullBufferBuilder, StringViewBuilder, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use collet_types::{
    Error, Field, FieldKind, Mode, Result, Rounding, Type, Value, list_array, struct_array,
    values_to_array,
};

use super::descriptor::{ProtoField, ProtoSchema, ProtoType, invalid};
use super::scalar::{Encoding, Given, default_value, wrong_wire_type};
use super::wire::{BYTES, Decoded, Wire, malformed, next_field, next_value};
use super::{EXTRA_FIELDS, MAX_APPENDED_VALUES, too_many_values};
use crate::path_to;

/// A message with no more fields than this keeps their values on the stack.
const FEW_FIELDS: usize = 16;

pub struct Record {
    /// In order of their numbers.
    columns: Vec<Column>,
    /// Of each of the table's fields.
    types: Vec<DataType>,
    /// How many values one message stands for.
    width: usize,
}

struct Column {
    number: u64,
    /// Among the table's fields.
    position: usize,
    path: String,
    is_required: bool,
    is_message: bool,
    /// For a repeated field, where the elements of each message end.
    offsets: Option<Vec<i32>>,
    element_count: i32,
    elements: Elements,
}

enum Elements {
    Scalar(Scalars),
    Record(Record, NullBufferBuilder),
    /// A record of `start` and `end`.
    Range(Record, NullBufferBuilder, Type),
}

struct Scalars {
    encoding: Encoding,
    ty: Type,
    rounding: Rounding,
    default: Option<Decoded<Value>>,
    sink: Sink,
}

enum Sink {
    Strings(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    Values(Vec<Value>),
}

impl Record {
    /// `scope` is the path of the message's type, and `parent` that of the table's field.
    pub fn new(schema: &ProtoSchema, scope: &str, fields: &[Field], parent: &str) -> Result<Self> {
        let mut unmatched: HashMap<_, _> =
            fields.iter().map(|field| field.name.to_lowercase()).zip(0..).collect();
        let mut columns = Vec::new();
        for given in schema.fields(scope) {
            let path = path_to(parent, &given.column);
            let Some(position) = unmatched.remove(&given.column.to_lowercase()) else {
                return Err(Error::invalid(format!("{EXTRA_FIELDS} '{path}'")));
            };
            columns.push(Column::new(schema, scope, given, &fields[position], position, path)?);
        }
        columns.sort_by_key(|column| column.number);
        if let Some(pair) = columns.windows(2).find(|pair| pair[0].number == pair[1].number) {
            return Err(invalid(format!("{} has the number of another field", pair[1].path)));
        }
        let types = fields.iter().map(|field| field.ty().arrow_type()).collect();
        Ok(Self { columns, types, width: width(fields) })
    }

    /// Adds what it reads to `values`.
    pub fn read(&mut self, message: &[u8], values: &mut usize) -> Decoded<()> {
        *values += self.width;
        if *values > MAX_APPENDED_VALUES {
            return Err(too_many_values().message);
        }
        match self.columns.len() {
            ..=FEW_FIELDS => self.read_with(message, &mut [None; FEW_FIELDS], values),
            many => self.read_with(message, &mut vec![None; many], values),
        }
    }

    /// Of a singular field the last value counts, and the parts of a message are merged.
    fn read_with<'a>(
        &mut self,
        whole: &'a [u8],
        last: &mut [Option<Wire<'a>>],
        values: &mut usize,
    ) -> Decoded<()> {
        let (mut rest, mut merged) = (whole, None::<HashMap<usize, Vec<u8>>>);
        while let Some((number, wire)) = next_field(&mut rest)? {
            let index = self.index_of(number)?;
            let column = &mut self.columns[index];
            if column.offsets.is_some() {
                column.push_elements(wire, values)?;
            } else if let Some(Wire::Bytes(first)) = last[index].replace(wire)
                && column.is_message
            {
                let Wire::Bytes(more) = wire else { return Err(column.blame(wrong_wire_type())) };
                merged
                    .get_or_insert_default()
                    .entry(index)
                    .or_insert_with(|| first.into())
                    .extend(more);
            }
        }
        for (index, column) in self.columns.iter_mut().enumerate() {
            let merged = merged.as_ref().and_then(|merged| merged.get(&index));
            match (&mut column.offsets, merged.map(|all| Wire::Bytes(all)).or(last[index])) {
                (Some(offsets), _) => offsets.push(column.element_count),
                (None, Some(wire)) => column.push(wire, values)?,
                (None, None) => column.push_absent().map_err(|why| column.blame(why))?,
            }
        }
        Ok(())
    }

    #[inline]
    fn index_of(&self, number: u64) -> Decoded<usize> {
        let usual = (number as usize).wrapping_sub(1);
        if self.columns.get(usual).is_some_and(|column| column.number == number) {
            return Ok(usual);
        }
        let found = self.columns.binary_search_by_key(&number, |column| column.number);
        found.map_err(|_| {
            format!("The row has field number {number}, which the writer schema lacks")
        })
    }

    fn push_null(&mut self) {
        for column in &mut self.columns {
            match &mut column.offsets {
                Some(offsets) => offsets.push(column.element_count),
                None => column.elements.push_null(),
            }
        }
    }

    /// The value that was last read for a field that is neither STRING nor BYTES.
    fn last_value(&self, position: usize) -> Value {
        let column = self.columns.iter().find(|column| column.position == position);
        match column.map(|column| &column.elements) {
            Some(Elements::Scalar(Scalars { sink: Sink::Values(values), .. })) => {
                values.last().cloned().unwrap_or(Value::Null)
            }
            _ => Value::Null,
        }
    }

    pub fn finish(self, rows: usize) -> Vec<ArrayRef> {
        let mut given: HashMap<_, _> =
            self.columns.into_iter().map(|column| (column.position, column.finish())).collect();
        let array = |(at, ty)| given.remove(&at).unwrap_or_else(|| new_null_array(ty, rows));
        self.types.iter().enumerate().map(array).collect()
    }
}

fn width(fields: &[Field]) -> usize {
    let of_field = |field: &Field| match &field.kind {
        FieldKind::Record(inner) if field.mode != Mode::Repeated => 1 + width(inner),
        _ => 1,
    };
    fields.iter().map(of_field).sum()
}

impl Column {
    fn new(
        schema: &ProtoSchema,
        scope: &str,
        given: &ProtoField,
        field: &Field,
        position: usize,
        path: String,
    ) -> Result<Self> {
        let mismatch = || {
            let label = if given.is_repeated { "repeated " } else { "" };
            let found = format!("{:?}", given.ty).to_lowercase();
            Error::invalid(format!(
                "The proto field mismatched with BigQuery field at {path}, the proto field type \
                 {label}{found}, BigQuery field type {}",
                field.ty()
            ))
        };
        let record = |fields: &[Field]| {
            Record::new(schema, schema.message_path(scope, &given.type_name)?, fields, &path)
        };
        let is_message = given.ty == ProtoType::Message;
        let elements = match &field.kind {
            _ if given.is_repeated != (field.mode == Mode::Repeated) => return Err(mismatch()),
            FieldKind::Record(fields) if is_message => {
                Elements::Record(record(fields)?, NullBufferBuilder::new(0))
            }
            FieldKind::Record(_) => return Err(mismatch()),
            FieldKind::Scalar(Type::Range(bound)) if is_message => {
                let bounds = record(&["start", "end"].map(|name| Field::new(name, bound)))?;
                Elements::Range(bounds, NullBufferBuilder::new(0), Type::clone(bound))
            }
            FieldKind::Scalar(Type::Geography) => {
                return Err(Error::not_implemented(format!("writing the GEOGRAPHY column {path}")));
            }
            FieldKind::Scalar(ty) => Elements::Scalar(Scalars {
                encoding: Encoding::of(schema, scope, given, ty)?.ok_or_else(mismatch)?,
                ty: ty.clone(),
                rounding: field.rounding.unwrap_or_default(),
                default: default_value(schema, scope, given, ty)?,
                sink: match ty {
                    Type::String(_) => Sink::Strings(StringViewBuilder::with_capacity(0)),
                    Type::Bytes => Sink::Bytes(BinaryViewBuilder::with_capacity(0)),
                    _ => Sink::Values(Vec::new()),
                },
            }),
        };
        let (number, is_required) = (given.number, given.is_required);
        let offsets = given.is_repeated.then(|| vec![0]);
        Ok(Self {
            number,
            position,
            path,
            is_required,
            is_message,
            offsets,
            element_count: 0,
            elements,
        })
    }

    #[inline]
    fn push(&mut self, wire: Wire, values: &mut usize) -> Decoded<()> {
        let outcome = match (&mut self.elements, wire) {
            (Elements::Scalar(scalars), _) => scalars.push(wire),
            (Elements::Record(record, nulls), Wire::Bytes(message)) => {
                nulls.append_non_null();
                return record.read(message, values);
            }
            (Elements::Range(bounds, nulls, bound), Wire::Bytes(message)) => {
                nulls.append_non_null();
                bounds.read(message, values)?;
                let range = Value::range(bounds.last_value(0), bounds.last_value(1), bound);
                range.map(drop).map_err(|why| why.to_string())
            }
            _ => Err(wrong_wire_type()),
        };
        outcome.map_err(|why| self.blame(why))
    }

    /// One element, or many numbers that are packed together.
    fn push_elements(&mut self, wire: Wire, values: &mut usize) -> Decoded<()> {
        let wire_type = match &self.elements {
            Elements::Scalar(scalars) => scalars.encoding.wire_type(),
            _ => BYTES,
        };
        let mut push = |element| {
            *values += 1;
            self.element_count += 1;
            self.push(element, values)
        };
        match wire {
            Wire::Bytes(mut packed) if wire_type != BYTES => {
                while !packed.is_empty() {
                    push(next_value(wire_type, &mut packed).ok_or_else(malformed)?)?;
                }
                Ok(())
            }
            single => push(single),
        }
    }

    fn push_absent(&mut self) -> Decoded<()> {
        match &mut self.elements {
            _ if self.is_required => return Err("The row lacks this required proto field".into()),
            Elements::Scalar(Scalars { default: Some(value), sink, .. }) => {
                sink.push(value.clone()?)
            }
            elements => elements.push_null(),
        }
        Ok(())
    }

    #[cold]
    fn blame(&self, why: String) -> String {
        format!("Field {}: {why}", self.path)
    }

    fn finish(self) -> ArrayRef {
        let elements = match self.elements {
            Elements::Scalar(Scalars { sink, ty, .. }) => match sink {
                Sink::Strings(mut strings) => Arc::new(strings.finish()) as ArrayRef,
                Sink::Bytes(mut bytes) => Arc::new(bytes.finish()),
                Sink::Values(values) => values_to_array(&values, &ty),
            },
            Elements::Record(record, mut nulls) | Elements::Range(record, mut nulls, _) => {
                let rows = nulls.len();
                struct_array(record.finish(rows), nulls.finish(), rows)
            }
        };
        match self.offsets {
            Some(offsets) => list_array(OffsetBuffer::new(offsets.into()), elements, None),
            None => elements,
        }
    }
}

impl Elements {
    fn push_null(&mut self) {
        match self {
            Elements::Scalar(scalars) => scalars.sink.push(Value::Null),
            Elements::Record(record, nulls) | Elements::Range(record, nulls, _) => {
                nulls.append_null();
                record.push_null();
            }
        }
    }
}

impl Scalars {
    #[inline]
    fn push(&mut self, wire: Wire) -> Decoded<()> {
        match (&mut self.sink, self.encoding.read(wire)?) {
            (Sink::Strings(strings), Given::Text(text)) => strings.append_value(text),
            (Sink::Bytes(all), Given::Bytes(bytes)) => all.append_value(bytes),
            (sink, given) => sink.push(given.into_value(&self.ty, self.rounding)?),
        }
        Ok(())
    }
}

impl Sink {
    #[inline]
    fn push(&mut self, value: Value) {
        match self {
            Sink::Strings(strings) => strings.append_option(value.as_str()),
            Sink::Bytes(bytes) => bytes.append_option(value.as_bytes()),
            Sink::Values(values) => values.push(value),
        }
    }
}
