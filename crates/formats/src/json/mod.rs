//! JSON Lines files: one object on each line.

mod detect;
mod node;
mod rows;
mod streamed;

use std::borrow::Cow;
use std::sync::Arc;

use collet_types::{Result, TableSchema};

pub use self::detect::survey;
use self::node::next_object;
pub use self::rows::RowError;
use self::rows::{RecordReader, Rules};
pub use self::streamed::JsonRows;
use crate::text::batches::{Row, Rows, parts};
use crate::text::columns::Batch;
use crate::text::lines::Lines;
use crate::text::spans;
use crate::{Part, ReadOptions, Source};

pub fn read(source: &Source, schema: &TableSchema, threads: usize) -> Result<Vec<Box<dyn Part>>> {
    let ReadOptions { spelling, ignore_unknown_values, .. } = &source.options;
    let rules = Rules { spelling, ignore_unknown: *ignore_unknown_values, is_streamed: false };
    let record = Arc::new(RecordReader::new("", &schema.fields, rules)?);
    parts(source, schema, spans::cut(source, threads, 0, None), move |source, span| {
        Ok(Box::new(Objects { lines: Lines::open(source, span)?, record: record.clone() }))
    })
}

struct Objects {
    lines: Lines,
    record: Arc<RecordReader>,
}

impl Rows for Objects {
    fn next_row(&mut self, batch: &mut Batch) -> Result<Option<Row>> {
        let row = batch.rows();
        next_object(&mut self.lines, |line, bytes, members| Row {
            line,
            bytes,
            outcome: members.and_then(|members| {
                self.record.fill(members, &mut batch.columns, row).map_err(|error| error.message)
            }),
        })
    }
}

/// In lower case, which most names are already.
fn folded(name: &str) -> Cow<'_, str> {
    let is_folded = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_folded { name.into() } else { name.to_lowercase().into() }
}
