//! Writing a job's rows to a table, under its create and write dispositions.
//!
//! Everything happens in the job's transaction, so creating, truncating and appending take effect
//! together or not at all.

use std::sync::Arc;

use arrow::array::RecordBatch;
use collet_catalog::{IfExists, Table};
use collet_definitions::{TableDefinition, TableProperties, check_clustering};
use collet_storage::TableWriter;
use collet_types::{Error, Field, FieldKind, Mode, Result, TableName, TableSchema};

use crate::Statistics;
use crate::access::{Action, Resource, authorize};
use crate::datasets::in_dataset;
use crate::jobs::Run;
use crate::reshape::{Reshape, positions};

#[derive(Clone, Debug)]
pub struct Destination {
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
    /// Replaces the rows and the schema.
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
    table: TableName,
    reshape: Reshape,
    segments: TableWriter,
}

pub(crate) struct Written {
    pub rows: u64,
    pub logical_bytes: u64,
}

impl Appender {
    /// Appends batches of `schema` to `table`, which has a place for each of their fields.
    pub fn new(run: &Run, table: &Table, schema: &TableSchema) -> Self {
        Self {
            table: table.name.clone(),
            reshape: Reshape::new(schema, table.schema()),
            segments: TableWriter::new(
                run.shared.storage.segments().clone(),
                table.definition.clone(),
            ),
        }
    }

    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.segments.write(self.reshape.apply(batch)?, None).await
    }

    pub async fn finish(self, run: &mut Run) -> Result<Written> {
        let segments = self.segments.finish().await?;
        let written =
            Written { rows: segments.row_count(), logical_bytes: segments.logical_bytes() };
        run.transaction.append(&self.table, segments)?;
        Ok(written)
    }
}

impl Run {
    /// Readies the table for batches of `schema`, whose fields are matched to its own by name.
    pub fn open_destination(&mut self, to: &Destination, schema: &TableSchema) -> Result<Appender> {
        authorize(&self.principal, Action::Write, Resource::Table(&to.table))?;
        if to.table.table.contains('$') {
            return Err(Error::not_implemented("partition decorators"));
        }
        schema.validate()?;
        check_clustering(&to.properties.clustering, schema)?;
        let name = &to.table;
        let properties = to.properties.clone();
        let definition = TableDefinition { properties, ..TableDefinition::table(schema.clone()) };
        let definition = in_dataset(definition, &self.transaction, name)?;
        let inheriting = definition.schema.clone();
        if to.create == CreateDisposition::IfNeeded && self.transaction.find_table(name).is_none() {
            // Another job may create it first, so the write disposition still applies.
            self.transaction.create_table(name, definition, IfExists::Share)?;
        }
        let table = self.transaction.table(name)?;
        table.definition.require_table(name)?;
        let clustering = table.definition.properties.clustering.clone();
        if !to.properties.clustering.is_empty() && to.properties.clustering != clustering {
            return Err(Error::invalid(format!(
                "Incompatible table partitioning specification. Expects clustering({}), but input \
                 has clustering({})",
                clustering.join(","),
                to.properties.clustering.join(",")
            )));
        }
        let table = match to.write {
            WriteDisposition::Append => self.make_room(table, schema, to.updates)?,
            WriteDisposition::Empty => {
                self.transaction.require_empty(name)?;
                self.make_room(table, schema, to.updates)?
            }
            WriteDisposition::Truncate => {
                let kept = TableDefinition::clone(&table.definition);
                self.transaction
                    .truncate(name, Some(TableDefinition { schema: inheriting, ..kept }))?
            }
            WriteDisposition::TruncateData => {
                let table = self.transaction.truncate(name, None)?;
                self.make_room(table, schema, to.updates)?
            }
        };
        Ok(Appender::new(self, &table, schema))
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
        let mut definition = (*table.definition).clone();
        definition.schema = Arc::new(TableSchema::new(fields));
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
