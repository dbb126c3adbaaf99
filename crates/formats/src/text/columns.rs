//! Arrow arrays that grow row by row, with no allocation for a value.
//!
//! A bad row is not taken back: it is filled up with NULLs, and left out of the finished batch.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, NullBufferBuilder, RecordBatch, RecordBatchOptions, StringViewBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter_record_batch;
use collet_types::{
    Native, Raw, Result, Type, Value, list_array, struct_array, values_to_array, with_native,
};

/// Blocks that double leave the last so empty that storage copies the texts to free it.
const TEXT_BLOCK_BYTES: u32 = 32 << 10;

pub struct Batch {
    pub columns: Vec<Column>,
    types: Vec<Type>,
    is_good: Vec<bool>,
}

impl Batch {
    pub fn new(types: Vec<Type>) -> Self {
        Self { columns: types.iter().map(Column::new).collect(), types, is_good: Vec::new() }
    }

    /// Bad ones included.
    pub fn rows(&self) -> usize {
        self.is_good.len()
    }

    /// Columns that got no value get NULL.
    pub fn end_row(&mut self, is_good: bool) {
        self.is_good.push(is_good);
        fill_up(&mut self.columns, self.is_good.len());
    }

    pub fn finish(self) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows()));
        let arrays = self.columns.into_iter().map(Column::finish).collect();
        let all =
            RecordBatch::try_new_with_options(Type::arrow_schema(&self.types), arrays, &options)?;
        if !self.is_good.contains(&false) {
            return Ok(all);
        }
        Ok(filter_record_batch(&all, &BooleanArray::from(self.is_good))?)
    }
}

pub struct Column {
    slots: Slots,
    rows: usize,
    /// How many rows there are up to the last that is not NULL.
    rows_to_last_value: usize,
}

enum Slots {
    Text(StringViewBuilder),
    Native(Box<dyn NativeSlots>),
    Values(Vec<Value>, Type),
    /// NULL is kept as an empty array.
    Array {
        offsets: Vec<i32>,
        elements: Box<Column>,
    },
    Struct {
        nulls: NullBufferBuilder,
        fields: Vec<Column>,
    },
}

impl Column {
    fn new(ty: &Type) -> Self {
        let slots = match ty {
            Type::String(_) | Type::Json => Slots::Text(
                StringViewBuilder::with_capacity(0).with_fixed_block_size(TEXT_BLOCK_BYTES),
            ),
            Type::Array(element) => {
                Slots::Array { offsets: vec![0], elements: Box::new(Self::new(element)) }
            }
            Type::Struct(fields) => Slots::Struct {
                nulls: NullBufferBuilder::new(0),
                fields: fields.iter().map(|field| Self::new(&field.ty)).collect(),
            },
            _ => with_native!(ty,
                T => Slots::Native(Box::new(Natives::<T>(Vec::new(), NullBufferBuilder::new(0)))),
                _ => Slots::Values(Vec::new(), ty.clone()),
            ),
        };
        Self { slots, rows: 0, rows_to_last_value: 0 }
    }

    /// Whether the row that is being read has its slot, be that NULL.
    #[inline]
    pub fn has_slot(&self, row: usize) -> bool {
        self.rows > row
    }

    /// Whether the row that is being read has a value that is not NULL.
    pub fn has_value(&self, row: usize) -> bool {
        self.rows_to_last_value > row
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// A scalar of the column's type, or NULL.
    pub fn push(&mut self, value: &Value) {
        self.count(!value.is_null());
        match &mut self.slots {
            Slots::Text(texts) => texts.append_option(value.as_str()),
            Slots::Native(slots) => slots.push(value),
            Slots::Values(values, _) => values.push(value.clone()),
            Slots::Array { offsets, elements } => offsets.push(elements.rows as i32),
            Slots::Struct { nulls, fields } => {
                nulls.append_null();
                fill_up(fields, self.rows);
            }
        }
    }

    #[inline]
    pub fn push_text(&mut self, text: &str) {
        let Slots::Text(texts) = &mut self.slots else { unreachable!("text is read as STRING") };
        texts.append_value(text);
        self.count(true);
    }

    /// An array of the elements that `fill` pushes.
    pub fn push_array<T>(&mut self, fill: impl FnOnce(&mut Column) -> T) -> T {
        self.count(true);
        let Slots::Array { offsets, elements } = &mut self.slots else {
            unreachable!("a repeated field is read as ARRAY")
        };
        let outcome = fill(elements);
        offsets.push(elements.rows as i32);
        outcome
    }

    /// A struct of the values that `fill` pushes for the row that it is given.
    pub fn push_struct<T>(&mut self, fill: impl FnOnce(&mut [Column], usize) -> T) -> T {
        self.count(true);
        let Slots::Struct { nulls, fields } = &mut self.slots else {
            unreachable!("a record is read as STRUCT")
        };
        let outcome = fill(fields, self.rows - 1);
        nulls.append_non_null();
        fill_up(fields, self.rows);
        outcome
    }

    fn count(&mut self, is_value: bool) {
        self.rows += 1;
        if is_value {
            self.rows_to_last_value = self.rows;
        }
    }

    fn finish(self) -> ArrayRef {
        match self.slots {
            Slots::Text(mut texts) => Arc::new(texts.finish()),
            Slots::Native(mut slots) => slots.finish(),
            Slots::Values(values, ty) => values_to_array(&values, &ty),
            Slots::Array { offsets, elements } => {
                list_array(OffsetBuffer::new(offsets.into()), elements.finish(), None)
            }
            Slots::Struct { mut nulls, fields } => struct_array(
                fields.into_iter().map(Self::finish).collect(),
                nulls.finish(),
                self.rows,
            ),
        }
    }
}

fn fill_up(columns: &mut [Column], rows: usize) {
    for column in columns.iter_mut().filter(|column| column.rows < rows) {
        column.push(&Value::Null);
    }
}

trait NativeSlots: Send + Sync {
    fn push(&mut self, value: &Value);
    fn finish(&mut self) -> ArrayRef;
}

struct Natives<T: Native>(Vec<Raw<T>>, NullBufferBuilder);

impl<T: Native> NativeSlots for Natives<T> {
    fn push(&mut self, value: &Value) {
        let value = T::from_value(value);
        self.0.push(value.unwrap_or_default().to_raw());
        self.1.append(value.is_some());
    }

    fn finish(&mut self) -> ArrayRef {
        T::array(take(&mut self.0), self.1.finish())
    }
}
