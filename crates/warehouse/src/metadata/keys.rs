//! The views of primary and foreign keys.

use std::sync::Arc;

use collet_catalog::Table;
use collet_definitions::ForeignKey;
use collet_types::TableName;

use super::grid::{Columns, Grid};

struct Key<'a> {
    name: TableName,
    table: &'a Table,
    /// `None` for the primary key.
    foreign: Option<&'a ForeignKey>,
    /// Each of its columns, with the one that it refers to, or with itself.
    columns: Vec<(String, String)>,
}

fn keys(tables: &[Arc<Table>]) -> Vec<Key<'_>> {
    let mut keys = Vec::new();
    for table in tables {
        let name =
            |key: &str| table.name.dataset_name().table(format!("{}.{key}", table.name.table));
        let properties = &table.definition.properties;
        if !properties.primary_key.is_empty() {
            let columns = properties.primary_key.iter().map(|name| (name.clone(), name.clone()));
            keys.push(Key { name: name("pk$"), table, foreign: None, columns: columns.collect() });
        }
        for key in &properties.foreign_keys {
            keys.push(Key {
                name: name(&key.name),
                table,
                foreign: Some(key),
                columns: key.columns.clone(),
            });
        }
    }
    keys
}

/// Each key, with the position of each of its columns.
fn key_parts<'a>(keys: &'a [Key<'a>]) -> Vec<(&'a Key<'a>, usize)> {
    keys.iter().flat_map(|key| (0..key.columns.len()).map(move |part| (key, part))).collect()
}

pub(super) fn constraints(tables: &[Arc<Table>]) -> Columns {
    Grid::of(&keys(tables))
        .name("constraint", |key| Some(&key.name))
        .name("table", |key| Some(&key.table.name))
        .column("constraint_type", |key| {
            if key.foreign.is_some() { "FOREIGN KEY" } else { "PRIMARY KEY" }
        })
        .column("is_deferrable", |_| "NO")
        .column("initially_deferred", |_| "NO")
        .column("enforced", |_| "NO")
        .done()
}

pub(super) fn key_columns(tables: &[Arc<Table>]) -> Columns {
    let keys = keys(tables);
    Grid::of(&key_parts(&keys))
        .name("constraint", |(key, _)| Some(&key.name))
        .name("table", |(key, _)| Some(&key.table.name))
        .column("column_name", |(key, part)| &key.columns[*part].0)
        .column("ordinal_position", |(_, part)| part + 1)
        .column("position_in_unique_constraint", |(key, part)| {
            let other =
                tables.iter().find(|table| Some(&table.name) == key.foreign.map(|key| &key.table));
            let primary = other.map(|table| &table.definition.properties.primary_key);
            let is_referenced = |name: &String| name.eq_ignore_ascii_case(&key.columns[*part].1);
            key.foreign.map(|_| {
                primary.and_then(|key| key.iter().position(is_referenced)).unwrap_or(*part) + 1
            })
        })
        .done()
}

pub(super) fn used_columns(tables: &[Arc<Table>]) -> Columns {
    let keys = keys(tables);
    Grid::of(&key_parts(&keys))
        .name("table", |(key, _)| Some(key.foreign.map_or(&key.table.name, |key| &key.table)))
        .column("column_name", |(key, part)| &key.columns[*part].1)
        .name("constraint", |(key, _)| Some(&key.name))
        .done()
}
