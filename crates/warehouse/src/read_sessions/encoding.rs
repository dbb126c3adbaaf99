//! Rows as the bytes that a session's client asked for.

use std::mem::take;

use arrow::array::RecordBatch;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use collet_formats::{AvroEncoder, AvroStyle, PublicArrow};
use collet_types::{Error, Result, TableSchema};

#[derive(Clone, Copy)]
pub enum RowFormat {
    Arrow(Option<BufferCompression>),
    Avro { display_names: bool },
}

#[derive(Clone, Copy)]
pub enum BufferCompression {
    Lz4Frame,
    Zstd,
}

#[derive(Clone)]
pub enum EncodedSchema {
    /// One IPC message.
    Arrow(Vec<u8>),
    /// JSON.
    Avro(String),
}

pub(super) struct Encoder {
    rows: RowEncoder,
    schema: EncodedSchema,
    compresses_responses: bool,
}

enum RowEncoder {
    Arrow(PublicArrow, IpcWriteOptions),
    Avro(AvroEncoder),
}

impl Encoder {
    pub fn new(
        schema: &TableSchema,
        format: RowFormat,
        compresses_responses: bool,
    ) -> Result<Self> {
        let (schema, rows) = match format {
            RowFormat::Arrow(Some(_)) if compresses_responses => {
                return Err(Error::invalid(
                    "Arrow buffer compression and response compression cannot be used together",
                ));
            }
            RowFormat::Arrow(compression) => {
                let codec = compression.map(|compression| match compression {
                    BufferCompression::Lz4Frame => CompressionType::LZ4_FRAME,
                    BufferCompression::Zstd => CompressionType::ZSTD,
                });
                let options = IpcWriteOptions::default().try_with_compression(codec)?;
                let public = PublicArrow::new(schema)?;
                let message = take(ipc_writer(&public, &options)?.get_mut());
                (EncodedSchema::Arrow(message), RowEncoder::Arrow(public, options))
            }
            RowFormat::Avro { display_names } => {
                let avro = AvroEncoder::new(schema, AvroStyle::Read { display_names })?;
                (EncodedSchema::Avro(avro.schema().into()), RowEncoder::Avro(avro))
            }
        };
        Ok(Self { rows, schema, compresses_responses })
    }

    pub fn schema(&self) -> &EncodedSchema {
        &self.schema
    }

    /// With [`super::EncodedRows::uncompressed_size`]. `size` is a guess at the bytes.
    pub fn encode(&self, batch: &RecordBatch, size: usize) -> Result<(Vec<u8>, Option<i64>)> {
        let mut bytes = Vec::with_capacity(size);
        match &self.rows {
            RowEncoder::Avro(avro) => avro.encode(batch, &mut bytes)?,
            RowEncoder::Arrow(public, options) => {
                // Clients want the batch's message alone, with no schema and no end mark.
                let mut writer = ipc_writer(public, options)?;
                *writer.get_mut() = bytes;
                writer.write(&public.convert(batch)?)?;
                bytes = take(writer.get_mut());
            }
        }
        if !self.compresses_responses {
            return Ok((bytes, None));
        }
        let compressed = lz4_flex::block::compress(&bytes);
        Ok(if compressed.len() < bytes.len() {
            (compressed, Some(bytes.len() as i64))
        } else {
            (bytes, Some(-1))
        })
    }
}

/// It has written the schema.
fn ipc_writer(public: &PublicArrow, options: &IpcWriteOptions) -> Result<StreamWriter<Vec<u8>>> {
    Ok(StreamWriter::try_new_with_options(Vec::new(), &public.schema(), options.clone())?)
}
