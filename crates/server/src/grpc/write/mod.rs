//! The `BigQueryWrite` service.

mod append;
mod errors;
mod request;
mod schema;

use axum::extract::Request;
use axum::response::Response;
use collet_types::{Error, Result, Timestamp};
use collet_warehouse::{DEFAULT_STREAM, StreamKind, StreamName, StreamResult, WriteStream};
use googleapis_tonic_google_cloud_bigquery_storage_v1::google::cloud::bigquery::storage::v1 as api;
use tonic::Status;

use self::api::write_stream::{Type, WriteMode};
use super::Caller;
use super::call::{bidirectional, unary, unimplemented};
use super::names::table_of;

pub async fn call(caller: Caller, method: &str, request: Request) -> Response {
    match method {
        "AppendRows" => {
            bidirectional(request, |requests| async {
                Ok::<_, Status>(append::replies(caller, requests))
            })
            .await
        }
        "CreateWriteStream" => unary(request, |message| create(caller, message)).await,
        "GetWriteStream" => unary(request, |message| get(caller, message)).await,
        "FinalizeWriteStream" => unary(request, |message| finalize(caller, message)).await,
        "BatchCommitWriteStreams" => unary(request, |message| commit(caller, message)).await,
        "FlushRows" => unary(request, |message| flush(caller, message)).await,
        _ => unimplemented(method),
    }
}

async fn create(
    caller: Caller,
    request: api::CreateWriteStreamRequest,
) -> StreamResult<api::WriteStream> {
    let kind = match request.write_stream.unwrap_or_default().r#type() {
        Type::Committed => StreamKind::Committed,
        Type::Pending => StreamKind::Pending,
        Type::Buffered => StreamKind::Buffered,
        Type::Unspecified => {
            return Err(Error::invalid("A stream's type is COMMITTED, PENDING or BUFFERED").into());
        }
    };
    let table = table_of(&request.parent)?;
    Ok(described(caller.warehouse.create_write_stream(&caller.principal, table, kind).await?))
}

async fn get(
    caller: Caller,
    request: api::GetWriteStreamRequest,
) -> StreamResult<api::WriteStream> {
    let name = stream_of(&request.name)?;
    let mut stream = described(caller.warehouse.write_stream(&caller.principal, name).await?);
    stream.table_schema.take_if(|_| request.view() != api::WriteStreamView::Full);
    Ok(stream)
}

async fn finalize(
    caller: Caller,
    request: api::FinalizeWriteStreamRequest,
) -> StreamResult<api::FinalizeWriteStreamResponse> {
    let name = stream_of(&request.name)?;
    let rows = caller.warehouse.finalize_write_stream(&caller.principal, name).await?;
    Ok(api::FinalizeWriteStreamResponse { row_count: rows as i64 })
}

async fn commit(
    caller: Caller,
    request: api::BatchCommitWriteStreamsRequest,
) -> StreamResult<api::BatchCommitWriteStreamsResponse> {
    let table = table_of(&request.parent)?;
    let id_of = |name: &String| match stream_of(name)? {
        stream if stream.table == table => Ok(stream.id),
        _ => Err(Error::invalid(format!("Stream {name} does not belong to table {table}"))),
    };
    let ids: Vec<_> = request.write_streams.iter().map(id_of).collect::<Result<_>>()?;
    if ids.is_empty() {
        return Err(Error::invalid("A commit needs at least one stream").into());
    }
    let mut reply = api::BatchCommitWriteStreamsResponse::default();
    match caller.warehouse.commit_write_streams(&caller.principal, table, ids).await? {
        Ok(time) => reply.commit_time = Some(timestamp(time)),
        Err(refused) => reply.stream_errors.extend(refused.iter().filter_map(|(id, error)| {
            errors::storage_error(error, &format!("{}/streams/{id}", request.parent))
        })),
    }
    Ok(reply)
}

async fn flush(
    caller: Caller,
    request: api::FlushRowsRequest,
) -> StreamResult<api::FlushRowsResponse> {
    let offset = request.offset.filter(|offset| *offset >= 0);
    let offset = offset.ok_or_else(|| Error::invalid("A flush needs an offset of 0 or more"))?;
    let name = stream_of(&request.write_stream)?;
    caller.warehouse.flush_write_stream(&caller.principal, name, offset as u64).await?;
    Ok(api::FlushRowsResponse { offset })
}

/// Java names the default stream `TABLE/_default`.
fn stream_of(name: &str) -> Result<StreamName> {
    let (parent, id) = name.rsplit_once('/').unwrap_or_default();
    match parent.strip_suffix("/streams").and_then(|table| table_of(table).ok()) {
        Some(table) => Ok(StreamName { table, id: id.into() }),
        None if id == DEFAULT_STREAM => Ok(StreamName { table: table_of(parent)?, id: id.into() }),
        None => Err(Error::invalid(format!(
            "Invalid stream name: expected projects/ID/datasets/ID/tables/ID/streams/ID, got {name:?}"
        ))),
    }
}

fn described(stream: WriteStream) -> api::WriteStream {
    let StreamName { table, id } = stream.name;
    let kind = match stream.kind {
        StreamKind::Committed => Type::Committed,
        StreamKind::Pending => Type::Pending,
        StreamKind::Buffered => Type::Buffered,
    };
    api::WriteStream {
        name: format!(
            "projects/{}/datasets/{}/tables/{}/streams/{id}",
            table.project, table.dataset, table.table
        ),
        r#type: kind.into(),
        create_time: Some(timestamp(stream.created)),
        commit_time: stream.committed.map(timestamp),
        table_schema: Some(schema::of_table(&stream.schema)),
        write_mode: WriteMode::Insert.into(),
        location: stream.location.to_lowercase(),
    }
}

fn timestamp(Timestamp(micros): Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp {
        seconds: micros / 1_000_000,
        nanos: (micros % 1_000_000 * 1000) as i32,
    }
}
