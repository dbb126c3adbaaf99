//! A Parquet file's schema, as BigQuery sees it.
//!
//! Without list inference BigQuery shows a list or map as the groups that encode it. Removing the
//! annotation from the file's schema makes the reader do the same.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use collet_types::{Field, FieldKind, Mode, Result, Type};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

use super::damaged;
use crate::{DecimalTarget, Input, ParquetOptions, data_error};

pub fn read_metadata(file: &Input, options: &ParquetOptions) -> Result<ArrowReaderMetadata> {
    let load = || -> Result<_, ParquetError> {
        let plain = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let written = ArrowReaderMetadata::load(file, plain())?;
        let root = annotate(&written.parquet_schema().root_schema_ptr(), options, false)?;
        let schema = Arc::new(SchemaDescriptor::new(root));
        let seen = ArrowReaderMetadata::load(file, plain().with_parquet_schema(schema.clone()))?;
        let leaves = &mut schema.columns().iter();
        let fields: Fields =
            seen.schema().fields().iter().map(|field| hint(field, leaves, options)).collect();
        ArrowReaderMetadata::try_new(
            seen.metadata().clone(),
            plain().with_schema(Arc::new(Schema::new(fields))),
        )
    };
    load().map_err(damaged)
}

/// Leaves the LIST annotation on just those groups that are to be arrays. A list's own element
/// cannot be one.
fn annotate(
    node: &TypePtr,
    options: &ParquetOptions,
    is_element: bool,
) -> Result<TypePtr, ParquetError> {
    if node.is_primitive() {
        return Ok(node.clone());
    }
    let info = node.get_basic_info();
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
    let children =
        node.get_fields().iter().map(|child| annotate(child, options, is_array || wraps_element));
    let mut group =
        Node::group_type_builder(node.name()).with_fields(children.collect::<Result<_, _>>()?);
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

pub fn table_fields(fields: &Fields, options: &ParquetOptions) -> Result<Vec<Field>> {
    let table_field = |field: &FieldRef| {
        let (mode, element) = match field.data_type() {
            DataType::List(element) => (Mode::Repeated, element.data_type()),
            ty if field.is_nullable() => (Mode::Nullable, ty),
            ty => (Mode::Required, ty),
        };
        let kind = match element {
            DataType::Struct(fields) => FieldKind::Record(table_fields(fields, options)?),
            ty => {
                FieldKind::Scalar(scalar_type(ty, &options.decimal_targets).ok_or_else(|| {
                    data_error(format!(
                        "Column {} has the type {ty}, which BigQuery cannot load.",
                        field.name()
                    ))
                })?)
            }
        };
        Ok(Field { kind, mode, ..Field::new(field.name(), &Type::STRING) })
    };
    fields.iter().map(table_field).collect()
}

/// The type that a column has unless a schema says otherwise.
pub fn scalar_type(ty: &DataType, decimal_targets: &[DecimalTarget]) -> Option<Type> {
    Some(match *ty {
        DataType::Boolean => Type::Bool,
        // A column of only NULLs is stored as integers.
        DataType::Null => Type::Int64,
        _ if ty.is_integer() => Type::Int64,
        _ if ty.is_floating() => Type::Float64,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            decimal_type(i16::from(precision) - i16::from(scale), scale, decimal_targets)
        }
        DataType::Utf8View => Type::STRING,
        DataType::BinaryView | DataType::FixedSizeBinary(_) => Type::Bytes,
        DataType::Date32 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Timestamp(..) => Type::Timestamp,
        _ => return None,
    })
}

/// The narrowest of the targets that holds every value, or else the widest.
fn decimal_type(whole_digits: i16, scale: i8, targets: &[DecimalTarget]) -> Type {
    let holds = |target: &&DecimalTarget| match target {
        DecimalTarget::Numeric => whole_digits <= 29 && scale <= 9,
        DecimalTarget::BigNumeric => whole_digits <= 38 && scale <= 38,
        DecimalTarget::String => true,
    };
    match targets.iter().filter(holds).min().or(targets.iter().max()) {
        None | Some(DecimalTarget::Numeric) => Type::Numeric,
        Some(DecimalTarget::BigNumeric) => Type::BigNumeric,
        Some(DecimalTarget::String) => Type::STRING,
    }
}
