//! Turning rows of one schema into rows of another, whose fields are matched by name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, StructArray,
    new_null_array,
};
use arrow::datatypes::{DataType, SchemaRef};
use collet_types::{Error, Field, FieldKind, Result, TableSchema};

/// Fields of the same name must have the same type, but for the fields inside them.
pub(crate) struct Reshape {
    sources: Vec<Source>,
    schema: SchemaRef,
}

enum Source {
    Null,
    Whole(usize),
    Record(usize, Vec<Source>),
}

impl Reshape {
    pub fn new(from: &TableSchema, to: &TableSchema) -> Self {
        Self { sources: sources(&from.fields, &to.fields), schema: to.arrow_schema() }
    }

    pub fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let columns =
            gather(&self.sources, batch.columns(), self.schema.fields(), batch.num_rows())?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// The position of each field, by its name in lower case.
pub(crate) fn positions(fields: &[Field]) -> HashMap<String, usize> {
    fields
        .iter()
        .enumerate()
        .map(|(position, field)| (field.name.to_lowercase(), position))
        .collect()
}

fn sources(from: &[Field], to: &[Field]) -> Vec<Source> {
    let positions = positions(from);
    let source = |field: &Field| match positions.get(&field.name.to_lowercase()) {
        None => Source::Null,
        Some(&position) => match (&from[position].kind, &field.kind) {
            (FieldKind::Record(from), FieldKind::Record(to)) => {
                Source::Record(position, sources(from, to))
            }
            _ => Source::Whole(position),
        },
    };
    to.iter().map(source).collect()
}

fn gather(
    sources: &[Source],
    columns: &[ArrayRef],
    fields: &arrow::datatypes::Fields,
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let column = |(source, field): (&Source, &arrow::datatypes::FieldRef)| match source {
        Source::Null => Ok(new_null_array(field.data_type(), rows)),
        Source::Whole(position) => Ok(columns[*position].clone()),
        Source::Record(position, sources) => {
            record(sources, &columns[*position], field.data_type())
        }
    };
    sources.iter().zip(fields).map(column).collect()
}

fn record(sources: &[Source], array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    match to {
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let items = record(sources, list.values(), item.data_type())?;
            Ok(Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls)?))
        }
        DataType::Struct(fields) => {
            let columns = gather(sources, array.as_struct().columns(), fields, array.len())?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
        }
        _ => Err(Error::internal(format!("a record is encoded as {to}"))),
    }
}

/// The part of `schema` that `paths` names, as in `a,e.d.f`. Fields keep the schema's order.
pub fn select_fields(schema: &TableSchema, paths: &str) -> Result<TableSchema> {
    let paths = paths.to_lowercase();
    let paths: Vec<Vec<&str>> =
        paths.split(',').map(|path| path.trim().split('.').collect()).collect();
    let paths: Vec<&[&str]> = paths.iter().map(Vec::as_slice).collect();
    select(&schema.fields, &paths).map(TableSchema::new)
}

fn select(fields: &[Field], paths: &[&[&str]]) -> Result<Vec<Field>> {
    let positions = positions(fields);
    let mut below = vec![Vec::new(); fields.len()];
    for (name, rest) in paths.iter().filter_map(|path| path.split_first()) {
        let missing = || Error::invalid(format!("Selected non-existent field: {name}"));
        below[*positions.get(*name).ok_or_else(missing)?].push(rest);
    }
    let chosen = fields.iter().zip(below).filter(|(_, below)| !below.is_empty());
    chosen
        .map(|(field, below)| {
            let inner = match &field.kind {
                FieldKind::Record(inner) => select(inner, &below)?,
                FieldKind::Scalar(_) => select(&[], &below)?,
            };
            let is_whole = below.iter().any(|rest| rest.is_empty());
            let kind = if is_whole { field.kind.clone() } else { FieldKind::Record(inner) };
            Ok(Field { kind, ..field.clone() })
        })
        .collect()
}
