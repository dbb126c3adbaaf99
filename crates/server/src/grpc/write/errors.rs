//! Errors of write streams, with the `StorageError` that clients choose their exception by.

use collet_warehouse::{StreamError, StreamFault};
use googleapis_tonic_google_rpc::google::rpc;
use prost::Message;
use tonic::{Code, Status};

use super::api;
use super::api::storage_error::StorageErrorCode;
use crate::grpc::status::{IntoStatus, shortened, status};

const TYPE_URL: &str = "type.googleapis.com/google.cloud.bigquery.storage.v1.StorageError";

pub fn storage_error(error: &StreamError, entity: &str) -> Option<api::StorageError> {
    let code = match error.fault? {
        StreamFault::TableNotFound => StorageErrorCode::TableNotFound,
        StreamFault::StreamNotFound => StorageErrorCode::StreamNotFound,
        StreamFault::AlreadyCommitted => StorageErrorCode::StreamAlreadyCommitted,
        StreamFault::WrongKind => StorageErrorCode::InvalidStreamType,
        StreamFault::WrongState => StorageErrorCode::InvalidStreamState,
        StreamFault::Finalized => StorageErrorCode::StreamFinalized,
        StreamFault::ExtraFields => StorageErrorCode::SchemaMismatchExtraFields,
        StreamFault::OffsetExists => StorageErrorCode::OffsetAlreadyExists,
        StreamFault::OffsetOutOfRange => StorageErrorCode::OffsetOutOfRange,
    };
    let error_message = shortened(error.error.message.clone());
    Some(api::StorageError { code: code.into(), entity: entity.into(), error_message })
}

pub fn rpc_status(error: &StreamError, entity: &str) -> rpc::Status {
    let plain = status(error.error.clone());
    let is_out_of_range = error.fault == Some(StreamFault::OffsetOutOfRange);
    let detail = storage_error(error, entity).map(|detail| prost_types::Any {
        type_url: TYPE_URL.into(),
        value: detail.encode_to_vec(),
    });
    rpc::Status {
        code: if is_out_of_range { Code::OutOfRange } else { plain.code() } as i32,
        message: plain.message().into(),
        details: detail.into_iter().collect(),
    }
}

impl IntoStatus for StreamError {
    fn into_status(self) -> Status {
        let full = rpc_status(&self, "");
        Status::with_details(full.code.into(), &full.message, full.encode_to_vec().into())
    }
}
