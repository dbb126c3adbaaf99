//! UNNEST over a batch, for the engine's operator and for subqueries alike.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::NullBuffer;
use collet_functions::Datum;
use collet_packed::{Coded, copy, runs, take};
use collet_plan::Unnest;
use collet_types::Result;

use crate::{Compiler, Filter, Frame, Program, Supervisor};

/// An array for each row, perhaps packed. A NULL one counts as empty.
pub(crate) struct Lists<'a> {
    lists: &'a ListArray,
    nulls: Option<&'a NullBuffer>,
    places: Places,
}

/// Which of the lists each row has.
enum Places {
    Own,
    First,
    Picked(UInt32Array),
}

pub(crate) struct Flat {
    /// The row that each element came from, ascending.
    pub parents: UInt32Array,
    /// Perhaps packed.
    pub elements: ArrayRef,
}

impl<'a> Lists<'a> {
    pub(crate) fn new(arrays: &'a Datum) -> Self {
        let array = arrays.array();
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match (array.as_any_dictionary_opt(), Coded::of(array)) {
            (Some(parts), Some(coded)) => Self {
                lists: parts.values().as_list(),
                nulls,
                places: Places::Picked(coded.rows()),
            },
            _ if arrays.is_constant() => {
                Self { lists: array.as_list(), nulls, places: Places::First }
            }
            _ => Self { lists: array.as_list(), nulls, places: Places::Own },
        }
    }

    /// Where the row's elements start, and how many they are.
    #[inline(always)]
    fn span(&self, row: usize) -> (u32, u32) {
        let (row, place) = match &self.places {
            Places::Own => (row, row),
            Places::First => (0, 0),
            Places::Picked(places) => (row, places.values()[row] as usize),
        };
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return (0, 0);
        }
        let offsets = self.lists.value_offsets();
        (offsets[place] as u32, (offsets[place + 1] - offsets[place]) as u32)
    }

    /// The offsets of these rows, if their elements lie side by side.
    fn offsets(&self, rows: Range<usize>) -> Option<&[i32]> {
        let is_plain = matches!(self.places, Places::Own) && self.nulls.is_none();
        is_plain.then(|| &self.lists.value_offsets()[rows.start..=rows.end])
    }

    pub(crate) fn element_count(&self, rows: Range<usize>) -> usize {
        match self.offsets(rows.clone()) {
            Some(offsets) => (offsets[rows.len()] - offsets[0]) as usize,
            None => rows.map(|row| self.span(row).1 as usize).sum(),
        }
    }

    /// ARRAY_LENGTH of a column.
    pub(crate) fn lengths(&self) -> ArrayRef {
        let rows =
            if let Places::Picked(places) = &self.places { places.len() } else { self.lists.len() };
        let lengths = (0..rows).map(|row| self.span(row).1.into());
        Arc::new(Int64Array::new(lengths.collect(), self.nulls.cloned()))
    }

    pub(crate) fn elements(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let (count, values) = (self.element_count(rows.clone()), self.lists.values());
        match self.offsets(rows.clone()) {
            Some(offsets) => Ok(values.slice(offsets[0] as usize, count)),
            None if rows.len() == 1 => Ok(values.slice(self.span(rows.start).0 as usize, count)),
            None => take(values, &runs::<1>(rows.map(|row| self.span(row)))),
        }
    }

    pub(crate) fn flatten(&self, rows: Range<usize>) -> Result<Flat> {
        if let Some(offsets) = self.offsets(rows.clone()) {
            let lengths = offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u32);
            let parents = runs::<0>((rows.start as u32..).zip(lengths));
            return Ok(Flat { parents, elements: self.elements(rows)? });
        }
        let spans: Vec<_> = rows.clone().map(|row| self.span(row)).collect();
        let parents = runs::<0>((rows.start as u32..).zip(spans.iter().map(|(_, length)| *length)));
        Ok(Flat {
            parents,
            elements: take(self.lists.values(), &runs::<1>(spans.iter().copied()))?,
        })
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
    /// The element, perhaps packed, and if it was asked for, the offset.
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
        self.array.evaluate_packed(frame)
    }

    /// The leading part of `rows`, at least one, that has about `limit` elements.
    pub fn next_rows(arrays: &Datum, rows: Range<usize>, limit: usize) -> Range<usize> {
        let (lists, mut count, mut end) = (Lists::new(arrays), 0, rows.start);
        while end < rows.end && count < limit {
            count += lists.span(end).1 as usize;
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
        if !self.outer && self.filter.is_empty() {
            return Ok(Unnested { parents, columns });
        }
        let own: Vec<Datum> = columns.iter().cloned().map(Datum::Column).collect();
        let selection = self.filter.select(&frame.pick(&parents, &own))?;
        let kept = selection.to_rows();
        let (parents, positions) = match self.outer {
            true => keep_every_row(&parents, &kept, rows),
            false => (copy(&(Arc::new(parents) as ArrayRef), &kept)?.as_primitive().clone(), kept),
        };
        let columns =
            columns.iter().map(|column| take(column, &positions)).collect::<Result<_>>()?;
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
