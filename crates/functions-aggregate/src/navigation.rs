//! LAG, LEAD, FIRST_VALUE, LAST_VALUE and NTH_VALUE: the value of another row.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, take};
use collet_functions::aggregate::Binding;
use collet_functions::window::Partitions;
use collet_types::{Error, Result, Value};

use crate::arguments::positive;

pub fn lag(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    shift(binding, input, "LAG", usize::checked_sub)
}

pub fn lead(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    shift(binding, input, "LEAD", usize::checked_add)
}

fn shift(
    binding: &Binding<'_>,
    input: &Partitions<'_>,
    function: &str,
    step: impl Fn(usize, usize) -> Option<usize> + Copy,
) -> Result<ArrayRef> {
    let bad_offset = |problem| {
        Error::invalid_query(format!("The offset to the function {function} must not be {problem}"))
    };
    let &Value::Int64(offset) = binding.constant(function, 1)? else {
        return Err(bad_offset("null"));
    };
    let offset = usize::try_from(offset).map_err(|_| bad_offset("negative"))?;
    let sources = input.partitions.iter().flat_map(|partition| {
        partition.clone().map(move |row| step(row, offset).filter(|row| partition.contains(row)))
    });
    let sources = row_numbers(sources);
    let values = take(&input.args[0], &sources, None)?;
    match binding.constants.get(2) {
        None | Some(Some(Value::Null)) => Ok(values),
        Some(Some(_)) => Ok(zip(&is_not_null(&sources)?, &values, &input.args[2])?),
        Some(None) => Err(Error::invalid_query(format!(
            "The third argument (the default expression) to {function} must be constant"
        ))),
    }
}

pub fn first_value(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    within_frames(binding, input, |mut frame| frame.next())
}

pub fn last_value(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    within_frames(binding, input, |mut frame| frame.next_back())
}

pub fn nth_value(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let n = positive(binding.constant("NTH_VALUE", 1)?, "The N value for the NthValue function")?;
    within_frames(binding, input, |mut frame| frame.nth(n - 1))
}

/// The value that `pick` chooses from each frame.
fn within_frames(
    binding: &Binding<'_>,
    input: &Partitions<'_>,
    pick: impl Fn(Range<usize>) -> Option<usize>,
) -> Result<ArrayRef> {
    let (values, frames) = (&input.args[0], input.frames.iter());
    let sources = match values.nulls().filter(|_| binding.ignore_nulls == Some(true)) {
        None => row_numbers(frames.cloned().map(pick)),
        Some(nulls) => {
            let valid_rows: Vec<_> = nulls.valid_indices().collect();
            let mut valid_before = vec![0];
            valid_before.extend(nulls.iter().scan(0, |count, valid| {
                *count += usize::from(valid);
                Some(*count)
            }));
            let picked =
                frames.map(|frame| pick(valid_before[frame.start]..valid_before[frame.end]));
            row_numbers(picked.map(|position| Some(valid_rows[position?])))
        }
    };
    Ok(take(values, &sources, None)?)
}

fn row_numbers(rows: impl Iterator<Item = Option<usize>>) -> UInt64Array {
    rows.map(|row| Some(row? as u64)).collect()
}
