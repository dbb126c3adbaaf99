//! ARRAY_AGG, ARRAY_CONCAT_AGG and STRING_AGG.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use collet_functions::aggregate::{Accumulator, Binding, Collecting, Groups};
use collet_types::{Error, Result, Type, Value};

use crate::arguments::non_null_constant;

/// BigQuery's limit on the size of a row.
const MAX_TEXT_BYTES: usize = 100 << 20;

pub fn array_agg(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let arrays = |rows: &Groups| rows.lists(rows.columns[0].clone(), Some(rows.inhabited()));
    let skip_nulls = binding.ignore_nulls.unwrap_or(false);
    Ok(Box::new(Collecting::new(binding.arg_types, arrays).skipping_nulls(skip_nulls)))
}

pub fn array_concat_agg(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let arrays = |rows: &Groups| {
        let mut elements = Groups::from_lists(&rows.columns);
        elements.offsets = rows.offsets.iter().map(|&row| elements.offsets[row]).collect();
        elements.lists(elements.columns[0].clone(), Some(rows.inhabited()))
    };
    Ok(Box::new(Collecting::new(binding.arg_types, arrays).skipping_nulls(true)))
}

pub fn string_agg(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let stated = (binding.arg_types.len() > 1).then(|| non_null_constant(binding, "STRING_AGG", 1));
    let delimiter = match stated.transpose()? {
        Some(Value::String(text)) => text.as_bytes().to_vec(),
        Some(Value::Bytes(bytes)) => bytes.clone(),
        _ => b",".to_vec(),
    };
    let is_text = binding.return_type != &Type::Bytes;
    let join = move |rows: &Groups| join(rows, &delimiter, is_text);
    Ok(Box::new(Collecting::new(&binding.arg_types[..1], join).skipping_nulls(true)))
}

fn join(rows: &Groups, delimiter: &[u8], is_text: bool) -> Result<ArrayRef> {
    let pieces = match rows.columns[0].as_string_view_opt() {
        Some(text) => text.clone().to_binary_view(),
        None => rows.columns[0].as_binary_view().clone(),
    };
    let (mut results, mut joined) = (BinaryViewBuilder::with_capacity(rows.count()), Vec::new());
    for group in rows.ranges() {
        joined.clear();
        for row in group.clone() {
            if row > group.start {
                joined.extend_from_slice(delimiter);
            }
            joined.extend_from_slice(pieces.value(row));
            if joined.len() > MAX_TEXT_BYTES {
                return Err(Error::resources_exceeded(
                    "Cannot query rows larger than 100MB limit.",
                ));
            }
        }
        results.append_option((!group.is_empty()).then_some(&joined));
    }
    let results = results.finish();
    Ok(if is_text { Arc::new(results.to_string_view()?) } else { Arc::new(results) })
}
