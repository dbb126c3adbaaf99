//! `AppendRowsRequest`, and what each request leaves in force for the next on its connection.
//!
//! The message is declared here so that rows and descriptors stay bytes: Google's generated one
//! would split the rows, and drop the `column_name` option of a descriptor's fields.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use collet_formats::{ArrowSchema, ProtoSchema};
use collet_types::{Error, Result};
use collet_warehouse::{MissingValues, StreamAppend, StreamName, WriterSchema};
use prost::Message;

use super::api::append_rows_request::MissingValueInterpretation;
use super::{api, stream_of};

#[derive(Clone, PartialEq, Message)]
pub struct AppendRowsRequest {
    #[prost(string, tag = "1")]
    write_stream: String,
    #[prost(message, optional, tag = "2")]
    offset: Option<i64>,
    #[prost(message, optional, tag = "4")]
    proto_rows: Option<ProtoData>,
    #[prost(message, optional, tag = "5")]
    arrow_rows: Option<api::append_rows_request::ArrowData>,
    #[prost(map = "string, int32", tag = "7")]
    missing_value_interpretations: HashMap<String, i32>,
    #[prost(int32, tag = "8")]
    default_missing_value_interpretation: i32,
}

#[derive(Clone, PartialEq, Message)]
struct ProtoData {
    /// A `ProtoSchema` has the layout of a wrapper around the descriptor's bytes.
    #[prost(message, optional, tag = "1")]
    writer_schema: Option<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    rows: Bytes,
}

/// An append, with all that earlier requests said for it.
pub struct Resolved {
    pub stream: StreamName,
    pub writer: Arc<WriterSchema>,
    pub append: StreamAppend,
}

#[derive(Default)]
pub struct Connection {
    /// As the client spelt it.
    pub stream: String,
    /// With the bytes that it was read from, as some clients send them each time.
    writer: Option<(Bytes, Result<Arc<WriterSchema>>)>,
    uses_defaults: bool,
}

impl Connection {
    pub fn resolve(&mut self, request: AppendRowsRequest) -> Result<Resolved> {
        if !request.write_stream.is_empty() {
            self.stream = request.write_stream;
        }
        let is_proto = request.proto_rows.is_some();
        let (schema, rows) = match (request.proto_rows, request.arrow_rows) {
            (Some(proto), None) => (proto.writer_schema, proto.rows),
            (None, Some(arrow)) => (
                arrow.writer_schema.map(|schema| schema.serialized_schema),
                arrow.rows.unwrap_or_default().serialized_record_batch,
            ),
            _ => return Err(Error::invalid("An append needs either proto_rows or arrow_rows")),
        };
        if let Some(schema) = schema.filter(|schema| !schema.is_empty())
            && self.writer.as_ref().is_none_or(|(known, _)| *known != schema)
        {
            let writer = match is_proto {
                true => ProtoSchema::parse(&schema).map(WriterSchema::Proto),
                false => ArrowSchema::parse(&schema).map(WriterSchema::Arrow),
            };
            self.writer = Some((Bytes::copy_from_slice(&schema), writer.map(Arc::new)));
        }
        if request.default_missing_value_interpretation != 0 {
            self.uses_defaults = means_default(request.default_missing_value_interpretation)?;
        }
        let stream = stream_of(&self.stream)?;
        let writer = self.writer.as_ref().map(|(_, writer)| writer.clone()).transpose()?;
        let writer = writer.filter(|writer| matches!(**writer, WriterSchema::Proto(_)) == is_proto);
        let writer =
            writer.ok_or_else(|| Error::invalid("The first append needs a writer_schema"))?;
        let by_column = request.missing_value_interpretations.into_iter();
        let by_column = by_column.map(|(name, how)| Ok((name.to_lowercase(), means_default(how)?)));
        let missing = MissingValues {
            by_column: by_column.collect::<Result<_>>()?,
            otherwise: self.uses_defaults,
        };
        Ok(Resolved {
            stream,
            writer,
            append: StreamAppend { offset: request.offset, rows, missing },
        })
    }
}

fn means_default(interpretation: i32) -> Result<bool> {
    match interpretation.try_into() {
        Ok(MissingValueInterpretation::NullValue) => Ok(false),
        Ok(MissingValueInterpretation::DefaultValue) => Ok(true),
        _ => Err(Error::invalid("A missing value is interpreted as NULL_VALUE or DEFAULT_VALUE")),
    }
}
