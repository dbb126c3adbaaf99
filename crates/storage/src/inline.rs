//! Small segments, as Arrow IPC streams that the catalog holds.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use bytes::Bytes;
use collet_types::{Error, Result};

pub(crate) fn encode(batch: &RecordBatch) -> Result<Bytes> {
    // The usual alignment, 64, would make one row mostly padding.
    let options = IpcWriteOptions::try_new(16, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

/// All of the columns, as one struct that shares the memory of `bytes`.
pub(crate) fn decode(bytes: &Bytes) -> Result<ArrayRef> {
    let batch = StreamDecoder::new().decode(&mut bytes.clone().into())?;
    let batch = batch.ok_or_else(|| Error::internal("an inline segment has no batch"))?;
    Ok(Arc::new(StructArray::from(batch)))
}
