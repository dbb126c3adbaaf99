//! The definitions of tables and views.

use std::sync::Arc;

use collet_catalog::{IfExists, TableKind, Transaction};
use collet_types::{DatasetName, Result, TableName, TableSchema};

use crate::access::{Action, Resource, authorize};
use crate::datasets::in_dataset;
use crate::lookup::{Found, Relations, column_list};
use crate::properties::{DEFAULT_LOCATION, Stored};
use crate::warehouse::Shared;
use crate::{Dataset, Principal, Properties, Warehouse};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableDefinition {
    /// A view takes the descriptions from here, and its fields from its query.
    pub schema: TableSchema,
    pub view: Option<View>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub sql: String,
    /// Whether the names in the schema replace those that `sql` gives.
    pub names_columns: bool,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    pub definition: TableDefinition,
    pub location: String,
    pub created_ms: i64,
    pub modified_ms: i64,
    pub expires_ms: Option<i64>,
    /// Differs between any two versions.
    pub etag: String,
    /// Rows and logical bytes. Lists leave them out, as finding them may read the disk.
    pub size: Option<(u64, u64)>,
}

impl TableDefinition {
    pub(crate) fn for_catalog(self) -> Result<collet_catalog::TableDefinition> {
        Ok(collet_catalog::TableDefinition {
            kind: match self.view {
                Some(View { sql, names_columns }) => TableKind::View { sql, names_columns },
                None => TableKind::Table,
            },
            properties: self.properties.for_table(&self.schema)?,
            schema: Arc::new(self.schema),
        })
    }

    /// Gives a view the fields of its query.
    fn resolve(
        mut self,
        view_schema: impl FnOnce(&str, &[String]) -> Result<TableSchema>,
    ) -> Result<Self> {
        if let Some(View { sql, names_columns }) = &self.view {
            let schema = view_schema(sql, &column_list(&self.schema, *names_columns))?;
            let described = std::mem::replace(&mut self.schema, schema);
            for (field, described) in self.schema.fields.iter_mut().zip(described.fields) {
                if field.name == described.name && field.ty() == described.ty() {
                    *field = described;
                }
            }
        }
        Ok(self)
    }
}

impl Table {
    fn of(table: &collet_catalog::Table, location: &str) -> Result<Self> {
        let Stored { properties, expires_ms, .. } = Stored::read(&table.definition.properties)?;
        let view = match &table.definition.kind {
            TableKind::Table => None,
            TableKind::View { sql, names_columns } => {
                Some(View { sql: sql.clone(), names_columns: *names_columns })
            }
        };
        Ok(Self {
            name: table.name.clone(),
            definition: TableDefinition { schema: (**table.schema()).clone(), view, properties },
            location: location.into(),
            created_ms: table.created_ms,
            modified_ms: table.modified_ms,
            expires_ms,
            etag: table.etag(),
            size: None,
        })
    }
}

impl Shared {
    fn describe(&self, transaction: &Transaction, name: &TableName) -> Result<Table> {
        let found = self.find(transaction, name)?;
        let size = Some(
            found.snapshot().map_or((0, 0), |rows| (rows.row_count(), rows.logical_bytes(&[]))),
        );
        let location = match transaction.find_dataset(&name.dataset_name()) {
            Some(dataset) => Dataset::of(&dataset)?.location,
            None => DEFAULT_LOCATION.into(),
        };
        match found {
            Found::Stored(table, _) => Ok(Table { size, ..Table::of(&table, &location)? }),
            Found::Held(result) => Ok(Table {
                name: name.clone(),
                definition: TableDefinition {
                    schema: (*result.schema).clone(),
                    ..Default::default()
                },
                location,
                created_ms: result.created_ms,
                modified_ms: result.created_ms,
                expires_ms: Some(result.expires_ms()),
                etag: name.table.clone(),
                size,
            }),
        }
    }
}

impl Warehouse {
    pub async fn create_table(
        &self,
        principal: &Principal,
        name: &TableName,
        definition: TableDefinition,
    ) -> Result<Table> {
        authorize(principal, Action::Write, Resource::Table(name))?;
        let (caller, target) = (principal.clone(), name.clone());
        let create = self.shared.redefine(move |shared, transaction| {
            let relations = Relations::new(shared, transaction, &caller);
            let mut definition =
                definition.resolve(|sql, columns| relations.view_schema(&target, sql, columns))?;
            if definition.view.is_none() {
                definition.schema = in_dataset(definition.schema, transaction, &target)?;
            }
            transaction.create_table(&target, definition.for_catalog()?, IfExists::Fail).map(drop)
        });
        create.await?;
        self.table(principal, name).await
    }

    pub async fn table(&self, principal: &Principal, name: &TableName) -> Result<Table> {
        authorize(principal, Action::Read, Resource::Table(name))?;
        self.shared.describe(&self.shared.storage.begin(), name)
    }

    /// Tables and views, in order of name.
    pub async fn list_tables(
        &self,
        principal: &Principal,
        name: &DatasetName,
    ) -> Result<Vec<Table>> {
        let location = self.dataset(principal, name).await?.location;
        let tables = self.shared.storage.begin().tables(name)?;
        tables.iter().map(|table| Table::of(table, &location)).collect()
    }

    /// Nothing else changes the definition between `edit` seeing it and the commit. A table keeps
    /// its rows, so its fields may only be added to, relaxed or described anew.
    pub async fn update_table(
        &self,
        principal: &Principal,
        name: &TableName,
        edit: impl FnOnce(&Table) -> Result<TableDefinition> + Send + 'static,
    ) -> Result<Table> {
        authorize(principal, Action::Write, Resource::Table(name))?;
        let (caller, target) = (principal.clone(), name.clone());
        let update = self.shared.redefine(move |shared, transaction| {
            let current = shared.describe(transaction, &target)?;
            let relations = Relations::new(shared, transaction, &caller);
            let definition = edit(&current)?.resolve(|sql, columns| {
                // A view whose tables are gone can still be described anew.
                let TableDefinition { schema, view, .. } = current.definition;
                let as_it_was = Some(schema).filter(|_| view.is_some_and(|view| view.sql == sql));
                relations.view_schema(&target, sql, columns).or_else(|error| as_it_was.ok_or(error))
            })?;
            transaction.update_table(&target, definition.for_catalog()?).map(drop)
        });
        update.await?;
        self.table(principal, name).await
    }

    pub async fn delete_table(&self, principal: &Principal, name: &TableName) -> Result<()> {
        authorize(principal, Action::Delete, Resource::Table(name))?;
        self.flush_results_in(&name.dataset_name()).await?;
        let name = name.clone();
        self.shared.redefine(move |_, transaction| transaction.drop_table(&name)).await
    }
}
