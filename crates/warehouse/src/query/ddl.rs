//! CREATE and DROP.

use std::sync::Arc;

use collet_analyzer::definition::{CreateMode, CreateSchema, CreateTable, CreateView};
use collet_catalog::{IfExists, Table};
use collet_definitions::{TableDefinition, TableKind, View};
use collet_syntax::ast::{self, ObjectKind};
use collet_types::{DatasetName, Error, Result, TableName};

use super::{Execution, options};
use crate::access::{Action, Resource, authorize};
use crate::destination::Appender;
use crate::lookup::in_location;
use crate::{DdlOperation, DdlTarget, StatementType};

impl Execution<'_> {
    pub(super) async fn create_table(&mut self, create: &ast::CreateTable) -> Result<()> {
        let CreateTable { name, mode, schema, options, query } =
            self.analyze(|environment| environment.create_table(create))?;
        let properties = options::of_table(options)?;
        let definition = TableDefinition { properties, ..TableDefinition::table(schema) };
        self.statistics.statement_type = Some(StatementType::CreateTableAsSelect);
        if query.is_none() {
            self.statistics.statement_type = Some(StatementType::CreateTable);
            self.run.take_turn_to_define().await;
        }
        if let (Some(table), Some(query)) = (self.create(name, mode, definition)?, query) {
            self.write(query, Appender::new(self.run, &table, table.schema())).await?;
        }
        Ok(())
    }

    pub(super) async fn create_view(&mut self, create: &ast::CreateView) -> Result<()> {
        let CreateView { name, mode, sql, schema, names_columns, options } =
            self.analyze(|environment| environment.create_view(create))?;
        self.statistics.statement_type = Some(StatementType::CreateView);
        let mut definition =
            TableDefinition::new(TableKind::View(View { sql, names_columns }), schema);
        definition.properties = options::of_table(options)?;
        self.run.take_turn_to_define().await;
        self.create(name, mode, definition).map(drop)
    }

    /// `None` if the name is taken and the statement allows that.
    pub(super) fn create(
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
                require_kind(&old, definition.kind.name())?;
                DdlOperation::Replace
            }
            _ => DdlOperation::Create,
        };
        definition.schema.validate()?;
        self.statistics.schema = Some((*definition.schema).clone());
        self.statistics.destination = Some(name.clone());
        self.report(operation, DdlTarget::Table(name.clone()));
        if operation == DdlOperation::Skip {
            return Ok(None);
        }
        let if_exists =
            if mode == CreateMode::OrReplace { IfExists::Replace } else { IfExists::Fail };
        self.run.transaction.create_table(&name, definition, if_exists).map(Some)
    }

    pub(super) async fn create_schema(&mut self, create: &ast::CreateSchema) -> Result<()> {
        let CreateSchema { name, mode, default_collation, options } =
            self.analyze(|environment| environment.create_schema(create))?;
        self.statistics.statement_type = Some(StatementType::CreateSchema);
        authorize(&self.run.principal, Action::Write, Resource::Dataset(&name))?;
        let mut properties = options::of_dataset(options)?;
        properties.default_collation = default_collation;
        properties.location.get_or_insert_with(|| self.run.job.location.clone());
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
            transaction.create_dataset(&name, properties)?;
        }
        self.report(operation, DdlTarget::Dataset(name));
        Ok(())
    }

    pub(super) async fn drop_object(&mut self, drop: &ast::DropObject) -> Result<()> {
        let (statement, kind) = match drop.kind {
            ObjectKind::Table => (StatementType::DropTable, "TABLE"),
            ObjectKind::Snapshot => (StatementType::DropSnapshotTable, "SNAPSHOT"),
            ObjectKind::View => (StatementType::DropView, "VIEW"),
            ObjectKind::MaterializedView => {
                (StatementType::DropMaterializedView, "MATERIALIZED_VIEW")
            }
            ObjectKind::Schema => {
                let name = self.analyze(|environment| environment.dataset_name(&drop.name))?;
                self.statistics.statement_type = Some(StatementType::DropSchema);
                return self.drop_schema(name, drop.if_exists, drop.cascade).await;
            }
            ObjectKind::Function | ObjectKind::TableFunction | ObjectKind::Procedure => {
                return Err(Error::not_implemented("routines"));
            }
        };
        let name = self.analyze(|environment| environment.table_name(&drop.name))?;
        self.statistics.statement_type = Some(statement);
        self.drop_table(name, drop.if_exists, kind).await
    }

    async fn drop_table(&mut self, name: TableName, if_exists: bool, kind: &str) -> Result<()> {
        authorize(&self.run.principal, Action::Write, Resource::Table(&name))?;
        self.run.take_turn_to_define().await;
        let operation = if if_exists && self.run.transaction.find_table(&name).is_none() {
            DdlOperation::Skip
        } else {
            self.require_dataset(&name.dataset_name())?;
            require_kind(&*self.run.transaction.table(&name)?, kind)?;
            self.run.transaction.drop_table(&name)?;
            DdlOperation::Drop
        };
        self.report(operation, DdlTarget::Table(name));
        Ok(())
    }

    async fn drop_schema(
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

    pub(super) fn require_dataset(&self, name: &DatasetName) -> Result<()> {
        let found = self.run.transaction.dataset(name);
        found.map(drop).map_err(|error| in_location(error, &self.run.job.location))
    }
}

fn require_kind(table: &Table, kind: &str) -> Result<()> {
    let actual = &table.definition.kind;
    if actual.name() == kind { Ok(()) } else { Err(actual.refusal(&table.name)) }
}
