//! Arrays of evenly spaced dates, timestamps and ranges.

use std::iter::successors;

use collet_functions::{MAX_GENERATED, builtin};
use collet_types::{Interval, ValueError, ValueResult};

use crate::arithmetic::{check_shift, moved, shifted};
use crate::bucket::step_fault;
use crate::moment::Moment;
use crate::part::Part;
use crate::range::{Range, check_typed};

/// While an array is built, a range takes over ten times the memory of a timestamp.
const MAX_RANGES: usize = MAX_GENERATED / 10;

/// Each element is a step from the one before, so a day that a short month cuts stays cut.
#[builtin("GENERATE_DATE_ARRAY(T, T, INT64 = 1, PART = 'DAY') -> ARRAY<T>", for T in [DATE],
    check = check_shift::<3>)]
#[builtin("GENERATE_TIMESTAMP_ARRAY(T, T, INT64, PART) -> ARRAY<T>", for T in [TIMESTAMP],
    check = check_shift::<3>)]
fn series<T: Moment>(start: T, end: T, step: i64, part: &Part) -> ValueResult<Vec<T>> {
    if step == 0 {
        return Err(ValueError::new("Sequence step cannot be 0."));
    }
    // A month counts here as a day, and the calendar has fewer days than the limit.
    if (end.micros() - start.micros()) / part.micros() / step >= MAX_GENERATED as i64 {
        return Err(too_many(MAX_GENERATED));
    }
    let values = successors(Some(start), |value| shifted(*value, step.into(), *part));
    Ok(values.take_while(|value| if step > 0 { *value <= end } else { *value >= end }).collect())
}

#[builtin("GENERATE_RANGE_ARRAY(RANGE<T>, INTERVAL, last_partial_range => BOOL = TRUE) -> ARRAY<RANGE<T>>",
    for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<1>)]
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
    let ranges = (0..).map_while(|steps| {
        let from = boundary(steps).filter(|from| *from < end)?;
        let to = boundary(steps + 1).filter(|to| *to <= end).or(keeps_partial.then_some(end))?;
        Some(Range { start: Some(from), end: Some(to) })
    });
    let ranges: Vec<_> = ranges.take(MAX_RANGES + 1).collect();
    if ranges.len() > MAX_RANGES { Err(too_many(MAX_RANGES)) } else { Ok(ranges) }
}

#[cold]
fn too_many(limit: usize) -> ValueError {
    ValueError::new(format!("Cannot generate arrays with more than {limit} elements"))
}
