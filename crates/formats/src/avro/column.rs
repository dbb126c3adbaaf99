//! Decodes rows into Arrow columns.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Decimal256Array, Float64Array,
    Int64Array, ListArray, NullBufferBuilder, StringArray, StringViewArray, StructArray,
    UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field as ArrowField, i256};
use arrow::error::ArrowError;
use collet_types::Result;

use super::cursor::{Cursor, Fault, widen};
use super::schema::Schema;
use crate::{data_error, path_to};

pub struct Column {
    pub name: String,
    /// For a union with one branch that is kept, what to do for each branch.
    pub branches: Vec<Step>,
    pub values: Values,
    pub nulls: NullBufferBuilder,
}

/// What to do with a member of a record or a branch of a union.
#[derive(Clone, Copy)]
pub enum Step {
    /// Into the column at this place.
    Read(usize),
    /// A value of this type.
    Skip(usize),
}

pub enum Values {
    Bool(Vec<bool>),
    /// With the type that the numbers stand for.
    Long(Vec<i64>, DataType),
    Float(Vec<f64>),
    Double(Vec<f64>),
    Bytes {
        fixed: Option<usize>,
        is_text: bool,
        ends: Vec<i32>,
        bytes: Vec<u8>,
    },
    Decimal {
        fixed: Option<usize>,
        scale: i8,
        values: Vec<i128>,
    },
    WideDecimal {
        fixed: Option<usize>,
        scale: i8,
        values: Vec<i256>,
    },
    Enum {
        symbols: StringViewArray,
        indexes: Vec<u32>,
    },
    List {
        ends: Vec<i32>,
        element: Box<Column>,
    },
    Record(Record),
    /// A record of which one step is taken.
    Union(Record),
}

#[derive(Default)]
pub struct Record {
    pub steps: Vec<Step>,
    pub columns: Vec<Column>,
    pub defaults: Vec<DefaultValue>,
}

/// What the column at `place`, which the file lacks, has in every row.
pub struct DefaultValue {
    pub place: usize,
    pub bytes: Vec<u8>,
    pub schema: Arc<Schema>,
}

impl Record {
    #[inline]
    pub fn read(&mut self, cursor: &mut Cursor, schema: &Schema) -> Result<(), Fault> {
        for DefaultValue { place, bytes, schema } in &self.defaults {
            self.columns[*place].read(&mut Cursor { rest: bytes, allowance: u64::MAX }, schema)?;
        }
        self.steps.iter().try_for_each(|step| match *step {
            Step::Read(place) => self.columns[place].read(cursor, schema),
            Step::Skip(ty) => schema.skip(ty, cursor, 0),
        })
    }

    /// Takes out what was read so far.
    pub fn finish(&mut self, path: &str) -> Result<(Vec<ArrowField>, Vec<ArrayRef>)> {
        self.columns.iter_mut().map(|column| column.finish(path)).collect()
    }
}

impl Column {
    pub fn new(name: &str, values: Values) -> Self {
        Self { name: name.into(), branches: Vec::new(), values, nulls: NullBufferBuilder::new(0) }
    }

    fn read(&mut self, cursor: &mut Cursor, schema: &Schema) -> Result<(), Fault> {
        if !self.branches.is_empty()
            && let Step::Skip(ty) = self.branches[cursor.index(self.branches.len())?]
        {
            self.push_null();
            return schema.skip(ty, cursor, 0);
        }
        match &mut self.values {
            Values::Bool(values) => values.push(match cursor.array()? {
                [byte @ (0 | 1)] => byte == 1,
                _ => return Err("a boolean is neither true nor false"),
            }),
            Values::Long(values, _) => values.push(cursor.long()?),
            Values::Float(values) => values.push(f32::from_le_bytes(cursor.array()?).into()),
            Values::Double(values) => values.push(f64::from_le_bytes(cursor.array()?)),
            Values::Bytes { fixed, ends, bytes, .. } => {
                bytes.extend_from_slice(cursor.bytes(*fixed)?);
                ends.push(bytes.len() as i32);
            }
            Values::Decimal { fixed, values, .. } => {
                values.push(i128::from_be_bytes(widen(cursor.bytes(*fixed)?)?));
            }
            Values::WideDecimal { fixed, values, .. } => {
                values.push(i256::from_be_bytes(widen(cursor.bytes(*fixed)?)?));
            }
            Values::Enum { symbols, indexes } => {
                indexes.push(cursor.index(symbols.views().len())? as u32);
            }
            Values::List { ends, element } => {
                cursor.items(|cursor| element.read(cursor, schema))?;
                ends.push(element.nulls.len().try_into().map_err(|_| "an array is too long")?);
            }
            Values::Record(record) => record.read(cursor, schema)?,
            Values::Union(Record { steps, columns, .. }) => {
                match steps[cursor.index(steps.len())?] {
                    Step::Skip(ty) => {
                        self.push_null();
                        return schema.skip(ty, cursor, 0);
                    }
                    Step::Read(chosen) => {
                        for (place, column) in columns.iter_mut().enumerate() {
                            if place == chosen {
                                column.read(cursor, schema)?;
                            } else {
                                column.push_null();
                            }
                        }
                    }
                }
            }
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Bool(values) => values.push(false),
            Values::Long(values, _) => values.push(0),
            Values::Float(values) | Values::Double(values) => values.push(0.0),
            Values::Bytes { ends, .. } | Values::List { ends, .. } => {
                ends.push(ends.last().copied().unwrap_or(0));
            }
            Values::Decimal { values, .. } => values.push(0),
            Values::WideDecimal { values, .. } => values.push(i256::ZERO),
            Values::Enum { indexes, .. } => indexes.push(0),
            Values::Record(record) | Values::Union(record) => {
                record.columns.iter_mut().for_each(Column::push_null);
            }
        }
    }

    fn finish(&mut self, parent: &str) -> Result<(ArrowField, ArrayRef)> {
        let path = path_to(parent, &self.name);
        let rows = self.nulls.len();
        let nulls = self.nulls.finish();
        let offsets = |ends: &mut Vec<i32>| {
            OffsetBuffer::new([0].into_iter().chain(ends.drain(..)).collect())
        };
        let refused = |why: ArrowError| data_error(format!("Column {path}: {why}"));
        let array: ArrayRef = match &mut self.values {
            Values::Bool(values) => Arc::new(BooleanArray::new(take(values).into(), nulls)),
            Values::Long(values, ty) => {
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                let mut array: ArrayRef = Arc::new(Int64Array::new(take(values).into(), nulls));
                if matches!(ty, DataType::Date32 | DataType::Time32(_)) {
                    array =
                        cast_with_options(&array, &DataType::Int32, &strict).map_err(refused)?;
                }
                cast_with_options(&array, ty, &strict).map_err(refused)?
            }
            Values::Float(values) | Values::Double(values) => {
                Arc::new(Float64Array::new(take(values).into(), nulls))
            }
            Values::Bytes { is_text: true, ends, bytes, .. } => Arc::new(
                StringArray::try_new(offsets(ends), take(bytes).into(), nulls).map_err(refused)?,
            ),
            Values::Bytes { ends, bytes, .. } => {
                Arc::new(BinaryArray::new(offsets(ends), take(bytes).into(), nulls))
            }
            Values::Decimal { scale, values, .. } => Arc::new(
                Decimal128Array::new(take(values).into(), nulls)
                    .with_data_type(DataType::Decimal128(38, *scale)),
            ),
            // One digit more than Arrow declares, which BIGNUMERIC's widest values have.
            Values::WideDecimal { scale, values, .. } => Arc::new(
                Decimal256Array::new(take(values).into(), nulls)
                    .with_data_type(DataType::Decimal256(77, *scale)),
            ),
            Values::Enum { symbols, indexes } => {
                arrow::compute::take(symbols, &UInt32Array::new(take(indexes).into(), nulls), None)?
            }
            Values::List { ends, element } => {
                let (field, elements) = element.finish(parent)?;
                if elements.null_count() > 0 {
                    return Err(data_error(format!(
                        "Column {path} has an array with a NULL element, which a table cannot hold."
                    )));
                }
                Arc::new(ListArray::new(field.into(), offsets(ends), elements, nulls))
            }
            Values::Record(record) | Values::Union(record) => {
                let (fields, columns) = record.finish(&path)?;
                Arc::new(StructArray::try_new_with_length(fields.into(), columns, nulls, rows)?)
            }
        };
        Ok((ArrowField::new(&self.name, array.data_type().clone(), true), array))
    }
}
