//! A table whose rows stay in users' files.

use collet_types::{Error, Field, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{TableDefinition, TableKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct External {
    /// The REST API's `externalDataConfiguration`, as it was set.
    pub configuration: Value,
    /// How many of the table's last columns come from the paths of files.
    pub partition_columns: usize,
    /// Whether the other columns were found in the files, and not stated.
    pub is_detected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingType {
    Bool,
    Int64,
    String,
    Strings,
}

impl SettingType {
    pub fn name(self) -> &'static str {
        match self {
            SettingType::Bool => "BOOL",
            SettingType::Int64 => "INT64",
            SettingType::String => "STRING",
            SettingType::Strings => "ARRAY<STRING>",
        }
    }
}

/// What SQL may say about files to read, and where each goes in an [`External::configuration`].
pub const FILE_OPTIONS: [(&str, &str, SettingType); 31] = {
    use SettingType::{Bool, Int64, String, Strings};
    [
        ("allow_jagged_rows", "/csvOptions/allowJaggedRows", Bool),
        ("allow_quoted_newlines", "/csvOptions/allowQuotedNewlines", Bool),
        ("column_name_character_map", "/columnNameCharacterMap", String),
        ("compression", "/compression", String),
        ("date_format", "/dateFormat", String),
        ("datetime_format", "/datetimeFormat", String),
        ("decimal_target_types", "/decimalTargetTypes", Strings),
        ("enable_list_inference", "/parquetOptions/enableListInference", Bool),
        ("enable_logical_types", "/avroOptions/useAvroLogicalTypes", Bool),
        ("encoding", "/csvOptions/encoding", String),
        ("enum_as_string", "/parquetOptions/enumAsString", Bool),
        ("field_delimiter", "/csvOptions/fieldDelimiter", String),
        ("file_set_spec_type", "/fileSetSpecType", String),
        ("format", "/sourceFormat", String),
        ("hive_partition_uri_prefix", "/hivePartitioningOptions/sourceUriPrefix", String),
        ("ignore_unknown_values", "/ignoreUnknownValues", Bool),
        ("json_extension", "/jsonExtension", String),
        ("max_bad_records", "/maxBadRecords", Int64),
        ("metadata_cache_mode", "/metadataCacheMode", String),
        ("null_marker", "/csvOptions/nullMarker", String),
        ("null_markers", "/csvOptions/nullMarkers", Strings),
        ("preserve_ascii_control_characters", "/csvOptions/preserveAsciiControlCharacters", Bool),
        ("quote", "/csvOptions/quote", String),
        ("reference_file_schema_uri", "/referenceFileSchemaUri", String),
        ("require_hive_partition_filter", "/hivePartitioningOptions/requirePartitionFilter", Bool),
        ("skip_leading_rows", "/csvOptions/skipLeadingRows", Int64),
        ("source_column_match", "/csvOptions/sourceColumnMatch", String),
        ("time_format", "/timeFormat", String),
        ("time_zone", "/timeZone", String),
        ("timestamp_format", "/timestampFormat", String),
        ("uris", "/sourceUris", Strings),
    ]
};

impl External {
    /// Its partition columns are still to be found.
    pub fn new(configuration: Value) -> Self {
        Self { configuration, partition_columns: 0, is_detected: false }
    }

    pub fn requires_partition_filter(&self) -> bool {
        self.configuration["hivePartitioningOptions"]["requirePartitionFilter"] == true
    }
}

impl TableDefinition {
    pub fn external(&self) -> Option<&External> {
        match &self.kind {
            TableKind::External(external) => Some(external),
            _ => None,
        }
    }

    /// Whether its rows are in Collet's own storage.
    pub fn stores_rows(&self) -> bool {
        !matches!(self.kind, TableKind::View(_) | TableKind::External(_))
    }

    /// The columns that files hold, and those that their paths give.
    pub fn file_and_path_columns(&self) -> (&[Field], &[Field]) {
        let of_paths = self.external().map_or(0, |external| external.partition_columns);
        self.schema.fields.split_at(self.schema.fields.len().saturating_sub(of_paths))
    }

    pub(crate) fn check_external(&self) -> Result<()> {
        let properties = &self.properties;
        let has_layout = properties.partitioning.is_some() || !properties.clustering.is_empty();
        if self.external().is_some() && has_layout {
            return Err(Error::invalid(
                "An external table cannot have clustering, or partitioning other than Hive's",
            ));
        }
        Ok(())
    }
}
