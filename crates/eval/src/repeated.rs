//! Parts of a subquery's expressions that depend only on an enclosing row.
//!
//! In `SELECT x FROM UNNEST(a) AS x WHERE x IN UNNEST(b)`, every `x` of one row meets the same `b`.
//! It is computed and hashed once for them all.

use std::sync::Arc;

use arrow::array::ArrayRef;
use collet_functions::Datum;
use collet_types::Result;

use crate::branch::concat_all;
use crate::frame::gather;
use crate::membership::Membership;
use crate::unnest::Lists;
use crate::{Frame, Program};

/// Up to this many comparisons for each needle or element are quicker than sets.
const FEW_COMPARISONS: usize = 16;

/// `program`, which depends on the first `reach` slots alone.
pub(crate) fn evaluate(program: &Program, reach: usize, frame: &Frame<'_>) -> Result<Datum> {
    let runs = frame.runs(reach)?;
    gather(&program.evaluate_packed(&frame.pick(&runs.firsts, &[]))?, &runs.numbers)
}

/// `needle IN UNNEST(array)`, where `array` depends on the first `reach` slots alone.
pub(crate) fn contains(
    needle: &Program,
    array: &Program,
    reach: usize,
    frame: &Frame<'_>,
) -> Result<Datum> {
    let (needles, runs) = (needle.evaluate_column(frame)?, frame.runs(reach)?);
    let arrays = Datum::Column(array.evaluate_column(&frame.pick(&runs.firsts, &[]))?);
    let test = |needles: ArrayRef, arrays: Datum| -> Result<ArrayRef> {
        let (rows, membership) = (needles.len(), Membership::new(arrays.is_constant()));
        Ok(Arc::new(membership.test(&needle.ty, &Datum::Column(needles), &arrays, rows)?))
    };
    let (lists, numbers) = (Lists::new(&arrays), runs.numbers.values());
    let comparisons: usize =
        numbers.iter().map(|run| lists.element_count(*run as usize..*run as usize + 1)).sum();
    if comparisons <= FEW_COMPARISONS * (frame.rows() + lists.element_count(0..runs.firsts.len())) {
        return test(needles, gather(&arrays, &runs.numbers)?).map(Datum::Column);
    }
    let each_run = numbers.chunk_by(|a, b| a == b).enumerate().map(|(run, rows)| {
        let needles = needles.slice(runs.firsts.value(run) as usize, rows.len());
        test(needles, Datum::Constant(arrays.array().slice(run, 1)))
    });
    concat_all(&each_run.collect::<Result<Vec<_>>>()?).map(Datum::Column)
}
