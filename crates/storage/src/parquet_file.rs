//! Large segments, as Parquet files of one row group.
//!
//! Fields carry their names and ids. Two things differ from the canonical encoding: a NUMERIC
//! column whose values allow it is stored in 64 bits, and a record with no fields, which Parquet
//! cannot express, has one that is always NULL.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field as ArrowField, Fields, Schema};
use bytes::{Buf, Bytes};
use collet_catalog::{Extent, SegmentFile, Statistics, children};
use collet_types::{Error, Field, FieldKind, Mode, Result, Type, Value, element_field};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType};
use twox_hash::XxHash3_64;

use crate::arrays::{descend, reshape, reshape_batch};

/// The most digits that Parquet stores as INT64, which is far quicker than a byte array.
const NARROW_DIGITS: u8 = 18;

/// A column gives up its dictionary beyond this, so that distinct values are not all hashed.
const DICTIONARY_BYTES: usize = 128 << 10;

pub(crate) fn encode(
    fields: &[Field],
    statistics: &Statistics,
    batch: &RecordBatch,
) -> Result<(Bytes, SegmentFile)> {
    let batch = reshape_batch(batch, Arc::new(Schema::new(stored_fields(fields, statistics))))?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::LZ4_RAW)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_max_row_group_row_count(None)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .build();
    let mut bytes = Vec::new();
    let write = |bytes| {
        let mut writer = ArrowWriter::try_new(bytes, batch.schema(), Some(properties))?;
        writer.write(&batch)?;
        writer.close()
    };
    let metadata = write(&mut bytes).map_err(Error::internal)?;

    let extent = |start: u64, end: u64| {
        let checksum = XxHash3_64::oneshot(&bytes[start as usize..end as usize]);
        Extent { start, end, checksum }
    };
    let ranges = metadata.row_group(0).columns().iter().map(|column| column.byte_range());
    let chunks = ranges.map(|(start, length)| extent(start, start + length)).collect();
    let footer_end = bytes.len() - FOOTER_SIZE;
    let footer_start = footer_end - (&bytes[footer_end..]).get_u32_le() as usize;
    let footer = extent(footer_start as u64, footer_end as u64);
    Ok((bytes.into(), SegmentFile { chunks, footer, lease: None }))
}

fn stored_fields(fields: &[Field], statistics: &Statistics) -> Fields {
    let stored = |field: &Field| {
        let mut ty = match &field.kind {
            FieldKind::Record(fields) if fields.is_empty() => {
                DataType::Struct(vec![ArrowField::new("empty", DataType::Boolean, true)].into())
            }
            FieldKind::Record(fields) => DataType::Struct(stored_fields(fields, statistics)),
            FieldKind::Scalar(ty) => match ty.arrow_type() {
                DataType::Decimal128(_, scale) if is_narrow(field, statistics) => {
                    DataType::Decimal128(NARROW_DIGITS, scale)
                }
                canonical => canonical,
            },
        };
        if field.mode == Mode::Repeated {
            ty = DataType::List(element_field(ty));
        }
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.into(), field.id.0.to_string())]);
        ArrowField::new(&field.name, ty, true).with_metadata(id)
    };
    fields.iter().map(stored).collect()
}

fn is_narrow(field: &Field, statistics: &Statistics) -> bool {
    let limit = 10i128.pow(NARROW_DIGITS.into());
    let range = statistics.0.get(&field.id).and_then(|field| field.range.as_ref());
    let Some((Value::Numeric(min), Value::Numeric(max))) = range else { return false };
    -limit < min.0 && max.0 < limit
}

/// The file's leaf columns that make up the field at `path`.
pub(crate) fn leaves(mut fields: &[Field], path: &[usize]) -> Range<usize> {
    let mut leaves = 0..0;
    for index in path {
        leaves.start += fields[..*index].iter().map(leaf_count).sum::<usize>();
        leaves.end = leaves.start + leaf_count(&fields[*index]);
        fields = children(&fields[*index]);
    }
    leaves
}

fn leaf_count(field: &Field) -> usize {
    match &field.kind {
        FieldKind::Scalar(Type::Range(_)) => 2,
        _ => children(field).iter().map(leaf_count).sum::<usize>().max(1),
    }
}

pub(crate) fn decode_footer(bytes: &[u8]) -> Result<ArrowReaderMetadata> {
    ParquetMetaDataReader::decode_metadata(bytes)
        .and_then(|metadata| ArrowReaderMetadata::try_new(Arc::new(metadata), Default::default()))
        .map_err(Error::internal)
}

/// The bytes of a file from `start` on, as far as they were fetched.
pub(crate) struct FilePart {
    pub start: u64,
    pub bytes: Bytes,
}

/// Decodes the field at `path`, as a `ty`, from the `part` that holds its `leaves`.
pub(crate) fn decode_field(
    footer: &ArrowReaderMetadata,
    part: FilePart,
    path: &[usize],
    leaves: Range<usize>,
    ty: &Type,
) -> Result<ArrayRef> {
    let rows = footer.metadata().file_metadata().num_rows() as usize;
    let (footer, first_leaf) =
        one_column(footer, path[0], leaves.start).map_err(Error::internal)?;
    let projection =
        ProjectionMask::leaves(footer.parquet_schema(), leaves.map(|leaf| leaf - first_leaf));
    let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(part, footer)
        .with_projection(projection)
        .with_batch_size(rows)
        .build()
        .map_err(Error::internal)?;
    let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() == rows);
    let batch = batch.ok_or_else(|| Error::internal("a segment file is short of rows"))?;
    // The projection leaves each ancestor with one child.
    reshape(&descend(batch.column(0), &vec![0; path.len() - 1])?, &ty.arrow_type())
}

/// The footer of a file with only the column that holds `leaf`, and that column's first leaf.
/// Making a reader walks every column, so reading a wide file by its own footer is quadratic.
fn one_column(
    footer: &ArrowReaderMetadata,
    column: usize,
    leaf: usize,
) -> ParquetResult<(ArrowReaderMetadata, usize)> {
    let (whole, group) = (footer.parquet_schema(), footer.metadata().row_group(0));
    let first_leaf = (0..=leaf).rev().take_while(|at| whole.get_column_root_idx(*at) == column);
    let first_leaf = first_leaf.last().unwrap_or(leaf);
    let fields = vec![whole.get_column_root_ptr(leaf)];
    let root = ParquetType::group_type_builder(whole.name()).with_fields(fields).build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
    let group = RowGroupMetaData::builder(schema.clone())
        .set_num_rows(group.num_rows())
        .set_column_metadata(group.columns()[first_leaf..][..schema.num_columns()].to_vec())
        .build()?;
    let version = footer.metadata().file_metadata().version();
    let file = FileMetaData::new(version, group.num_rows(), None, None, schema, None);
    let types = ArrowReaderOptions::new().with_schema(footer.schema().project(&[column])?.into());
    let metadata = Arc::new(ParquetMetaData::new(file, vec![group]));
    Ok((ArrowReaderMetadata::try_new(metadata, types)?, first_leaf))
}

impl Length for FilePart {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for FilePart {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.bytes.get_read(self.offset(start)?)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.bytes.get_bytes(self.offset(start)?, length)
    }
}

impl FilePart {
    fn offset(&self, position: u64) -> ParquetResult<u64> {
        let outside = || ParquetError::General(format!("byte {position} was not fetched"));
        position.checked_sub(self.start).ok_or_else(outside)
    }
}
