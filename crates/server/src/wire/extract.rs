//! The configuration of an extract job, and the statistics of exports.

use collet_formats::{AvroStyle, Compression, WriteFormat, WriteOptions};
use collet_types::{Error, Result};
use collet_warehouse::{ExportStatistics, ExtractRequest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::reference::Reference;
use super::{choose, int64, read, required};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    source_table: Option<Reference>,
    source_model: Option<Value>,
    destination_uri: Option<String>,
    destination_uris: Vec<String>,
    destination_format: Option<String>,
    compression: Option<String>,
    print_header: Option<bool>,
    field_delimiter: Option<String>,
    use_avro_logical_types: bool,
}

pub fn parse(configuration: &Value, project: &str) -> Result<ExtractRequest> {
    let message: Message = read(configuration)?;
    if message.source_model.is_some() {
        return Err(Error::not_implemented("extracting models"));
    }
    let mut uris = message.destination_uris;
    match message.destination_uri.filter(|uri| !uri.is_empty()) {
        Some(uri) if uris.is_empty() => uris.push(uri),
        Some(uri) if !uris.contains(&uri) => {
            return Err(Error::invalid(
                "Only one of destinationUri and destinationUris may be set",
            ));
        }
        _ => {}
    }
    let format = message.destination_format.as_deref();
    let format = choose("destinationFormat", format, &WriteFormat::NAMES)?;
    let compression = choose("compression", message.compression.as_deref(), &Compression::NAMES)?;
    Ok(ExtractRequest {
        source: required(message.source_table, "sourceTable")?.table(project)?,
        uris,
        options: WriteOptions {
            format: format.unwrap_or(WriteFormat::Csv),
            compression: compression.unwrap_or(Compression::None),
            header: message.print_header.unwrap_or(true),
            delimiter: message.field_delimiter,
            avro_style: AvroStyle::Extract { logical_types: message.use_avro_logical_types },
        },
    })
}

pub fn render_job_statistics(statistics: &ExportStatistics) -> Value {
    let counts = &statistics.file_counts;
    let counts = (!counts.is_empty()).then(|| counts.iter().map(|n| int64(*n)).collect::<Value>());
    json!({ "destinationUriFileCounts": counts, "inputBytes": int64(statistics.logical_bytes) })
}

pub fn render_statement_statistics(statistics: &ExportStatistics) -> Value {
    json!({
        "fileCount": int64(statistics.file_counts.iter().sum::<u64>()),
        "rowCount": int64(statistics.rows),
    })
}
