//! The Table resource.

use collet_definitions::{TableDefinition, TableKind};
use collet_types::{Error, Result};
use collet_warehouse::Table;
use serde::Deserialize;
use serde_json::{Value, json};

use super::properties::{Clustering, read_about, with_about};
use super::reference::{self, Reference};
use super::schema::{self, Schema};
use super::{int64, pick, read, refuse_unbuilt, required};

const KEPT: [&str; 3] = ["defaultRoundingMode", "resourceTags", "tableConstraints"];

const UNBUILT: [&str; 11] = [
    "biglakeConfiguration",
    "defaultCollation",
    "encryptionConfiguration",
    "expirationTime",
    "externalCatalogTableOptions",
    "externalDataConfiguration",
    "materializedView",
    "maxStaleness",
    "rangePartitioning",
    "requirePartitionFilter",
    "timePartitioning",
];

const LISTED: [&str; 9] = [
    "kind",
    "id",
    "tableReference",
    "type",
    "friendlyName",
    "labels",
    "clustering",
    "creationTime",
    "expirationTime",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    table_reference: Reference,
    schema: Schema,
    view: Option<View>,
    clustering: Clustering,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct View {
    query: Option<String>,
    use_legacy_sql: bool,
    use_explicit_column_names: bool,
}

pub fn parse(message: &Value) -> Result<(Reference, TableDefinition)> {
    refuse_unbuilt(message, "table", &UNBUILT)?;
    refuse_unbuilt(&message["view"], "view", &["userDefinedFunctionResources", "privacyPolicy"])?;
    let Message { table_reference, schema, view, clustering } = read(message)?;
    if view.as_ref().is_some_and(|view| view.use_legacy_sql) {
        return Err(legacy_sql());
    }
    let view = view.map(|View { query, use_explicit_column_names: names_columns, .. }| {
        required(query, "view.query").map(|sql| collet_definitions::View { sql, names_columns })
    });
    let kind = view.transpose()?.map_or(TableKind::Table, TableKind::View);
    let mut definition = TableDefinition::new(kind, schema.to_schema()?);
    definition.properties.about = read_about(message, &KEPT)?;
    definition.properties.clustering = clustering.fields;
    Ok((table_reference, definition))
}

pub fn legacy_sql() -> Error {
    Error::not_implemented("legacy SQL. Set useLegacySql to false and write GoogleSQL.")
}

pub fn render(table: &Table) -> Value {
    let TableDefinition { kind, schema, properties } = &*table.definition;
    let (rows, bytes) = table.size.map(|(rows, bytes)| (int64(rows), int64(bytes))).unzip();
    let resource = json!({
        "kind": "bigquery#table",
        "etag": table.etag,
        "id": table.name.to_string(),
        "tableReference": reference::table(&table.name),
        "type": kind.name(),
        "view": table.definition.view().map(|view| json!({
            "query": view.sql,
            "useLegacySql": false,
            "useExplicitColumnNames": view.names_columns.then_some(true),
        })),
        "schema": schema::render(schema),
        "location": table.location,
        "creationTime": int64(table.created_ms),
        "lastModifiedTime": int64(table.modified_ms),
        "expirationTime": properties.expires_ms.map(int64),
        "clustering": (!properties.clustering.is_empty()).then(|| json!({ "fields": properties.clustering })),
        "numRows": rows,
        "numBytes": bytes,
        "numLongTermBytes": "0",
        "numTotalLogicalBytes": bytes,
        "numActiveLogicalBytes": bytes,
        "numLongTermLogicalBytes": "0",
    });
    with_about(resource, &properties.about)
}

pub fn render_listed(table: &Table) -> Value {
    let mut listed = Value::from(pick(&render(table), &LISTED));
    if table.definition.view().is_some() {
        listed["view"] = json!({ "useLegacySql": false });
    }
    listed
}
