//! Writes rows in the formats that BigQuery exports.
//!
//! An [`Encoder`] turns batches into [`Chunk`]s on any number of threads. A [`FileWriter`] takes
//! those in order, and hands out a file's bytes as they become ready.

mod csv;
mod json;
mod options;
mod parquet;
mod public_arrow;
mod spelling;

use std::io::Write;

use ::parquet::arrow::ArrowWriter;
use arrow::array::RecordBatch;
use collet_types::{Error, Field, FieldKind, Result, TableSchema, Type};
use flate2::write::GzEncoder;

use self::csv::CsvEncoder;
use self::json::JsonEncoder;
pub use self::options::{Compression, WriteFormat, WriteOptions};
use self::parquet::ParquetEncoder;
pub use self::public_arrow::PublicArrow;
use crate::{AvroCodec, AvroEncoder, AvroFile};

/// Writes the rows of one schema in one format.
pub struct Encoder {
    format: FormatEncoder,
    compression: Compression,
}

enum FormatEncoder {
    Csv(CsvEncoder),
    Json(JsonEncoder),
    Avro(AvroFile),
    Parquet(ParquetEncoder),
}

/// Some rows, as far encoded as they can be without their file.
pub struct Chunk(Encoded);

enum Encoded {
    Bytes(Vec<u8>),
    Columns(RecordBatch),
}

pub struct FileWriter(Output);

enum Output {
    Plain(Vec<u8>),
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Encoder {
    /// Fails if the format cannot hold the schema, or lacks the compression.
    pub fn new(schema: &TableSchema, options: &WriteOptions) -> Result<Self> {
        options.check()?;
        refuse_geography(&schema.fields)?;
        let format = match options.format {
            WriteFormat::Csv => FormatEncoder::Csv(CsvEncoder::new(schema, options)?),
            WriteFormat::JsonLines => FormatEncoder::Json(JsonEncoder::new(&schema.fields)),
            WriteFormat::Avro => {
                let encoder = AvroEncoder::new(schema, options.avro_style)?;
                let codec = match options.compression {
                    Compression::Deflate => AvroCodec::Deflate,
                    Compression::Snappy => AvroCodec::Snappy,
                    _ => AvroCodec::Null,
                };
                FormatEncoder::Avro(AvroFile::new(encoder, codec))
            }
            WriteFormat::Parquet => FormatEncoder::Parquet(ParquetEncoder::new(schema)?),
        };
        Ok(Self { format, compression: options.compression })
    }

    /// `batch` is in the canonical encoding.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Chunk> {
        Ok(Chunk(match &self.format {
            FormatEncoder::Csv(csv) => Encoded::Bytes(csv.encode(batch).into()),
            FormatEncoder::Json(json) => Encoded::Bytes(json.encode(batch)?.into()),
            FormatEncoder::Avro(avro) => Encoded::Bytes(avro.blocks(batch)?),
            FormatEncoder::Parquet(parquet) => Encoded::Columns(parquet.columns(batch)?),
        }))
    }

    pub fn start_file(&self) -> Result<FileWriter> {
        let header = match &self.format {
            FormatEncoder::Csv(csv) => csv.header().into(),
            FormatEncoder::Json(_) => Vec::new(),
            FormatEncoder::Avro(avro) => avro.header(),
            FormatEncoder::Parquet(parquet) => {
                let writer = parquet.start_file(self.compression).map_err(Error::internal)?;
                return Ok(FileWriter(Output::Parquet(Box::new(writer))));
            }
        };
        if self.compression != Compression::Gzip {
            return Ok(FileWriter(Output::Plain(header)));
        }
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(&header).map_err(Error::internal)?;
        Ok(FileWriter(Output::Gzip(Box::new(gzip))))
    }
}

impl FileWriter {
    /// Returns the file's next bytes, if any are ready.
    pub fn write(&mut self, chunk: Chunk) -> Result<Vec<u8>> {
        let ready = match (&mut self.0, chunk.0) {
            (Output::Plain(header), Encoded::Bytes(bytes)) if header.is_empty() => {
                return Ok(bytes);
            }
            (Output::Plain(header), Encoded::Bytes(bytes)) => {
                header.extend(bytes);
                header
            }
            (Output::Gzip(gzip), Encoded::Bytes(bytes)) => {
                gzip.write_all(&bytes).map_err(Error::internal)?;
                gzip.get_mut()
            }
            (Output::Parquet(writer), Encoded::Columns(batch)) => {
                writer.write(&batch).map_err(Error::internal)?;
                writer.inner_mut()
            }
            _ => return Err(Error::internal("a file was given rows in another format")),
        };
        Ok(std::mem::take(ready))
    }

    /// Returns the file's last bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        match self.0 {
            Output::Plain(header) => Ok(header),
            Output::Gzip(gzip) => gzip.finish().map_err(Error::internal),
            Output::Parquet(writer) => writer.into_inner().map_err(Error::internal),
        }
    }
}

fn refuse_geography(fields: &[Field]) -> Result<()> {
    fields.iter().try_for_each(|field| match &field.kind {
        FieldKind::Record(fields) => refuse_geography(fields),
        FieldKind::Scalar(Type::Geography) => {
            Err(Error::not_implemented(format!("exporting the GEOGRAPHY column {}", field.name)))
        }
        FieldKind::Scalar(_) => Ok(()),
    })
}

fn null_element(field: &str) -> Error {
    Error::invalid_query(format!(
        "Array cannot have a null element; error in writing field {field}"
    ))
}
