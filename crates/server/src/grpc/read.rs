//! The `BigQueryRead` service.

use axum::extract::Request;
use axum::response::Response;
use collet_types::{Error, Result, Timestamp};
use collet_warehouse::{
    BufferCompression, EncodedRows, EncodedSchema, ReadRequest, RowFormat, StreamId,
};
use futures::{Stream, StreamExt};
use googleapis_tonic_google_cloud_bigquery_storage_v1::google::cloud::bigquery::storage::v1 as wire;
use tonic::Status;
use wire::arrow_serialization_options::CompressionCodec;
use wire::read_rows_response::{Rows, Schema};
use wire::read_session::table_read_options::{
    OutputFormatSerializationOptions as FormatOptions, ResponseCompressionCodec,
};

use super::Caller;
use super::call::{server_streaming, unary, unimplemented};
use super::names::{ids, table_of};
use super::status::status;

const MAX_TRACE_ID_BYTES: usize = 256;
const MICROS_PER_SECOND: i64 = 1_000_000;

pub(super) async fn call(caller: Caller, method: &str, request: Request) -> Response {
    match method {
        "CreateReadSession" => unary(request, |message| create_session(caller, message)).await,
        "ReadRows" => server_streaming(request, |message| read_rows(caller, message)).await,
        "SplitReadStream" => unary(request, |message| split_stream(caller, message)).await,
        _ => unimplemented(method),
    }
}

async fn create_session(
    Caller { warehouse, principal }: Caller,
    request: wire::CreateReadSessionRequest,
) -> Result<wire::ReadSession> {
    let [project] = ids(&request.parent, ["projects"])?;
    let asked = request.read_session.ok_or_else(|| Error::invalid("read_session is missing"))?;
    if asked.trace_id.len() > MAX_TRACE_ID_BYTES {
        return Err(Error::invalid(format!("trace_id is longer than {MAX_TRACE_ID_BYTES} bytes")));
    }
    let options = asked.read_options.clone().unwrap_or_default();
    let snapshot_time = asked.table_modifiers.as_ref().and_then(|given| given.snapshot_time);
    let compression = options.response_compression_codec.unwrap_or_default();
    let compression: ResponseCompressionCodec = known("response_compression_codec", compression)?;
    let format = row_format(asked.data_format, options.output_format_serialization_options)?;
    let read = ReadRequest {
        project: project.into(),
        table: table_of(&asked.table)?,
        snapshot_time: snapshot_time.map(|time| {
            let micros = time.seconds.saturating_mul(MICROS_PER_SECOND);
            Timestamp(micros.saturating_add(i64::from(time.nanos) / 1000))
        }),
        fields: options.selected_fields,
        restriction: options.row_restriction,
        sample_percentage: options.sample_percentage,
        format,
        compresses_responses: compression == ResponseCompressionCodec::Lz4,
        max_streams: count("max_stream_count", request.max_stream_count.into())? as usize,
        preferred_min_streams: count(
            "preferred_min_stream_count",
            request.preferred_min_stream_count.into(),
        )? as usize,
    };
    let session = warehouse.create_read_session(&principal, read).await?;
    let name = format!("projects/{project}/locations/{}/sessions/{}", session.location, session.id);
    let (data_format, schema) = match wire_schema(session.schema) {
        Schema::ArrowSchema(it) => {
            (wire::DataFormat::Arrow, wire::read_session::Schema::ArrowSchema(it))
        }
        Schema::AvroSchema(it) => {
            (wire::DataFormat::Avro, wire::read_session::Schema::AvroSchema(it))
        }
    };
    Ok(wire::ReadSession {
        streams: session.streams.iter().map(|id| wire_stream(&name, *id)).collect(),
        name,
        expire_time: Some(prost_types::Timestamp {
            seconds: session.expires.0 / MICROS_PER_SECOND,
            nanos: (session.expires.0 % MICROS_PER_SECOND * 1000) as i32,
        }),
        data_format: data_format.into(),
        schema: Some(schema),
        estimated_row_count: session.estimated_rows as i64,
        estimated_total_bytes_scanned: session.estimated_bytes as i64,
        ..asked
    })
}

async fn read_rows(
    Caller { warehouse, principal }: Caller,
    request: wire::ReadRowsRequest,
) -> Result<impl Stream<Item = Result<wire::ReadRowsResponse, Status>>> {
    let (session, stream) = stream_of(&request.read_stream)?;
    let offset = count("offset", request.offset)?;
    let (schema, parts) = warehouse.read_stream(&principal, session, stream, offset)?;
    let is_arrow = matches!(schema, EncodedSchema::Arrow(_));
    let mut schema = Some(wire_schema(schema));
    Ok(parts.map(move |rows| Ok(response(rows.map_err(status)?, is_arrow, schema.take()))))
}

async fn split_stream(
    Caller { warehouse, principal }: Caller,
    request: wire::SplitReadStreamRequest,
) -> Result<wire::SplitReadStreamResponse> {
    let (session, stream) = stream_of(&request.name)?;
    // Protobuf cannot tell 0 from no value.
    let fraction = if request.fraction == 0.0 { 0.5 } else { request.fraction };
    let halves = warehouse.split_read_stream(&principal, session, stream, fraction)?;
    let (session_name, _) = request.name.rsplit_once("/streams/").unwrap_or_default();
    Ok(wire::SplitReadStreamResponse {
        primary_stream: halves.map(|[primary, _]| wire_stream(session_name, primary)),
        remainder_stream: halves.map(|[_, remainder]| wire_stream(session_name, remainder)),
    })
}

/// The options of the other format have no bearing.
fn row_format(format: i32, options: Option<FormatOptions>) -> Result<RowFormat> {
    Ok(match (known("data_format", format)?, options) {
        (wire::DataFormat::Arrow, Some(FormatOptions::ArrowSerializationOptions(options))) => {
            RowFormat::Arrow(match known("buffer_compression", options.buffer_compression)? {
                CompressionCodec::CompressionUnspecified => None,
                CompressionCodec::Lz4Frame => Some(BufferCompression::Lz4Frame),
                CompressionCodec::Zstd => Some(BufferCompression::Zstd),
            })
        }
        (wire::DataFormat::Arrow, _) => RowFormat::Arrow(None),
        (wire::DataFormat::Avro, Some(FormatOptions::AvroSerializationOptions(options))) => {
            RowFormat::Avro { display_names: options.enable_display_name_attribute }
        }
        (wire::DataFormat::Avro, _) => RowFormat::Avro { display_names: false },
        (wire::DataFormat::Unspecified, _) => {
            return Err(Error::invalid("data_format must be ARROW or AVRO"));
        }
    })
}

#[expect(deprecated, reason = "older clients read the row count beside the bytes")]
fn response(rows: EncodedRows, is_arrow: bool, schema: Option<Schema>) -> wire::ReadRowsResponse {
    let (bytes, row_count) = (rows.bytes.into(), rows.count as i64);
    let [at_response_start, at_response_end] = rows.progress;
    let progress = Some(wire::stream_stats::Progress { at_response_start, at_response_end });
    wire::ReadRowsResponse {
        row_count,
        stats: Some(wire::StreamStats { progress }),
        throttle_state: None,
        uncompressed_byte_size: rows.uncompressed_size,
        rows: Some(if is_arrow {
            Rows::ArrowRecordBatch(wire::ArrowRecordBatch {
                serialized_record_batch: bytes,
                row_count,
            })
        } else {
            Rows::AvroRows(wire::AvroRows { serialized_binary_rows: bytes, row_count })
        }),
        schema,
    }
}

fn wire_schema(schema: EncodedSchema) -> Schema {
    match schema {
        EncodedSchema::Arrow(message) => {
            Schema::ArrowSchema(wire::ArrowSchema { serialized_schema: message.into() })
        }
        EncodedSchema::Avro(schema) => Schema::AvroSchema(wire::AvroSchema { schema }),
    }
}

fn wire_stream(session_name: &str, id: StreamId) -> wire::ReadStream {
    wire::ReadStream { name: format!("{session_name}/streams/{id}") }
}

fn stream_of(name: &str) -> Result<(&str, StreamId)> {
    let [_, _, session, stream] = ids(name, ["projects", "locations", "sessions", "streams"])?;
    Ok((session, stream.parse()?))
}

fn count(field: &str, value: i64) -> Result<u64> {
    value.try_into().map_err(|_| Error::invalid(format!("{field} must not be negative")))
}

fn known<T: TryFrom<i32>>(field: &str, value: i32) -> Result<T> {
    value.try_into().map_err(|_| Error::invalid(format!("Unknown {field}: {value}")))
}
