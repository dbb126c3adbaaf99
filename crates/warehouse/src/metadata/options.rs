//! Properties as the entries of an `OPTIONS` list.

use collet_definitions::{
    About, DatasetProperties, Labels, RoutineDefinition, TableDefinition, TableKind, rounding_name,
};
use collet_types::{Field, MICROS_PER_DAY, Type, Value, string_literal};

use super::grid::{Grid, time};

const MS_PER_DAY: f64 = (MICROS_PER_DAY / 1000) as f64;
const MS_PER_MINUTE: f64 = 60_000.0;

pub(super) struct Entry {
    pub name: &'static str,
    ty: String,
    /// As SQL.
    pub value: String,
}

#[derive(Default)]
struct Entries(Vec<Entry>);

impl Entries {
    fn value(mut self, name: &'static str, ty: Type, value: Option<Value>) -> Self {
        self.0.extend(value.map(|value| Entry {
            name,
            ty: ty.to_string(),
            value: value.to_sql(&ty),
        }));
        self
    }

    fn text(self, name: &'static str, text: Option<&str>) -> Self {
        self.value(name, Type::STRING, text.map(|text| Value::String(text.into())))
    }

    fn flag(self, name: &'static str, is_set: bool) -> Self {
        self.value(name, Type::Bool, is_set.then_some(Value::Bool(true)))
    }

    fn duration(self, name: &'static str, ms: Option<i64>, unit_ms: f64) -> Self {
        self.value(name, Type::Float64, ms.map(|ms| Value::Float64(ms as f64 / unit_ms)))
    }

    fn pairs(mut self, name: &'static str, pairs: &Labels) -> Self {
        let pair = |(key, value): (&String, &String)| {
            format!("STRUCT({}, {})", string_literal(key), string_literal(value))
        };
        if !pairs.is_empty() {
            let value = format!("[{}]", pairs.iter().map(pair).collect::<Vec<_>>().join(", "));
            self.0.push(Entry { name, ty: "ARRAY<STRUCT<STRING, STRING>>".into(), value });
        }
        self
    }

    fn about(self, about: &About) -> Self {
        self.text("friendly_name", about.friendly_name.as_deref())
            .text("description", about.description.as_deref())
            .pairs("labels", &about.labels)
            .pairs("tags", &about.tags)
    }
}

pub(super) fn of_dataset(properties: &DatasetProperties) -> Vec<Entry> {
    let hours = properties.max_time_travel_hours.map(|hours| Value::Int64(hours.into()));
    let entries = Entries::default()
        .duration(
            "default_table_expiration_days",
            properties.default_table_expiration_ms,
            MS_PER_DAY,
        )
        .duration(
            "default_partition_expiration_days",
            properties.default_partition_expiration_ms,
            MS_PER_DAY,
        )
        .text("default_rounding_mode", properties.default_rounding.map(rounding_name))
        .flag("is_case_insensitive", properties.is_case_insensitive)
        .value("max_time_travel_hours", Type::Int64, hours)
        .text("storage_billing_model", properties.storage_billing_model.map(|model| model.name()))
        .about(&properties.about)
        .text("location", Some(&properties.location().to_lowercase()));
    entries.0
}

pub(super) fn of_table(TableDefinition { kind, properties, .. }: &TableDefinition) -> Vec<Entry> {
    let mut entries = Entries::default()
        .value(
            "expiration_timestamp",
            Type::Timestamp,
            properties.expires_ms.map(time).map(Value::Timestamp),
        )
        .duration("partition_expiration_days", properties.partition_expiration_ms, MS_PER_DAY)
        .flag("require_partition_filter", properties.require_partition_filter)
        .flag("enable_change_history", properties.enable_change_history)
        .flag("enable_fine_grained_mutations", properties.enable_fine_grained_mutations)
        .text("default_rounding_mode", properties.default_rounding.map(rounding_name))
        .value("max_staleness", Type::Interval, properties.max_staleness.map(Value::Interval));
    if let TableKind::MaterializedView(view) = kind {
        entries = entries
            .value("enable_refresh", Type::Bool, Some(Value::Bool(view.enable_refresh)))
            .duration("refresh_interval_minutes", Some(view.refresh_interval_ms), MS_PER_MINUTE)
            .flag("allow_non_incremental_definition", view.allow_non_incremental_definition);
    }
    entries.about(&properties.about).0
}

pub(super) fn of_field(field: &Field) -> Vec<Entry> {
    let entries = Entries::default().text("description", field.description.as_deref());
    entries.text("rounding_mode", field.rounding.map(rounding_name)).0
}

pub(super) fn of_routine(routine: &RoutineDefinition) -> Vec<Entry> {
    let entries = Entries::default().text("description", routine.properties.description.as_deref());
    entries.value("strict_mode", Type::Bool, routine.properties.strict_mode.map(Value::Bool)).0
}

/// One row for each entry of each object.
pub(super) fn rows<T>(objects: &[T], entries: impl Fn(&T) -> Vec<Entry>) -> Vec<(&T, Entry)> {
    let of = |object| entries(object).into_iter().map(move |entry| (object, entry));
    objects.iter().flat_map(of).collect()
}

impl<T> Grid<'_, (T, Entry)> {
    pub fn options(self) -> Self {
        self.column("option_name", |(_, entry)| entry.name)
            .column("option_type", |(_, entry)| &entry.ty)
            .column("option_value", |(_, entry)| &entry.value)
    }
}
