//! Narrows the pairs of rows that a join in a batch has to test, by hashing its equalities.
//!
//! Keys only rule pairs out, and the conditions decide about the rest. A row whose key fails is
//! paired with every row, so its error is raised only if the conditions get that far.

use std::iter::successors;
use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use collet_plan::{ColumnSet, Expr, ExprKind};
use collet_types::{CompareOp, Result, to_key};
use hashbrown::HashMap;

use super::rows::Rows;
use crate::attempt::{Outcome, catching};
use crate::selection::{filled, valid_rows};
use crate::{Compiler, Filter, Frame, Program};

/// Up to this many pairs for each row, testing them all is quicker than hashing.
const FEW_PAIRS: usize = 4;

pub(super) struct Equality<'a> {
    pub left: &'a Expr,
    pub right: &'a Expr,
    nulls_match: bool,
}

impl<'a> Equality<'a> {
    /// `scope` has the `left` columns and those of enclosing queries.
    pub(super) fn of(
        condition: &'a Expr,
        scope: &Compiler,
        left: &ColumnSet,
        right: &ColumnSet,
    ) -> Option<Self> {
        let ExprKind::Compare {
            op: op @ (CompareOp::Eq | CompareOp::NotDistinct),
            left: a,
            right: b,
        } = &condition.kind
        else {
            return None;
        };
        let fits = |(a, b): &(&Expr, &Expr)| {
            is_over_left(a, scope) && is_over_right(b, scope, left, right)
        };
        let (left, right) = [(&**a, &**b), (&**b, &**a)].into_iter().find(fits)?;
        (left.ty.is_groupable() && !condition.is_volatile()).then_some(Self {
            left,
            right,
            nulls_match: *op == CompareOp::NotDistinct,
        })
    }
}

pub(super) fn is_over_left(expr: &Expr, scope: &Compiler) -> bool {
    let named = expr.free_columns();
    !named.is_empty() && named.iter().all(|id| scope.has(*id))
}

pub(super) fn is_over_right(
    expr: &Expr,
    scope: &Compiler,
    left: &ColumnSet,
    right: &ColumnSet,
) -> bool {
    let named = expr.free_columns();
    !named.is_disjoint(right)
        && named.is_disjoint(left)
        && named.iter().all(|id| right.contains(id) || scope.has(*id))
}

/// One input's side of the equalities.
#[derive(Debug)]
pub(super) struct Keys {
    /// Each with whether NULL matches NULL.
    keys: Vec<(Program, bool)>,
    /// The conditions over this input alone that cannot fail. They are what guards a key that can.
    guards: Filter,
}

struct Hashed {
    keys: arrow::row::Rows,
    can_match: BooleanBuffer,
    failed: BooleanBuffer,
}

impl Keys {
    pub(super) fn new<'a>(
        compiler: &Compiler,
        equalities: &[Equality<'a>],
        side: fn(&Equality<'a>) -> &'a Expr,
        guards: impl Iterator<Item = &'a Expr>,
    ) -> Result<Self> {
        let key = |equality| Ok((compiler.expr(side(equality))?, equality.nulls_match));
        let is_guarded = equalities.iter().any(|equality| side(equality).can_fail());
        let guards = guards.filter(|guard| is_guarded && !guard.can_fail() && !guard.is_volatile());
        Ok(Self {
            keys: equalities.iter().map(key).collect::<Result<_>>()?,
            guards: Filter { conditions: compiler.exprs(guards)? },
        })
    }

    fn hash(&self, frame: &Frame<'_>, groups: &UInt32Array) -> Result<Hashed> {
        let rows = frame.rows();
        let (mut can_match, mut failed) = (filled(true, rows), filled(false, rows));
        let mut columns = Vec::new();
        for (key, nulls_match) in &self.keys {
            let Outcome { values, failed: own } = catching(key, frame)?;
            failed = &failed | &own;
            if !nulls_match {
                can_match = &can_match & &valid_rows(&values, rows);
            }
            columns.push((to_key(&key.ty, &values.into_column(rows)?)?, SortOptions::default()));
        }
        can_match = &can_match & &!&failed;
        if failed.count_set_bits() > 0 {
            failed = &failed & &self.guards.select(frame)?.into_mask(rows);
        }
        let keys = Rows { parents: groups.clone(), columns: Vec::new() }.encode(columns)?;
        Ok(Hashed { keys, can_match, failed })
    }
}

/// One input of a join. Only rows of the same group can match.
pub(super) struct Input<'a> {
    pub keys: &'a Keys,
    pub frame: &'a Frame<'a>,
    pub groups: &'a UInt32Array,
}

/// For each left row, the right rows that might match it.
pub(super) struct Candidates<'a> {
    groups: &'a UInt32Array,
    /// The right rows of each group.
    ranges: &'a [Range<u32>],
    /// The left rows that have to meet their whole group.
    unkeyed: BooleanBuffer,
    /// The right rows that have to, ascending.
    unkeyed_right: Vec<u32>,
    /// Chains of right rows with one key: where each left row's starts, and how each goes on.
    first: Vec<Option<u32>>,
    next: Vec<Option<u32>>,
}

impl<'a> Candidates<'a> {
    pub(super) fn new(
        left: &Input<'a>,
        right: &Input<'_>,
        ranges: &'a [Range<u32>],
    ) -> Result<Self> {
        let groups = left.groups;
        let unkeyed = filled(true, groups.len());
        let (unkeyed_right, first, next) = Default::default();
        let all = Self { groups, ranges, unkeyed, unkeyed_right, first, next };
        let pairs: usize = groups.values().iter().map(|group| ranges[*group as usize].len()).sum();
        if left.keys.keys.is_empty() || pairs <= FEW_PAIRS * (groups.len() + right.groups.len()) {
            return Ok(all);
        }
        let probe = left.keys.hash(left.frame, groups)?;
        let build = right.keys.hash(right.frame, right.groups)?;
        let (mut heads, mut next) = (HashMap::new(), vec![None; right.groups.len()]);
        for row in (0..next.len()).rev().filter(|row| build.can_match.value(*row)) {
            next[row] = heads.insert(build.keys.row(row).data(), row as u32);
        }
        let head = |(key, can_match): (arrow::row::Row<'_>, bool)| {
            heads.get(key.data()).copied().filter(|_| can_match)
        };
        let first = probe.keys.iter().zip(&probe.can_match).map(head).collect();
        let unkeyed_right = build.failed.set_indices_u32().collect();
        Ok(Self { unkeyed: probe.failed, unkeyed_right, first, next, ..all })
    }

    pub(super) fn of(&self, row: usize) -> impl Iterator<Item = u32> {
        let group = self.ranges[self.groups.value(row) as usize].clone();
        let (whole, first, unkeyed) = if self.unkeyed.value(row) {
            (group, None, 0..0)
        } else {
            let before = |bound| self.unkeyed_right.partition_point(|other| *other < bound);
            (0..0, self.first[row], before(group.start)..before(group.end))
        };
        whole
            .chain(successors(first, |other| self.next[*other as usize]))
            .chain(self.unkeyed_right[unkeyed].iter().copied())
    }
}
