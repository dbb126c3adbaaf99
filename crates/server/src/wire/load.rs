//! The configuration of a load job.

use collet_formats::{
    ColumnMatch, CsvOptions, DecimalTarget, Encoding, Format, ParquetOptions, ReadOptions, Spelling,
};
use collet_types::{Error, Result, TimeZone};
use collet_warehouse::{JobOptions, Labels, LoadRequest, WriteDisposition};
use serde::Deserialize;

use super::connection::Connection;
use super::destination::read_destination;
use super::schema::Schema;
use super::{Count, choose, read, refuse_unbuilt, required};
use crate::request::invalid_value;

const UNBUILT: [&str; 7] = [
    "copyFilesOnly",
    "hivePartitioningOptions",
    "jsonExtension",
    "referenceFileSchemaUri",
    "schemaInline",
    "sourceUris",
    "timestampTargetPrecision",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    schema: Option<Schema>,
    destination_table_properties: TableProperties,
    source_format: Option<String>,
    autodetect: bool,
    ignore_unknown_values: bool,
    max_bad_records: Option<Count>,
    encoding: Option<String>,
    time_zone: Option<String>,
    date_format: Option<String>,
    time_format: Option<String>,
    datetime_format: Option<String>,
    timestamp_format: Option<String>,
    column_name_character_map: Option<String>,
    field_delimiter: Option<String>,
    quote: Option<String>,
    skip_leading_rows: Option<Count>,
    null_marker: Option<String>,
    null_markers: Vec<String>,
    allow_jagged_rows: bool,
    allow_quoted_newlines: bool,
    preserve_ascii_control_characters: bool,
    source_column_match: Option<String>,
    decimal_target_types: Vec<String>,
    parquet_options: Parquet,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TableProperties {
    description: Option<String>,
    friendly_name: Option<String>,
    labels: Labels,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parquet {
    enable_list_inference: bool,
    enum_as_string: bool,
    map_target_type: Option<String>,
}

pub fn parse(job: &JobOptions) -> Result<LoadRequest> {
    let load = required(job.configuration.get("load"), "configuration.load")?;
    refuse_unbuilt(load, "load job", &UNBUILT)?;
    let message: Message = read(load)?;
    let character_map = message.column_name_character_map.as_deref();
    let renames = [("STRICT", false), ("V1", true), ("V2", true)];
    if choose("columnNameCharacterMap", character_map, &renames)? == Some(true) {
        return Err(Error::not_implemented("columnNameCharacterMap V1 and V2"));
    }
    let options = message.read_options()?;
    let schema = message.schema.as_ref().map(Schema::to_schema).transpose()?;
    let destination = read_destination(load, &job.project, WriteDisposition::Append)?;
    let mut destination = required(destination, "destinationTable")?;
    let TableProperties { description, friendly_name, labels } =
        message.destination_table_properties;
    let properties = &mut destination.properties.about;
    (properties.description, properties.friendly_name, properties.labels) =
        (description, friendly_name, labels);
    let schema = schema.filter(|schema| !schema.fields.is_empty());
    let session = Connection::parse(load)?.session;
    Ok(LoadRequest { options, schema, destination, create_dataset: false, session })
}

impl Message {
    fn read_options(&self) -> Result<ReadOptions> {
        let name = self.source_format.as_deref().unwrap_or_default().to_ascii_uppercase();
        let format = match name.as_str() {
            "" | "CSV" => Format::Csv(self.csv()?),
            "NEWLINE_DELIMITED_JSON" => Format::JsonLines,
            "PARQUET" => Format::Parquet(self.parquet()?),
            "AVRO" | "ORC" | "DATASTORE_BACKUP" => {
                return Err(Error::not_implemented(format!("loading {name} files")));
            }
            _ => return Err(invalid_value("sourceFormat", &name)),
        };
        let is_csv = matches!(format, Format::Csv(_));
        if !is_csv && self.skip_leading_rows.is_some_and(|rows| rows.0 > 0) {
            return Err(Error::invalid("Only CSV imports may specify leading rows to skip."));
        }
        if !is_csv && !self.null_markers()?.is_empty() {
            return Err(Error::invalid("Only CSV imports may specify a null marker."));
        }
        fn given(text: &Option<String>) -> Option<&str> {
            text.as_deref().filter(|text| !text.is_empty())
        }
        let formats =
            [&self.date_format, &self.time_format, &self.datetime_format, &self.timestamp_format];
        let zone = |name| TimeZone::parse(name).map_err(|_| invalid_value("timeZone", name));
        Ok(ReadOptions {
            format,
            autodetect: self.autodetect,
            ignore_unknown_values: self.ignore_unknown_values,
            max_bad_records: self.max_bad_records.map_or(0, |count| count.0),
            encoding: given(&self.encoding).map_or(Ok(Encoding::Utf8), str::parse)?,
            spelling: Spelling::new(
                given(&self.time_zone).map_or(Ok(TimeZone::UTC), zone)?,
                formats.map(given),
            )?,
        })
    }

    fn csv(&self) -> Result<CsvOptions> {
        let matches = [("POSITION", ColumnMatch::Position), ("NAME", ColumnMatch::Name)];
        let options = CsvOptions {
            skip_leading_rows: self.skip_leading_rows.map(|rows| rows.0),
            null_markers: self.null_markers()?,
            allow_jagged_rows: self.allow_jagged_rows,
            allow_quoted_newlines: self.allow_quoted_newlines,
            allow_nul: self.preserve_ascii_control_characters,
            column_match: choose(
                "sourceColumnMatch",
                self.source_column_match.as_deref(),
                &matches,
            )?,
            ..CsvOptions::default()
        };
        options.with_characters(self.field_delimiter.as_deref(), self.quote.as_deref())
    }

    fn null_markers(&self) -> Result<Vec<String>> {
        match self.null_marker.as_ref().filter(|marker| !marker.is_empty()) {
            None => Ok(self.null_markers.clone()),
            Some(marker) if self.null_markers.is_empty() => Ok(vec![marker.clone()]),
            Some(_) => Err(Error::invalid("nullMarker and nullMarkers cannot both be set.")),
        }
    }

    fn parquet(&self) -> Result<ParquetOptions> {
        let targets = [
            ("NUMERIC", DecimalTarget::Numeric),
            ("BIGNUMERIC", DecimalTarget::BigNumeric),
            ("STRING", DecimalTarget::String),
        ];
        let target = |name: &String| choose("decimalTargetTypes", Some(name), &targets).transpose();
        let Parquet { enable_list_inference, enum_as_string, map_target_type } =
            &self.parquet_options;
        let map_target =
            choose("mapTargetType", map_target_type.as_deref(), &[("ARRAY_OF_STRUCT", ())])?;
        Ok(ParquetOptions {
            list_inference: *enable_list_inference,
            enum_as_string: *enum_as_string,
            map_as_array: map_target.is_some(),
            decimal_targets: self
                .decimal_target_types
                .iter()
                .filter_map(target)
                .collect::<Result<_>>()?,
        })
    }
}
