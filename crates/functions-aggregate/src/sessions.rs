//! The window function behind RANGE_SESSIONIZE.

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, take};
use collet_functions::aggregate::Binding;
use collet_functions::window::Partitions;
use collet_types::{Result, Value, struct_array};

/// The arguments are ranges, in ascending order, and whether those that only meet are joined.
///
/// As in BigQuery, a NULL range has no session, but joins all the others of its partition in one.
pub fn session_range(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let joins_meeting = binding.constant("RANGE_SESSIONIZE", 1)? == &Value::Bool(true);
    let ranges = input.args[0].as_struct();
    let (starts, ends) = (ranges.column(0), ranges.column(1));
    // An unbounded start is before everything, and an unbounded end after.
    let start_to_end = make_comparator(starts, ends, SortOptions::default())?;
    let end_to_end = make_comparator(ends, ends, SortOptions::new(false, false))?;
    // For each row, the rows that hold its session's start and end.
    let (mut firsts, mut lasts) = (Vec::new(), Vec::new());
    for partition in input.partitions {
        let nulls = partition.clone().take_while(|&row| ranges.is_null(row)).count();
        let mut first = partition.start + nulls;
        let joins = |row, last| {
            let order = start_to_end(row, last);
            nulls > 0 || ends.is_null(last) || order.is_lt() || joins_meeting && order.is_eq()
        };
        firsts.resize(first, 0);
        lasts.resize(first, 0);
        while first < partition.end {
            let (mut last, mut next) = (first, first + 1);
            while next < partition.end && joins(next, last) {
                last = if end_to_end(next, last).is_gt() { next } else { last };
                next += 1;
            }
            firsts.resize(next, first as u64);
            lasts.resize(next, last as u64);
            first = next;
        }
    }
    let bounds = vec![
        take(starts, &UInt64Array::from(firsts), None)?,
        take(ends, &UInt64Array::from(lasts), None)?,
    ];
    Ok(struct_array(bounds, ranges.nulls().cloned(), ranges.len()))
}
