//! The `externalDataConfiguration` of a table, and the `tableDefinitions` of a query.

use std::collections::BTreeMap;

use collet_definitions::{External, TableDefinition, TableKind};
use collet_types::{Result, TableSchema};
use serde::Deserialize;
use serde_json::Value;

use super::schema::Schema;
use super::{read, refuse_unbuilt, required};

const UNBUILT: [&str; 4] =
    ["bigtableOptions", "googleSheetsOptions", "jsonExtension", "objectMetadata"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    schema: Option<Schema>,
    source_format: Option<String>,
}

/// With the schema that it states, which may be empty.
pub fn parse(configuration: &Value) -> Result<(TableKind, TableSchema)> {
    refuse_unbuilt(configuration, "external table", &UNBUILT)?;
    let Message { schema, source_format } = read(configuration)?;
    required(source_format, "externalDataConfiguration.sourceFormat")?;
    let mut configuration = configuration.clone();
    if let Some(Value::Object(hive)) = configuration.get_mut("hivePartitioningOptions") {
        hive.remove("fields");
    }
    let schema = schema.unwrap_or_default().to_schema()?;
    Ok((TableKind::External(External::new(configuration)), schema))
}

/// The schema inside the configuration of `new`, unless that of `old` has the same.
pub fn changed_schema(old: &TableDefinition, new: &TableDefinition) -> Result<Option<TableSchema>> {
    let Some((old, new)) = old.external().zip(new.external()) else { return Ok(None) };
    let is_changed = old.configuration["schema"] != new.configuration["schema"];
    let (_, schema) = parse(&new.configuration)?;
    Ok(Some(schema).filter(|schema| is_changed && !schema.fields.is_empty()))
}

/// Those of the `query` of a job.
pub fn parse_definitions(query: &Value) -> Result<BTreeMap<String, TableDefinition>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Query {
        table_definitions: BTreeMap<String, Value>,
    }
    let define = |(name, configuration)| {
        parse(&configuration).map(|(kind, schema)| (name, TableDefinition::new(kind, schema)))
    };
    read::<Query>(query)?.table_definitions.into_iter().map(define).collect()
}

pub fn render(definition: &TableDefinition) -> Option<Value> {
    let mut configuration = definition.external()?.configuration.clone();
    if let Some(Value::Object(hive)) = configuration.get_mut("hivePartitioningOptions") {
        let (_, keys) = definition.file_and_path_columns();
        hive.insert("fields".into(), keys.iter().map(|key| key.name.as_str()).collect());
    }
    Some(configuration)
}
