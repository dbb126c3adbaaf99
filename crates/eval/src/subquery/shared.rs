//! A subquery's own `WITH` clause. A definition takes a slot, and the frame that owns the slot keeps
//! its rows from the first time that they are read.

use std::sync::Arc;

use arrow::array::{NullArray, UInt32Array};
use collet_functions::Datum;
use collet_plan::{Column, ColumnId, Plan, SharedId};
use collet_types::{Error, Result};

use super::demand::{Carried, Demand};
use super::pipeline::Pipeline;
use super::rows::{Rows, check_size};
use crate::attempt::absorbed;
use crate::{Compiler, Frame, Selection};

#[derive(Debug)]
pub(crate) struct Definition {
    pub slot: usize,
    pipeline: Pipeline,
    columns: Vec<ColumnId>,
}

impl Definition {
    /// A compiler for the frames of `enter`, in which `id` can be read.
    pub(super) fn declare(outer: &Compiler, id: SharedId, plan: &Plan) -> Result<Compiler> {
        let (slot, mut inner) = outer.with_unnamed_slot();
        let pipeline = Pipeline::new(&inner, plan, &Demand::of(plan.column_ids()))?;
        let columns = plan.columns().iter().map(|column| column.id).collect();
        inner.definitions.insert(id, Arc::new(Definition { slot, pipeline, columns }));
        Ok(inner)
    }

    pub(super) fn enter(body: &Pipeline, outer: &Frame<'_>) -> Result<Rows> {
        body.run(&outer.extend(&[Datum::Constant(Arc::new(NullArray::new(1)))]))
    }
}

#[derive(Debug)]
pub(super) struct Reader {
    definition: Arc<Definition>,
    positions: Vec<usize>,
    carried: Carried,
}

impl Reader {
    pub(super) fn new(
        outer: &Compiler,
        id: SharedId,
        columns: &[(Column, ColumnId)],
        carried: Carried,
    ) -> Result<Self> {
        let missing = || Error::internal(format!("@{} is not in scope", id.0));
        let definition = outer.definitions.get(&id).ok_or_else(missing)?.clone();
        let position = |(_, source): &(Column, ColumnId)| {
            definition.columns.iter().position(|own| own == source).ok_or_else(missing)
        };
        let positions = columns.iter().map(position).collect::<Result<_>>()?;
        Ok(Self { definition, positions, carried })
    }

    pub(super) fn run(&self, outer: &Frame<'_>) -> Result<Rows> {
        let Definition { slot, pipeline, .. } = &*self.definition;
        let owner = outer.owner(*slot);
        let asked = outer.rows_in(owner)?.unwrap_or_else(|| Selection::All(outer.rows()).to_rows());
        let kept = match owner.shared.get() {
            Some(kept) => kept,
            None => {
                let rows = absorbed(pipeline.run(owner))?;
                owner.shared.get_or_init(|| rows)
            }
        };
        let Some(all) = kept else {
            // It fails for some outer row, which need not be one that reads it.
            let rows = pipeline.run(&owner.pick(&asked, &[]))?;
            return Ok(Rows { columns: self.sources(&rows), parents: rows.parents });
        };
        let ranges = all.ranges(owner.rows());
        let ranges = asked.values().iter().map(|row| ranges[*row as usize].clone());
        check_size(ranges.clone().map(|range| range.len()).sum(), outer)?;
        let parents = (0..).zip(ranges.clone()).flat_map(|(row, range)| range.map(move |_| row));
        let rows = UInt32Array::from_iter_values(ranges.flatten());
        Ok(Rows {
            parents: UInt32Array::from_iter_values(parents),
            columns: self.carried.pick(&self.sources(all), &rows, outer)?,
        })
    }

    fn sources(&self, rows: &Rows) -> Vec<Datum> {
        self.positions.iter().map(|at| rows.columns[*at].clone()).collect()
    }
}
