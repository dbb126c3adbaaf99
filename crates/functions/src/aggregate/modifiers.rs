//! DISTINCT, HAVING MAX and MIN, ORDER BY and LIMIT, for any aggregate.
//!
//! The rows are collected, thinned out as far as the modifiers allow, and at the end replayed in
//! their order into the function's own accumulator.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::Float64Type;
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
    let selection = Arc::new(Selection {
        modifiers: modifiers.clone(),
        arg_count,
        skips_nulls: arg_count > 0 && binding.ignore_nulls.unwrap_or(!body.keeps_nulls),
    });

    let (owned, last) = (OwnedBinding::from(binding), selection.clone());
    let mut collecting = Collecting::new(&types, move |rows| {
        let rows = last.apply(rows, true)?;
        let mut inner = create(&owned.binding())?;
        inner.update(&rows.columns[..arg_count], &rows.ids(), rows.count())?;
        inner.finish(0..rows.count())
    });
    if modifiers.distinct {
        // The rows that HAVING keeps all have one key, so among them only the argument differs.
        let having = modifiers.having.iter().map(|_| arg_count);
        collecting = collecting.distinct_on([0].into_iter().chain(having).collect());
    }
    if modifiers.having.is_some() || modifiers.limit.is_some() {
        collecting = collecting.reducing(move |rows| selection.apply(rows, false));
    }
    Ok(Box::new(collecting))
}

/// HAVING, ORDER BY and LIMIT.
struct Selection {
    modifiers: Modifiers,
    arg_count: usize,
    skips_nulls: bool,
}

impl Selection {
    /// Unless the rows are `complete`, it keeps what later rows must be measured against.
    fn apply(&self, rows: &Groups, complete: bool) -> Result<Groups> {
        let Modifiers { having, order, limit, .. } = &self.modifiers;
        if having.is_none() && order.is_empty() && limit.is_none() {
            return Ok(rows.clone());
        }
        let mut keys = rows.columns[self.arg_count..].iter();
        let having = having.iter().zip(keys.by_ref()).next();
        let having = having.map(|((ty, max), key)| Extreme::new(ty, key, *max)).transpose()?;
        let order =
            order.iter().zip(keys).map(|((ty, options), key)| comparator(ty, key, *options));
        let order = order.collect::<Result<Vec<_>>>()?;
        // NULLs that the function will skip go last, so that they use up none of the limit.
        let skipped = rows.columns[0].nulls().filter(|_| self.skips_nulls);
        let is_skipped = |row| skipped.is_some_and(|nulls| nulls.is_null(row));
        let compare = |&a: &u32, &b: &u32| {
            let (a, b) = (a as usize, b as usize);
            let by_keys = || order.iter().map(|key| key(a, b)).find(|ordering| ordering.is_ne());
            is_skipped(a).cmp(&is_skipped(b)).then_with(|| by_keys().unwrap_or(a.cmp(&b)))
        };
        let limit = limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX));
        rows.pick(&mut |rows| {
            if let Some(having) = &having {
                having.retain(rows, complete);
            }
            if rows.len() > limit {
                rows.select_nth_unstable_by(limit, compare);
                rows.truncate(limit);
            }
            rows.sort_unstable_by(compare);
        })
    }
}

fn comparator(ty: &Type, column: &ArrayRef, options: SortOptions) -> Result<DynComparator> {
    let key = to_key(ty, column)?;
    Ok(make_comparator(&key, &key, options)?)
}

/// Finds the rows whose key equals the MAX or MIN of the keys.
struct Extreme<'a> {
    key: &'a ArrayRef,
    /// The extreme comes first.
    compare: DynComparator,
}

impl<'a> Extreme<'a> {
    fn new(ty: &Type, key: &'a ArrayRef, max: bool) -> Result<Self> {
        let options = SortOptions { descending: max, nulls_first: false };
        Ok(Self { key, compare: comparator(ty, key, options)? })
    }

    fn retain(&self, rows: &mut Vec<u32>, complete: bool) {
        rows.retain(|&row| self.key.is_valid(row as usize));
        let floats = self.key.as_primitive_opt::<Float64Type>();
        let is_nan = |row: &u32| floats.is_some_and(|keys| keys.value(*row as usize).is_nan());
        // One NaN makes the extreme NaN, which no key equals.
        if let Some(nan) = rows.iter().copied().find(is_nan) {
            rows.clear();
            rows.extend((!complete).then_some(nan));
            return;
        }
        let compare = |a: u32, b: u32| (self.compare)(a as usize, b as usize);
        if let Some(best) = rows.iter().copied().min_by(|&a, &b| compare(a, b)) {
            rows.retain(|&row| compare(row, best) == Ordering::Equal);
        }
    }
}
