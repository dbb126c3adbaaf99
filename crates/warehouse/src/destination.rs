//! Writing a job's rows to a table, under its create and write dispositions.
//!
//! Everything happens in the job's transaction, so creating, truncating and appending take effect
//! together or not at all.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray};
use collet_catalog::{IfExists, Table};
use collet_definitions::{About, Partition, TableDefinition, TableProperties, is_same_column};
use collet_storage::TableWriter;
use collet_types::{Error, Field, FieldKind, Mode, Result, TableName, TableSchema, UTC};

use crate::Statistics;
use crate::access::{Action, Resource, authorize};
use crate::datasets::in_dataset;
use crate::decorator;
use crate::defaults::Defaults;
use crate::jobs::Run;
use crate::lookup::Relations;
use crate::reshape::{Reshape, positions};
use crate::table_checks::check_definition;

#[derive(Clone, Debug)]
pub struct Destination {
    /// It may name one partition, to which `write` then applies.
    pub table: TableName,
    pub create: CreateDisposition,
    pub write: WriteDisposition,
    pub updates: SchemaUpdates,
    /// For a table that the job creates.
    pub properties: TableProperties,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateDisposition {
    IfNeeded,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteDisposition {
    Append,
    /// Fails if the table has rows.
    Empty,
    /// Replaces the rows. Of a whole table, it also replaces the schema and drops keys and policies.
    Truncate,
    /// Replaces the rows alone.
    TruncateData,
}

/// How a job may change the schema of a table whose schema it does not replace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SchemaUpdates {
    pub addition: bool,
    pub relaxation: bool,
}

impl Destination {
    pub fn new(table: TableName, write: WriteDisposition) -> Self {
        let (updates, properties) = Default::default();
        Self { table, create: CreateDisposition::IfNeeded, write, updates, properties }
    }
}

pub(crate) struct Appender {
    plan: Arc<AppendPlan>,
    segments: TableWriter,
}

struct AppendPlan {
    table: TableName,
    definition: Arc<TableDefinition>,
    reshape: Reshape,
    defaults: Option<Defaults>,
    /// The one that all rows go to.
    partition: Option<Partition>,
}

pub(crate) struct Written {
    pub rows: u64,
    pub logical_bytes: u64,
}

impl AppendPlan {
    fn new(table: &Table, schema: &TableSchema) -> Self {
        Self {
            table: table.name.clone(),
            definition: table.definition.clone(),
            reshape: Reshape::new(schema, table.schema()),
            defaults: None,
            partition: None,
        }
    }

    fn start(self: Arc<Self>, run: &Run) -> Appender {
        let store = run.shared.storage.segments().clone();
        Appender { segments: TableWriter::new(store, self.definition.clone()), plan: self }
    }
}

impl Appender {
    /// Appends batches of `schema` to `table`, which has a place for each of their fields.
    pub fn new(run: &Run, table: &Table, schema: &TableSchema) -> Self {
        Arc::new(AppendPlan::new(table, schema)).start(run)
    }

    /// For more such batches, which may be written at the same time.
    pub fn another(&self, run: &Run) -> Self {
        self.plan.clone().start(run)
    }

    pub fn table_schema(&self) -> &TableSchema {
        &self.plan.definition.schema
    }

    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let mut batch = self.plan.reshape.apply(batch)?;
        if let Some(defaults) = &self.plan.defaults {
            batch = defaults.fill(batch)?;
        }
        let ingested: Option<ArrayRef> = match self.plan.partition {
            Some(Partition::From(start)) => {
                let times = TimestampMicrosecondArray::from_value(start, batch.num_rows());
                Some(Arc::new(times.with_timezone(UTC)))
            }
            _ => None,
        };
        self.segments.write(batch, ingested.as_ref()).await
    }

    pub async fn finish(self, run: &mut Run) -> Result<Written> {
        let segments = self.segments.finish().await?;
        if let (Some(only), Some(by)) = (self.plan.partition, &segments.partitioning)
            && segments.segments.iter().any(|new| new.partition != only)
        {
            return Err(Error::invalid(format!(
                "Some rows belong to different partitions rather than destination partition {}",
                by.id(only)
            )));
        }
        let written =
            Written { rows: segments.row_count(), logical_bytes: segments.logical_bytes() };
        run.transaction.append(&self.plan.table, segments)?;
        Ok(written)
    }
}

impl Destination {
    /// Without a partition's decorator.
    pub(crate) fn whole_table(&self) -> TableName {
        decorator::split(&self.table).0
    }

    pub(crate) fn replaces_schema(&self) -> bool {
        self.write == WriteDisposition::Truncate && decorator::split(&self.table).1.is_none()
    }

    /// A job may leave partitioning and clustering unsaid, but cannot change them.
    fn check_layout(&self, existing: &TableProperties) -> Result<()> {
        let given = &self.properties;
        let (expected, input) = (existing.layout_spec(), given.layout_spec());
        if given.partitioning.is_none() && given.clustering.is_empty()
            || is_same_column(&expected, &input)
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "Incompatible table partitioning specification. Expects partitioning specification \
             {expected}, but input partitioning specification is {input}"
        )))
    }

    /// As [`Self::check_layout`], for what describes the table.
    fn check_about(&self, existing: &About) -> Result<()> {
        let About { description, friendly_name, labels, .. } = &self.properties.about;
        let differing = [
            ("description", description.is_some() && *description != existing.description),
            ("friendlyName", friendly_name.is_some() && *friendly_name != existing.friendly_name),
            ("labels", !labels.is_empty() && *labels != existing.labels),
        ];
        let Some((name, _)) = differing.iter().find(|(_, differs)| *differs) else { return Ok(()) };
        Err(Error::invalid(format!(
            "destinationTableProperties.{name} differs from that of the existing table {}",
            self.table
        )))
    }

    fn partition(&self, of: &TableProperties) -> Result<Option<Partition>> {
        let Some(id) = decorator::split(&self.table).1 else { return Ok(None) };
        let Some(by) = &of.partitioning else {
            return Err(Error::invalid(format!(
                "Cannot add storage to a non-partitioned table with a partition reference: {}",
                self.table
            )));
        };
        decorator::partition(by, id).map(Some)
    }
}

impl Run {
    /// Readies the table for batches of `schema`, whose fields are matched to its own by name.
    pub fn open_destination(&mut self, to: &Destination, schema: &TableSchema) -> Result<Appender> {
        let name = &to.whole_table();
        authorize(&self.principal, Action::Write, Resource::Table(name))?;
        self.require_location(&name.dataset_name())?;
        schema.validate()?;
        let relations = Relations::new(&self.shared, &self.transaction, &self.principal);
        check_definition(&relations, name, &TableDefinition::table(schema.clone()), None)?;
        if to.create == CreateDisposition::IfNeeded && self.transaction.find_table(name).is_none() {
            self.create_destination(to, schema)?;
        }
        let table = self.transaction.table(name)?;
        table.definition.require_table(name)?;
        to.check_layout(&table.definition.properties)?;
        to.check_about(&table.definition.properties.about)?;
        let partition = to.partition(&table.definition.properties)?;
        let table = if to.replaces_schema() {
            let emptied = TableDefinition { schema: Arc::default(), ..(*table.definition).clone() };
            let mut replaced = emptied.with_schema(schema.clone());
            let TableProperties { primary_key, foreign_keys, row_policies, .. } =
                &mut replaced.properties;
            (*primary_key, *foreign_keys, *row_policies) = Default::default();
            self.transaction.truncate(name, Some(replaced))?
        } else {
            self.dispose_of_rows(&table, partition, to.write)?;
            self.make_room(self.transaction.table(name)?, schema, to.updates)?
        };
        let defaults = Some(Defaults::new(self, table.schema(), schema)?);
        Ok(Arc::new(AppendPlan { defaults, partition, ..AppendPlan::new(&table, schema) })
            .start(self))
    }

    fn create_destination(&mut self, to: &Destination, schema: &TableSchema) -> Result<()> {
        let (name, properties) = (to.whole_table(), to.properties.clone());
        if name != to.table && properties.partitioning.is_none() {
            return Err(Error::invalid(
                "Partitioning specification must be provided in order to create partitioned table",
            ));
        }
        let definition = TableDefinition { properties, ..TableDefinition::table(schema.clone()) };
        let definition = in_dataset(definition, &self.transaction, &name)?;
        // Another job may create it first, so the write disposition still applies.
        self.transaction.create_table(&name, definition, IfExists::Share).map(drop)
    }

    /// Does what `write` says about the rows that the table, or its `partition`, already has.
    fn dispose_of_rows(
        &mut self,
        Table { name, definition, .. }: &Table,
        partition: Option<Partition>,
        write: WriteDisposition,
    ) -> Result<()> {
        match write {
            WriteDisposition::Append => Ok(()),
            WriteDisposition::Empty => match partition {
                Some(partition) => self.transaction.require_empty_partition(name, partition),
                None => self.transaction.require_empty(name),
            },
            WriteDisposition::Truncate | WriteDisposition::TruncateData => {
                definition.require_all_rows(name, &self.principal.user)?;
                match partition {
                    Some(partition) => self.transaction.delete_partitions(name, vec![partition]),
                    None => self.transaction.truncate(name, None).map(drop),
                }
            }
        }
    }

    /// Changes the table's schema, as far as `updates` allows, so that rows of `schema` fit.
    fn make_room(
        &mut self,
        table: Arc<Table>,
        schema: &TableSchema,
        updates: SchemaUpdates,
    ) -> Result<Arc<Table>> {
        let is_query = matches!(self.statistics, Statistics::Query(_));
        let of_load = format!("Provided Schema does not match Table {}.", table.name);
        let preface = if is_query { "Invalid schema update." } else { &of_load };
        let old = &table.schema().fields;
        let updates = SchemaUpdates { addition: updates.addition || old.is_empty(), ..updates };
        let fields = Merge { updates, is_query }
            .fields(old, &schema.fields, "")
            .map_err(|cause| Error::invalid(format!("{preface} {cause}")))?;
        if fields == *old {
            return Ok(table);
        }
        let definition = table.definition.with_schema(TableSchema::new(fields));
        let updated = self.transaction.update_table(&table.name, definition);
        updated
            .map_err(|error| Error { message: error.message.replace(&of_load, preface), ..error })
    }
}

struct Merge {
    updates: SchemaUpdates,
    /// A query cannot say that a column is never NULL, so its values are checked in place of that.
    is_query: bool,
}

impl Merge {
    /// The fields that hold both kinds of row. Where types clash the new one is taken, for the
    /// catalog to refuse.
    fn fields(&self, old: &[Field], new: &[Field], prefix: &str) -> Result<Vec<Field>, String> {
        let (in_old, in_new) = (positions(old), positions(new));
        let namesake = |field: &Field| in_new.get(&field.name.to_lowercase()).map(|at| &new[*at]);
        let merged = old.iter().map(|field| self.field(field, namesake(field), prefix));
        let mut merged = merged.collect::<Result<Vec<_>, _>>()?;
        for added in new.iter().filter(|field| !in_old.contains_key(&field.name.to_lowercase())) {
            if !self.updates.addition {
                return Err(format!("Cannot add fields (field: {prefix}{})", added.name));
            }
            merged.push(added.clone());
        }
        Ok(merged)
    }

    fn field(&self, old: &Field, new: Option<&Field>, prefix: &str) -> Result<Field, String> {
        let path = format!("{prefix}{}", old.name);
        let mode = match (old.mode, new.map(|new| new.mode)) {
            (Mode::Required, None) if old.default.is_some() && prefix.is_empty() => Mode::Required,
            (Mode::Required, None | Some(Mode::Nullable)) if self.updates.relaxation => {
                Mode::Nullable
            }
            (Mode::Required, None) => return Err(format!("Field {path} is missing in new schema")),
            (Mode::Required, Some(Mode::Nullable)) if !self.is_query => {
                return Err(format!("Field {path} has changed mode from REQUIRED to NULLABLE"));
            }
            (mode, None) => mode,
            (Mode::Repeated, Some(mode)) | (_, Some(mode @ Mode::Repeated)) => mode,
            (mode, Some(_)) => mode,
        };
        let kind = match (&old.kind, new.map_or(&old.kind, |new| &new.kind)) {
            (FieldKind::Record(old), FieldKind::Record(new)) => {
                FieldKind::Record(self.fields(old, new, &format!("{path}."))?)
            }
            (FieldKind::Scalar(a), FieldKind::Scalar(b)) if a.is_equivalent(b) => old.kind.clone(),
            (_, kind) => kind.clone(),
        };
        Ok(Field { mode, kind, ..old.clone() })
    }
}
