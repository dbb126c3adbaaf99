//! A Parquet file's schema, as BigQuery sees it.
//!
//! Without list inference BigQuery shows a list or map as the groups that encode it. Removing the
//! annotation from the file's schema makes the reader do the same.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use collet_types::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

use super::damaged;
use crate::convert::INTERVAL_MARK;
use crate::names::column_name;
use crate::{CharacterMap, ParquetOptions, Source};

pub fn read_metadata(source: &Source, options: &ParquetOptions) -> Result<ArrowReaderMetadata> {
    let (file, map) = (&source.input, source.options.character_map);
    let load = || -> Result<_, ParquetError> {
        let plain = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let written = ArrowReaderMetadata::load(file, plain())?;
        let root = annotate(&written.parquet_schema().root_schema_ptr(), options, map, false)?;
        let schema = Arc::new(SchemaDescriptor::new(root));
        let seen = ArrowReaderMetadata::load(file, plain().with_parquet_schema(schema))?;
        let leaves = &mut written.parquet_schema().columns().iter();
        let fields: Fields =
            seen.schema().fields().iter().map(|field| hint(field, leaves, options)).collect();
        ArrowReaderMetadata::try_new(
            seen.metadata().clone(),
            plain().with_schema(Arc::new(Schema::new(fields))),
        )
    };
    load().map_err(damaged)
}

/// Maps the names, and leaves the LIST annotation on just those groups that are to be arrays. A
/// list's own element cannot be one.
fn annotate(
    node: &TypePtr,
    options: &ParquetOptions,
    map: Option<CharacterMap>,
    is_element: bool,
) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    // In Parquet, BigQuery replaces no period, and so refuses such a name.
    let is_mapped = map.is_some() && !node.name().contains('.');
    let name = if is_mapped { column_name(node.name(), map) } else { node.name().into() };
    if let Node::PrimitiveType { physical_type, type_length, scale, precision, .. } = **node {
        // The reader would drop the months of an interval, so it is shown the bytes.
        let is_interval = info.converted_type() == ConvertedType::INTERVAL;
        if name == node.name() && !is_interval {
            return Ok(node.clone());
        }
        let leaf = Node::primitive_type_builder(&name, physical_type)
            .with_repetition(info.repetition())
            .with_converted_type(if is_interval {
                ConvertedType::NONE
            } else {
                info.converted_type()
            })
            .with_logical_type(info.logical_type_ref().cloned());
        let leaf = leaf.with_length(type_length).with_precision(precision).with_scale(scale);
        return leaf.build().map(Arc::new);
    }
    let is_array = !is_element
        && match info.converted_type() {
            ConvertedType::LIST => options.list_inference,
            ConvertedType::MAP => options.map_as_array,
            _ => false,
        };
    // In a list's standard form, a repeated group of one field stands around the element.
    let wraps_element = is_element
        && info.converted_type() == ConvertedType::NONE
        && info.repetition() == Repetition::REPEATED
        && node.get_fields().len() == 1;
    let children = node
        .get_fields()
        .iter()
        .map(|child| annotate(child, options, map, is_array || wraps_element));
    let mut group =
        Node::group_type_builder(&name).with_fields(children.collect::<Result<_, _>>()?);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    if is_array {
        group = group.with_converted_type(ConvertedType::LIST);
    }
    group.build().map(Arc::new)
}

/// Asks the reader for the encodings that are nearest to the canonical ones.
fn hint(
    field: &FieldRef,
    leaves: &mut std::slice::Iter<ColumnDescPtr>,
    options: &ParquetOptions,
) -> FieldRef {
    let ty = match field.data_type() {
        DataType::List(element) => DataType::List(hint(element, leaves, options)),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| hint(field, leaves, options)).collect())
        }
        ty => match (ty, leaves.next().map(|leaf| (leaf.physical_type(), leaf.converted_type()))) {
            // As nanoseconds, years beyond 2262 would wrap around.
            (_, Some((Physical::INT96, _))) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (_, Some((_, ConvertedType::INTERVAL))) => {
                let mark = [(INTERVAL_MARK.into(), String::new())];
                return Arc::new(field.as_ref().clone().with_metadata(mark.into()));
            }
            (DataType::Binary, Some((_, ConvertedType::ENUM))) if options.enum_as_string => {
                DataType::Utf8View
            }
            (DataType::Binary, _) => DataType::BinaryView,
            (DataType::Utf8, _) => DataType::Utf8View,
            (ty, _) => ty.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}
