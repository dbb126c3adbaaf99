//! Subqueries over arrays and literals, run for a whole batch of outer rows at once.
//!
//! For `(SELECT SUM(x) FROM UNNEST(a) AS x WHERE x > 0)` the arrays of all rows are flattened into
//! one column, each element tagged with its outer row. The filter runs on that column, and the sum
//! groups by the tag. The outer rows need no join, and the subquery is as lazy as any other expression.

mod demand;
mod grouping;
mod join;
mod keys;
mod pipeline;
mod rows;
mod shared;
mod window;

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use collet_functions::Datum;
use collet_packed::{concat, take, unpack};
use collet_plan::Plan;
use collet_types::{Reason, Result, ValueError};

use self::demand::Demand;
use self::pipeline::Pipeline;
pub(crate) use self::rows::Rows;
pub(crate) use self::shared::Definition;
use crate::branch::halves;
use crate::nested::make_lists;
use crate::selection::mask_of;
use crate::{Compiler, Frame, Selection};

/// How the rows for one outer row become one value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reduction {
    Scalar,
    Exists,
    Array,
}

#[derive(Debug)]
pub(crate) struct BatchSubquery {
    pipeline: Pipeline,
    reduction: Reduction,
    /// Present if the result is the same for every outer row.
    fixed: Option<OnceLock<Result<ArrayRef>>>,
}

impl BatchSubquery {
    pub(crate) fn new(
        outer: &Compiler,
        plan: &Plan,
        reduction: Reduction,
        is_fixed: bool,
    ) -> Result<Self> {
        Ok(Self {
            pipeline: Pipeline::new(outer, plan, &Demand::of(plan.column_ids()))?,
            reduction,
            fixed: is_fixed.then(OnceLock::new),
        })
    }

    pub(crate) fn evaluate(&self, outer: &Frame<'_>) -> Result<Datum> {
        match &self.fixed {
            Some(result) => {
                let run = || self.run(&outer.pick(&UInt32Array::from_value(0, 1), &[]));
                result.get_or_init(|| unpack(&run()?)).clone().map(Datum::Constant)
            }
            None => self.run_in_parts(outer).map(Datum::Column),
        }
    }

    /// Takes fewer outer rows at a time when their arrays are too large together.
    fn run_in_parts(&self, outer: &Frame<'_>) -> Result<ArrayRef> {
        match self.run(outer) {
            Err(error) if error.reason == Reason::ResourcesExceeded && outer.rows() > 1 => {
                let [first, second] = halves(&Selection::All(outer.rows()).to_rows());
                concat(&[
                    self.run_in_parts(&outer.pick(&first, &[]))?,
                    self.run_in_parts(&outer.pick(&second, &[]))?,
                ])
            }
            result => result,
        }
    }

    fn run(&self, outer: &Frame<'_>) -> Result<ArrayRef> {
        let rows = self.pipeline.run(outer)?;
        let parents = rows.parents.values();
        let column = || rows.columns[0].clone().into_packed_column(parents.len());
        match self.reduction {
            Reduction::Exists => Ok(Arc::new(BooleanArray::new(
                mask_of(parents.iter().copied(), outer.rows()),
                None,
            ))),
            Reduction::Array => {
                let mut lengths = vec![0; outer.rows()];
                parents.iter().for_each(|parent| lengths[*parent as usize] += 1);
                make_lists(unpack(&column()?)?, lengths)
            }
            Reduction::Scalar if parents.windows(2).any(|pair| pair[0] == pair[1]) => {
                Err(ValueError::new("Scalar subquery produced more than one element").into())
            }
            Reduction::Scalar if parents.len() == outer.rows() => column(),
            Reduction::Scalar => {
                let mut positions = vec![0; outer.rows()];
                parents.iter().zip(0..).for_each(|(parent, at)| positions[*parent as usize] = at);
                let found = mask_of(parents.iter().copied(), outer.rows());
                take(&column()?, &UInt32Array::new(positions.into(), Some(found.into())))
            }
        }
    }
}
