//! APPROX_TOP_COUNT and APPROX_TOP_SUM, which are exact here.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use collet_functions::aggregate::{Accumulator, Binding, Collecting, Groups, KeyIndex};
use collet_types::{Result, Type, Value, ValueError, ValueResult, struct_array, values_to_array};

use crate::arguments::result_count;

pub fn approx_top_count(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let with_ones = |args: &[ArrayRef]| -> Vec<ArrayRef> {
        vec![args[0].clone(), Arc::new(Int64Array::from_value(1, args[0].len()))]
    };
    Ok(Box::new(top(binding, "APPROX_TOP_COUNT", &Type::Int64)?.preparing(with_ones)))
}

pub fn approx_top_sum(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    Ok(Box::new(top(binding, "APPROX_TOP_SUM", &binding.arg_types[1])?))
}

/// Collects values with their weights.
fn top(binding: &Binding<'_>, function: &str, weight_type: &Type) -> Result<Collecting> {
    let count = result_count(binding, function)?;
    let types = [binding.arg_types[0].clone(), weight_type.clone()];
    let (finish_types, reduce_types) = (types.clone(), types.clone());
    let finish = move |rows: &Groups| heaviest(&add_up(&finish_types, rows)?, count);
    // A bad weight stays among the rows, to fail when its group is finished.
    let reduce = move |rows: &Groups| match add_up(&reduce_types, rows) {
        Err(error) if error.is_value_error => Ok(rows.clone()),
        result => result,
    };
    Ok(Collecting::new(&types, finish).reducing(reduce))
}

/// One row for each value of each group, with the sum of its weights.
fn add_up([value_type, weight_type]: &[Type; 2], rows: &Groups) -> Result<Groups> {
    let numbers =
        KeyIndex::new(vec![value_type.clone()]).number(&rows.columns[..1], &rows.ids())?;
    let (mut offsets, mut first_rows, mut sums) = (vec![0], Vec::new(), Vec::new());
    for group in rows.ranges() {
        for row in group {
            let number = numbers[row] as usize;
            if number == sums.len() {
                first_rows.push(row as u32);
                sums.push(Value::Null);
            }
            add_weight(&mut sums[number], Value::from_array(&rows.columns[1], row, weight_type))?;
        }
        offsets.push(sums.len());
    }
    let values = take(&rows.columns[0], &UInt32Array::from(first_rows), None)?;
    Ok(Groups { offsets, columns: vec![values, values_to_array(&sums, weight_type)] })
}

fn add_weight(sum: &mut Value, weight: Value) -> ValueResult<()> {
    let negative = match weight {
        Value::Int64(weight) => (weight < 0).then(|| weight.to_string()),
        Value::Float64(weight) => {
            (weight.is_nan() || weight < 0.0).then(|| collet_types::format_float(weight))
        }
        Value::Numeric(weight) => (weight.0 < 0).then(|| weight.to_string()),
        Value::BigNumeric(weight) => weight.0.is_negative().then(|| weight.to_string()),
        _ => return Ok(()),
    };
    if let Some(weight) = negative {
        return Err(ValueError::new(format!(
            "APPROX_TOP_SUM does not support negative or NaN weights in the second argument; got {weight}"
        )));
    }
    *sum = match (&*sum, weight) {
        (&Value::Int64(a), Value::Int64(b)) => Value::Int64(
            a.checked_add(b)
                .ok_or_else(|| ValueError::new(format!("int64 overflow: {a} + {b}")))?,
        ),
        (&Value::Float64(a), Value::Float64(b)) => Value::Float64(a + b),
        (&Value::Numeric(a), Value::Numeric(b)) => Value::Numeric(a.checked_add(b)?),
        (&Value::BigNumeric(a), Value::BigNumeric(b)) => Value::BigNumeric(a.checked_add(b)?),
        (_, first) => first,
    };
    Ok(())
}

fn heaviest(rows: &Groups, count: usize) -> Result<ArrayRef> {
    let options = SortOptions { descending: true, nulls_first: false };
    let compare = make_comparator(&rows.columns[1], &rows.columns[1], options)?;
    let top = rows.pick(&mut |rows| {
        rows.sort_by(|&a, &b| compare(a as usize, b as usize));
        rows.truncate(count);
    })?;
    let entries = struct_array(top.columns.clone(), None, top.columns[0].len());
    top.lists(entries, Some(top.inhabited()))
}
