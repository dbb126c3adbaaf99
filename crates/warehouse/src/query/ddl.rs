//! CREATE and DROP.

use std::sync::Arc;

use collet_analyzer::{CreateMode, CreateSchema, CreateTable, CreateView};
use collet_catalog::{IfExists, Table, TableKind};
use collet_types::{DatasetName, Error, Result, TableName};

use super::{Execution, options};
use crate::access::{Action, Resource, authorize};
use crate::destination::TableWriter;
use crate::lookup::in_location;
use crate::{Ddl, DdlOperation, DdlTarget, TableDefinition, View};

impl Execution<'_> {
    pub(super) async fn create_table(&mut self, create: CreateTable) -> Result<()> {
        let CreateTable { name, mode, schema, options, query } = create;
        let definition =
            TableDefinition { schema, view: None, properties: options::of_table(options)? };
        if query.is_none() {
            self.run.take_turn_to_define().await;
        }
        if let (Some(table), Some(query)) = (self.create(name, mode, definition)?, query) {
            self.write(query, TableWriter::new(self.run, &table, table.schema())).await?;
        }
        Ok(())
    }

    pub(super) async fn create_view(&mut self, create: CreateView) -> Result<()> {
        let CreateView { name, mode, sql, schema, names_columns, options } = create;
        let properties = options::of_table(options)?;
        self.run.take_turn_to_define().await;
        let view = Some(View { sql, names_columns });
        self.create(name, mode, TableDefinition { schema, view, properties }).map(drop)
    }

    /// `None` if the name is taken and the statement allows that.
    fn create(
        &mut self,
        name: TableName,
        mode: CreateMode,
        definition: TableDefinition,
    ) -> Result<Option<Arc<Table>>> {
        authorize(&self.run.principal, Action::Write, Resource::Table(&name))?;
        self.require_dataset(&name.dataset_name())?;
        let operation = match (self.run.transaction.find_table(&name), mode) {
            (Some(_), CreateMode::IfNotExists) => DdlOperation::Skip,
            (Some(old), CreateMode::OrReplace) => {
                require_kind(&old, definition.view.is_some())?;
                DdlOperation::Replace
            }
            _ => DdlOperation::Create,
        };
        definition.schema.validate()?;
        self.statistics.schema = Some(definition.schema.clone());
        self.statistics.destination = Some(name.clone());
        self.report(operation, DdlTarget::Table(name.clone()));
        if operation == DdlOperation::Skip {
            return Ok(None);
        }
        let if_exists =
            if mode == CreateMode::OrReplace { IfExists::Replace } else { IfExists::Fail };
        self.run.transaction.create_table(&name, definition.for_catalog()?, if_exists).map(Some)
    }

    pub(super) async fn create_schema(&mut self, create: CreateSchema) -> Result<()> {
        let CreateSchema { name, mode, default_collation, options } = create;
        authorize(&self.run.principal, Action::Write, Resource::Dataset(&name))?;
        let (location, mut properties) = options::of_dataset(options)?;
        properties.default_collation = default_collation;
        let stored =
            properties.for_dataset(location.or_else(|| Some(self.run.job.location.clone())))?;
        self.run.take_turn_to_define().await;
        let transaction = &mut self.run.transaction;
        let operation = match (transaction.find_dataset(&name), mode) {
            (Some(_), CreateMode::IfNotExists) => DdlOperation::Skip,
            (Some(_), CreateMode::OrReplace) => {
                transaction.drop_dataset(&name, false)?;
                DdlOperation::Replace
            }
            _ => DdlOperation::Create,
        };
        if operation != DdlOperation::Skip {
            transaction.create_dataset(&name, stored)?;
        }
        self.report(operation, DdlTarget::Dataset(name));
        Ok(())
    }

    pub(super) async fn drop_table(
        &mut self,
        name: TableName,
        if_exists: bool,
        is_view: bool,
    ) -> Result<()> {
        authorize(&self.run.principal, Action::Write, Resource::Table(&name))?;
        self.run.take_turn_to_define().await;
        let operation = if if_exists && self.run.transaction.find_table(&name).is_none() {
            DdlOperation::Skip
        } else {
            self.require_dataset(&name.dataset_name())?;
            require_kind(&*self.run.transaction.table(&name)?, is_view)?;
            self.run.transaction.drop_table(&name)?;
            DdlOperation::Drop
        };
        self.report(operation, DdlTarget::Table(name));
        Ok(())
    }

    pub(super) async fn drop_schema(
        &mut self,
        name: DatasetName,
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        authorize(&self.run.principal, Action::Write, Resource::Dataset(&name))?;
        self.run.take_turn_to_define().await;
        let operation = if if_exists && self.run.transaction.find_dataset(&name).is_none() {
            DdlOperation::Skip
        } else {
            self.require_dataset(&name)?;
            self.run.transaction.drop_dataset(&name, cascade)?;
            DdlOperation::Drop
        };
        self.report(operation, DdlTarget::Dataset(name));
        Ok(())
    }

    fn require_dataset(&self, name: &DatasetName) -> Result<()> {
        let found = self.run.transaction.dataset(name);
        found.map(drop).map_err(|error| in_location(error, &self.run.job.location))
    }

    fn report(&mut self, operation: DdlOperation, target: DdlTarget) {
        self.statistics.ddl = Some(Ddl { operation, target });
    }
}

fn require_kind(table: &Table, is_view: bool) -> Result<()> {
    let actual = match table.definition.kind {
        TableKind::Table if is_view => "TABLE",
        TableKind::View { .. } if !is_view => "VIEW",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!(
        "{} is not allowed for this operation because it currently has type {actual}.",
        table.name
    )))
}
