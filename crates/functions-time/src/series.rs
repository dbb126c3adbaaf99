//! Arrays of evenly spaced dates, timestamps and ranges.

use std::iter::successors;

use collet_functions::builtin;
use collet_types::{Interval, ValueError, ValueResult};

use crate::arithmetic::{check_shift, moved, shifted};
use crate::bucket::step_fault;
use crate::moment::Moment;
use crate::part::Part;
use crate::range::Range;

const MAX_ELEMENTS: usize = 1_048_575;

/// Each element is a step from the one before, so a day that a short month cuts stays cut.
#[builtin("GENERATE_DATE_ARRAY(T, T, INT64 = 1, PART = 'DAY') -> ARRAY<T>", for T in [DATE],
    check = check_shift::<3>)]
#[builtin("GENERATE_TIMESTAMP_ARRAY(T, T, INT64, PART) -> ARRAY<T>", for T in [TIMESTAMP],
    check = check_shift::<3>)]
fn series<T: Moment>(start: T, end: T, step: i64, part: &Part) -> ValueResult<Vec<T>> {
    if step == 0 {
        return Err(ValueError::new("Sequence step cannot be 0."));
    }
    let values = successors(Some(start), |value| shifted(*value, step.into(), *part));
    limited(values.take_while(|value| if step > 0 { *value <= end } else { *value >= end }))
}

#[builtin("GENERATE_RANGE_ARRAY(RANGE<T>, INTERVAL, last_partial_range => BOOL = TRUE) -> ARRAY<RANGE<T>>",
    for T in [DATE, DATETIME, TIMESTAMP])]
fn split_range<T: Moment>(
    range: Range<T>,
    step: Interval,
    keeps_partial: bool,
) -> ValueResult<Vec<Range<T>>> {
    if let Some(fault) = step_fault::<T>(step) {
        return Err(ValueError::new(format!("GENERATE_RANGE_ARRAY step {fault}")));
    }
    let (Some(start), Some(end)) = (range.start, range.end) else {
        return Err(ValueError::new("input RANGE cannot have UNBOUNDED endpoints"));
    };
    let boundary = |steps: i64| moved(start, step.checked_mul(steps).ok()?);
    limited((0..).map_while(|steps| {
        let from = boundary(steps).filter(|from| *from < end)?;
        let to = boundary(steps + 1).filter(|to| *to <= end).or(keeps_partial.then_some(end))?;
        Some(Range { start: Some(from), end: Some(to) })
    }))
}

fn limited<T>(elements: impl Iterator<Item = T>) -> ValueResult<Vec<T>> {
    let elements: Vec<T> = elements.take(MAX_ELEMENTS + 1).collect();
    if elements.len() > MAX_ELEMENTS {
        return Err(ValueError::new(format!(
            "Cannot generate arrays with more than {MAX_ELEMENTS} elements"
        )));
    }
    Ok(elements)
}
