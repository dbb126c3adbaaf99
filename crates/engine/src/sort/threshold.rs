//! The keys that a row must come before if it is to be among the first N.
//!
//! Invariant: N rows that come no later than these keys have reached the top-N operator.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use collet_order::{Key, rows_before};
use collet_plan::{ColumnId, JoinKind, Plan, SetOperator, SortKey};
use collet_types::{Result, Type};
use parking_lot::Mutex;

pub(crate) struct Threshold {
    /// Of the first key, as are the options.
    pub ty: Type,
    pub options: SortOptions,
    bound: Mutex<Option<Arc<[ArrayRef]>>>,
}

impl Threshold {
    pub(super) fn new(keys: &[SortKey]) -> Self {
        let options = SortOptions::new(keys[0].descending, keys[0].nulls_first);
        Self { ty: keys[0].expr.ty.clone(), options, bound: Mutex::default() }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.bound.lock().is_some()
    }

    /// The rows that still have a chance, going by some of the first keys. `None` stands for all.
    pub(crate) fn admits(&self, keys: &[Key]) -> Result<Option<BooleanBuffer>> {
        let bound = self.bound.lock().clone();
        bound.map(|bound| rows_before(keys, &bound, keys.len() < bound.len())).transpose()
    }

    /// `last` has one canonical row: the Nth of some of the input's.
    pub(super) fn tighten(&self, last: Vec<Key>) -> Result<()> {
        if self.admits(&last)?.is_none_or(|admitted| admitted.value(0)) {
            *self.bound.lock() = Some(last.into_iter().map(|(key, _)| key).collect());
        }
        Ok(())
    }
}

/// The columns of scans that give `id` its values, where a scan that drops a row removes from
/// `plan` just the rows with that row's value.
pub(super) fn scanned_columns(plan: &Plan, id: ColumnId) -> Vec<ColumnId> {
    match plan {
        Plan::Scan(scan) if scan.columns.iter().any(|(column, _)| column.id == id) => vec![id],
        Plan::Filter { input, .. } | Plan::With { body: input, .. } => scanned_columns(input, id),
        Plan::Unnest(unnest) => scanned_columns(&unnest.input, id),
        Plan::Project { input, columns } => {
            let source = columns.iter().find(|(column, _)| column.id == id);
            let source = source.and_then(|(_, expr)| expr.as_column());
            source.map_or_else(Vec::new, |source| scanned_columns(input, source))
        }
        Plan::Join(join) => match join.kind {
            JoinKind::Full => Vec::new(),
            JoinKind::Right => scanned_columns(&join.right, id),
            JoinKind::Inner => {
                [scanned_columns(&join.left, id), scanned_columns(&join.right, id)].concat()
            }
            _ => scanned_columns(&join.left, id),
        },
        Plan::SetOperation { operator: SetOperator::UnionAll, inputs, columns } => {
            let Some(at) = columns.iter().position(|it| it.id == id) else { return Vec::new() };
            inputs.iter().flat_map(|(input, ids)| scanned_columns(input, ids[at])).collect()
        }
        _ => Vec::new(),
    }
}
