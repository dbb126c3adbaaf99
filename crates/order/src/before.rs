//! Finds the rows that come before a given one.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use collet_packed::{Coded, compare_to_constant, dictionary, unpack};
use collet_types::{CompareOp, Result};

use crate::Key;

/// A bit for each row that comes before `bound`, which has one canonical row for each of the keys.
/// There is at least one key, and later ones are read only if some row ties in the earlier.
pub fn rows_before(keys: &[Key], bound: &[ArrayRef], or_tied: bool) -> Result<BooleanBuffer> {
    if let [key] = keys {
        return before(key, &bound[0], or_tied);
    }
    let reached = before(&keys[0], &bound[0], true)?;
    let count = reached.count_set_bits();
    if count == 0 {
        return Ok(reached);
    }
    let passed = before(&keys[0], &bound[0], false)?;
    if passed.count_set_bits() == count {
        return Ok(passed);
    }
    Ok(&passed | &(&reached & &rows_before(&keys[1..], &bound[1..], or_tied)?))
}

fn before((column, options): &Key, bound: &ArrayRef, or_tied: bool) -> Result<BooleanBuffer> {
    let filled = |bit| match bit {
        true => BooleanBuffer::new_set(column.len()),
        false => BooleanBuffer::new_unset(column.len()),
    };
    let (values, nulls_pass) = if bound.is_null(0) {
        (filled(!options.nulls_first), or_tied)
    } else if bound.data_type().is_nested() {
        let compare = make_comparator(&unpack(column)?, bound, *options)?;
        let passes = |row| compare(row, 0).is_lt() || or_tied && compare(row, 0).is_eq();
        (BooleanBuffer::collect_bool(column.len(), passes), options.nulls_first)
    } else {
        let op = match (options.descending, or_tied) {
            (false, false) => CompareOp::Lt,
            (false, true) => CompareOp::LtEq,
            (true, false) => CompareOp::Gt,
            (true, true) => CompareOp::GtEq,
        };
        (compare(op, column, bound)?.into_parts().0, options.nulls_first)
    };
    Ok(match column.nulls() {
        Some(nulls) if nulls_pass => &values | &!nulls.inner(),
        Some(nulls) => &values & nulls.inner(),
        None => values,
    })
}

fn compare(op: CompareOp, column: &ArrayRef, bound: &ArrayRef) -> Result<BooleanArray> {
    if let Some(passed) = compare_to_constant(op, column, bound) {
        return Ok(passed);
    }
    if let Some(coded) = Coded::of(column).filter(|it| it.values.len() < column.len()) {
        let passed: ArrayRef = std::sync::Arc::new(compare(op, &coded.values, bound)?);
        return Ok(dictionary(coded.codes, &passed)?.as_boolean().clone());
    }
    let kernel = match op {
        CompareOp::Lt => cmp::lt,
        CompareOp::LtEq => cmp::lt_eq,
        CompareOp::Gt => cmp::gt,
        _ => cmp::gt_eq,
    };
    Ok(kernel(&unpack(column)?, &Scalar::new(bound.clone()))?)
}
