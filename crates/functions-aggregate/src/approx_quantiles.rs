//! APPROX_QUANTILES: exact while a group is small, and a bounded sketch beyond that.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt64Array};
use arrow::compute::{cast, sort_to_indices, take};
use arrow::datatypes::{DataType, Int64Type};
use collet_functions::aggregate::{Accumulator, Binding, Collecting, Groups};
use collet_types::{Native, Result, Type, to_key};

use crate::arguments::result_count;
use crate::levels::{Levels, budget};

/// Groups of up to four times as many rows are exact.
const MIN_WIDTH: usize = 1 << 14;
const WIDTH_PER_PART: usize = 8;

/// Collects values with their levels in the sketch.
pub fn approx_quantiles(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let parts = result_count(binding, "APPROX_QUANTILES")?;
    let width = MIN_WIDTH.max(parts * WIDTH_PER_PART);
    let types = [binding.arg_types[0].clone(), Type::Int64];
    let (finish_type, reduce_type) = (types[0].clone(), types[0].clone());
    let finish = move |rows: &Groups| {
        let picked = pick(&finish_type, rows, &|levels, picked| {
            picked.extend(levels.quantiles(parts).into_iter().map(|item| (item, 0)));
        })?;
        picked.lists(picked.columns[0].clone(), Some(picked.inhabited()))
    };
    let reduce = move |rows: &Groups| {
        if rows.ranges().all(|group| group.len() <= budget(width)) {
            return Ok(rows.clone());
        }
        pick(&reduce_type, rows, &|levels, picked| {
            levels.bound(width);
            picked.extend(levels.items());
        })
    };
    let on_lowest_level = |args: &[ArrayRef]| -> Vec<ArrayRef> {
        vec![args[0].clone(), Arc::new(Int64Array::from_value(0, args[0].len()))]
    };
    let collecting = Collecting::new(&types, finish).reducing(reduce).preparing(on_lowest_level);
    Ok(Box::new(collecting.skipping_nulls(binding.ignore_nulls.unwrap_or(true))))
}

/// A number that sorts as a value does, and the value's row.
type Item = (i64, usize);

/// Adds the items to keep, with their levels, from a group's sketch.
type Choose<'a> = &'a dyn Fn(&mut Levels<Item>, &mut Vec<(Item, usize)>);

fn pick(ty: &Type, rows: &Groups, choose: Choose) -> Result<Groups> {
    let (keys, levels) = (sort_keys(ty, &rows.columns[0])?, i64::slots(&rows.columns[1]));
    let sketch_of = |group: Range<usize>| {
        let mut sketch = Levels::default();
        group.for_each(|row| sketch.push((keys[row], row), levels[row] as usize));
        sketch
    };
    let (mut offsets, mut picked) = (vec![0], Vec::new());
    for group in rows.ranges() {
        choose(&mut sketch_of(group), &mut picked);
        offsets.push(picked.len());
    }
    let sources = UInt64Array::from_iter_values(picked.iter().map(|&((_, row), _)| row as u64));
    let levels = i64::array(picked.iter().map(|&(_, level)| level as i64).collect(), None);
    Ok(Groups { offsets, columns: vec![take(&rows.columns[0], &sources, None)?, levels] })
}

fn sort_keys(ty: &Type, values: &ArrayRef) -> Result<Vec<i64>> {
    let key = to_key(ty, values)?;
    if key.null_count() == 0
        && (*key.data_type() == DataType::Int64 || key.data_type().is_temporal())
    {
        return Ok(cast(&key, &DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec());
    }
    let mut ranks = vec![0; key.len()];
    for (rank, &row) in (0..).zip(sort_to_indices(&key, None, None)?.values()) {
        ranks[row as usize] = rank;
    }
    Ok(ranks)
}
