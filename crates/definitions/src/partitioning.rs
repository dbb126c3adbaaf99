//! How a table's rows are divided into partitions, and what those are called.

use std::ops::Range;

use collet_types::{
    Error, Field, FieldKind, MICROS_PER_DAY, MICROS_PER_HOUR, Mode, Result, TableSchema,
    Timestamp as Moment, Type,
};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

/// From 1960 to the end of 2159. Other times are in no partition of their own.
const PARTITIONED_MICROS: Range<i64> = -3653 * MICROS_PER_DAY..69_396 * MICROS_PER_DAY;

/// BigQuery's limit for one table.
pub const MAX_PARTITIONS: i64 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Partitioning {
    /// Without a column, by the time of ingestion.
    Time {
        column: Option<String>,
        unit: PartitionUnit,
    },
    Range {
        column: String,
        start: i64,
        end: i64,
        interval: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum PartitionUnit {
    Hour,
    Day,
    Month,
    Year,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Partition {
    /// Rows whose key is NULL.
    Null,
    /// Rows whose key is out of range, and all rows of a table without partitioning.
    #[default]
    Unpartitioned,
    /// Its lowest key. A key is an integer, or microseconds since 1970.
    From(i64),
}

impl Partitioning {
    pub fn column(&self) -> Option<&str> {
        match self {
            Partitioning::Time { column, .. } => column.as_deref(),
            Partitioning::Range { column, .. } => Some(column),
        }
    }

    pub fn is_by_ingestion_time(&self) -> bool {
        self.column().is_none()
    }

    /// Where the partitioning column is in `schema`.
    pub fn position(&self, schema: &TableSchema) -> Option<usize> {
        let name = self.column()?.to_lowercase();
        schema.fields.iter().position(|field| field.name.to_lowercase() == name)
    }

    pub fn partition_of(&self, key: Option<i64>) -> Partition {
        let Some(key) = key else { return Partition::Null };
        match *self {
            Partitioning::Time { unit, .. } if PARTITIONED_MICROS.contains(&key) => {
                Partition::From(unit.floor(key))
            }
            Partitioning::Range { start, end, interval, .. } if (start..end).contains(&key) => {
                Partition::From(key - (key.abs_diff(start) % interval.unsigned_abs()) as i64)
            }
            _ => Partition::Unpartitioned,
        }
    }

    /// The keys of the partition whose lowest is `from`.
    pub fn keys(&self, from: i64) -> Range<i64> {
        from..match *self {
            Partitioning::Time { unit, .. } => unit.next(from),
            Partitioning::Range { end, interval, .. } => from.saturating_add(interval).min(end),
        }
    }

    /// The lowest and the highest key of each stretch that `partition` covers.
    pub fn stretches(&self, partition: Partition) -> Vec<(i64, i64)> {
        let (all, partitioned) = match *self {
            Partitioning::Time { .. } => ((Moment::MIN.0, Moment::MAX.0), PARTITIONED_MICROS),
            Partitioning::Range { start, end, .. } => ((i64::MIN, i64::MAX), start..end),
        };
        match partition {
            Partition::Null => Vec::new(),
            Partition::Unpartitioned => {
                vec![(all.0, partitioned.start.saturating_sub(1)), (partitioned.end, all.1)]
            }
            Partition::From(key) => vec![(key, self.keys(key).end - 1)],
        }
    }

    /// What follows the `$` of a decorator.
    pub fn id(&self, partition: Partition) -> String {
        match (partition, self) {
            (Partition::Null, _) => "__NULL__".into(),
            (Partition::Unpartitioned, _) => "__UNPARTITIONED__".into(),
            (Partition::From(key), Partitioning::Range { .. }) => key.to_string(),
            (Partition::From(key), Partitioning::Time { unit, .. }) => {
                civil(key).strftime("%Y%m%d%H").to_string()[..unit.id_length()].into()
            }
        }
    }

    /// `None` unless `id` is exactly a partition's.
    pub fn parse_id(&self, id: &str) -> Option<Partition> {
        let partition = match (id, self) {
            ("__NULL__", _) => Partition::Null,
            ("__UNPARTITIONED__", _) => Partition::Unpartitioned,
            (_, Partitioning::Range { .. }) => self.partition_of(Some(id.parse().ok()?)),
            (_, Partitioning::Time { .. }) => {
                let whole = format!("{id}{}", "YYYY010100".get(id.len()..)?);
                self.partition_of(Some(micros(DateTime::strptime("%Y%m%d%H", whole).ok()?)))
            }
        };
        (self.id(partition) == id).then_some(partition)
    }

    pub(crate) fn validate(&self, schema: &TableSchema) -> Result<()> {
        let Some(name) = self.column() else { return Ok(()) };
        let Some(position) = self.position(schema) else {
            return Err(Error::invalid(format!(
                "The field specified for partitioning cannot be found in the schema. \
                 Invalid field: {name}"
            )));
        };
        self.fault(&schema.fields[position]).map_or(Ok(()), |fault| Err(Error::invalid(fault)))
    }

    fn fault(&self, field: &Field) -> Option<String> {
        let ty = match &field.kind {
            FieldKind::Scalar(ty) if field.mode != Mode::Repeated => Some(ty),
            _ => None,
        };
        Some(match (self, ty) {
            (Partitioning::Time { unit: PartitionUnit::Hour, .. }, Some(Type::Date)) => {
                "A field of type DATE cannot be partitioned by HOUR".into()
            }
            (Partitioning::Time { .. }, Some(Type::Date | Type::DateTime | Type::Timestamp)) => {
                return None;
            }
            (Partitioning::Time { .. }, _) => format!(
                "The field specified for time partitioning can only be of type TIMESTAMP, DATE or \
                 DATETIME. The type found is: {}.",
                field.ty()
            ),
            (&Partitioning::Range { start, end, interval, .. }, Some(Type::Int64)) => {
                if start < end && interval > 0 {
                    return None;
                }
                "Range partitioning needs a start below its end, and a positive interval".into()
            }
            (Partitioning::Range { .. }, _) => format!(
                "The field specified for range partitioning can only be of type INTEGER. \
                 The type found is: {}.",
                field.ty()
            ),
        })
    }
}

impl PartitionUnit {
    pub fn name(self) -> &'static str {
        ["HOUR", "DAY", "MONTH", "YEAR"][self as usize]
    }

    fn id_length(self) -> usize {
        [10, 8, 6, 4][self as usize]
    }

    fn floor(self, key: i64) -> i64 {
        match self {
            PartitionUnit::Hour => key - key.rem_euclid(MICROS_PER_HOUR),
            PartitionUnit::Day => key - key.rem_euclid(MICROS_PER_DAY),
            PartitionUnit::Month => micros(civil(key).first_of_month().start_of_day()),
            PartitionUnit::Year => micros(civil(key).first_of_year().start_of_day()),
        }
    }

    fn next(self, from: i64) -> i64 {
        let length = [1.hour(), 1.day(), 1.month(), 1.year()][self as usize];
        micros(civil(from).saturating_add(length))
    }
}

fn civil(key: i64) -> DateTime {
    Offset::UTC.to_datetime(Timestamp::from_microsecond(key).unwrap_or_default())
}

fn micros(time: DateTime) -> i64 {
    Offset::UTC.to_timestamp(time).map_or(i64::MAX, |time| time.as_microsecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_name_the_partition_of_a_key() {
        let by = |unit| Partitioning::Time { column: None, unit };
        let key = micros("2024-02-29T13:05".parse().unwrap());
        let range = Partitioning::Range { column: "n".into(), start: -5, end: 20, interval: 10 };
        for (partitioning, key, id) in [
            (by(PartitionUnit::Hour), key, "2024022913"),
            (by(PartitionUnit::Day), key, "20240229"),
            (by(PartitionUnit::Month), key, "202402"),
            (by(PartitionUnit::Year), key, "2024"),
            (by(PartitionUnit::Day), PARTITIONED_MICROS.start, "19600101"),
            (by(PartitionUnit::Day), PARTITIONED_MICROS.end - 1, "21591231"),
            (by(PartitionUnit::Day), PARTITIONED_MICROS.end, "__UNPARTITIONED__"),
            (range.clone(), 4, "-5"),
            (range.clone(), 19, "15"),
            (range.clone(), 20, "__UNPARTITIONED__"),
        ] {
            let partition = partitioning.partition_of(Some(key));
            assert_eq!(partitioning.id(partition), id);
            assert_eq!(partitioning.parse_id(id), Some(partition));
            if let Partition::From(from) = partition {
                assert!(partitioning.keys(from).contains(&key));
            }
        }
        assert_eq!(by(PartitionUnit::Day).parse_id("202402"), None);
        assert_eq!(by(PartitionUnit::Day).parse_id("20240230"), None);
        assert_eq!(range.parse_id("6"), None);
    }
}
