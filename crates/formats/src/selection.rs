//! The share of a file that a query needs.

use arrow::array::RecordBatch;
use collet_types::{CompareOp, Field, FieldKind, Mode, Result, TableSchema, Value};

use crate::{BadRecords, Part};

/// The paths that ask for all of a field.
pub(crate) const WHOLE: &[&[usize]] = &[&[]];

/// Fields go by their places in the table.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// In the order wanted. Without any, batches only count rows.
    pub columns: Vec<usize>,
    /// From a column down through records, repeated or not. If any starts at a column, the fields
    /// of that column that none leads to may come as NULL.
    pub paths: Vec<Vec<usize>>,
    /// Rows that fail one of these may be left out, or not. A value has the type of its field.
    pub comparisons: Vec<(usize, CompareOp, Value)>,
}

impl Selection {
    pub fn all(table: &TableSchema) -> Self {
        Self { columns: (0..table.fields.len()).collect(), ..Self::default() }
    }

    pub fn schema(&self, table: &TableSchema) -> TableSchema {
        let field = |&index: &usize| {
            let mut field = table.fields[index].clone();
            relax_unread(&mut field, &self.within(index));
            field
        };
        TableSchema::new(self.columns.iter().map(field).collect())
    }

    /// The paths that are wanted of a selected column, starting inside it.
    pub(crate) fn within(&self, column: usize) -> Vec<&[usize]> {
        let paths = paths_under(&Vec::from_iter(self.paths.iter().map(Vec::as_slice)), column);
        if paths.is_empty() { WHOLE.to_vec() } else { paths }
    }

    /// For a format whose rows can only be read whole.
    pub(crate) fn narrow(&self, table: &TableSchema, whole: Box<dyn Part>) -> Box<dyn Part> {
        Box::new(Narrowed { whole, selection: self.clone(), schema: self.schema(table) })
    }
}

/// What `paths` into a record ask of its field at `position`.
pub(crate) fn paths_under<'a>(paths: &[&'a [usize]], position: usize) -> Vec<&'a [usize]> {
    let rest = |&path: &&'a [usize]| match path {
        [] => Some(path),
        [first, rest @ ..] => (*first == position).then_some(rest),
    };
    paths.iter().filter_map(rest).collect()
}

fn relax_unread(field: &mut Field, paths: &[&[usize]]) {
    if paths.is_empty() && field.mode == Mode::Required {
        field.mode = Mode::Nullable;
    }
    if let FieldKind::Record(fields) = &mut field.kind {
        for (position, field) in fields.iter_mut().enumerate() {
            relax_unread(field, &paths_under(paths, position));
        }
    }
}

struct Narrowed {
    whole: Box<dyn Part>,
    selection: Selection,
    schema: TableSchema,
}

impl Part for Narrowed {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.whole.next_batch()? else { return Ok(None) };
        let columns = self.selection.columns.iter().map(|&index| batch.column(index).clone());
        crate::batch_of(self.schema.arrow_schema(), columns.collect(), batch.num_rows()).map(Some)
    }

    fn bad_records(&self) -> BadRecords {
        self.whole.bad_records()
    }
}
