//! The `OPTIONS(...)` of CREATE statements.

use collet_analyzer::definition::OptionValue;
use collet_definitions::{About, DatasetProperties, Labels, TableProperties};
use collet_types::{Error, Result, Value};

/// Options that BigQuery has and Collet lacks.
const UNBUILT_FOR_TABLES: [&str; 13] = [
    "default_rounding_mode",
    "enable_change_history",
    "enable_fine_grained_mutations",
    "expiration_timestamp",
    "file_format",
    "kms_key_name",
    "max_staleness",
    "partition_expiration_days",
    "privacy_policy",
    "require_partition_filter",
    "storage_uri",
    "table_format",
    "tags",
];

const UNBUILT_FOR_DATASETS: [&str; 11] = [
    "default_kms_key_name",
    "default_partition_expiration_days",
    "default_rounding_mode",
    "default_table_expiration_days",
    "failover_reservation",
    "is_case_insensitive",
    "is_primary",
    "max_time_travel_hours",
    "primary_replica",
    "storage_billing_model",
    "tags",
];

pub(super) fn of_table(options: Vec<OptionValue>) -> Result<TableProperties> {
    Ok(TableProperties { about: read(options, &UNBUILT_FOR_TABLES)?, ..Default::default() })
}

pub(super) fn of_dataset(mut options: Vec<OptionValue>) -> Result<DatasetProperties> {
    let location = options.extract_if(.., |option| option.name == "location").last();
    let (location, about) =
        (location.map_or(Ok(None), text)?, read(options, &UNBUILT_FOR_DATASETS)?);
    Ok(DatasetProperties { location, about, ..Default::default() })
}

fn read(options: Vec<OptionValue>, unbuilt: &[&str]) -> Result<About> {
    let mut properties = About::default();
    for option in options {
        match option.name.as_str() {
            "description" => properties.description = text(option)?,
            "friendly_name" => properties.friendly_name = text(option)?,
            "labels" => properties.labels = labels(&option)?,
            name if !unbuilt.contains(&name) => {
                return Err(Error::invalid_query(format!("Unknown option: {name}")));
            }
            _ if matches!(option.value, Value::Null | Value::Bool(false)) => {}
            name => return Err(Error::not_implemented(format!("the option {name}"))),
        }
    }
    Ok(properties)
}

fn wrong_type(OptionValue { name, ty, .. }: &OptionValue, expected: &str) -> Error {
    Error::invalid_query(format!(
        "Option {name} value has type {ty} which cannot be coerced to expected type {expected}"
    ))
}

pub(super) fn text(option: OptionValue) -> Result<Option<String>> {
    match option.value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(wrong_type(&option, "STRING")),
    }
}

fn labels(option: &OptionValue) -> Result<Labels> {
    let label = |pair: &Value| match pair {
        Value::Struct(parts) => match parts.as_slice() {
            [Value::String(key), Value::String(value)] => Some((key.clone(), value.clone())),
            _ => None,
        },
        _ => None,
    };
    let labels = match &option.value {
        Value::Null => Some(Labels::new()),
        Value::Array(pairs) => pairs.iter().map(label).collect(),
        _ => None,
    };
    labels.ok_or_else(|| wrong_type(option, "ARRAY<STRUCT<STRING, STRING>>"))
}
