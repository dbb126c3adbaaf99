//! Rows as Parquet, in BigQuery's layout.
//!
//! An ARRAY is a bare repeated field, which a load takes for an array with or without list
//! inference. It has the levels of Arrow's list that is never NULL and holds no NULL.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields};
use collet_types::{Error, TableSchema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{self, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use super::{Compression, PublicArrow};

/// A row group waits in memory until it is whole.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub struct ParquetEncoder {
    arrow: PublicArrow,
    root: TypePtr,
}

impl ParquetEncoder {
    pub fn new(schema: &TableSchema) -> collet_types::Result<Self> {
        let arrow = PublicArrow::for_parquet(schema)?;
        let root = nodes(arrow.schema().fields())
            .and_then(|fields| Node::group_type_builder("schema").with_fields(fields).build());
        Ok(Self { arrow, root: Arc::new(root.map_err(Error::internal)?) })
    }

    pub fn columns(&self, batch: &RecordBatch) -> collet_types::Result<RecordBatch> {
        self.arrow.convert(batch)
    }

    pub fn start_file(&self, compression: Compression) -> Result<ArrowWriter<Vec<u8>>> {
        let codec = match compression {
            Compression::Gzip => basic::Compression::GZIP(Default::default()),
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            Compression::None | Compression::Deflate => basic::Compression::UNCOMPRESSED,
        };
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(SchemaDescriptor::new(self.root.clone()));
        ArrowWriter::try_new_with_options(Vec::new(), self.arrow.schema(), options)
    }
}

fn nodes(fields: &Fields) -> Result<Vec<TypePtr>> {
    fields.iter().map(|field| node(field).map(Arc::new)).collect()
}

fn node(field: &Field) -> Result<Node> {
    let (repetition, ty) = match field.data_type() {
        DataType::List(item) => (Repetition::REPEATED, item.data_type()),
        ty if field.is_nullable() => (Repetition::OPTIONAL, ty),
        ty => (Repetition::REQUIRED, ty),
    };
    let leaf = |physical, logical| {
        let builder = Node::primitive_type_builder(field.name(), physical);
        builder.with_repetition(repetition).with_logical_type(logical)
    };
    let builder = match *ty {
        DataType::Struct(ref fields) => {
            let group = Node::group_type_builder(field.name()).with_repetition(repetition);
            return group.with_fields(nodes(fields)?).build();
        }
        DataType::Boolean => leaf(Physical::BOOLEAN, None),
        DataType::Int64 => leaf(Physical::INT64, None),
        DataType::Float64 => leaf(Physical::DOUBLE, None),
        DataType::Utf8 => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        DataType::Binary => leaf(Physical::BYTE_ARRAY, None),
        DataType::Date32 => leaf(Physical::INT32, Some(LogicalType::Date)),
        DataType::Time64(_) => {
            leaf(Physical::INT64, Some(LogicalType::time(true, TimeUnit::MICROS)))
        }
        // BigQuery marks not even a TIMESTAMP as adjusted to UTC.
        DataType::Timestamp(..) => {
            leaf(Physical::INT64, Some(LogicalType::timestamp(false, TimeUnit::MICROS)))
        }
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            let (precision, scale) = (i32::from(precision), i32::from(scale));
            let bits_with_sign = f64::from(precision) * std::f64::consts::LOG2_10 + 1.0;
            leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, precision)))
                .with_length((bits_with_sign / 8.0).ceil() as i32)
                .with_precision(precision)
                .with_scale(scale)
        }
        _ => return Err(ParquetError::NYI(ty.to_string())),
    };
    builder.build()
}
