//! `x IN UNNEST(array)`, which also serves long IN lists and IN subqueries.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{is_null, or_kleene};
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use collet_functions::Datum;
use collet_packed::unpack;
use collet_types::{CompareOp, Result, Type, compare, to_key};
use hashbrown::HashSet;

use crate::frame::gather;
use crate::packed;
use crate::selection::{filled, mask_of, rows_where, valid_rows};
use crate::unnest::Lists;

#[derive(Debug)]
pub(crate) struct Membership {
    /// Present if the array is the same in every batch.
    fixed: Option<OnceLock<Result<KeySet>>>,
}

impl Membership {
    pub(crate) fn new(array_is_fixed: bool) -> Self {
        Self { fixed: array_is_fixed.then(OnceLock::new) }
    }

    pub(crate) fn test(
        &self,
        ty: &Type,
        needle: &Datum,
        array: &Datum,
        rows: usize,
    ) -> Result<BooleanArray> {
        let lists = Lists::new(array);
        if !array.is_constant() && self.fixed.is_none() {
            return search_each_row(ty, needle, &lists, rows);
        }
        let (elements, needle) = (unpack(&lists.elements(0..1)?)?, &needle.clone().unpacked()?);
        match &self.fixed {
            _ if elements.is_empty() => Ok(BooleanArray::new(filled(false, rows), None)),
            // A struct with a NULL field can still differ for certain, which no set can tell.
            Some(set) if ty.fields().is_none() => {
                let set = set
                    .get_or_init(|| KeySet::new(ty, &elements))
                    .as_ref()
                    .map_err(Clone::clone)?;
                set.test(ty, &needle.clone().into_column(rows)?, elements.null_count() > 0)
            }
            _ => {
                let needles = Datum::Column(needle.clone().into_column(rows)?);
                (0..elements.len()).try_fold(
                    BooleanArray::new(filled(false, rows), None),
                    |found, at| {
                        let element = Datum::Constant(elements.slice(at, 1));
                        Ok(or_kleene(&found, &compare(CompareOp::Eq, ty, &needles, &element)?)?)
                    },
                )
            }
        }
    }
}

fn search_each_row(
    ty: &Type,
    needle: &Datum,
    lists: &Lists<'_>,
    rows: usize,
) -> Result<BooleanArray> {
    let flat = lists.flatten(0..rows)?;
    let (needles, elements) = (gather(needle, &flat.parents)?, Datum::Column(flat.elements));
    let equal = packed::compare(CompareOp::Eq, ty, &elements, &needles)?;
    let equal = Datum::Column(std::sync::Arc::new(equal));
    let parents_of = |bits: BooleanBuffer, parents: &UInt32Array| {
        mask_of(bits.set_indices().map(|at| parents.value(at)), rows)
    };
    let found = parents_of(rows_where(&equal, true, flat.parents.len()), &flat.parents);
    let unknown = parents_of(!&valid_rows(&equal, flat.parents.len()), &flat.parents);
    let known = NullBuffer::new(&found | &!&unknown);
    Ok(BooleanArray::new(found, Some(known)))
}

/// The elements that can equal something: neither NULL nor NaN.
#[derive(Debug)]
enum KeySet {
    Integers(HashSet<i64>),
    Strings(HashSet<Box<str>>),
    Rows(RowConverter, HashSet<Box<[u8]>>),
}

impl KeySet {
    fn new(ty: &Type, elements: &ArrayRef) -> Result<Self> {
        let column = Datum::Column(elements.clone());
        let elements =
            arrow::compute::filter(elements, &compare(CompareOp::Eq, ty, &column, &column)?)?;
        let keys = to_key(ty, &elements)?;
        Ok(match keys.data_type() {
            DataType::Int64 => KeySet::Integers(
                keys.as_primitive::<Int64Type>().values().iter().copied().collect(),
            ),
            DataType::Utf8View => {
                KeySet::Strings(keys.as_string_view().iter().flatten().map(Box::from).collect())
            }
            other => {
                let converter = RowConverter::new(vec![SortField::new(other.clone())])?;
                let set = converter
                    .convert_columns(&[keys])?
                    .iter()
                    .map(|row| Box::from(row.data()))
                    .collect();
                KeySet::Rows(converter, set)
            }
        })
    }

    fn test(&self, ty: &Type, needles: &ArrayRef, set_has_null: bool) -> Result<BooleanArray> {
        let (keys, rows) = (to_key(ty, needles)?, needles.len());
        let found = match self {
            KeySet::Integers(set) => {
                let values = keys.as_primitive::<Int64Type>().values();
                BooleanBuffer::collect_bool(rows, |row| set.contains(&values[row]))
            }
            KeySet::Strings(set) => {
                let values = keys.as_string_view();
                BooleanBuffer::collect_bool(rows, |row| set.contains(values.value(row)))
            }
            KeySet::Rows(converter, set) => {
                let values = converter.convert_columns(&[keys])?;
                BooleanBuffer::collect_bool(rows, |row| set.contains(values.row(row).data()))
            }
        };
        let present = !is_null(needles)?.values();
        let known = if set_has_null { &present & &found } else { present };
        Ok(BooleanArray::new(found, Some(NullBuffer::new(known))))
    }
}
