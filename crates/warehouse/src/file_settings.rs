//! What a load job, an external table or SQL's options say about files, and what that means.

use collet_definitions::FILE_OPTIONS;
use collet_formats::{
    AvroOptions, CharacterMap, ColumnMatch, CsvOptions, DecimalTarget, Format, OrcOptions,
    ParquetOptions, ReadOptions, Spelling,
};
use collet_locations::HiveOptions;
use collet_types::{Error, Result, TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stated::{Count, choose, invalid_value, read};

/// An `externalDataConfiguration` keeps some of the settings in these.
const GROUPS: [&str; 3] = ["csvOptions", "jsonOptions", "avroOptions"];

/// Its JSON has the names of a load job's configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileSettings {
    pub source_uris: Vec<String>,
    pub file_set_spec_type: Option<String>,
    pub hive_partitioning_options: Option<HiveOptions>,
    pub reference_file_schema_uri: Option<String>,
    pub source_format: Option<String>,
    pub compression: Option<String>,
    pub autodetect: bool,
    pub ignore_unknown_values: bool,
    pub max_bad_records: Option<Count>,
    pub encoding: Option<String>,
    pub time_zone: Option<String>,
    pub date_format: Option<String>,
    pub time_format: Option<String>,
    pub datetime_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub column_name_character_map: Option<String>,
    pub field_delimiter: Option<String>,
    pub quote: Option<String>,
    pub skip_leading_rows: Option<Count>,
    pub null_marker: Option<String>,
    pub null_markers: Vec<String>,
    pub allow_jagged_rows: bool,
    pub allow_quoted_newlines: bool,
    pub preserve_ascii_control_characters: bool,
    pub source_column_match: Option<String>,
    pub json_extension: Option<String>,
    pub decimal_target_types: Vec<String>,
    pub use_avro_logical_types: bool,
    pub parquet_options: ParquetSettings,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParquetSettings {
    pub enable_list_inference: bool,
    pub enum_as_string: bool,
    pub map_target_type: Option<String>,
}

impl FileSettings {
    pub fn from_external(configuration: &Value) -> Result<Self> {
        let mut flat = configuration.as_object().cloned().unwrap_or_default();
        for group in GROUPS {
            flat.extend(configuration[group].as_object().cloned().unwrap_or_default());
        }
        read(&flat.into())
    }

    /// Tells whether there is such an option. A null leaves it as it is.
    pub fn set_sql_option(&mut self, name: &str, value: Value) -> Result<bool> {
        let Some((_, place, _)) = FILE_OPTIONS.iter().find(|(known, ..)| *known == name) else {
            return Ok(false);
        };
        if !value.is_null() {
            let mut all = serde_json::to_value(&*self).map_err(Error::internal)?;
            let names = place.split('/').skip(1).filter(|name| !GROUPS.contains(name));
            *names.fold(&mut all, |group, name| &mut group[name]) = value;
            *self = serde_json::from_value(all).map_err(|why| {
                Error::invalid_query(format!("Invalid value for the option {name}: {why}"))
            })?;
        }
        Ok(true)
    }

    /// Clients send options that say nothing.
    pub fn hive(&self) -> Option<&HiveOptions> {
        let is_set =
            |hive: &&HiveOptions| given(&hive.mode).or(given(&hive.source_uri_prefix)).is_some();
        self.hive_partitioning_options.as_ref().filter(is_set)
    }

    pub fn reference_file(&self) -> Option<&str> {
        given(&self.reference_file_schema_uri)
    }

    pub fn read_options(&self) -> Result<ReadOptions> {
        self.refuse_unbuilt()?;
        self.has_manifests()?;
        // Compression is known by a file's content.
        choose("compression", self.compression.as_deref(), &[("NONE", ()), ("GZIP", ())])?;
        let name = self.source_format.as_deref().unwrap_or_default().to_ascii_uppercase();
        let format = match name.as_str() {
            "" | "CSV" => Format::Csv(self.csv()?),
            "NEWLINE_DELIMITED_JSON" | "JSON" => Format::JsonLines,
            "PARQUET" => Format::Parquet(self.parquet()?),
            "AVRO" => Format::Avro(AvroOptions {
                logical_types: self.use_avro_logical_types,
                decimal_targets: self.decimal_targets()?,
            }),
            "ORC" => Format::Orc(OrcOptions { decimal_targets: self.decimal_targets()? }),
            "DATASTORE_BACKUP" | "DELTA_LAKE" | "ICEBERG" | "BIGTABLE" | "CLOUD_BIGTABLE"
            | "GOOGLE_SHEETS" => {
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
        if matches!(format, Format::Csv(_) | Format::JsonLines) && self.reference_file().is_some() {
            return Err(Error::invalid(
                "referenceFileSchemaUri is only for Avro, ORC and Parquet.",
            ));
        }
        let formats =
            [&self.date_format, &self.time_format, &self.datetime_format, &self.timestamp_format];
        let zone = |name| TimeZone::parse(name).map_err(|_| invalid_value("timeZone", name));
        let zone = given(&self.time_zone).map_or(Ok(TimeZone::UTC), zone)?;
        let character_map = self.character_map(&format)?;
        let mut options = ReadOptions::new(format);
        options.character_map = character_map;
        options.autodetect = self.autodetect;
        options.ignore_unknown_values = self.ignore_unknown_values;
        options.max_bad_records = self.max_bad_records.map_or(0, |count| count.0);
        options.encoding = given(&self.encoding).map_or(Ok(options.encoding), str::parse)?;
        options.spelling = Spelling::new(zone, formats.map(given))?;
        Ok(options)
    }

    fn refuse_unbuilt(&self) -> Result<()> {
        if choose("jsonExtension", self.json_extension.as_deref(), &[("GEOJSON", ())])?.is_some() {
            return Err(Error::not_implemented("jsonExtension GEOJSON"));
        }
        Ok(())
    }

    /// Whether the URIs name lists of the files, and not the files.
    pub fn has_manifests(&self) -> Result<bool> {
        let kind = self.file_set_spec_type.as_deref();
        let kind = kind.map(|kind| kind.trim_start_matches("FILE_SET_SPEC_TYPE_"));
        let kinds = [("FILE_SYSTEM_MATCH", false), ("NEW_LINE_DELIMITED_MANIFEST", true)];
        Ok(choose("fileSetSpecType", kind, &kinds)? == Some(true))
    }

    fn character_map(&self, format: &Format) -> Result<Option<CharacterMap>> {
        let maps =
            [("STRICT", CharacterMap::Strict), ("V1", CharacterMap::V1), ("V2", CharacterMap::V2)];
        let map =
            choose("columnNameCharacterMap", self.column_name_character_map.as_deref(), &maps)?;
        let renames = map.is_some_and(|map| map != CharacterMap::Strict);
        if renames && !matches!(format, Format::Csv(_) | Format::Parquet(_)) {
            return Err(Error::invalid("columnNameCharacterMap is only for CSV and Parquet."));
        }
        Ok(map)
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
        match given(&self.null_marker) {
            None => Ok(self.null_markers.clone()),
            Some(marker) if self.null_markers.is_empty() => Ok(vec![marker.into()]),
            Some(_) => Err(Error::invalid("nullMarker and nullMarkers cannot both be set.")),
        }
    }

    fn parquet(&self) -> Result<ParquetOptions> {
        let ParquetSettings { enable_list_inference, enum_as_string, map_target_type } =
            &self.parquet_options;
        let map_target =
            choose("mapTargetType", map_target_type.as_deref(), &[("ARRAY_OF_STRUCT", ())])?;
        Ok(ParquetOptions {
            list_inference: *enable_list_inference,
            enum_as_string: *enum_as_string,
            map_as_array: map_target.is_some(),
            decimal_targets: self.decimal_targets()?,
        })
    }

    fn decimal_targets(&self) -> Result<Vec<DecimalTarget>> {
        let targets = [
            ("NUMERIC", DecimalTarget::Numeric),
            ("BIGNUMERIC", DecimalTarget::BigNumeric),
            ("STRING", DecimalTarget::String),
        ];
        let target = |name: &String| choose("decimalTargetTypes", Some(name), &targets).transpose();
        self.decimal_target_types.iter().filter_map(target).collect()
    }
}

/// A message that names options as SQL does, in place of their names in the API.
pub(crate) fn with_sql_options(message: &str) -> String {
    FILE_OPTIONS.iter().fold(message.to_owned(), |message, (sql, place, _)| {
        let api = place.rsplit('/').next().unwrap_or_default();
        message.replace(&format!(" {api}"), &format!(" {sql}"))
    })
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
