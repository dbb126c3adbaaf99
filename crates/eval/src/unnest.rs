//! UNNEST over a batch, for the engine's operator and for subqueries alike.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, UInt32Array};
use arrow::compute::take;
use collet_functions::Datum;
use collet_plan::Unnest;
use collet_types::Result;

use crate::{Compiler, Filter, Frame, Program, Selection, Supervisor};

/// An array for each row. A NULL one counts as empty.
pub(crate) struct Lists<'a> {
    lists: &'a ListArray,
    is_constant: bool,
}

pub(crate) struct Flat {
    /// The row that each element came from, ascending.
    pub parents: UInt32Array,
    pub elements: ArrayRef,
}

impl<'a> Lists<'a> {
    pub(crate) fn new(arrays: &'a Datum) -> Self {
        Self { lists: arrays.array().as_list(), is_constant: arrays.is_constant() }
    }

    fn range(&self, row: usize) -> Range<u32> {
        let row = if self.is_constant { 0 } else { row };
        let offsets = self.lists.value_offsets();
        if self.lists.is_valid(row) { offsets[row] as u32..offsets[row + 1] as u32 } else { 0..0 }
    }

    pub(crate) fn element_count(&self, rows: Range<usize>) -> usize {
        rows.map(|row| self.range(row).len()).sum()
    }

    pub(crate) fn flatten(&self, rows: Range<usize>) -> Result<Flat> {
        let count = self.element_count(rows.clone());
        let mut parents = Vec::with_capacity(count);
        for row in rows.clone() {
            parents.extend(std::iter::repeat_n(row as u32, self.range(row).len()));
        }
        let offsets = self.lists.value_offsets();
        let stored = if self.is_constant { 0..1 } else { rows.clone() };
        let (start, end) = (offsets[stored.start] as usize, offsets[stored.end] as usize);
        let elements = if end - start == count {
            self.lists.values().slice(start, count)
        } else {
            let positions: Vec<u32> = rows.flat_map(|row| self.range(row)).collect();
            take(self.lists.values(), &UInt32Array::from(positions), None)?
        };
        Ok(Flat { parents: parents.into(), elements })
    }
}

#[derive(Debug)]
pub struct Unnester {
    array: Program,
    filter: Filter,
    has_offset: bool,
    outer: bool,
    supervisor: Option<Arc<dyn Supervisor>>,
}

pub struct Unnested {
    /// The input row of each output row, ascending.
    pub parents: UInt32Array,
    /// The element and, if it was asked for, the offset.
    pub columns: Vec<ArrayRef>,
}

impl Unnester {
    /// `compiler` is for frames of the input's rows.
    pub fn new(compiler: &Compiler, unnest: &Unnest) -> Result<Self> {
        let inner = compiler.extended(std::iter::once(&unnest.element).chain(&unnest.offset));
        Ok(Self {
            array: compiler.expr(&unnest.array)?,
            filter: inner.filter(&unnest.conditions)?,
            has_offset: unnest.offset.is_some(),
            outer: unnest.outer,
            supervisor: compiler.supervisor.clone(),
        })
    }

    pub fn arrays(&self, frame: &Frame<'_>) -> Result<Datum> {
        self.array.evaluate(frame)
    }

    /// The leading part of `rows`, at least one, that has about `limit` elements.
    pub fn next_rows(arrays: &Datum, rows: Range<usize>, limit: usize) -> Range<usize> {
        let (lists, mut count, mut end) = (Lists::new(arrays), 0, rows.start);
        while end < rows.end && count < limit {
            count += lists.range(end).len();
            end += 1;
        }
        rows.start..end
    }

    /// Unnests these rows of the frame, whose `arrays` are given.
    pub fn unnest(
        &self,
        frame: &Frame<'_>,
        arrays: &Datum,
        rows: Range<usize>,
    ) -> Result<Unnested> {
        let Flat { parents, elements } = Lists::new(arrays).flatten(rows.clone())?;
        self.supervisor.iter().try_for_each(|supervisor| supervisor.report(parents.len()))?;
        let mut columns = vec![elements];
        if self.has_offset {
            let runs = parents.values().chunk_by(|a, b| a == b);
            let offsets: Vec<i64> = runs.flat_map(|run| 0..run.len() as i64).collect();
            columns.push(Arc::new(Int64Array::from(offsets)));
        }
        let own: Vec<Datum> = columns.iter().cloned().map(Datum::Column).collect();
        let selection = self.filter.select(&frame.pick(&parents, &own))?;
        if !self.outer && matches!(selection, Selection::All(_)) {
            return Ok(Unnested { parents, columns });
        }
        let kept = selection.to_rows();
        let (parents, positions) = match self.outer {
            true => keep_every_row(&parents, &kept, rows),
            false => (take(&parents, &kept, None)?.as_primitive().clone(), kept),
        };
        let columns = columns
            .iter()
            .map(|column| take(column, &positions, None))
            .collect::<Result<_, _>>()?;
        Ok(Unnested { parents, columns })
    }
}

/// The parents and positions of the `kept` elements, with a NULL position for each row that has none.
pub(crate) fn keep_every_row(
    parents: &UInt32Array,
    kept: &UInt32Array,
    rows: Range<usize>,
) -> (UInt32Array, UInt32Array) {
    let (mut out_parents, mut positions) = (Vec::new(), UInt32Array::builder(kept.len()));
    let mut kept = kept.values().iter().peekable();
    for row in rows.start as u32..rows.end as u32 {
        let before = out_parents.len();
        while let Some(position) =
            kept.next_if(|position| parents.value(**position as usize) == row)
        {
            out_parents.push(row);
            positions.append_value(*position);
        }
        if out_parents.len() == before {
            out_parents.push(row);
            positions.append_null();
        }
    }
    (out_parents.into(), positions.finish())
}
