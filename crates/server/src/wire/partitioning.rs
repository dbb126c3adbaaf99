//! Partitioning and clustering. Tables and the configurations of jobs say them in the same words.

use collet_definitions::{PartitionUnit, Partitioning, TableProperties};
use collet_types::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::properties::Clustering;
use super::{Integer, choose, int64, milliseconds, read, required};

const FILTER_FLAG: &str = "requirePartitionFilter";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    time_partitioning: Option<ByTime>,
    range_partitioning: Option<ByRange>,
    require_partition_filter: Option<bool>,
    clustering: Clustering,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ByTime {
    #[serde(rename = "type")]
    unit: Option<String>,
    field: Option<String>,
    expiration_ms: Option<Integer>,
    require_partition_filter: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ByRange {
    field: Option<String>,
    range: Bounds,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Bounds {
    start: Option<Integer>,
    end: Option<Integer>,
    interval: Option<Integer>,
}

/// Sets the partitioning, its expiration, whether it needs a filter, and the clustering.
pub fn read_layout(message: &Value, properties: &mut TableProperties) -> Result<()> {
    use PartitionUnit::{Day, Hour, Month, Year};
    let message: Message = read(message)?;
    let by_time = message.time_partitioning.as_ref();
    properties.clustering = message.clustering.fields;
    properties.require_partition_filter = (message.require_partition_filter)
        .unwrap_or(by_time.is_some_and(|by| by.require_partition_filter));
    properties.partition_expiration_ms =
        milliseconds("timePartitioning.expirationMs", by_time.and_then(|by| by.expiration_ms))?;
    properties.partitioning = match (message.time_partitioning, message.range_partitioning) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid(
                "Only one of timePartitioning and rangePartitioning can be specified",
            ));
        }
        (Some(ByTime { unit, field, .. }), None) => {
            let units = [Hour, Day, Month, Year].map(|unit| (unit.name(), unit));
            Some(Partitioning::Time {
                column: field.filter(|name| !name.is_empty()),
                unit: choose("timePartitioning.type", unit.as_deref(), &units)?.unwrap_or(Day),
            })
        }
        (None, Some(ByRange { field, range })) => Some(Partitioning::Range {
            column: required(field, "rangePartitioning.field")?,
            // Go's client leaves out a zero.
            start: range.start.map_or(0, |start| start.0),
            end: range.end.map_or(0, |end| end.0),
            interval: required(range.interval, "rangePartitioning.range.interval")?.0,
        }),
        (None, None) => None,
    };
    Ok(())
}

pub fn render_layout(resource: &mut Value, properties: &TableProperties) {
    let needs_filter = properties.require_partition_filter.then_some(true);
    resource[FILTER_FLAG] = json!(needs_filter);
    match &properties.partitioning {
        Some(Partitioning::Time { column, unit }) => {
            resource["timePartitioning"] = json!({
                "type": unit.name(),
                "field": column,
                "expirationMs": properties.partition_expiration_ms.map(int64),
                FILTER_FLAG: needs_filter,
            });
        }
        Some(Partitioning::Range { column, start, end, interval }) => {
            let [start, end, interval] = [start, end, interval].map(int64);
            let range = json!({ "start": start, "end": end, "interval": interval });
            resource["rangePartitioning"] = json!({ "field": column, "range": range });
        }
        None => {}
    }
    if !properties.clustering.is_empty() {
        resource["clustering"] = json!({ "fields": properties.clustering });
    }
}

/// A table has the flag in two places. An update that changes either one changes the table's.
pub fn align_filter_flags(update: &mut Value) {
    let Some(fields) = update.as_object_mut() else { return };
    let inner = fields.get("timePartitioning").and_then(|by| by.get(FILTER_FLAG));
    if let Some(flag) = fields.get(FILTER_FLAG).or(inner) {
        let flag = if flag.is_null() { false.into() } else { flag.clone() };
        fields.insert(FILTER_FLAG.into(), flag);
    }
}
