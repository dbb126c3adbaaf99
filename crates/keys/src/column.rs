//! A key column in one of three plain forms, whatever its type and packing.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};
use collet_packed::{Numbers, Views, unpack};
use collet_types::{Error, Result};

pub(crate) struct KeyColumn {
    pub values: Values,
    pub nulls: Option<NullBuffer>,
}

pub(crate) enum Values {
    Words(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
    /// Text, bytes, or Arrow's row format.
    Views(Views),
}

impl KeyColumn {
    pub(crate) fn new(array: &ArrayRef) -> Result<Self> {
        let array = unpack(array)?;
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        let values = if let Some(numbers) = Numbers::of(&array) {
            Values::Words(numbers.words())
        } else if let Some(flags) = array.as_boolean_opt() {
            Values::Words(flags.values().iter().map(i64::from).collect())
        } else if let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
            Values::Wide(decimals.values().clone())
        } else if let Some(views) = Views::of(&array) {
            Values::Views(views)
        } else {
            let rows =
                converter(array.data_type())?.convert_columns(&[array])?.try_into_binary()?;
            let views = Views::of(&BinaryViewArray::from(&rows));
            let views = views.ok_or_else(|| Error::internal("rows are not views"))?;
            return Ok(Self { values: Values::Views(views), nulls: None });
        };
        Ok(Self { values, nulls })
    }

    #[inline(always)]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Its values, if they are integers and none is NULL.
    pub(crate) fn plain_words(&self) -> Option<&[i64]> {
        match (&self.values, &self.nulls) {
            (Values::Words(words), None) => Some(words),
            _ => None,
        }
    }

    /// Whether its value at `at` is that of `other`, a column of the same type, at `row`.
    #[inline(always)]
    pub(crate) fn equals(&self, at: usize, other: &Self, row: usize) -> bool {
        if self.is_null(at) || other.is_null(row) {
            return self.is_null(at) && other.is_null(row);
        }
        match (&self.values, &other.values) {
            (Values::Words(ours), Values::Words(theirs)) => ours[at] == theirs[row],
            (Values::Wide(ours), Values::Wide(theirs)) => ours[at] == theirs[row],
            (Values::Views(ours), Values::Views(theirs)) => match ours.views()[at] {
                view if Views::is_inline(view) => view == theirs.views()[row],
                _ => ours.bytes(at) == theirs.bytes(row),
            },
            _ => false,
        }
    }
}

pub(crate) fn converter(ty: &DataType) -> Result<RowConverter> {
    Ok(RowConverter::new(vec![SortField::new(ty.clone())])?)
}
