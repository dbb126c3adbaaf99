//! Moves single values into and out of Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, ListArray,
    StringViewArray, StructArray,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};

use crate::{INTERVAL_BYTES, Interval, Native, Type, Value, element_field, struct_fields};

impl Value {
    /// The value at `row` of an array in the canonical encoding of `ty`.
    pub fn from_array(array: &dyn Array, row: usize, ty: &Type) -> Value {
        if array.is_null(row) {
            return Value::Null;
        }
        let child = |index, ty| Value::from_array(array.as_struct().column(index), row, ty);
        match ty {
            Type::Bool => Value::Bool(array.as_boolean().value(row)),
            Type::String(_) => Value::String(array.as_string_view().value(row).into()),
            Type::Json => Value::Json(array.as_string_view().value(row).into()),
            Type::Bytes => Value::Bytes(array.as_binary_view().value(row).into()),
            Type::Geography => Value::Geography(array.as_binary_view().value(row).into()),
            Type::Interval => Value::Interval(Interval::at(array, row)),
            Type::Range(bound) => Value::Range(Box::new([child(0, bound), child(1, bound)])),
            Type::Array(element) => {
                let list = array.as_list::<i32>();
                let rows = list.offsets()[row] as usize..list.offsets()[row + 1] as usize;
                Value::Array(rows.map(|at| Value::from_array(list.values(), at, element)).collect())
            }
            Type::Struct(fields) => Value::Struct(
                fields.iter().enumerate().map(|(index, field)| child(index, &field.ty)).collect(),
            ),
            _ => crate::with_native!(ty, T => T::at(array, row).into_value(), _ => Value::Null),
        }
    }

    /// An array of length 1.
    pub fn to_array(&self, ty: &Type) -> ArrayRef {
        build(&[self], ty)
    }

    /// The text of a STRING or a JSON value.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::String(text) | Value::Json(text) => Some(text),
            _ => None,
        }
    }

    /// The content of a BYTES or a GEOGRAPHY value.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Value::Bytes(bytes) | Value::Geography(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The elements of an ARRAY, the fields of a STRUCT or the bounds of a RANGE; else none.
    pub fn children(&self) -> &[Value] {
        match self {
            Value::Array(values) | Value::Struct(values) => values,
            Value::Range(bounds) => bounds.as_slice(),
            _ => &[],
        }
    }
}

/// An array in the canonical encoding of `ty`, which is the type of every value.
pub fn values_to_array(values: &[Value], ty: &Type) -> ArrayRef {
    build(&values.iter().collect::<Vec<_>>(), ty)
}

fn build(values: &[&Value], ty: &Type) -> ArrayRef {
    let nulls = || {
        Some(values.iter().map(|value| !value.is_null()).collect::<NullBuffer>())
            .filter(|nulls| nulls.null_count() > 0)
    };
    let child = |index: usize, ty| {
        let values = values.iter().map(|value| value.children().get(index).unwrap_or(&Value::Null));
        build(&values.collect::<Vec<_>>(), ty)
    };
    match ty {
        Type::Bool => Arc::new(BooleanArray::new(
            values.iter().map(|value| matches!(value, Value::Bool(true))).collect(),
            nulls(),
        )),
        Type::String(_) | Type::Json => {
            Arc::new(values.iter().map(|value| value.as_str()).collect::<StringViewArray>())
        }
        Type::Bytes | Type::Geography => {
            Arc::new(values.iter().map(|value| value.as_bytes()).collect::<BinaryViewArray>())
        }
        Type::Interval => {
            let slots = values.iter().map(|value| match value {
                Value::Interval(interval) => *interval,
                _ => Interval::default(),
            });
            Interval::array(slots, nulls())
        }
        Type::Range(bound) => {
            struct_array(vec![child(0, bound), child(1, bound)], nulls(), values.len())
        }
        Type::Array(element) => {
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|v| v.children().len()));
            let elements: Vec<_> = values.iter().flat_map(|value| value.children()).collect();
            list_array(offsets, build(&elements, element), nulls())
        }
        Type::Struct(fields) => {
            let columns = fields.iter().enumerate().map(|(index, field)| child(index, &field.ty));
            struct_array(columns.collect(), nulls(), values.len())
        }
        _ => crate::with_native!(ty,
            T => {
                let slots = values.iter().map(|v| T::from_value(v).unwrap_or_default().to_raw());
                T::array(slots.collect(), nulls())
            },
            _ => arrow::array::new_null_array(&ty.arrow_type(), values.len()),
        ),
    }
}

/// A canonical STRUCT or RANGE array of `rows` rows, from canonical columns of that length.
pub fn struct_array(columns: Vec<ArrayRef>, nulls: Option<NullBuffer>, rows: usize) -> ArrayRef {
    if columns.is_empty() {
        return Arc::new(StructArray::new_empty_fields(rows, nulls));
    }
    let fields = struct_fields(columns.iter().map(|column| column.data_type().clone()));
    Arc::new(StructArray::new(fields, columns, nulls))
}

/// A canonical ARRAY array, from canonical elements.
pub fn list_array(
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(ListArray::new(element_field(elements.data_type().clone()), offsets, elements, nulls))
}

impl Interval {
    /// Reads one slot of a canonical array.
    #[inline]
    pub fn from_bytes(slot: &[u8]) -> Interval {
        let bits = slot.try_into().map_or(0, u128::from_le_bytes);
        Interval { months: bits as i32, days: (bits >> 32) as i32, micros: (bits >> 64) as i64 }
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; INTERVAL_BYTES as usize] {
        let low = u128::from(self.months as u32) | u128::from(self.days as u32) << 32;
        (low | u128::from(self.micros as u64) << 64).to_le_bytes()
    }

    /// The slot at `row`, whether or not it is NULL.
    #[inline]
    pub fn at(array: &dyn Array, row: usize) -> Interval {
        Interval::from_bytes(array.as_fixed_size_binary().value(row))
    }

    /// An array in the canonical encoding.
    pub fn array(slots: impl IntoIterator<Item = Interval>, nulls: Option<NullBuffer>) -> ArrayRef {
        let bytes = slots.into_iter().map(Interval::to_bytes).collect::<Vec<_>>().into_flattened();
        Arc::new(FixedSizeBinaryArray::new(INTERVAL_BYTES, Buffer::from_vec(bytes), nulls))
    }
}
