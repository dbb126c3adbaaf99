//! The values of one key column, one for each key that a table has numbered.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Int64Array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use collet_packed::{ViewList, bits_where};
use collet_types::Result;

use crate::column::{KeyColumn, Values, converter};

/// Only the list for the column's form is used.
#[derive(Default)]
pub(crate) struct Stored {
    words: Vec<i64>,
    wide: Vec<i128>,
    views: ViewList,
    /// Empty until a key is NULL.
    is_null: Vec<bool>,
    count: usize,
}

impl Stored {
    /// `expected` is how many keys it will have in all, if that is known.
    pub(crate) fn extend(&mut self, column: &KeyColumn, rows: &[u32], expected: usize) {
        let more = expected.saturating_sub(self.count);
        match &column.values {
            Values::Words(_) => self.words.reserve(more),
            Values::Wide(_) => self.wide.reserve(more),
            Values::Views(_) => self.views.reserve(more),
        }
        match &column.values {
            Values::Words(words) => self.words.extend(rows.iter().map(|row| words[*row as usize])),
            Values::Wide(wide) => self.wide.extend(rows.iter().map(|row| wide[*row as usize])),
            Values::Views(views) => self.views.extend(views, rows),
        }
        if column.nulls.is_some() || self.has_nulls() {
            self.is_null.resize(self.count, false);
            self.is_null.extend(rows.iter().map(|row| column.is_null(*row as usize)));
        }
        self.count += rows.len();
    }

    pub(crate) fn has_nulls(&self) -> bool {
        !self.is_null.is_empty()
    }

    /// Calls `differs` with each row whose value is not that of the key that it is paired with.
    #[inline(always)]
    pub(crate) fn check(
        &self,
        column: &KeyColumn,
        pairs: impl Iterator<Item = (usize, usize)>,
        mut differs: impl FnMut(usize),
    ) {
        if column.nulls.is_none() && !self.has_nulls() {
            return self.check_values(column, pairs, differs);
        }
        let mut present = Vec::new();
        for (row, key) in pairs {
            match (self.is_null.get(key) == Some(&true), column.is_null(row)) {
                (false, false) => present.push((row, key)),
                (true, true) => {}
                _ => differs(row),
            }
        }
        self.check_values(column, present.into_iter(), differs);
    }

    #[inline(always)]
    fn check_values(
        &self,
        column: &KeyColumn,
        pairs: impl Iterator<Item = (usize, usize)>,
        mut differs: impl FnMut(usize),
    ) {
        fn check<T: PartialEq>(
            ours: &[T],
            theirs: &[T],
            pairs: impl Iterator<Item = (usize, usize)>,
            mut differs: impl FnMut(usize),
        ) {
            pairs.filter(|(row, key)| ours[*key] != theirs[*row]).for_each(|(row, _)| differs(row));
        }
        match &column.values {
            Values::Words(words) => check(&self.words, words, pairs, &mut differs),
            Values::Wide(wide) => check(&self.wide, wide, pairs, &mut differs),
            Values::Views(views) => self.views.check(views, pairs, differs),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        8 * self.words.capacity()
            + 16 * self.wide.capacity()
            + self.views.bytes()
            + self.is_null.capacity()
    }

    pub(crate) fn finish(self, ty: &DataType) -> Result<ArrayRef> {
        let nulls = self.has_nulls().then(|| NullBuffer::new(bits_where(&self.is_null, |it| !it)));
        Ok(match ty {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(bits_where(&self.words, |word| word != 0), nulls))
            }
            DataType::Date32 => Arc::new(Date32Array::new(
                self.words.iter().map(|day| *day as i32).collect(),
                nulls,
            )),
            DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => {
                let words = Int64Array::new(self.words.into(), nulls).into_data();
                arrow::array::make_array(words.into_builder().data_type(ty.clone()).build()?)
            }
            DataType::Decimal128(..) => {
                Arc::new(Decimal128Array::new(self.wide.into(), nulls).with_data_type(ty.clone()))
            }
            DataType::Utf8View | DataType::BinaryView => {
                self.views.finish(*ty == DataType::Utf8View, nulls)
            }
            _ => {
                let (converter, encoded) = (converter(ty)?, self.views.finish(false, None));
                let (parser, encoded) = (converter.parser(), encoded.as_binary_view());
                let rows = (0..encoded.len()).map(|at| parser.parse(encoded.value(at)));
                converter.convert_rows(rows)?.remove(0)
            }
        })
    }
}
