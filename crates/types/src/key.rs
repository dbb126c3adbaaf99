//! The order of ORDER BY and the equality of GROUP BY, for single values and as Arrow keys.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, BooleanArray, Decimal128Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use crate::{
    Collation, Date, DateTime, Interval, Native, Result, Type, Value, element_field, list_array,
    struct_array, struct_fields, visible_elements,
};

const RANGE_KEY: DataType = DataType::Decimal128(38, 0);

/// The Arrow type of [`to_key`]'s result; `None` where the canonical array is its own key.
pub fn key_type(ty: &Type) -> Option<DataType> {
    match ty {
        Type::Float64 | Type::Interval => Some(DataType::Int64),
        Type::String(Collation::CaseInsensitive) => Some(DataType::BinaryView),
        Type::Range(_) => Some(RANGE_KEY),
        Type::Array(element) => Some(DataType::List(element_field(key_type(element)?))),
        // Arrow's row format cannot count the rows of a struct with no columns.
        Type::Struct(fields) if fields.is_empty() => Some(DataType::Boolean),
        Type::Struct(fields) if fields.iter().any(|field| key_type(&field.ty).is_some()) => {
            let keys = fields.iter().map(|f| key_type(&f.ty).unwrap_or_else(|| f.ty.arrow_type()));
            Some(DataType::Struct(struct_fields(keys)))
        }
        _ => None,
    }
}

/// An array whose plain Arrow equality and ascending order are SQL's. NULL stays NULL.
pub fn to_key(ty: &Type, array: &ArrayRef) -> Result<ArrayRef> {
    if key_type(ty).is_none() {
        return Ok(array.clone());
    }
    let (rows, nulls) = (array.len(), array.nulls().cloned());
    Ok(match ty {
        Type::Float64 => {
            i64::array(f64::slots(array).iter().map(|&x| float_key(x)).collect(), nulls)
        }
        Type::Interval => i64::array(
            (0..rows).map(|row| Interval::at(array, row).total_micros()).collect(),
            nulls,
        ),
        Type::String(collation) => collated_keys(*collation, array),
        Type::Range(bound) => range_keys(bound, array),
        Type::Array(element) => {
            let (offsets, elements) = visible_elements(array)?;
            list_array(offsets, to_key(element, &elements)?, nulls)
        }
        Type::Struct(fields) if !fields.is_empty() => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let keys = columns.map(|(field, column)| to_key(&field.ty, column));
            struct_array(keys.collect::<Result<_>>()?, nulls, rows)
        }
        _ => Arc::new(BooleanArray::new(BooleanBuffer::new_unset(rows), nulls)),
    })
}

/// An integer that orders as SQL sorts floats: NaN first, and the two zeros together.
#[inline]
pub fn float_key(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    match value {
        _ if value.is_nan() => i64::MIN,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

fn collated_keys(collation: Collation, array: &dyn Array) -> ArrayRef {
    let mut keys = BinaryViewBuilder::with_capacity(array.len());
    let mut key = Vec::new();
    for text in array.as_string_view() {
        key.clear();
        keys.append_option(text.map(|text| {
            collation.write_key(text, &mut key);
            &key
        }));
    }
    Arc::new(keys.finish())
}

/// The start in the high half and the end in the low one.
fn range_keys(bound: &Type, array: &dyn Array) -> ArrayRef {
    const UNBOUNDED: i128 = 1 << 60;
    let bound_at = |index: usize, row: usize| {
        let column = array.as_struct().column(index);
        column.is_valid(row).then(|| match bound {
            Type::Date => i128::from(Date::at(column, row).0),
            _ => i128::from(DateTime::at(column, row).0),
        })
    };
    let keys = (0..array.len()).map(|row| {
        let (start, end) =
            (bound_at(0, row).unwrap_or(-UNBOUNDED), bound_at(1, row).unwrap_or(UNBOUNDED));
        (start << 64).wrapping_add(end)
    });
    Arc::new(Decimal128Array::new(keys.collect(), array.nulls().cloned()).with_data_type(RANGE_KEY))
}

/// ORDER BY's total order, with NULL first. `Equal` means that the two fall in one group.
pub fn compare_values(ty: &Type, left: &Value, right: &Value) -> Ordering {
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => right.is_null().cmp(&left.is_null()),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Int64(a), Value::Int64(b)) => a.cmp(b),
        (Value::Float64(a), Value::Float64(b)) => float_key(*a).cmp(&float_key(*b)),
        (Value::Numeric(a), Value::Numeric(b)) => a.cmp(b),
        (Value::BigNumeric(a), Value::BigNumeric(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Time(a), Value::Time(b)) => a.cmp(b),
        (Value::DateTime(a), Value::DateTime(b)) => a.cmp(b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        (Value::Interval(a), Value::Interval(b)) => a.total_micros().cmp(&b.total_micros()),
        (Value::String(a), Value::String(b)) => match ty {
            Type::String(collation) => collation.compare(a, b),
            _ => a.cmp(b),
        },
        (Value::Json(a), Value::Json(b)) => a.cmp(b),
        (Value::Range(a), Value::Range(b)) => compare_values(ty, &a[0], &b[0])
            .then(a[1].is_null().cmp(&b[1].is_null()))
            .then_with(|| compare_values(ty, &a[1], &b[1])),
        (Value::Array(a), Value::Array(b)) | (Value::Struct(a), Value::Struct(b)) => {
            let child_type = |index: usize| match ty.fields().and_then(|fields| fields.get(index)) {
                Some(field) => &field.ty,
                None => ty.element().unwrap_or(ty),
            };
            let pairs = a.iter().zip(b).enumerate();
            let mut orders = pairs.map(|(index, (a, b))| compare_values(child_type(index), a, b));
            orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
        }
        _ => left.as_bytes().cmp(&right.as_bytes()),
    }
}
