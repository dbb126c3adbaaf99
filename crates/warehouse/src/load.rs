//! Load jobs: one file into one table, all of it or none.

use std::path::PathBuf;

use collet_catalog::children;
use collet_formats::{BadRecords, ColumnMatch, Format, Input, Part, ReadOptions, Source};
use collet_types::{Error, Field, FieldKind, Mode, Reason, Result, TableSchema};
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use tempfile::TempPath;
use tokio_util::task::AbortOnDropHandle;

use crate::access::{Action, Resource, authorize};
use crate::appender::Appender;
use crate::defaults::defaulted;
use crate::jobs::{Run, Work};
use crate::reshape::positions;
use crate::runtime::{blocking, join_error};
use crate::{
    CreateDisposition, Destination, JobHandle, JobOptions, LoadStatistics, Principal,
    SessionRequest, Statistics, Warehouse,
};

#[derive(Clone, Debug)]
pub struct LoadRequest {
    pub options: ReadOptions,
    /// Without one, that of the table or the file is used.
    pub schema: Option<TableSchema>,
    pub destination: Destination,
    /// Whether a missing dataset is made together with the table.
    pub create_dataset: bool,
    pub session: Option<SessionRequest>,
}

#[derive(Debug)]
pub enum LoadFile {
    Local(PathBuf),
    /// Removed when the job ends.
    Upload(TempPath),
}

impl Warehouse {
    /// A fault in the file is the job's error, not this call's.
    pub async fn start_load(
        &self,
        principal: &Principal,
        mut options: JobOptions,
        request: LoadRequest,
        file: LoadFile,
    ) -> Result<JobHandle> {
        let session_id = self.shared.sessions.admit(principal, &mut options, &request.session)?;
        self.start_job(principal, options, Box::new(Load { request, file, session_id })).await
    }
}

struct Load {
    request: LoadRequest,
    file: LoadFile,
    session_id: Option<String>,
}

impl Work for Load {
    fn statistics(&self) -> Statistics {
        Statistics::Load(self.initial_statistics())
    }

    fn run(mut self: Box<Self>, run: &mut Run) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut statistics = LoadStatistics { input_files: 1, ..self.initial_statistics() };
            let outcome = self.load_in_session(run, &mut statistics).await;
            run.statistics = Statistics::Load(statistics);
            // A load has no query, though it shares the checks of one's results.
            outcome.map_err(|error| match error.reason {
                Reason::InvalidQuery => Error::invalid(error.message),
                _ => error,
            })
        }
        .boxed()
    }
}

impl Load {
    fn initial_statistics(&self) -> LoadStatistics {
        LoadStatistics { session_id: self.session_id.clone(), ..LoadStatistics::default() }
    }

    async fn load_in_session(
        &mut self,
        run: &mut Run,
        statistics: &mut LoadStatistics,
    ) -> Result<()> {
        let Some(id) = &self.session_id else { return self.load(run, statistics).await };
        let state = run.enter_session(id, &self.request.session)?;
        if state.transaction_id().is_some() {
            return Err(Error::invalid("Load jobs are not supported in a transaction"));
        }
        let table = &mut self.request.destination.table;
        if state.resolve_destination(table, run, "load")? {
            run.ready_temporary_dataset(&table.dataset_name()).await?;
        }
        self.load(run, statistics).await
    }

    async fn load(&self, run: &mut Run, statistics: &mut LoadStatistics) -> Result<()> {
        let destination = &self.request.destination;
        authorize(&run.principal, Action::Write, Resource::Table(&destination.whole_table()))?;
        let source = self.source()?;
        statistics.input_bytes = source.input.size;
        self.find_destination(run)?;
        let mut schema = self.schema(run, &source, statistics).await?;
        let first = run.open_destination(destination, &schema)?;
        if run.job.dry_run {
            return Ok(());
        }

        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        take_rounding(&mut schema.fields, &first.table_schema().fields);
        let parts = blocking(move || source.read(&schema, threads)).await?;
        let writers: Vec<_> = parts.iter().map(|_| first.another(run)).collect();
        let copies = parts.into_iter().zip(writers).map(|(part, writer)| async {
            AbortOnDropHandle::new(tokio::spawn(copy(part, writer))).await.map_err(join_error)?
        });
        for (writer, bad) in try_join_all(copies).await? {
            let written = writer.finish(run).await?;
            statistics.output_rows += written.rows;
            statistics.output_bytes += written.logical_bytes;
            statistics.bad_records += bad.count;
            statistics.bad_record_errors.extend(bad.examples);
        }
        Ok(())
    }

    fn source(&self) -> Result<Source> {
        let mut options = self.request.options.clone();
        // A given schema may well rename the file's columns, and says that a row of NULLs is a row.
        if let (Format::Csv(csv), Some(_)) = (&mut options.format, &self.request.schema) {
            csv.column_match.get_or_insert(ColumnMatch::Position);
            csv.keep_empty_rows = true;
        }
        let path = match &self.file {
            LoadFile::Local(path) => path.clone(),
            LoadFile::Upload(path) => path.to_path_buf(),
        };
        Ok(Source { input: Input::file(&path)?, options })
    }

    /// Fails for a missing dataset or table before the file is read.
    fn find_destination(&self, run: &mut Run) -> Result<()> {
        let destination = &self.request.destination;
        let dataset = destination.table.dataset_name();
        if self.request.create_dataset && run.transaction.find_dataset(&dataset).is_none() {
            run.transaction.create_dataset(&dataset, Default::default())?;
        }
        match destination.create {
            CreateDisposition::IfNeeded => run.transaction.dataset(&dataset).map(drop),
            CreateDisposition::Never => run.transaction.table(&destination.whole_table()).map(drop),
        }
    }

    /// The schema to read the file as.
    async fn schema(
        &self,
        run: &mut Run,
        source: &Source,
        statistics: &mut LoadStatistics,
    ) -> Result<TableSchema> {
        if let Some(given) = &self.request.schema {
            return Ok(given.clone());
        }
        let destination = &self.request.destination;
        let (replaces, updates) = (destination.replaces_schema(), destination.updates);
        let existing = run.transaction.find_table(&destination.whole_table());
        let existing = existing.map(|table| table.schema().clone());
        let existing = existing.filter(|schema| !schema.fields.is_empty());
        let may_change = existing.is_none() || replaces || updates.addition || updates.relaxation;
        if !(may_change && source.has_schema()) {
            let missing = || Error::invalid("No schema specified on job or table.");
            let existing = existing.as_deref().cloned().ok_or_else(missing)?;
            return without_defaulted(existing, source.clone()).await;
        }
        let source = source.clone();
        let mut detected = blocking(move || source.detect()).await?;
        statistics.notes = detected.notes;
        if let Some(existing) = existing.filter(|_| !replaces) {
            keep_types(&mut detected.schema.fields, &existing.fields, updates.relaxation);
        }
        Ok(detected.schema)
    }
}

/// A table's schema without the columns that have defaults and that the file's own schema lacks.
async fn without_defaulted(mut schema: TableSchema, source: Source) -> Result<TableSchema> {
    let csv = match &source.options.format {
        Format::Csv(csv) => Some(csv.column_match),
        _ => None,
    };
    let names_columns = source.has_schema() && csv != Some(Some(ColumnMatch::Position));
    if !names_columns || schema.fields.iter().all(|field| field.default.is_none()) {
        return Ok(schema);
    }
    let in_file = blocking(move || source.detect()).await?.schema.fields;
    let known = positions(&schema.fields);
    // A CSV file without a header is read by position.
    if csv.is_none() || in_file.iter().any(|field| known.contains_key(&field.name.to_lowercase())) {
        let absent: Vec<_> =
            defaulted(&schema.fields, &in_file).iter().map(|(at, _)| *at).collect();
        absent.into_iter().rev().for_each(|at| _ = schema.fields.remove(at));
    }
    Ok(schema)
}

/// A reader rounds decimals as it parses them, so it must know how the table wants that done.
fn take_rounding(fields: &mut [Field], of_table: &[Field]) {
    let places = positions(of_table);
    for field in fields {
        let Some(&place) = places.get(&field.name.to_lowercase()) else { continue };
        field.rounding = of_table[place].rounding;
        if let FieldKind::Record(inner) = &mut field.kind {
            take_rounding(inner, children(&of_table[place]));
        }
    }
}

/// Gives detected fields the types that the table has for them, which a file's values only suggest.
fn keep_types(detected: &mut [Field], existing: &[Field], relax: bool) {
    let places = positions(existing);
    for field in detected {
        let Some(&place) = places.get(&field.name.to_lowercase()) else { continue };
        let known = &existing[place];
        match (&mut field.kind, &known.kind) {
            (FieldKind::Record(inner), FieldKind::Record(known)) => keep_types(inner, known, relax),
            _ => (field.kind, field.parameters) = (known.kind.clone(), known.parameters),
        }
        if !(relax && known.mode == Mode::Required) {
            field.mode = known.mode;
        }
    }
}

async fn copy(mut part: Box<dyn Part>, mut writer: Appender) -> Result<(Appender, BadRecords)> {
    loop {
        let batch;
        (batch, part) = blocking(move || Ok((part.next_batch()?, part))).await?;
        match batch {
            Some(batch) => writer.write(batch).await?,
            None => return Ok((writer, part.bad_records())),
        }
    }
}
