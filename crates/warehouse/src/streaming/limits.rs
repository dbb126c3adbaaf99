//! How large a request may be, and how much memory its rows take.

use collet_catalog::{all_fields, children};
use collet_types::{Error, Field, Mode, Result, TableSchema};

use super::InsertRequest;

const MAX_ROWS: usize = 50_000;

/// A field that an object leaves out takes memory, though no bytes of the request.
const MAX_CELLS: usize = 50_000_000;
const CELL_BYTES: usize = 16;

pub(super) fn check_row_count(request: &InsertRequest) -> Result<()> {
    match request.rows.len() {
        0 => Err(Error::invalid("No rows present in the request.")),
        1..=MAX_ROWS => Ok(()),
        count => Err(Error::invalid(format!(
            "too many rows present in the request, limit: {MAX_ROWS} row count: {count}."
        ))),
    }
}

/// An estimate, made before the rows are read.
pub(super) fn memory_bytes(request: &InsertRequest, schema: &TableSchema) -> Result<usize> {
    if schema.fields.is_empty() {
        return Err(Error::invalid("The destination table has no schema."));
    }
    let (rows, texts) = (request.rows.len(), || request.rows.iter().map(|row| &row.json));
    let mut cells = rows * width(&schema.fields);
    let lists = all_fields(&schema.fields).into_iter().filter(|it| it.mode == Mode::Repeated);
    if let Some(widest @ 1..) = lists.map(|list| width(children(list))).max() {
        let objects: usize = texts().map(|json| json.matches('{').count()).sum();
        cells += objects.saturating_sub(rows) * widest;
    }
    if cells > MAX_CELLS {
        return Err(Error::invalid(format!(
            "With the fields that they leave out, the request's rows have about {cells} values, \
             and the limit is {MAX_CELLS}. Send fewer rows at a time."
        )));
    }
    Ok(cells * CELL_BYTES + texts().map(|json| json.len()).sum::<usize>())
}

/// The cells of one record, apart from the elements of its arrays.
fn width(fields: &[Field]) -> usize {
    let inside = fields.iter().filter(|field| field.mode != Mode::Repeated);
    fields.len() + inside.map(|field| width(children(field))).sum::<usize>()
}
