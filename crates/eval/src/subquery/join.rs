//! Joins inside a batch.
//!
//! The right input runs once for each group of left rows that would all get the same rows from it:
//! for each left row if it names their columns, and else for each outer row or even less often.

use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::compute::take;
use collet_plan::{Expr, JoinKind, Plan};
use collet_types::Result;

use super::demand::{Carried, Demand};
use super::keys::{Candidates, Equality, Input, Keys, is_over_left, is_over_right};
use super::pipeline::Pipeline;
use super::rows::{Rows, check_size};
use crate::frame::gather;
use crate::selection::mask_of;
use crate::unnest::keep_every_row;
use crate::{Compiler, Filter, Frame, Selection, Supervisor};

/// Pairs are tested this many at a time, and only those that match are kept.
const PAIRS_AT_ONCE: usize = 4096;

/// A join as it is written, or an operator that can run as one.
pub(super) struct JoinPlan<'a> {
    pub kind: &'a JoinKind,
    pub left: &'a Plan,
    pub right: &'a Plan,
    pub conditions: Vec<&'a Expr>,
}

impl<'a> JoinPlan<'a> {
    /// The conditions that rule out a pair: its own, and for an inner join those above it.
    fn tests(&self, demand: &Demand<'a>) -> Vec<&'a Expr> {
        let above = demand.conditions.iter().filter(|_| *self.kind == JoinKind::Inner);
        self.conditions.iter().chain(above).copied().collect()
    }

    pub(super) fn equalities(&self, outer: &Compiler, demand: &Demand<'a>) -> Vec<Equality<'a>> {
        let scope = outer.extended(&self.left.columns());
        let (left, right) = (self.left.column_ids(), self.right.column_ids());
        let tests = self.tests(demand).into_iter();
        tests.filter_map(|test| Equality::of(test, &scope, &left, &right)).collect()
    }
}

#[derive(Debug)]
pub(super) struct BatchJoin {
    left: Side,
    right: Side,
    /// How many slots the right input and its keys depend on. `None` if it runs for each outer row.
    reach: Option<usize>,
    filter: Filter,
    /// The right columns that `filter` reads.
    tested: Carried,
    supervisor: Option<Arc<dyn Supervisor>>,
}

#[derive(Debug)]
struct Side {
    pipeline: Pipeline,
    keys: Keys,
    carried: Carried,
    keeps_unmatched: bool,
}

/// Row numbers of the two inputs, in the order of the left.
#[derive(Default)]
struct Pairs {
    left: Vec<u32>,
    right: Vec<u32>,
}

impl BatchJoin {
    pub(super) fn new<'a>(
        outer: &Compiler,
        join: &JoinPlan<'a>,
        demand: &Demand<'a>,
    ) -> Result<Self> {
        let (left_columns, right_columns) = (join.left.columns(), join.right.columns());
        let (left_ids, right_ids) = (join.left.column_ids(), join.right.column_ids());
        let scope = outer.within(&left_columns);
        let both = scope.extended(&right_columns);
        let (tests, equalities) = (join.tests(demand), join.equalities(outer, demand));
        let keeps_left = matches!(join.kind, JoinKind::Left | JoinKind::Full);
        let keeps_right = matches!(join.kind, JoinKind::Right | JoinKind::Full);

        let lateral = &join.right.free_columns() & &left_ids;
        let key_reaches = equalities.iter().map(|equality| scope.reach(equality.right));
        let reach = key_reaches.fold(scope.reach_of_plan(join.right), usize::max);
        let reach =
            (!lateral.is_empty() || !keeps_right && !join.right.is_volatile()).then_some(reach);
        let left_guards = tests.iter().copied().filter(|test| is_over_left(test, &scope));
        let right_guards = tests.iter().copied().filter(|test| {
            is_over_right(test, &scope, &left_ids, &right_ids)
                && reach.is_none_or(|reach| scope.reach(test) <= reach)
        });

        let tested = Demand::default().reading(tests.iter().copied());
        let of_right = Demand::of(&demand.columns | &tested.columns);
        let conditions = match join.kind {
            JoinKind::Inner => tests.clone(),
            JoinKind::Left => demand.conditions.clone(),
            _ => Vec::new(),
        };
        let of_left = Demand { columns: &of_right.columns | &lateral, conditions };
        Ok(Self {
            left: Side {
                pipeline: Pipeline::new(outer, join.left, &of_left)?,
                keys: Keys::new(&scope, &equalities, |equality| equality.left, left_guards)?,
                carried: demand.carried(&left_columns),
                keeps_unmatched: keeps_left,
            },
            right: Side {
                pipeline: Pipeline::new(&scope, join.right, &of_right)?,
                keys: Keys::new(&both, &equalities, |equality| equality.right, right_guards)?,
                carried: demand.carried(&right_columns),
                keeps_unmatched: keeps_right,
            },
            reach,
            filter: Filter { conditions: both.exprs(join.conditions.iter().copied())? },
            tested: Demand::default().reading(join.conditions.clone()).carried(&right_columns),
            supervisor: outer.supervisor.clone(),
        })
    }

    pub(super) fn run(&self, outer: &Frame<'_>) -> Result<Rows> {
        let left = self.left.pipeline.run(outer)?;
        let frame = left.frame(outer);
        let runs = self.reach.map(|reach| frame.runs(reach)).transpose()?;
        let no_left = self.left.carried.nulls();
        let (each_group, groups) = match &runs {
            Some(runs) => (frame.pick(&runs.firsts, &[]), &runs.numbers),
            None => (outer.extend(&no_left), &left.parents),
        };
        let right = self.right.pipeline.run_within(&each_group, outer)?;
        let ranges = right.ranges(each_group.rows());
        let candidates = Candidates::new(
            &Input { keys: &self.left.keys, frame: &frame, groups },
            &Input {
                keys: &self.right.keys,
                frame: &right.frame(&each_group),
                groups: &right.parents,
            },
            &ranges,
        )?;

        let (mut matched, mut pending) = (Pairs::default(), Pairs::default());
        for row in 0..frame.rows() {
            for other in candidates.of(row) {
                pending.left.push(row as u32);
                pending.right.push(other);
                if pending.left.len() == PAIRS_AT_ONCE {
                    self.test(std::mem::take(&mut pending), &frame, &right, &mut matched)?;
                    check_size(matched.left.len(), outer)?;
                }
            }
        }
        self.test(pending, &frame, &right, &mut matched)?;
        self.assemble(&left, &right, matched, outer)
    }

    fn test(
        &self,
        pairs: Pairs,
        left: &Frame<'_>,
        right: &Rows,
        matched: &mut Pairs,
    ) -> Result<()> {
        self.supervisor.iter().try_for_each(|supervisor| supervisor.report(pairs.left.len()))?;
        let (left_rows, right_rows) =
            (UInt32Array::from(pairs.left), UInt32Array::from(pairs.right));
        let columns = self.tested.masked(&right.columns);
        let columns: Vec<_> =
            columns.iter().map(|column| gather(column, &right_rows)).collect::<Result<_>>()?;
        for at in self.filter.select(&left.pick(&left_rows, &columns))?.to_rows().values() {
            matched.left.push(left_rows.value(*at as usize));
            matched.right.push(right_rows.value(*at as usize));
        }
        Ok(())
    }

    fn assemble(
        &self,
        left: &Rows,
        right: &Rows,
        matched: Pairs,
        outer: &Frame<'_>,
    ) -> Result<Rows> {
        let parents = |input: &Rows, rows: &UInt32Array| -> Result<UInt32Array> {
            Ok(take(&input.parents, rows, None)?.as_primitive().clone())
        };
        let mut left_rows = UInt32Array::from(matched.left);
        let mut right_rows = UInt32Array::from(matched.right);
        if self.left.keeps_unmatched {
            let all = Selection::All(left_rows.len()).to_rows();
            let (rows, positions) = keep_every_row(&left_rows, &all, 0..left.parents.len());
            let partner = |at: u32| right_rows.value(at as usize);
            (left_rows, right_rows) = (rows, positions.iter().map(|at| at.map(partner)).collect());
        }
        let mut columns = self.left.carried.pick(&left.columns, &left_rows, outer)?;
        columns.extend(self.right.carried.pick(&right.columns, &right_rows, outer)?);
        let mut parts = vec![Rows { parents: parents(left, &left_rows)?, columns }];
        if self.right.keeps_unmatched {
            let has_match = mask_of(right_rows.iter().flatten(), right.parents.len());
            let rows = Selection::Mask(!&has_match).to_rows();
            let mut columns = self.left.carried.nulls();
            columns.extend(self.right.carried.pick(&right.columns, &rows, outer)?);
            parts.push(Rows { parents: parents(right, &rows)?, columns });
        }
        Rows::union(parts)
    }
}
