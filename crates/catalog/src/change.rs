//! The changes that a transaction can make, and what each does to a draft of the next commit.
//!
//! A change is applied twice: to the transaction's snapshot, so that the transaction reads its own
//! writes, and to the newest state when it commits. So each check here is also a conflict check.

use std::sync::Arc;
use std::time::SystemTime;

use collet_types::{DatasetName, Error, Reason, Result, TableName};

use crate::errors::{already_exists, concurrent_update, not_found};
use crate::evolution::incompatibility;
use crate::history::Overlay;
use crate::object::ObjectId;
use crate::rows::{Commit, Write};
use crate::{
    Catalog, CommitId, Contents, Dataset, IfExists, NewSegments, Properties, Segment, SegmentId,
    Table, TableDefinition, TableKind, TableSegment,
};

pub(crate) enum Change {
    CreateDataset(DatasetName, Properties),
    /// `seen` is the version that the transaction started from, unless it wrote that version.
    UpdateDataset {
        name: DatasetName,
        seen: Option<CommitId>,
        properties: Properties,
    },
    DropDataset {
        name: DatasetName,
        with_tables: bool,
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
}

pub(crate) enum Edit {
    Drop,
    Update { from: Arc<TableDefinition>, to: Definition },
    Truncate(Option<Definition>),
    RequireEmpty,
    Append(NewSegments),
    Compact { old: Vec<SegmentId>, merged: Arc<Segment> },
}

/// A definition whose fields have their ids.
pub(crate) struct Definition {
    pub definition: Arc<TableDefinition>,
    pub next_field_id: u32,
}

pub(crate) struct Draft {
    pub catalog: Arc<Catalog>,
    base: CommitId,
    pub commit: Commit,
    pub datasets: Overlay<DatasetName, Dataset>,
    pub tables: Overlay<TableName, Table>,
    pub writes: Vec<Write>,
}

impl Draft {
    pub(crate) fn new(catalog: Arc<Catalog>, last: Commit) -> Self {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let commit =
            Commit { id: CommitId(last.id.0 + 1), time_ms: now_ms.max(last.time_ms), ..last };
        let (datasets, tables, writes) = Default::default();
        Self { catalog, base: last.id, commit, datasets, tables, writes }
    }

    pub(crate) fn find_dataset(&self, name: &DatasetName) -> Option<Arc<Dataset>> {
        self.catalog.state.read().datasets.get(name, self.base, &self.datasets)
    }

    pub(crate) fn dataset(&self, name: &DatasetName) -> Result<Arc<Dataset>> {
        self.find_dataset(name).ok_or_else(|| not_found("Dataset", name))
    }

    pub(crate) fn datasets_of(&self, project: &str) -> Vec<Arc<Dataset>> {
        let (first, state) = (DatasetName::new(project, ""), self.catalog.state.read());
        state.datasets.list(&first, |name| name.project == project, self.base, &self.datasets)
    }

    pub(crate) fn find_table(&self, name: &TableName) -> Option<Arc<Table>> {
        self.catalog.state.read().tables.get(name, self.base, &self.tables)
    }

    pub(crate) fn table(&self, name: &TableName) -> Result<Arc<Table>> {
        match self.find_table(name) {
            Some(table) => Ok(table),
            None => self.dataset(&name.dataset_name()).and(Err(not_found("Table", name))),
        }
    }

    pub(crate) fn tables_of(&self, dataset: &DatasetName) -> Vec<Arc<Table>> {
        let within =
            |name: &TableName| name.project == dataset.project && name.dataset == dataset.dataset;
        self.catalog.state.read().tables.list(&dataset.table(""), within, self.base, &self.tables)
    }

    /// A change that fails leaves the draft as it was.
    pub(crate) fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::CreateDataset(name, properties) => {
                if self.find_dataset(name).is_some() {
                    return Err(already_exists("Dataset", name));
                }
                let id = self.new_id();
                self.put_dataset(id, name, properties, self.commit.time_ms);
            }
            Change::UpdateDataset { name, seen, properties } => {
                let old = self.dataset(name)?;
                if seen.is_some_and(|version| version != old.version) {
                    return Err(concurrent_update("dataset", name));
                }
                self.writes.push(Write::RemoveDataset(old.id));
                self.put_dataset(old.id, name, properties, old.created_ms);
            }
            Change::DropDataset { name, with_tables } => {
                let (dataset, tables) = (self.dataset(name)?, self.tables_of(name));
                if !with_tables && !tables.is_empty() {
                    let message = format!("Dataset {name} is still in use");
                    return Err(Error::new(Reason::ResourceInUse, message));
                }
                tables.iter().for_each(|table| self.drop_table(table));
                self.writes.push(Write::RemoveDataset(dataset.id));
                self.datasets.insert(name.clone(), None);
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
        }
        Ok(())
    }

    fn new_id(&mut self) -> ObjectId {
        self.commit.next_object_id += 1;
        self.commit.next_object_id - 1
    }

    fn put_dataset(
        &mut self,
        id: ObjectId,
        name: &DatasetName,
        with: &Properties,
        created_ms: i64,
    ) {
        let dataset = Arc::new(Dataset {
            id,
            name: name.clone(),
            properties: with.clone(),
            created_ms,
            modified_ms: self.commit.time_ms,
            version: self.commit.id,
        });
        self.writes.push(Write::AddDataset(dataset.clone()));
        self.datasets.insert(name.clone(), Some(dataset));
    }

    fn create_table(&mut self, name: &TableName, new: &Definition, mode: IfExists) -> Result<()> {
        self.dataset(&name.dataset_name())?;
        match (self.find_table(name), mode) {
            (Some(_), IfExists::Fail) => return Err(already_exists("Table", name)),
            (Some(_), IfExists::Share) => return Ok(()),
            (Some(old), IfExists::Replace) => self.drop_table(&old),
            (None, _) => {}
        }
        let mut table = Table {
            id: self.new_id(),
            name: name.clone(),
            definition: new.definition.clone(),
            created_ms: self.commit.time_ms,
            modified_ms: self.commit.time_ms,
            version: self.commit.id,
            next_field_id: new.next_field_id,
            next_row_id: 0,
            contents: Arc::default(),
        };
        table.set_contents(Contents::default());
        self.writes.push(Write::AddTable(table.clone()));
        self.put_table(table);
        Ok(())
    }

    fn edit_table(&mut self, mut table: Table, edit: &Edit) -> Result<()> {
        match edit {
            Edit::Drop => self.drop_table(&table),
            Edit::Update { from, to } => {
                if *from != table.definition {
                    return Err(concurrent_update("table", &table.name));
                }
                self.redefine(&mut table, to);
                self.put_table(table);
            }
            Edit::Truncate(definition) => {
                self.stored_contents(&table)?;
                self.remove_rows(table.id);
                table.set_contents(Contents::default());
                if let Some(definition) = definition {
                    self.redefine(&mut table, definition);
                }
                self.put_table(table);
            }
            Edit::RequireEmpty => {
                if self.stored_contents(&table)?.row_count > 0 {
                    return Err(already_exists("Table", &table.name));
                }
            }
            Edit::Append(new) => self.append(table, new)?,
            Edit::Compact { old, merged } => self.compact(table, old, merged)?,
        }
        Ok(())
    }

    fn stored_contents(&self, table: &Table) -> Result<Arc<Contents>> {
        if table.definition.kind != TableKind::Table {
            return Err(Error::invalid(format!(
                "{} is not allowed for this operation because it currently has type VIEW.",
                table.name
            )));
        }
        self.catalog.contents(table)
    }

    fn append(&mut self, mut table: Table, new: &NewSegments) -> Result<()> {
        let mut contents = Arc::unwrap_or_clone(self.stored_contents(&table)?);
        for segment in new.segments.iter().filter(|segment| segment.schema != *table.schema()) {
            if incompatibility(&segment.schema.fields, &table.schema().fields, "").is_some() {
                return Err(concurrent_update("table", &table.name));
            }
        }
        let before = contents.segments.len();
        for field in contents.append(new, table.next_row_id, self.commit.id) {
            self.writes.push(Write::SetSketch(table.id, field, contents.sketches[&field].clone()));
        }
        let added = contents.segments[before..].iter().cloned();
        self.writes.extend(added.map(|placed| Write::AddSegment(table.id, placed)));
        table.next_row_id += new.row_count() as i64;
        table.set_contents(contents);
        self.put_table(table);
        Ok(())
    }

    /// No row changes, so the table keeps its version and its statistics.
    fn compact(&mut self, mut table: Table, old: &[SegmentId], new: &Arc<Segment>) -> Result<()> {
        let mut contents = Arc::unwrap_or_clone(self.stored_contents(&table)?);
        let is_run = |run: &[Arc<TableSegment>]| run.iter().map(|at| &at.segment.id).eq(old);
        let start = contents.segments.windows(old.len().max(1)).rposition(is_run);
        let start = start.ok_or_else(|| concurrent_update("table", &table.name))?;
        let run = &contents.segments[start..start + old.len()];
        let (first, last) = (run[0].first_row_id, &run[run.len() - 1]);
        if first + new.row_count as i64 != last.first_row_id + last.segment.row_count as i64 {
            return Err(Error::internal("a compaction would change row ids"));
        }
        let placed = Arc::new(TableSegment {
            segment: new.clone(),
            first_row_id: first,
            insertions: run.iter().flat_map(|placed| placed.insertions.clone()).collect(),
        });
        self.writes.push(Write::RemoveSegments(table.id, first, last.first_row_id));
        self.writes.push(Write::AddSegment(table.id, placed.clone()));
        contents.segments.splice(start..start + old.len(), [placed]);
        table.set_contents(contents);
        self.tables.insert(table.name.clone(), Some(Arc::new(table)));
        Ok(())
    }

    fn redefine(&mut self, table: &mut Table, new: &Definition) {
        table.definition = new.definition.clone();
        table.next_field_id = table.next_field_id.max(new.next_field_id);
        self.writes.extend([Write::RemoveTable(table.id), Write::AddTable(table.clone())]);
    }

    fn put_table(&mut self, mut table: Table) {
        (table.version, table.modified_ms) = (self.commit.id, self.commit.time_ms);
        self.writes.push(Write::SetHead(table.clone()));
        self.tables.insert(table.name.clone(), Some(Arc::new(table)));
    }

    fn remove_rows(&mut self, table: ObjectId) {
        self.writes.push(Write::RemoveSegments(table, 0, i64::MAX));
        self.writes.push(Write::ClearSketches(table));
    }

    fn drop_table(&mut self, table: &Table) {
        self.remove_rows(table.id);
        self.writes.push(Write::RemoveTable(table.id));
        self.tables.insert(table.name.clone(), None);
    }
}
