//! Projects and datasets.

use std::sync::Arc;

use collet_analyzer::definition::with_default_collation;
use collet_catalog::Transaction;
use collet_definitions::{DatasetProperties, TableDefinition, TableKind};
use collet_types::{DatasetName, Result, TableName};

use crate::access::{Action, Resource, authorize};
use crate::results::is_results_dataset;
use crate::{Dataset, Principal, Warehouse};

/// `definition`, with what the new table `name` inherits from its dataset.
pub(crate) fn in_dataset(
    mut definition: TableDefinition,
    transaction: &Transaction,
    name: &TableName,
) -> Result<TableDefinition> {
    let dataset = transaction.dataset(&name.dataset_name())?;
    if definition.kind == TableKind::Table {
        let schema = Arc::unwrap_or_clone(definition.schema);
        definition.schema =
            with_default_collation(schema, dataset.properties.default_collation).into();
    }
    Ok(definition)
}

impl Warehouse {
    /// Any project can be used without being created. These are the ones that hold something.
    pub async fn list_projects(&self, principal: &Principal) -> Result<Vec<String>> {
        self.shared.flush().await?;
        let mut projects = self.shared.storage.catalog().projects();
        projects.retain(|id| authorize(principal, Action::Read, Resource::Project(id)).is_ok());
        Ok(projects)
    }

    pub async fn create_dataset(
        &self,
        principal: &Principal,
        name: &DatasetName,
        properties: DatasetProperties,
    ) -> Result<Arc<Dataset>> {
        authorize(principal, Action::Write, Resource::Dataset(name))?;
        let target = name.clone();
        self.shared
            .redefine(move |_, transaction| transaction.create_dataset(&target, properties))
            .await?;
        self.dataset(principal, name).await
    }

    pub async fn dataset(&self, principal: &Principal, name: &DatasetName) -> Result<Arc<Dataset>> {
        authorize(principal, Action::Read, Resource::Dataset(name))?;
        self.flush_results_in(name).await?;
        self.shared.storage.begin().dataset(name)
    }

    /// In order of name. A dataset is hidden if its name starts with an underscore.
    pub async fn list_datasets(
        &self,
        principal: &Principal,
        project: &str,
        with_hidden: bool,
    ) -> Result<Vec<Arc<Dataset>>> {
        authorize(principal, Action::Read, Resource::Project(project))?;
        if with_hidden {
            self.shared.flush().await?;
        }
        let is_listed = |name: &DatasetName| {
            (with_hidden || !name.dataset.starts_with('_'))
                && authorize(principal, Action::Read, Resource::Dataset(name)).is_ok()
        };
        let all = self.shared.storage.begin().datasets(project);
        Ok(all.into_iter().filter(|found| is_listed(&found.name)).collect())
    }

    /// Nothing else changes the dataset between `edit` seeing it and the commit.
    pub async fn update_dataset(
        &self,
        principal: &Principal,
        name: &DatasetName,
        edit: impl FnOnce(&Dataset) -> Result<DatasetProperties> + Send + 'static,
    ) -> Result<Arc<Dataset>> {
        authorize(principal, Action::Write, Resource::Dataset(name))?;
        let target = name.clone();
        let update = self.shared.redefine(move |_, transaction| {
            let current = transaction.dataset(&target)?;
            let location = current.properties.location.clone();
            transaction.update_dataset(&target, DatasetProperties { location, ..edit(&current)? })
        });
        update.await?;
        self.dataset(principal, name).await
    }

    pub async fn delete_dataset(
        &self,
        principal: &Principal,
        name: &DatasetName,
        with_tables: bool,
    ) -> Result<()> {
        authorize(principal, Action::Delete, Resource::Dataset(name))?;
        self.flush_results_in(name).await?;
        let name = name.clone();
        self.shared
            .redefine(move |_, transaction| transaction.drop_dataset(&name, with_tables))
            .await
    }

    /// Makes the catalog complete for `dataset`, which matters only if it holds query results.
    pub(crate) async fn flush_results_in(&self, dataset: &DatasetName) -> Result<()> {
        if is_results_dataset(&dataset.dataset) { self.shared.flush().await } else { Ok(()) }
    }
}
