//! Lets decorrelation read one input in several places.

use collet_plan::{Column, ColumnId, Expr, IdGenerator, Plan, SharedId};

use super::Decorrelator;
use crate::exprs::Substitution;
use crate::rename::refresh;

pub struct SharedRows {
    id: SharedId,
    /// Each column as the rest of the query knows it, with its source in the definition.
    columns: Vec<(Column, ColumnId)>,
}

impl SharedRows {
    /// Another reader, and its columns in terms of the original's.
    pub fn read(&self, ids: &mut IdGenerator) -> (Plan, Substitution) {
        let columns: Vec<_> =
            self.columns.iter().map(|(column, source)| (ids.twin(column), *source)).collect();
        let pairs = self.columns.iter().zip(&columns);
        let substitution = pairs.map(|((old, _), (new, _))| (old.id, Expr::column(new))).collect();
        (Plan::Shared { id: self.id, columns }, substitution)
    }
}

impl Decorrelator<'_> {
    /// Moves `plan` into a definition, and leaves a reader with the same columns in its place.
    pub(super) fn share(&mut self, plan: &mut Plan) -> SharedRows {
        let original = plan.columns();
        refresh(plan, self.ids);
        let sources = plan.columns().into_iter().map(|column| column.id);
        let columns: Vec<_> = original.into_iter().zip(sources).collect();
        let id = self.ids.shared();
        let definition = std::mem::replace(plan, Plan::Shared { id, columns: columns.clone() });
        self.definitions.push((id, definition));
        SharedRows { id, columns }
    }
}
