//! Gathers the rows of a file's parts into batches, leaving out as many bad rows as the job allows.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use collet_types::{Error, Field, FieldKind, Mode, Result, TableSchema, Type, Value};

use super::columns::Batch;
use super::lines::Lines;
use super::spans::{Span, WHOLE};
use crate::{BadRecords, Part, Source, data_error};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;
const MAX_EXAMPLES: usize = 5;

/// What a row gave, or why it is bad. A bad row does not keep the next from being read.
pub type RowResult<T> = std::result::Result<T, String>;

pub struct Row {
    /// Counted from the start of its span.
    pub line: u64,
    pub bytes: usize,
    pub outcome: RowResult<()>,
}

pub trait Rows: Send {
    /// Pushes a row's values, and leaves it to the caller to end the row.
    fn next_row(&mut self, batch: &mut Batch) -> Result<Option<Row>>;
}

/// Counts bad rows, and fails at one too many.
pub struct Tolerance {
    allowed: u64,
    seen: BadRecords,
}

impl Tolerance {
    pub fn new(allowed: u64) -> Self {
        Self { allowed, seen: BadRecords::default() }
    }

    pub fn excuse(&mut self, line: u64, why: &str) -> Result<()> {
        let mut error = data_error(format!("Line {line}: {why}"));
        self.seen.count += 1;
        if self.seen.count > self.allowed {
            if self.allowed > 0 {
                error.message +=
                    &format!(" That is more bad rows than maxBadRecords, {}.", self.allowed);
            }
            return Err(error);
        }
        if self.seen.examples.len() < MAX_EXAMPLES {
            self.seen.examples.push(error);
        }
        Ok(())
    }
}

/// One part for each span. If any fails, it fails as reading the file in one part does,
/// unless this is a trial, whose errors no one is shown.
pub fn parts(
    source: &Source,
    schema: &TableSchema,
    spans: Vec<Span>,
    is_trial: bool,
    open: impl Fn(&Source, Span) -> Result<Box<dyn Rows>> + Send + Sync + 'static,
) -> Result<Vec<Box<dyn Part>>> {
    let file = Arc::new(File {
        source: source.clone(),
        types: schema.types(),
        slot_bytes: slot_count(&schema.fields) * size_of::<Value>(),
        open: Box::new(open),
        bad_rows: AtomicU64::new(0),
        first_error: if is_trial { None.into() } else { OnceLock::new() },
    });
    spans.into_iter().map(|span| Ok(Box::new(Batches::open(&file, span)?) as _)).collect()
}

/// How many slots a row takes even if its text is short.
fn slot_count(fields: &[Field]) -> usize {
    let inner = |field: &Field| match &field.kind {
        FieldKind::Record(fields) if field.mode != Mode::Repeated => slot_count(fields),
        _ => 0,
    };
    fields.iter().map(|field| 1 + inner(field)).sum()
}

type Open = dyn Fn(&Source, Span) -> Result<Box<dyn Rows>> + Send + Sync;

/// What the parts of a file share.
struct File {
    source: Source,
    types: Vec<Type>,
    slot_bytes: usize,
    open: Box<Open>,
    bad_rows: AtomicU64,
    first_error: OnceLock<Option<Error>>,
}

struct Batches {
    file: Arc<File>,
    span: Span,
    rows: Box<dyn Rows>,
    tolerance: Tolerance,
    /// Counted only once a bad row needs its line.
    lines_before: Option<u64>,
}

impl Batches {
    fn open(file: &Arc<File>, span: Span) -> Result<Self> {
        Ok(Self {
            file: file.clone(),
            rows: (file.open)(&file.source, span.clone())?,
            tolerance: Tolerance::new(file.source.options.max_bad_records),
            lines_before: (span.start == 0).then_some(0),
            span,
        })
    }

    /// It may have only bad rows, and so be empty.
    fn gather(&mut self) -> Result<Option<RecordBatch>> {
        let mut batch = Batch::new(self.file.types.clone());
        let mut bytes = 0;
        while batch.rows() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(row) = self.rows.next_row(&mut batch)?
        {
            batch.end_row(row.outcome.is_ok());
            bytes += row.bytes + self.file.slot_bytes;
            if let Err(why) = row.outcome {
                self.excuse(row.line, &why)?;
            }
        }
        (batch.rows() > 0).then(|| batch.finish()).transpose()
    }

    fn excuse(&mut self, line: u64, why: &str) -> Result<()> {
        let File { source, bad_rows, .. } = &*self.file;
        if self.span != WHOLE
            && bad_rows.fetch_add(1, Ordering::Relaxed) >= source.options.max_bad_records
        {
            return Err(data_error(why));
        }
        let lines_before = match self.lines_before {
            Some(count) => count,
            None => Lines::open(source, 0..self.span.start)?.skip(u64::MAX)?,
        };
        self.lines_before = Some(lines_before);
        self.tolerance.excuse(lines_before + line, why)
    }

    /// Which fault comes first shows only from the top, so the file is read again up to it.
    fn first_error(&self) -> Option<Error> {
        let read_whole = || {
            let mut whole = Self::open(&self.file, WHOLE)?;
            while whole.gather()?.is_some() {}
            Ok(())
        };
        self.file.first_error.get_or_init(|| read_whole().err()).clone()
    }
}

impl Part for Batches {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            match self.gather() {
                Ok(Some(batch)) if batch.num_rows() == 0 => {}
                Err(error) if self.span != WHOLE => {
                    return Err(self.first_error().unwrap_or(error));
                }
                outcome => return outcome,
            }
        }
    }

    fn bad_records(&self) -> BadRecords {
        self.tolerance.seen.clone()
    }
}
