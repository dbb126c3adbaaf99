//! DISTINCT, HAVING MAX and MIN, ORDER BY and LIMIT, for any aggregate.
//!
//! The rows are collected, thinned out as far as the modifiers allow, and at the end replayed in
//! their order into the function's own accumulator.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::compute::{SortOptions, is_null};
use arrow::datatypes::{Float64Type, Int64Type};
use collet_order::{Cut, Ordered, order_groups};
use collet_packed::copy;
use collet_types::{Error, Result, Type, to_key};

use super::safe::Safe;
use super::{Accumulator, AggregateBody, Binding, Collecting, Groups, OwnedBinding};
use crate::{Body, Function};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Modifiers {
    pub distinct: bool,
    /// The type of the key, and whether it is `HAVING MAX`.
    pub having: Option<(Type, bool)>,
    pub order: Vec<(Type, SortOptions)>,
    pub limit: Option<u64>,
}

/// Empty state for a call. Its `update` takes the arguments, then the HAVING key, then the order keys.
pub fn accumulator(
    function: &'static Function,
    binding: &Binding<'_>,
    modifiers: &Modifiers,
) -> Result<Box<dyn Accumulator>> {
    let Body::Aggregate(body) = &function.body else {
        return Err(Error::internal(format!("{} is not an aggregate", function.name)));
    };
    let inner = modified(body, binding, modifiers)?;
    Ok(if binding.safe { Box::new(Safe::new(inner, binding.return_type)) } else { inner })
}

/// As [`accumulator`], but for `SAFE.`. For functions that are short for a call with modifiers.
pub fn modified(
    body: &AggregateBody,
    binding: &Binding<'_>,
    modifiers: &Modifiers,
) -> Result<Box<dyn Accumulator>> {
    let create = body.create;
    // Made in any case, so that a bad constant fails before any row is read.
    let plain = create(binding)?;
    if *modifiers == Modifiers::default() {
        return Ok(plain);
    }
    let arg_count = binding.arg_types.len();
    let key_types = modifiers.having.iter().map(|(ty, _)| ty);
    let key_types = key_types.chain(modifiers.order.iter().map(|(ty, _)| ty));
    let types: Vec<_> = binding.arg_types.iter().chain(key_types).cloned().collect();
    let selection = Selection {
        modifiers: modifiers.clone(),
        arg_count,
        skips_nulls: arg_count > 0 && binding.ignore_nulls.unwrap_or(!body.keeps_nulls),
    };

    let (owned, has_having) = (OwnedBinding::from(binding), modifiers.having.is_some());
    let mut collecting = Collecting::new(&types, move |rows| {
        let kept = has_having.then(|| without_nan(rows, arg_count)).transpose()?.flatten();
        let rows = kept.as_ref().unwrap_or(rows);
        let mut inner = create(&owned.binding())?;
        inner.update(&rows.columns[..arg_count], &rows.ids(), rows.count())?;
        inner.finish(0..rows.count())
    });
    if modifiers.distinct {
        // The rows that HAVING keeps all have one key, so among them only the argument differs.
        let having = modifiers.having.iter().map(|_| arg_count);
        collecting = collecting.distinct_on([0].into_iter().chain(having).collect());
    }
    let arrange =
        move |columns: &[ArrayRef], groups: &[u32], count| selection.apply(columns, groups, count);
    Ok(Box::new(collecting.arranging(Box::new(arrange), has_having || modifiers.limit.is_some())))
}

/// HAVING, ORDER BY and LIMIT.
struct Selection {
    modifiers: Modifiers,
    arg_count: usize,
    skips_nulls: bool,
}

impl Selection {
    fn apply(&self, columns: &[ArrayRef], groups: &[u32], count: usize) -> Result<Ordered> {
        let Some((ty, max)) = &self.modifiers.having else {
            return self.order(columns, groups, count, |column| Ok(column.clone()));
        };
        let rows = UInt32Array::from(extremes(ty, &columns[self.arg_count], *max, groups, count)?);
        let groups: Vec<_> = rows.values().iter().map(|row| groups[*row as usize]).collect();
        let mut ordered = self.order(columns, &groups, count, |column| copy(column, &rows))?;
        ordered.rows.iter_mut().for_each(|at| *at = rows.value(*at as usize));
        Ok(ordered)
    }

    /// ORDER BY and LIMIT, among the rows that `pick` takes of a column.
    fn order(
        &self,
        columns: &[ArrayRef],
        groups: &[u32],
        count: usize,
        pick: impl Fn(&ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Ordered> {
        let Modifiers { order, limit, .. } = &self.modifiers;
        let mut keys = Vec::new();
        // NULLs that the function will skip go last, so that they use up none of the limit.
        if self.skips_nulls && limit.is_some() && columns[0].null_count() > 0 {
            let is_skipped: ArrayRef = Arc::new(is_null(&columns[0])?);
            keys.push((pick(&is_skipped)?, SortOptions::default()));
        }
        for ((ty, options), column) in order.iter().zip(&columns[columns.len() - order.len()..]) {
            keys.push((to_key(ty, &pick(column)?)?, *options));
        }
        let cut = limit.map(|limit| Cut::RowNumber(limit.try_into().unwrap_or(usize::MAX)));
        order_groups(&keys, groups, count, cut)
    }
}

/// The rows whose key is the MAX or MIN of their group's, which is NaN if any is.
fn extremes(
    ty: &Type,
    key: &ArrayRef,
    max: bool,
    groups: &[u32],
    count: usize,
) -> Result<Vec<u32>> {
    let mut ordered = to_key(ty, key)?;
    if max && *ty == Type::Float64 {
        // NaN has the least key, and this makes it the greatest.
        let turned: Int64Array = ordered.as_primitive::<Int64Type>().unary(|it| it.wrapping_sub(1));
        ordered = Arc::new(turned);
    }
    let keys = [(ordered, SortOptions { descending: max, nulls_first: false })];
    let mut rows = order_groups(&keys, groups, count, Some(Cut::Rank(1)))?.rows;
    if let Some(nulls) = key.nulls() {
        rows.retain(|row| nulls.is_valid(*row as usize));
    }
    Ok(rows)
}

/// No key equals an extreme that is NaN. `None` if the column at `key` has none.
fn without_nan(rows: &Groups, key: usize) -> Result<Option<Groups>> {
    let floats = rows.columns[key].as_primitive_opt::<Float64Type>();
    let floats = floats.filter(|floats| floats.values().iter().any(|key| key.is_nan()));
    let kept = floats
        .map(|it| rows.pick(&mut |rows| rows.retain(|row| !it.value(*row as usize).is_nan())));
    kept.transpose()
}
