//! A table's `tableConstraints`.

use collet_definitions::{ForeignKey, TableProperties};
use collet_types::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::read;
use super::reference::{self, Reference};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    table_constraints: Constraints,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraints {
    primary_key: Primary,
    foreign_keys: Vec<Foreign>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Primary {
    columns: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Foreign {
    #[serde(default)]
    name: String,
    referenced_table: Reference,
    column_references: Vec<Columns>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Columns {
    referencing_column: String,
    referenced_column: String,
}

pub fn read_keys(message: &Value, project: &str, properties: &mut TableProperties) -> Result<()> {
    let Constraints { primary_key, foreign_keys } = read::<Message>(message)?.table_constraints;
    properties.primary_key = primary_key.columns;
    for Foreign { name, referenced_table, column_references } in foreign_keys {
        let pairs = column_references.into_iter();
        let columns = pairs.map(|pair| (pair.referencing_column, pair.referenced_column)).collect();
        let table = referenced_table.table(project)?;
        properties.add_foreign_key(ForeignKey { name, table, columns })?;
    }
    Ok(())
}

pub fn render_keys(TableProperties { primary_key, foreign_keys, .. }: &TableProperties) -> Value {
    let pair = |(own, other): &(String, String)| json!({ "referencingColumn": own, "referencedColumn": other });
    let foreign = |key: &ForeignKey| {
        json!({
            "name": key.name,
            "referencedTable": reference::table(&key.table),
            "columnReferences": key.columns.iter().map(pair).collect::<Value>(),
        })
    };
    let mut constraints = Value::Null;
    if !primary_key.is_empty() {
        constraints["primaryKey"] = json!({ "columns": primary_key });
    }
    if !foreign_keys.is_empty() {
        constraints["foreignKeys"] = foreign_keys.iter().map(foreign).collect();
    }
    constraints
}
