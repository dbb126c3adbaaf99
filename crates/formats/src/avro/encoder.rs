//! Encodes a table's rows as Avro.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryViewArray, RecordBatch, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::i256;
use collet_types::{
    BigNumeric, Date, DateTime, Error, Field, FieldKind, Interval, Mode, Native, Numeric, Result,
    TableSchema, Time, Timestamp, Type,
};

use super::cursor::{put_bytes, put_long, shortest};
use super::written_schema::{AvroStyle, precision_and_scale, schema_text};

/// Cheap to clone.
#[derive(Clone)]
pub struct AvroEncoder {
    fields: Arc<[Field]>,
    style: AvroStyle,
    schema: Arc<str>,
}

impl AvroEncoder {
    pub fn new(table: &TableSchema, style: AvroStyle) -> Result<Self> {
        let schema = schema_text(table, style)?.into();
        Ok(Self { fields: table.fields.as_slice().into(), style, schema })
    }

    /// As JSON.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// Appends the rows of a canonical batch, with nothing around them.
    pub fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let writer = self.bind(batch);
        (0..batch.num_rows()).try_for_each(|row| writer.write(row, out))
    }

    pub(super) fn bind<'a>(&'a self, batch: &'a RecordBatch) -> RecordWriter<'a> {
        RecordWriter::new(&self.fields, batch.columns(), self.style)
    }
}

pub struct RecordWriter<'a>(Vec<Writer<'a>>);

impl<'a> RecordWriter<'a> {
    fn new(fields: &'a [Field], columns: &'a [Arc<dyn Array>], style: AvroStyle) -> Self {
        let writer = |(field, column): (&'a Field, &'a Arc<dyn Array>)| {
            Writer::new(&field.name, field.mode, column, |array| Values::new(field, array, style))
        };
        Self(fields.iter().zip(columns).map(writer).collect())
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        self.put(row, out).map_err(|name| {
            Error::invalid(format!("Field {name} is REQUIRED or REPEATED, and cannot hold a NULL."))
        })
    }

    /// Fails with the name of a field that has a NULL which its schema does not allow.
    #[inline]
    fn put(&self, row: usize, out: &mut Vec<u8>) -> Result<(), &'a str> {
        self.0.iter().try_for_each(|writer| writer.put(row, out))
    }
}

struct Writer<'a> {
    name: &'a str,
    mode: Mode,
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Bool(&'a BooleanBuffer),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Double(&'a [f64]),
    String(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    /// With the divisor that gives the field's declared scale.
    Decimal(&'a [i128], i128),
    WideDecimal(&'a [i256], i256),
    Text(&'a dyn Array, &'a Type),
    List(&'a [i32], Box<Writer<'a>>),
    Record(RecordWriter<'a>),
}

impl<'a> Writer<'a> {
    fn new(
        name: &'a str,
        mode: Mode,
        array: &'a dyn Array,
        values: impl Fn(&'a dyn Array) -> Values<'a>,
    ) -> Self {
        let values = match mode {
            Mode::Repeated => {
                let list = array.as_list::<i32>();
                let (nulls, values) = (list.values().nulls(), values(list.values()));
                let element = Writer { name, mode: Mode::Required, nulls, values };
                Values::List(list.value_offsets(), Box::new(element))
            }
            _ => values(array),
        };
        Self { name, mode, nulls: array.nulls(), values }
    }

    fn put(&self, row: usize, out: &mut Vec<u8>) -> Result<(), &'a str> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            // The union's first branch, or an array without items.
            out.push(0);
            return if self.mode == Mode::Required { Err(self.name) } else { Ok(()) };
        }
        if self.mode == Mode::Nullable {
            put_long(out, 1);
        }
        match &self.values {
            Values::Bool(values) => out.push(values.value(row).into()),
            Values::Int(values) => put_long(out, values[row].into()),
            Values::Long(values) => put_long(out, values[row]),
            Values::Double(values) => out.extend_from_slice(&values[row].to_le_bytes()),
            Values::String(values) => put_bytes(out, values.value(row).as_bytes()),
            Values::Bytes(values) => put_bytes(out, values.value(row)),
            Values::Decimal(values, divisor) => {
                let value = if *divisor == 1 { values[row] } else { values[row] / divisor };
                let sign_bits = (value ^ (value >> 127)).leading_zeros() as usize;
                put_bytes(out, &value.to_be_bytes()[(sign_bits - 1) / 8..]);
            }
            Values::WideDecimal(values, divisor) => {
                put_bytes(out, shortest(&values[row].wrapping_div(*divisor).to_be_bytes()));
            }
            Values::Text(array, ty) => put_text(*array, ty, row, out),
            Values::List(offsets, element) => {
                let mut items = offsets[row] as usize..offsets[row + 1] as usize;
                if !items.is_empty() {
                    put_long(out, items.len() as i64);
                    items.try_for_each(|item| element.put(item, out))?;
                }
                out.push(0);
            }
            Values::Record(record) => record.put(row, out)?,
        }
        Ok(())
    }
}

impl<'a> Values<'a> {
    fn new(field: &'a Field, array: &'a dyn Array, style: AvroStyle) -> Self {
        match &field.kind {
            FieldKind::Record(fields) => {
                Values::Record(RecordWriter::new(fields, array.as_struct().columns(), style))
            }
            FieldKind::Scalar(ty) => Self::scalar(field, ty, array, style),
        }
    }

    fn scalar(field: &'a Field, ty: &'a Type, array: &'a dyn Array, style: AvroStyle) -> Self {
        let scale = || u32::from(precision_and_scale(ty, field.parameters).1);
        match ty {
            _ if style.is_plain(ty) => Values::Text(array, ty),
            Type::Bool => Values::Bool(array.as_boolean().values()),
            Type::Int64 => Values::Long(i64::slots(array)),
            Type::Float64 => Values::Double(f64::slots(array)),
            Type::String(_) | Type::Json => Values::String(array.as_string_view()),
            Type::Bytes => Values::Bytes(array.as_binary_view()),
            Type::Date => Values::Int(Date::slots(array)),
            Type::Time => Values::Long(Time::slots(array)),
            Type::Timestamp => Values::Long(Timestamp::slots(array)),
            Type::Numeric => {
                Values::Decimal(Numeric::slots(array), 10_i128.pow(Numeric::SCALE - scale()))
            }
            Type::BigNumeric => {
                let divisor = 10_i128.pow(BigNumeric::SCALE - scale());
                Values::WideDecimal(BigNumeric::slots(array), i256::from_i128(divisor))
            }
            Type::Range(bound) => {
                let bounds = array.as_struct().columns().iter().map(|column| {
                    let values = |array| Self::scalar(field, bound, array, style);
                    Writer::new(&field.name, Mode::Nullable, column, values)
                });
                Values::Record(RecordWriter(bounds.collect()))
            }
            _ => Values::Text(array, ty),
        }
    }
}

/// Times are spelled as in RFC 3339.
fn put_text(array: &dyn Array, ty: &Type, row: usize, out: &mut Vec<u8>) {
    // Every text here is shorter than 64 bytes, so its length takes one.
    out.push(0);
    let start = out.len();
    let mut civil = |value: DateTime, zone| write!(out, "{}T{}{zone}", value.date(), value.time());
    // Writing to memory cannot fail.
    _ = match ty {
        Type::DateTime => civil(DateTime::at(array, row), ""),
        Type::Timestamp => civil(DateTime(Timestamp::at(array, row).0), "Z"),
        Type::Date => write!(out, "{}", Date::at(array, row)),
        Type::Time => write!(out, "{}", Time::at(array, row)),
        _ => write!(out, "{}", Interval::at(array, row)),
    };
    out[start - 1] = ((out.len() - start) << 1) as u8;
}
