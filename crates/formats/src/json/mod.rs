//! JSON Lines files: one object on each line.

mod detect;
mod node;
mod rows;
mod streamed;
mod usual;

use std::borrow::Cow;
use std::sync::Arc;

use collet_types::{Result, TableSchema};

use self::detect::{Findings, survey_along};
pub use self::detect::{survey, survey_start};
use self::node::next_object;
pub use self::rows::RowError;
use self::rows::{RecordReader, Rules};
pub use self::streamed::JsonRows;
use crate::text::batches::{Row, Rows, parts};
use crate::text::columns::Batch;
use crate::text::lines::Lines;
use crate::text::spans;
use crate::text::witness::Witness;
use crate::{Detection, Part, ReadOptions, Source};

pub fn read(
    source: &Source,
    schema: &TableSchema,
    threads: usize,
    detects: bool,
) -> Result<(Vec<Box<dyn Part>>, Detection)> {
    let ReadOptions { spelling, ignore_unknown_values, .. } = &source.options;
    let rules = Rules { spelling, ignore_unknown: *ignore_unknown_values, is_streamed: false };
    let record = Arc::new(RecordReader::new("", &schema.fields, rules)?);
    let spans = spans::cut(source, threads, 0, None);
    let (reports, detection) = detects.then(|| survey_along(source, &spans)).unzip();
    let parts = parts(source, schema, spans, detects, move |source, span| {
        let witness = reports.as_ref().map(|reports| reports.witness(&span, Findings::new(source)));
        Ok(Box::new(Objects { lines: Lines::open(source, span)?, record: record.clone(), witness }))
    })?;
    Ok((parts, detection.unwrap_or_else(Detection::impossible)))
}

struct Objects {
    lines: Lines,
    record: Arc<RecordReader>,
    witness: Option<Witness<Findings>>,
}

impl Rows for Objects {
    fn next_row(&mut self, batch: &mut Batch) -> Result<Option<Row>> {
        let row = batch.rows();
        let next = next_object(&mut self.lines, |line, bytes, members| {
            if let Some(witness) = &mut self.witness {
                witness.findings.observe(line, &members)?;
            }
            let outcome = members.and_then(|members| {
                self.record.fill(members, &mut batch.columns, row).map_err(|error| error.message)
            });
            Ok(Row { line, bytes, outcome })
        })?;
        if let Some(witness) = self.witness.take_if(|_| next.is_none()) {
            witness.report();
        }
        next.transpose()
    }
}

/// In lower case, which most names are already.
fn folded(name: &str) -> Cow<'_, str> {
    let is_folded = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_folded { name.into() } else { name.to_lowercase().into() }
}
