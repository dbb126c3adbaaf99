//! What a scalar function is given: a batch of arguments and the statement's settings.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use collet_types::{Result, TimeZone, Timestamp, Type};

/// The values of one expression over a batch, in the canonical encoding of its type.
#[derive(Clone, Debug)]
pub enum Datum {
    Column(ArrayRef),
    /// One value, as an array of length 1, that stands for every row.
    Constant(ArrayRef),
}

impl Datum {
    pub fn array(&self) -> &ArrayRef {
        match self {
            Datum::Column(array) | Datum::Constant(array) => array,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Datum::Constant(_))
    }

    /// One value for each of `rows` rows.
    pub fn into_column(self, rows: usize) -> Result<ArrayRef> {
        match self {
            Datum::Constant(value) if rows != 1 => {
                Ok(take(&value, &UInt32Array::from_value(0, rows), None)?)
            }
            Datum::Constant(array) | Datum::Column(array) => Ok(array),
        }
    }
}

impl arrow::array::Datum for Datum {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array().as_ref(), self.is_constant())
    }
}

/// What stays the same for a whole statement.
#[derive(Clone, Debug)]
pub struct Context {
    pub time_zone: TimeZone,
    pub now: Timestamp,
    /// The answer of `SESSION_USER()`.
    pub user: String,
}

/// One call of a scalar function on a batch of at least one row.
pub struct Call<'a> {
    pub args: &'a [Datum],
    pub arg_types: &'a [Type],
    pub return_type: &'a Type,
    pub rows: usize,
    /// Whether a row's `ValueError` becomes NULL.
    pub safe: bool,
    pub context: &'a Context,
}
