//! The accumulator of aggregates that need their group's rows, such as ARRAY_AGG.
//!
//! Batches are kept as they come, and sorted into groups once, when they are asked for. Within a
//! group, rows stay in the order that they arrived in, unless they are given another.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, is_not_null};
use collet_order::{Ordered, order_groups};
use collet_packed::copy;
use collet_types::{Result, Type};

use super::groups::check_row_count;
use super::{Accumulator, Groups, KeyIndex, compact, filter_rows, retained_bytes};

/// Fewer rows than this are not worth reducing.
const MIN_ROWS_TO_REDUCE: usize = 1 << 16;

type Prepare = fn(&[ArrayRef]) -> Vec<ArrayRef>;
type Step<T> = Box<dyn Fn(&Groups) -> Result<T> + Send + Sync>;
/// Takes the columns, the group of each row, and the count of groups.
type Arrange = Box<dyn Fn(&[ArrayRef], &[u32], usize) -> Result<Ordered> + Send + Sync>;

pub struct Collecting {
    types: Vec<Type>,
    /// For each column, its pieces.
    chunks: Vec<Vec<ArrayRef>>,
    groups: Vec<u32>,
    /// Where each group starts, while the rows are one piece that is sorted by group.
    offsets: Option<Vec<usize>>,
    chunk_bytes: usize,
    prepare: Option<Prepare>,
    skip_nulls: bool,
    /// Which columns tell rows apart, and the values that they have had.
    distinct: Option<(Vec<usize>, KeyIndex)>,
    arrange: Arrange,
    /// Whether `arrange` drops rows.
    is_thinned: bool,
    reduce: Option<Step<Groups>>,
    reduce_at: usize,
    finish: Step<ArrayRef>,
}

impl Collecting {
    /// Keeps the first arguments, which have `types`. `finish` gives a result for each group.
    pub fn new(
        types: &[Type],
        finish: impl Fn(&Groups) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self {
            types: types.to_vec(),
            chunks: types.iter().map(|ty| vec![new_empty_array(&ty.arrow_type())]).collect(),
            groups: Vec::new(),
            offsets: None,
            chunk_bytes: 0,
            prepare: None,
            skip_nulls: false,
            distinct: None,
            arrange: Box::new(|_, groups, count| order_groups(&[], groups, count, None)),
            is_thinned: false,
            reduce: None,
            reduce_at: MIN_ROWS_TO_REDUCE,
            finish: Box::new(finish),
        }
    }

    /// Keeps the columns that `prepare` makes of the arguments.
    pub fn preparing(self, prepare: Prepare) -> Self {
        Self { prepare: Some(prepare), ..self }
    }

    /// Whether to leave out rows whose first column is NULL.
    pub fn skipping_nulls(self, skip_nulls: bool) -> Self {
        Self { skip_nulls, ..self }
    }

    /// Keeps only a group's first row with each value of these columns.
    pub(super) fn distinct_on(self, columns: Vec<usize>) -> Self {
        let index = KeyIndex::new(columns.iter().map(|&at| self.types[at].clone()).collect());
        Self { distinct: Some((columns, index)), ..self }
    }

    /// Lets `arrange` order each group's rows. If it drops some, it runs whenever they have doubled.
    pub(super) fn arranging(self, arrange: Arrange, is_thinned: bool) -> Self {
        Self { arrange, is_thinned, ..self }
    }

    /// Bounds memory: whenever the rows have doubled, `reduce` replaces them with fewer that
    /// give the same result, whatever rows follow.
    pub fn reducing(
        self,
        reduce: impl Fn(&Groups) -> Result<Groups> + Send + Sync + 'static,
    ) -> Self {
        Self { reduce: Some(Box::new(reduce)), ..self }
    }

    fn add(&mut self, columns: &[ArrayRef], groups: &[usize]) -> Result<()> {
        if let Some((key_columns, index)) = &mut self.distinct {
            let keys: Vec<_> = key_columns.iter().map(|&at| columns[at].clone()).collect();
            let mut next = index.count() as u32;
            let is_new = index.number(&keys, groups)?.into_iter().map(|number| {
                let is_new = number == next;
                next += u32::from(is_new);
                is_new
            });
            let is_new = BooleanArray::new(is_new.collect(), None);
            let (columns, groups) = filter_rows(columns, groups, &is_new)?;
            self.append(&columns, &groups)?;
        } else {
            self.append(columns, groups)?;
        }
        if self.groups.len() >= self.reduce_at {
            self.shrink()?;
        }
        Ok(())
    }

    fn append(&mut self, columns: &[ArrayRef], groups: &[usize]) -> Result<()> {
        check_row_count(self.groups.len() + groups.len())?;
        if groups.is_empty() {
            return Ok(());
        }
        for (chunks, column) in self.chunks.iter_mut().zip(columns) {
            self.chunk_bytes += retained_bytes(column);
            chunks.push(column.clone());
        }
        self.groups.extend(groups.iter().map(|&group| group as u32));
        self.offsets = None;
        Ok(())
    }

    fn shrink(&mut self) -> Result<()> {
        if self.reduce.is_some() {
            let count = self.groups.iter().max().map_or(0, |&last| last as usize + 1);
            let reduced = self.reduced(0..count)?;
            let columns = reduced.columns.iter().map(compact).collect::<Result<Vec<_>>>()?;
            self.chunk_bytes = columns.iter().map(|column| retained_bytes(column)).sum();
            self.chunks = columns.into_iter().map(|column| vec![column]).collect();
            self.groups = reduced.ids().into_iter().map(|group| group as u32).collect();
            self.offsets = Some(reduced.offsets);
        } else if self.is_thinned {
            self.offsets = Some(self.sort_by_group()?);
        }
        self.reduce_at = MIN_ROWS_TO_REDUCE.max(2 * self.groups.len());
        Ok(())
    }

    /// Gives the offsets.
    fn sort_by_group(&mut self) -> Result<Vec<usize>> {
        let count = self.groups.iter().max().map_or(0, |&last| last as usize + 1);
        let joined = self.chunks.iter().map(|chunks| {
            concat(&chunks.iter().map(|chunk| chunk.as_ref()).collect::<Vec<&dyn Array>>())
        });
        let mut columns = joined.collect::<Result<Vec<_>, _>>()?;
        let Ordered { rows, offsets } = (self.arrange)(&columns, &self.groups, count)?;
        if rows.len() < self.groups.len() || !rows.is_sorted() {
            self.groups = rows.iter().map(|row| self.groups[*row as usize]).collect();
            let rows = UInt32Array::from(rows);
            columns = columns.iter().map(|column| copy(column, &rows)).collect::<Result<_>>()?;
        }
        // Pieces share string buffers, and the whole would be charged for each once for every piece.
        self.chunks =
            columns.iter().map(|column| Ok(vec![compact(column)?])).collect::<Result<_>>()?;
        self.chunk_bytes = self.chunks.iter().map(|chunks| retained_bytes(&chunks[0])).sum();
        Ok(offsets)
    }

    fn slice(&mut self, groups: Range<usize>) -> Result<Groups> {
        let offsets = match self.offsets.take() {
            Some(offsets) => offsets,
            None => self.sort_by_group()?,
        };
        let offsets = self.offsets.insert(offsets);
        let start_of = |group: usize| offsets[group.min(offsets.len() - 1)];
        let (start, end) = (start_of(groups.start), start_of(groups.end));
        Ok(Groups {
            offsets: (groups.start..=groups.end).map(|group| start_of(group) - start).collect(),
            columns: self.chunks.iter().map(|chunks| chunks[0].slice(start, end - start)).collect(),
        })
    }

    fn reduced(&mut self, groups: Range<usize>) -> Result<Groups> {
        let rows = self.slice(groups)?;
        match &self.reduce {
            Some(reduce) => reduce(&rows),
            None => Ok(rows),
        }
    }
}

impl Accumulator for Collecting {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], _: usize) -> Result<()> {
        let prepared = self.prepare.map(|prepare| prepare(args));
        let columns = &prepared.as_deref().unwrap_or(args)[..self.types.len()];
        if self.skip_nulls && columns[0].null_count() > 0 {
            let (columns, groups) = filter_rows(columns, groups, &is_not_null(&columns[0])?)?;
            return self.add(&columns, &groups);
        }
        self.add(columns, groups)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], _: usize) -> Result<()> {
        let rows = Groups::from_lists(states);
        let groups: Vec<_> = rows.ids().into_iter().map(|state| groups[state]).collect();
        self.add(&rows.columns, &groups)
    }

    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        let rows = self.reduced(groups)?;
        rows.columns.iter().map(|column| rows.lists(column.clone(), None)).collect()
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        let rows = self.slice(groups)?;
        (self.finish)(&rows)
    }

    fn allocated_bytes(&self) -> usize {
        self.chunk_bytes
            + self.groups.capacity() * size_of::<u32>()
            + self.distinct.as_ref().map_or(0, |(_, index)| index.allocated_bytes())
    }
}
