//! Projects and datasets.

use collet_analyzer::with_default_collation;
use collet_catalog::Transaction;
use collet_types::{Collation, DatasetName, Result, TableName, TableSchema};

use crate::access::{Action, Resource, authorize};
use crate::properties::{DEFAULT_LOCATION, Stored};
use crate::results::is_results_dataset;
use crate::{Principal, Properties, Warehouse};

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: DatasetName,
    pub location: String,
    pub properties: Properties,
    pub created_ms: i64,
    pub modified_ms: i64,
    /// Differs between any two versions.
    pub etag: String,
}

impl Dataset {
    pub(crate) fn of(dataset: &collet_catalog::Dataset) -> Result<Self> {
        let stored = Stored::read(&dataset.properties)?;
        Ok(Self {
            name: dataset.name.clone(),
            location: stored.location.unwrap_or_else(|| DEFAULT_LOCATION.into()),
            properties: stored.properties,
            created_ms: dataset.created_ms,
            modified_ms: dataset.modified_ms,
            etag: dataset.etag(),
        })
    }
}

/// That of a dataset which is missing is binary.
pub(crate) fn default_collation(
    transaction: &Transaction,
    name: &DatasetName,
) -> Result<Collation> {
    let Some(dataset) = transaction.find_dataset(name) else { return Ok(Collation::Binary) };
    Ok(Stored::read(&dataset.properties)?.properties.default_collation)
}

/// `schema`, with what the new table `name` inherits from its dataset.
pub(crate) fn in_dataset(
    schema: TableSchema,
    transaction: &Transaction,
    name: &TableName,
) -> Result<TableSchema> {
    Ok(with_default_collation(schema, default_collation(transaction, &name.dataset_name())?))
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
        location: Option<String>,
        properties: Properties,
    ) -> Result<Dataset> {
        authorize(principal, Action::Write, Resource::Dataset(name))?;
        let (target, stored) = (name.clone(), properties.for_dataset(location)?);
        self.shared
            .redefine(move |_, transaction| transaction.create_dataset(&target, stored))
            .await?;
        self.dataset(principal, name).await
    }

    pub async fn dataset(&self, principal: &Principal, name: &DatasetName) -> Result<Dataset> {
        authorize(principal, Action::Read, Resource::Dataset(name))?;
        self.flush_results_in(name).await?;
        Dataset::of(&*self.shared.storage.begin().dataset(name)?)
    }

    /// In order of name. A dataset is hidden if its name starts with an underscore.
    pub async fn list_datasets(
        &self,
        principal: &Principal,
        project: &str,
        with_hidden: bool,
    ) -> Result<Vec<Dataset>> {
        authorize(principal, Action::Read, Resource::Project(project))?;
        if with_hidden {
            self.shared.flush().await?;
        }
        let is_listed = |name: &DatasetName| {
            (with_hidden || !name.dataset.starts_with('_'))
                && authorize(principal, Action::Read, Resource::Dataset(name)).is_ok()
        };
        let all = self.shared.storage.begin().datasets(project);
        all.iter().filter(|found| is_listed(&found.name)).map(|found| Dataset::of(found)).collect()
    }

    /// Nothing else changes the dataset between `edit` seeing it and the commit.
    pub async fn update_dataset(
        &self,
        principal: &Principal,
        name: &DatasetName,
        edit: impl FnOnce(&Dataset) -> Result<Properties> + Send + 'static,
    ) -> Result<Dataset> {
        authorize(principal, Action::Write, Resource::Dataset(name))?;
        let target = name.clone();
        let update = self.shared.redefine(move |_, transaction| {
            let current = Dataset::of(&*transaction.dataset(&target)?)?;
            transaction
                .update_dataset(&target, edit(&current)?.for_dataset(Some(current.location))?)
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
