//! Primary and foreign keys. They are never enforced, but their definitions are checked.

use collet_types::{Error, Field, Result, TableName, TableSchema, Type};
use serde::{Deserialize, Serialize};

use crate::{TableDefinition, TableProperties, field_position, is_same_column};

const MAX_KEY_COLUMNS: usize = 16;
const MAX_FOREIGN_KEYS: usize = 64;
const GENERATED_PREFIX: &str = "fk$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub table: TableName,
    /// Each column of this table, with the one that it refers to.
    pub columns: Vec<(String, String)>,
}

impl ForeignKey {
    /// Checks this key of a table with the columns `own` against the table that it refers to.
    pub fn check_against(&self, own: &TableSchema, other: &TableDefinition) -> Result<()> {
        let (table, primary) = (&self.table, &other.properties.primary_key);
        if primary.is_empty() {
            return Err(Error::invalid(format!(
                "Table {table} does not have Primary Key constraints"
            )));
        }
        let is_referenced =
            |name: &String| self.columns.iter().any(|(_, to)| is_same_column(to, name));
        if primary.len() != self.columns.len() || !primary.iter().all(is_referenced) {
            return Err(Error::invalid(format!(
                "Foreign key {} must refer to the primary key of {table}, which is ({})",
                self.name,
                primary.join(", ")
            )));
        }
        for (from, to) in &self.columns {
            let (from, to) = (key_field(own, from)?, key_field(&other.schema, to)?);
            if !from.ty().is_equivalent(&to.ty()) {
                return Err(Error::invalid(format!(
                    "Foreign key column {} has type {}, but the column {} that it refers to has \
                     type {}",
                    from.name,
                    from.ty(),
                    to.name,
                    to.ty()
                )));
            }
        }
        Ok(())
    }
}

impl TableProperties {
    /// A key with an empty name gets the first of `fk$1`, `fk$2`, ... that is free.
    pub fn add_foreign_key(&mut self, mut key: ForeignKey) -> Result<()> {
        if self.foreign_keys.len() == MAX_FOREIGN_KEYS {
            return Err(Error::invalid(format!(
                "A table can have at most {MAX_FOREIGN_KEYS} foreign keys"
            )));
        }
        if self.foreign_key(&key.name).is_some() {
            return Err(Error::invalid(format!("Duplicate constraint name {}", key.name)));
        }
        if key.name.is_empty() {
            let mut names = (1..).map(|number: usize| format!("{GENERATED_PREFIX}{number}"));
            key.name = names.find(|name| self.foreign_key(name).is_none()).unwrap_or_default();
        }
        self.foreign_keys.push(key);
        Ok(())
    }

    /// Where the key of this name is in `foreign_keys`.
    pub fn foreign_key(&self, name: &str) -> Option<usize> {
        self.foreign_keys.iter().position(|key| key.name.eq_ignore_ascii_case(name))
    }

    pub fn is_in_key(&self, column: &str) -> bool {
        let foreign = self.foreign_keys.iter().flat_map(|key| &key.columns).map(|(own, _)| own);
        self.primary_key.iter().chain(foreign).any(|name| is_same_column(name, column))
    }

    pub(crate) fn check_keys(&self, schema: &TableSchema) -> Result<()> {
        check_key_columns(self.primary_key.iter().collect(), schema)?;
        for key in &self.foreign_keys {
            check_key_columns(key.columns.iter().map(|(own, _)| own).collect(), schema)?;
        }
        Ok(())
    }
}

fn key_field<'a>(schema: &'a TableSchema, name: &str) -> Result<&'a Field> {
    let position = field_position(&schema.fields, name);
    position.map(|position| &schema.fields[position]).ok_or_else(|| {
        Error::invalid(format!("The key column {name} cannot be found in the schema"))
    })
}

fn check_key_columns(names: Vec<&String>, schema: &TableSchema) -> Result<()> {
    use Type::{BigNumeric, Bool, Bytes, Date, DateTime, Int64, Numeric, Timestamp};
    if names.len() > MAX_KEY_COLUMNS {
        return Err(Error::invalid(format!("A key can have at most {MAX_KEY_COLUMNS} columns")));
    }
    for (position, name) in names.iter().enumerate() {
        if names[..position].iter().any(|earlier| is_same_column(earlier, name)) {
            return Err(Error::invalid(format!("Duplicate column {name} specified in a key")));
        }
        match key_field(schema, name)?.ty() {
            BigNumeric | Bool | Bytes | Date | DateTime | Int64 | Numeric | Timestamp => {}
            Type::String(_) => {}
            ty => {
                return Err(Error::invalid(format!(
                    "Column {name} has type {ty}, which is not supported in a key"
                )));
            }
        }
    }
    Ok(())
}
