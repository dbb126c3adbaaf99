//! The hidden datasets that hold the temporary tables of a script or a session.
//!
//! One is created with its first table. It is dropped when its owner ends, or at the next start.

use std::sync::Arc;

use collet_catalog::Transaction;
use collet_definitions::DatasetProperties;
use collet_syntax::ast::{self, StatementKind};
use collet_types::{DatasetName, Result};
use uuid::Uuid;

use super::Execution;
use crate::Principal;
use crate::results::digest;
use crate::warehouse::Shared;

const PREFIX: &str = "_script";
/// The name has these of its user's hash, and then a UUID's.
const USER_DIGITS: usize = 16;
const DIGITS: usize = USER_DIGITS + 32;

fn prefix_of(principal: &Principal) -> String {
    format!("{PREFIX}{}", digest(&principal.user, USER_DIGITS))
}

pub(crate) fn new_temporary_dataset(principal: &Principal, project: &str) -> DatasetName {
    DatasetName::new(project, format!("{}{}", prefix_of(principal), Uuid::new_v4().simple()))
}

pub(crate) fn is_temporary_dataset(dataset: &str) -> bool {
    let is_id = |rest: &str| rest.len() == DIGITS && rest.bytes().all(|b| b.is_ascii_hexdigit());
    dataset.strip_prefix(PREFIX).is_some_and(is_id)
}

pub(crate) fn owns_temporary_dataset(principal: &Principal, dataset: &str) -> bool {
    dataset.starts_with(&prefix_of(principal))
}

pub(super) fn creates_temporary_table(statement: &ast::Statement) -> bool {
    match &statement.kind {
        StatementKind::CreateTable(create) => create.head.temporary,
        StatementKind::CloneTable(create) => create.head.temporary,
        _ => false,
    }
}

impl Execution<'_> {
    pub(super) fn note_temporary_tables(&mut self) {
        let transaction = &self.run.transaction;
        let dataset = self.options.temporary_dataset.as_ref();
        let dataset = dataset.filter(|name| transaction.find_dataset(name).is_some());
        let tables = dataset.and_then(|name| transaction.tables(name).ok()).unwrap_or_default();
        self.options.temporary_tables = tables.iter().map(|it| it.name.table.clone()).collect();
    }

    pub(super) async fn ready_temporary_dataset(
        &mut self,
        statement: &ast::Statement,
    ) -> Result<()> {
        let run = &mut *self.run;
        let wanted = self.options.temporary_dataset.as_ref();
        let wanted = wanted.filter(|_| creates_temporary_table(statement));
        let Some(name) = wanted.filter(|name| run.transaction.find_dataset(name).is_none()) else {
            return Ok(());
        };
        let (name, location) = (name.clone(), Some(run.job.location.clone()));
        let properties =
            DatasetProperties { location, max_time_travel_hours: Some(0), ..Default::default() };
        let create =
            move |transaction: &mut Transaction| transaction.create_dataset(&name, properties);
        // A dry run commits nothing, so it too must keep its transaction.
        run.in_transaction |= run.job.dry_run;
        if run.in_transaction {
            return create(&mut run.transaction);
        }
        run.shared.redefine(|_, transaction| create(transaction)).await?;
        run.transaction = run.shared.storage.begin();
        Ok(())
    }
}

impl Shared {
    pub(crate) fn temporary_datasets(&self) -> Vec<DatasetName> {
        let (transaction, projects) = (self.storage.begin(), self.storage.catalog().projects());
        let datasets = projects.iter().flat_map(|project| transaction.datasets(project));
        let names = datasets.map(|dataset| dataset.name.clone());
        names.filter(|name| is_temporary_dataset(&name.dataset)).collect()
    }

    pub(crate) async fn drop_temporary_dataset(self: &Arc<Self>, name: DatasetName) {
        if self.storage.begin().find_dataset(&name).is_none() {
            return;
        }
        let dropped = self.redefine(move |_, transaction| transaction.drop_dataset(&name, true));
        if let Err(error) = dropped.await {
            tracing::warn!("Temporary tables will stay until the next start: {error}");
        }
    }
}
