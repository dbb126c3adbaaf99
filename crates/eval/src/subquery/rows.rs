//! The rows of a subquery for a batch of outer rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::row::{RowConverter, SortField};
use collet_functions::Datum;
use collet_types::{Error, Result, Type, to_key};
use hashbrown::HashSet;

use crate::Frame;
use crate::branch::concat_all;
use crate::frame::gather;

/// More rows or elements than this make a batch split in two.
const BATCH_ELEMENTS: usize = 1 << 21;
/// More than this for one outer row are an error.
const ROW_ELEMENTS: usize = 1 << 26;

pub(super) fn check_size(elements: usize, outer: &Frame<'_>) -> Result<()> {
    if elements > if outer.rows() > 1 { BATCH_ELEMENTS } else { ROW_ELEMENTS } {
        return Err(Error::resources_exceeded(format!(
            "Resources exceeded during query execution: a subquery holds more than {ROW_ELEMENTS} rows or elements for one outer row."
        )));
    }
    Ok(())
}

pub(crate) struct Rows {
    /// The outer row that each row belongs to, ascending.
    pub parents: UInt32Array,
    /// Perhaps packed.
    pub columns: Vec<Datum>,
}

impl Rows {
    pub(super) fn frame<'a>(&'a self, outer: &'a Frame<'a>) -> Frame<'a> {
        outer.pick(&self.parents, &self.columns)
    }

    pub(super) fn pick(&self, rows: &UInt32Array) -> Result<Rows> {
        Ok(Rows {
            parents: take(&self.parents, rows, None)?.as_primitive().clone(),
            columns: self
                .columns
                .iter()
                .map(|column| gather(column, rows))
                .collect::<Result<_>>()?,
        })
    }

    /// The rows of each of `count` outer rows.
    pub(super) fn ranges(&self, count: usize) -> Vec<Range<u32>> {
        let (mut ranges, mut start) = (vec![0..0; count], 0);
        for run in self.parents.values().chunk_by(|a, b| a == b) {
            ranges[run[0] as usize] = start..start + run.len() as u32;
            start += run.len() as u32;
        }
        ranges
    }

    /// For each outer row, its rows from the first part, then those from the second, and so on.
    pub(super) fn union(mut parts: Vec<Rows>) -> Result<Rows> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let column = |index: usize| {
            let arrays = parts
                .iter()
                .map(|part| part.columns[index].clone().into_column(part.parents.len()));
            concat_all(&arrays.collect::<Result<Vec<_>>>()?).map(Datum::Column)
        };
        let parents: Vec<u32> =
            parts.iter().flat_map(|part| part.parents.values()).copied().collect();
        let mut order: Vec<u32> = (0..parents.len() as u32).collect();
        order.sort_by_key(|row| parents[*row as usize]);
        let columns = (0..parts[0].columns.len()).map(column).collect::<Result<_>>()?;
        Rows { parents: parents.into(), columns }.pick(&order.into())
    }

    /// The distinct rows of the first part that every other part has (INTERSECT), or that none has.
    pub(super) fn sift(mut parts: Vec<Rows>, types: &[Type], keeps_shared: bool) -> Result<Rows> {
        let encode = |part: &Rows| {
            let key = |(column, ty): (&Datum, &Type)| {
                Ok((
                    to_key(ty, &column.clone().into_column(part.parents.len())?)?,
                    SortOptions::default(),
                ))
            };
            part.encode(part.columns.iter().zip(types).map(key).collect::<Result<_>>()?)
        };
        let encoded: Vec<_> = parts.iter().map(encode).collect::<Result<_>>()?;
        let others: Vec<HashSet<&[u8]>> =
            encoded[1..].iter().map(|rows| rows.iter().map(|row| row.data()).collect()).collect();
        let mut seen = HashSet::new();
        let kept = (0..).zip(&encoded[0]).filter(|(_, row)| {
            others.iter().all(|other| other.contains(row.data()) == keeps_shared)
                && seen.insert(row.data())
        });
        parts.swap_remove(0).pick(&kept.map(|(at, _)| at).collect::<Vec<u32>>().into())
    }

    /// The rows of each outer row in the order of `keys`. Ties keep their order.
    pub(super) fn order_by(&self, keys: Vec<(ArrayRef, SortOptions)>) -> Result<UInt32Array> {
        let parents = self.parents.values();
        let count = parents.last().map_or(0, |last| *last as usize + 1);
        Ok(collet_order::order_groups(&keys, parents, count, None)?.rows.into())
    }

    /// Bytes for each row that compare as its outer row and then its `keys` do.
    pub(super) fn encode(&self, keys: Vec<(ArrayRef, SortOptions)>) -> Result<arrow::row::Rows> {
        let parents: ArrayRef = Arc::new(self.parents.clone());
        let (fields, arrays): (Vec<_>, Vec<_>) = std::iter::once((parents, SortOptions::default()))
            .chain(keys)
            .map(|(array, options)| {
                (SortField::new_with_options(array.data_type().clone(), options), array)
            })
            .unzip();
        Ok(RowConverter::new(fields)?.convert_columns(&arrays)?)
    }
}
