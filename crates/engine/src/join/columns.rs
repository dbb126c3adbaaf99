//! Joins the held batches into whole columns, and picks the rows of either side for the output.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::datatypes::DataType;
use collet_eval::Selection;
use collet_packed::{Coded, Subset, concat, copy, dictionary, map, take};
use collet_types::Result;

/// As [`concat`], but dictionaries stay one as long as their values together are few.
pub(super) fn whole_column(parts: &[ArrayRef]) -> Result<ArrayRef> {
    let coded: Option<Vec<_>> = parts.iter().map(|part| Coded::of(part)).collect();
    let Some(coded) = coded else { return concat(parts) };
    let (mut firsts, mut values, mut count) = (HashMap::new(), Vec::new(), 0);
    for part in &coded {
        firsts.entry(address(&part.values)).or_insert_with(|| {
            values.push(part.values.clone());
            count += part.values.len();
            count - part.values.len()
        });
    }
    if values.len() == 1 || 2 * count > parts.iter().map(|part| part.len()).sum() {
        return concat(parts);
    }
    let moved = |part: &Coded| -> ArrayRef {
        let (codes, first) = (part.rows(), firsts[&address(&part.values)] as u32);
        let moved = map(codes.values(), move |code: u32| code.wrapping_add(first));
        Arc::new(UInt32Array::new(moved.into(), codes.nulls().cloned()))
    };
    dictionary(concat(&coded.iter().map(moved).collect::<Vec<_>>())?, &concat(&values)?)
}

fn address(array: &ArrayRef) -> usize {
    Arc::as_ptr(array).addr()
}

/// Text and nested values are not copied. They become dictionaries, all with the same codes.
pub(super) fn held_rows(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    match column.data_type() {
        DataType::Boolean => copy(column, rows),
        _ => dictionary(Arc::new(rows.clone()), column),
    }
}

/// Picks the same rows from columns of a batch. Dictionaries that share their codes go on doing so.
pub(super) struct Picker {
    rows: Picked,
    /// Before and after.
    codes: Vec<(ArrayRef, ArrayRef)>,
}

enum Picked {
    All,
    Marked(Subset),
    Listed(UInt32Array),
}

impl Picker {
    /// Listed rows may repeat, in any order.
    pub(super) fn new(rows: &Selection) -> Self {
        let rows = match rows {
            Selection::All(_) => Picked::All,
            Selection::Mask(mask) => Picked::Marked(Subset::new(mask.clone())),
            Selection::Rows(rows) => Picked::Listed(rows.clone()),
        };
        Self { rows, codes: Vec::new() }
    }

    pub(super) fn pick(&mut self, column: &ArrayRef) -> Result<ArrayRef> {
        let pick = |column: &ArrayRef| match &self.rows {
            Picked::All => Ok(column.clone()),
            Picked::Marked(subset) => subset.apply(column),
            Picked::Listed(rows) => take(column, rows),
        };
        let coded = Coded::of(column).filter(|_| !matches!(self.rows, Picked::All));
        let Some(Coded { codes, values }) = coded else { return pick(column) };
        let known = self.codes.iter().find(|(known, _)| known.to_data().ptr_eq(&codes.to_data()));
        let picked = known.map_or_else(|| pick(&codes), |(_, picked)| Ok(picked.clone()))?;
        self.codes.push((codes, picked.clone()));
        dictionary(picked, &values)
    }
}
