//! The changes that a transaction can make, and what each does to a draft of the next commit.
//!
//! A change is applied twice: to the transaction's snapshot, so that the transaction reads its own
//! writes, and to the newest state when it commits. So each check here is also a conflict check.

use std::sync::Arc;

use collet_definitions::{DatasetProperties, RoutineDefinition, TableDefinition};
use collet_types::{DatasetName, Error, Reason, Result, RoutineName, TableName};

use crate::draft::Draft;
use crate::edit::Edit;
use crate::errors::{already_exists, concurrent_update};
use crate::object::ObjectId;
use crate::rows::Write;
use crate::{CommitId, Contents, Dataset, IfExists, Routine, Table};

pub(crate) enum Change {
    CreateDataset(DatasetName, DatasetProperties),
    /// `seen` is the version that the transaction started from, unless it wrote that version.
    UpdateDataset {
        name: DatasetName,
        seen: Option<CommitId>,
        properties: DatasetProperties,
    },
    DropDataset {
        name: DatasetName,
        with_contents: bool,
    },
    CreateTable {
        name: TableName,
        definition: Definition,
        if_exists: IfExists,
    },
    /// `seen` is the table that the transaction started from, unless it made the table.
    EditTable {
        name: TableName,
        seen: Option<ObjectId>,
        edit: Edit,
    },
    DropExpiredTables,
    CreateRoutine {
        name: RoutineName,
        definition: Arc<RoutineDefinition>,
        if_exists: IfExists,
    },
    DropRoutine(RoutineName),
}

/// A definition whose fields have their ids.
pub(crate) struct Definition {
    pub definition: Arc<TableDefinition>,
    pub next_field_id: u32,
}

impl Draft {
    /// A change that fails leaves the draft as it was.
    pub(crate) fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::CreateDataset(name, properties) => {
                let is_namesake =
                    |other: &Arc<Dataset>| other.name.dataset.eq_ignore_ascii_case(&name.dataset);
                if self.find_dataset(name).is_some()
                    || properties.is_case_insensitive
                        && self.datasets_of(&name.project).iter().any(is_namesake)
                {
                    return Err(already_exists("Dataset", name));
                }
                let (id, name, properties) = (self.new_id(), name.clone(), properties.clone());
                let version = self.commit.id;
                self.put_dataset(Dataset {
                    id,
                    name,
                    properties,
                    created_ms: version.time_ms(),
                    version,
                });
            }
            Change::UpdateDataset { name, seen, properties } => {
                let old = Arc::unwrap_or_clone(self.dataset(name)?);
                if seen.is_some_and(|version| version != old.version) {
                    return Err(concurrent_update("dataset", name));
                }
                self.writes.push(Write::RemoveDataset(old.id));
                self.put_dataset(Dataset {
                    properties: properties.clone(),
                    version: self.commit.id,
                    ..old
                });
            }
            Change::DropDataset { name, with_contents } => {
                self.drop_dataset(name, *with_contents)?
            }
            Change::CreateTable { name, definition, if_exists } => {
                self.create_table(name, definition, *if_exists)?;
            }
            Change::EditTable { name, seen, edit } => {
                let table = self.table(name)?;
                if seen.is_some_and(|id| id != table.id) {
                    return Err(concurrent_update("table", name));
                }
                self.edit_table(Arc::unwrap_or_clone(table), edit)?;
            }
            Change::DropExpiredTables => {
                self.expired_tables().iter().for_each(|table| self.drop_table(table));
            }
            Change::CreateRoutine { name, definition, if_exists } => {
                self.create_routine(name, definition, *if_exists)?;
            }
            Change::DropRoutine(name) => self.drop_routine(&*self.routine(name)?),
        }
        Ok(())
    }

    fn new_id(&mut self) -> ObjectId {
        self.commit.next_object_id += 1;
        self.commit.next_object_id - 1
    }

    fn put_dataset(&mut self, dataset: Dataset) {
        let dataset = Arc::new(dataset);
        self.writes.push(Write::AddDataset(dataset.clone()));
        self.datasets.insert(dataset.name.clone(), Some(dataset));
    }

    fn drop_dataset(&mut self, name: &DatasetName, with_contents: bool) -> Result<()> {
        let dataset = self.dataset(name)?;
        let (tables, routines) = (self.kept_tables(&dataset.name), self.routines_of(&dataset.name));
        let is_empty = tables.iter().all(|table| self.is_expired(table)) && routines.is_empty();
        if !with_contents && !is_empty {
            let message = format!("Dataset {name} is still in use");
            return Err(Error::new(Reason::ResourceInUse, message));
        }
        tables.iter().for_each(|table| self.drop_table(table));
        routines.iter().for_each(|routine| self.drop_routine(routine));
        self.writes.push(Write::RemoveDataset(dataset.id));
        self.datasets.insert(dataset.name.clone(), None);
        Ok(())
    }

    /// Makes way for a table, and returns the name to give it, or `None` if one is to be shared.
    pub(crate) fn free_name(
        &mut self,
        name: &TableName,
        mode: IfExists,
    ) -> Result<Option<TableName>> {
        let dataset = self.dataset(&name.dataset_name())?;
        match (self.kept_table(name), mode) {
            (Some(old), _) if mode == IfExists::Replace || self.is_expired(&old) => {
                self.drop_table(&old)
            }
            (Some(_), IfExists::Share) => return Ok(None),
            (Some(_), _) => return Err(already_exists("Table", name)),
            (None, _) => {}
        }
        Ok(Some(dataset.name.table(&name.table)))
    }

    fn create_table(&mut self, name: &TableName, new: &Definition, mode: IfExists) -> Result<()> {
        let Some(name) = self.free_name(name, mode)? else { return Ok(()) };
        let mut table = Table {
            id: self.new_id(),
            name,
            definition: new.definition.clone(),
            created_ms: self.commit.id.time_ms(),
            version: self.commit.id,
            next_field_id: new.next_field_id,
            next_row_id: 0,
            last_mutation: CommitId::default(),
            contents: Arc::default(),
        };
        table.set_contents(Contents::default());
        self.writes.push(Write::AddTable(table.clone()));
        self.put_table(table);
        Ok(())
    }

    pub(crate) fn drop_table(&mut self, table: &Table) {
        self.writes.push(Write::RemoveSegments(table.id, 0..=i64::MAX as u64));
        self.writes.extend([Write::ClearSketches(table.id), Write::RemoveTable(table.id)]);
        self.tables.insert(table.name.clone(), None);
    }

    /// One that replaces another keeps its time of creation.
    fn create_routine(
        &mut self,
        name: &RoutineName,
        definition: &Arc<RoutineDefinition>,
        mode: IfExists,
    ) -> Result<()> {
        let dataset = self.dataset(&name.dataset_name())?;
        let old = self.find_routine(name);
        match (&old, mode) {
            (Some(_), IfExists::Fail) => return Err(already_exists("Routine", name)),
            (Some(_), IfExists::Share) => return Ok(()),
            (Some(old), IfExists::Replace) => self.drop_routine(old),
            (None, _) => {}
        }
        let routine = Arc::new(Routine {
            id: self.new_id(),
            name: dataset.name.table(&name.table),
            definition: definition.clone(),
            created_ms: old.map_or(self.commit.id.time_ms(), |old| old.created_ms),
            version: self.commit.id,
        });
        self.writes.push(Write::AddRoutine(routine.clone()));
        self.routines.insert(routine.name.clone(), Some(routine));
        Ok(())
    }

    fn drop_routine(&mut self, routine: &Routine) {
        self.writes.push(Write::RemoveRoutine(routine.id));
        self.routines.insert(routine.name.clone(), None);
    }
}
