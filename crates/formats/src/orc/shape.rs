//! Gives ORC's maps, unions, lists and timestamps the shapes that they have in BigQuery.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Fields, Schema, TimestampMicrosecondType, UnionMode,
};
use collet_types::{Result, element_field};
use orc_rust::schema::{DataType as Orc, NamedColumn, RootDataType};

use crate::batch_of;

pub fn decoded_fields(columns: &[NamedColumn]) -> Fields {
    columns
        .iter()
        .map(|column| Field::new(column.name(), decoded(column.data_type()), true))
        .collect()
}

fn decoded(ty: &Orc) -> DataType {
    let field = |name: &str, ty, nullable| Field::new(name, decoded(ty), nullable);
    match ty {
        // Only this type has both the years and the nanoseconds.
        Orc::Timestamp { .. } | Orc::TimestampWithLocalTimezone { .. } => {
            DataType::Decimal128(38, 9)
        }
        Orc::Struct { children, .. } => DataType::Struct(decoded_fields(children)),
        Orc::List { child, .. } => DataType::new_list(decoded(child), true),
        Orc::Map { key, value, .. } => {
            let entry = vec![field("keys", key, false), field("values", value, true)];
            DataType::Map(Field::new_struct("entries", entry, false).into(), false)
        }
        Orc::Union { variants, .. } => {
            let variants = (0..)
                .zip(variants)
                .map(|(id, ty)| (id, field(&format!("field_{id}"), ty, true).into()));
            DataType::Union(variants.collect(), UnionMode::Sparse)
        }
        _ => ty.to_arrow_data_type(),
    }
}

pub fn reshape(root: &RootDataType, batch: &RecordBatch) -> Result<RecordBatch> {
    let (fields, columns) = members(named(root.children()), batch.columns())?;
    batch_of(Schema::new(fields).into(), columns, batch.num_rows())
}

fn named(columns: &[NamedColumn]) -> impl Iterator<Item = (&str, &Orc)> {
    columns.iter().map(|column| (column.name(), column.data_type()))
}

fn members<'a>(
    types: impl IntoIterator<Item = (&'a str, &'a Orc)>,
    columns: &[ArrayRef],
) -> Result<(Vec<Field>, Vec<ArrayRef>)> {
    let member = |((name, ty), column): ((&str, _), _)| {
        let column = reshape_column(ty, column)?;
        Ok((Field::new(name, column.data_type().clone(), true), column))
    };
    types.into_iter().zip(columns).map(member).collect()
}

fn reshape_column(ty: &Orc, array: &ArrayRef) -> Result<ArrayRef> {
    let record =
        |(fields, columns): (Vec<Field>, _), nulls: Option<NullBuffer>, rows| -> Result<ArrayRef> {
            Ok(Arc::new(StructArray::try_new_with_length(fields.into(), columns, nulls, rows)?))
        };
    let list = |offsets, elements: ArrayRef| -> Result<ArrayRef> {
        let field = element_field(elements.data_type().clone());
        Ok(Arc::new(ListArray::try_new(field, offsets, elements, array.nulls().cloned())?))
    };
    match ty {
        Orc::Timestamp { .. } | Orc::TimestampWithLocalTimezone { .. } => {
            let micros = |nanos: i128| nanos.div_euclid(1_000).try_into().unwrap_or(i64::MAX);
            Ok(Arc::new(
                array.as_primitive::<Decimal128Type>().unary::<_, TimestampMicrosecondType>(micros),
            ))
        }
        Orc::Struct { children, .. } => record(
            members(named(children), array.as_struct().columns())?,
            array.nulls().cloned(),
            array.len(),
        ),
        Orc::List { child, .. } => {
            let lists = array.as_list::<i32>();
            let elements = reshape_column(child, lists.values())?;
            // BigQuery leaves out NULL elements.
            let kept = is_not_null(&elements)?;
            let count =
                |ends: &[i32]| (ends[0]..ends[1]).filter(|&at| kept.value(at as usize)).count();
            list(
                OffsetBuffer::from_lengths(lists.offsets().windows(2).map(count)),
                filter(&elements, &kept)?,
            )
        }
        Orc::Map { key, value, .. } => {
            let (offsets, entries) = (array.as_map().offsets(), array.as_map().entries());
            let pairs = members([("key", &**key), ("value", &**value)], entries.columns())?;
            list(offsets.clone(), record(pairs, None, entries.len())?)
        }
        Orc::Union { variants, .. } => {
            let union = array.as_union();
            if let [only] = &variants[..] {
                return reshape_column(only, union.child(0));
            }
            let columns: Vec<_> =
                union.fields().iter().map(|(id, _)| union.child(id).clone()).collect();
            let names = union.fields().iter().map(|(_, field)| field.name().as_str());
            record(members(names.zip(variants), &columns)?, array.logical_nulls(), array.len())
        }
        _ => Ok(array.clone()),
    }
}
