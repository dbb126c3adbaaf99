//! Transactions: a pinned snapshot, plus private changes that can be read back.
//!
//! Appends never conflict with each other. A commit fails if a table that it writes to has been
//! dropped, replaced or given a schema that its rows do not fit, or if a definition that it
//! updates has been updated by another. Dropping a transaction rolls it back.

use std::sync::Arc;

use collet_types::{DatasetName, Error, Result, TableName, TableSchema};

use crate::change::{Change, Definition, Draft, Edit};
use crate::errors::{check_dataset_name, check_table_name};
use crate::evolution::{assign_ids, incompatibility};
use crate::object::ObjectId;
use crate::{
    Contents, Dataset, IfExists, JobRecord, NewSegments, Pin, Properties, Segment, SegmentId,
    Table, TableDefinition, TableKind,
};

pub struct Transaction {
    draft: Draft,
    pin: Arc<Pin>,
    /// Objects from this id on were made by this transaction, and get other ids at its commit.
    first_own_id: ObjectId,
    changes: Vec<Change>,
    jobs: Vec<JobRecord>,
}

impl Transaction {
    pub(crate) fn new(draft: Draft, pin: Pin) -> Self {
        let first_own_id = draft.commit.next_object_id;
        Self { draft, pin: Arc::new(pin), first_own_id, changes: Vec::new(), jobs: Vec::new() }
    }

    /// For readers that outlive the transaction.
    pub fn pin(&self) -> Arc<Pin> {
        self.pin.clone()
    }

    pub fn find_dataset(&self, name: &DatasetName) -> Option<Arc<Dataset>> {
        self.draft.find_dataset(name)
    }

    pub fn dataset(&self, name: &DatasetName) -> Result<Arc<Dataset>> {
        self.draft.dataset(name)
    }

    /// In order of name.
    pub fn datasets(&self, project: &str) -> Vec<Arc<Dataset>> {
        self.draft.datasets_of(project)
    }

    pub fn find_table(&self, name: &TableName) -> Option<Arc<Table>> {
        self.draft.find_table(name)
    }

    /// Fails as the REST API does, naming the dataset if that is what is missing.
    pub fn table(&self, name: &TableName) -> Result<Arc<Table>> {
        self.draft.table(name)
    }

    /// Fails as a query that runs in `location` does.
    pub fn table_in(&self, name: &TableName, location: &str) -> Result<Arc<Table>> {
        self.table(name).map_err(|error| {
            Error::new(error.reason, format!("{error} was not found in location {location}"))
        })
    }

    /// Tables and views, in order of name.
    pub fn tables(&self, dataset: &DatasetName) -> Result<Vec<Arc<Table>>> {
        self.dataset(dataset)?;
        Ok(self.draft.tables_of(dataset))
    }

    /// Reads the database the first time that anyone asks about this table.
    pub fn contents(&self, table: &Table) -> Result<Arc<Contents>> {
        self.draft.catalog.contents(table)
    }

    pub fn create_dataset(&mut self, name: &DatasetName, properties: Properties) -> Result<()> {
        check_dataset_name(name)?;
        self.change(Change::CreateDataset(name.clone(), properties))
    }

    /// Replaces all of the properties.
    pub fn update_dataset(&mut self, name: &DatasetName, properties: Properties) -> Result<()> {
        let seen = Some(self.dataset(name)?.version).filter(|seen| *seen != self.draft.commit.id);
        self.change(Change::UpdateDataset { name: name.clone(), seen, properties })
    }

    pub fn drop_dataset(&mut self, name: &DatasetName, with_tables: bool) -> Result<()> {
        self.change(Change::DropDataset { name: name.clone(), with_tables })
    }

    /// Creates a table or a view, and returns it with its field ids.
    pub fn create_table(
        &mut self,
        name: &TableName,
        definition: TableDefinition,
        if_exists: IfExists,
    ) -> Result<Arc<Table>> {
        check_table_name(name)?;
        let definition = number_fields(definition, None)?;
        self.change(Change::CreateTable { name: name.clone(), definition, if_exists })?;
        self.table(name)
    }

    /// Replaces the definition and keeps the rows. Fields are matched by name; a table's may only
    /// be added, relaxed or described anew.
    pub fn update_table(&mut self, name: &TableName, new: TableDefinition) -> Result<Arc<Table>> {
        let table = self.table(name)?;
        let is_table = table.definition.kind == TableKind::Table;
        if is_table != (new.kind == TableKind::Table) {
            return Err(Error::invalid(format!("Cannot change the type of table {name}")));
        }
        let to = number_fields(new, Some(&table))?;
        let (old, new) = (&table.schema().fields, &to.definition.schema.fields);
        if is_table
            && !old.is_empty()
            && let Some(cause) = incompatibility(old, new, "")
        {
            let message = format!("Provided Schema does not match Table {name}. {cause}");
            return Err(Error::invalid(message));
        }
        self.edit(name, Edit::Update { from: table.definition.clone(), to })?;
        self.table(name)
    }

    pub fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.edit(name, Edit::Drop)
    }

    /// Removes every row that the table has at the commit, and may give it any new schema.
    pub fn truncate(&mut self, name: &TableName, new: Option<TableSchema>) -> Result<Arc<Table>> {
        let table = self.table(name)?;
        let redefine = |schema| {
            let kept = TableDefinition::clone(&table.definition);
            number_fields(TableDefinition { schema: Arc::new(schema), ..kept }, Some(&table))
        };
        self.edit(name, Edit::Truncate(new.map(redefine).transpose()?))?;
        self.table(name)
    }

    /// Fails, now or at the commit, if the table has rows: `WRITE_EMPTY`.
    pub fn require_empty(&mut self, name: &TableName) -> Result<()> {
        self.edit(name, Edit::RequireEmpty)
    }

    /// Adds segments that were written with this table's schema.
    pub fn append(&mut self, name: &TableName, segments: NewSegments) -> Result<()> {
        self.edit(name, Edit::Append(segments))
    }

    /// Swaps neighbouring segments for one that holds the same rows in the same order.
    pub fn compact(&mut self, name: &TableName, old: Vec<SegmentId>, new: Segment) -> Result<()> {
        self.edit(name, Edit::Compact { old, merged: Arc::new(new) })
    }

    /// Records the job with the changes. The commit fails if a job of this id is already done.
    pub fn record_job(&mut self, job: JobRecord) {
        self.jobs.push(job);
    }

    pub fn is_read_only(&self) -> bool {
        self.changes.is_empty() && self.jobs.is_empty()
    }

    pub fn changed_tables(&self) -> Vec<TableName> {
        self.draft.tables.keys().cloned().collect()
    }

    /// Makes every change durable and visible, or none. Waits for the disk.
    pub fn commit(self) -> Result<()> {
        if self.is_read_only() {
            return Ok(());
        }
        self.draft.catalog.commit(&self.changes, &self.jobs)
    }

    fn edit(&mut self, name: &TableName, edit: Edit) -> Result<()> {
        let seen = Some(self.table(name)?.id).filter(|id| *id < self.first_own_id);
        self.change(Change::EditTable { name: name.clone(), seen, edit })
    }

    fn change(&mut self, change: Change) -> Result<()> {
        self.draft.apply(&change)?;
        self.changes.push(change);
        Ok(())
    }
}

fn number_fields(mut definition: TableDefinition, old: Option<&Table>) -> Result<Definition> {
    definition.schema.validate()?;
    let mut next_field_id = old.map_or(1, |table| table.next_field_id);
    let old_fields = old.map_or(&[][..], |table| &table.schema().fields);
    assign_ids(&mut Arc::make_mut(&mut definition.schema).fields, old_fields, &mut next_field_id);
    Ok(Definition { definition: Arc::new(definition), next_field_id })
}
