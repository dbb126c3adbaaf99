//! The leaves of a Parquet file that a query needs, at any depth.

use arrow::datatypes::{DataType, Fields};
use collet_types::{Field, FieldKind, TableSchema};

use crate::selection::{WHOLE, paths_under};
use crate::{Selection, position_of};

/// For each leaf of `columns`, in the file's order, whether to decode it.
pub fn needed_leaves(columns: &Fields, table: &TableSchema, selection: &Selection) -> Vec<bool> {
    let mut needs = Vec::new();
    for column in columns {
        let position = position_of(&table.fields, column.name());
        match position.filter(|position| selection.columns.contains(position)) {
            Some(at) => {
                mark(column.data_type(), Some(&table.fields[at]), &selection.within(at), &mut needs)
            }
            None => mark(column.data_type(), None, &[], &mut needs),
        }
    }
    needs
}

fn mark(ty: &DataType, field: Option<&Field>, paths: &[&[usize]], needs: &mut Vec<bool>) {
    let first = needs.len();
    match (ty, field.map(|field| &field.kind)) {
        (DataType::List(element), _) => mark(element.data_type(), field, paths, needs),
        (DataType::Struct(columns), Some(FieldKind::Record(fields))) => {
            for column in columns {
                let position = position_of(fields, column.name());
                let paths = position.map_or(Vec::new(), |at| paths_under(paths, at));
                mark(column.data_type(), position.map(|at| &fields[at]), &paths, needs);
            }
        }
        (DataType::Struct(columns), _) => {
            let paths = if paths.is_empty() { &[] } else { WHOLE };
            columns.iter().for_each(|column| mark(column.data_type(), None, paths, needs));
        }
        _ => needs.push(!paths.is_empty()),
    }
    // Only a leaf tells how long an array is, so one is read even if the file lacks all wanted ones.
    if let [leaf, others @ ..] = &mut needs[first..] {
        *leaf |= !paths.is_empty() && !others.contains(&true);
    }
}
