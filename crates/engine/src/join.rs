//! Joins, on DataFusion's hash and nested-loop joins. Their left input is the one held in memory.

mod build;
mod condition;

use std::sync::Arc;

use collet_plan::{Column, ColumnId, Expr, ExprKind, Join, JoinKey, JoinKind, Side};
use collet_types::{CompareOp, Result, Type, key_type};
use datafusion_common::{JoinType, NullEquality};
use datafusion_physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};

use crate::compute::Output;
use crate::error::IntoOurs;
use crate::key_filter::KeyFilterSlot;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{Exec, column_of};

/// One input: its columns, then whichever keys are not among them.
struct Keyed {
    rows: Relation,
    keys: Vec<usize>,
}

impl Keyed {
    /// The plan column at each position.
    fn layout(&self) -> impl Iterator<Item = Option<&Column>> {
        (0..self.rows.exec.schema().fields().len()).map(|position| self.rows.columns.get(position))
    }
}

impl Lowering {
    pub(crate) fn join(&self, join: &Join, demand: &Demand) -> Result<Relation> {
        let probe_side = opposite(join.build);
        let keys = comparable_keys(&join.keys);
        let carried = Demand::of(demand.columns.clone()).with(&join.conditions);
        let new_filters = new_key_filters(join);

        let build = self.keyed(
            join,
            join.build,
            &keys,
            &carried,
            inherited_key_filters(join, join.build, demand),
        )?;
        let mut probe_filters = inherited_key_filters(join, probe_side, demand);
        probe_filters.extend(new_filters.iter().map(|(_, column, slot)| (*column, slot.clone())));
        let probe = self.keyed(join, probe_side, &keys, &carried, probe_filters)?;

        let kind = join_type(join);
        let layout = output_layout(join, &build, &probe);
        let wanted = |(position, column): (usize, Option<&Column>)| {
            column
                .filter(|column| demand.columns.contains(&column.id))
                .map(|column| (position, column.clone()))
        };
        let (projection, columns): (Vec<usize>, Vec<Column>) =
            layout.into_iter().enumerate().filter_map(wanted).unzip();
        let filter = self.join_filter(&join.conditions, &build.rows, &probe.rows)?;
        let sources =
            new_filters.into_iter().map(|(key, _, slot)| (build.keys[key], slot)).collect();
        let held = build::held_input(build.rows.exec, sources);
        let streamed = probe.rows.exec;

        let exec: Exec = if keys.is_empty() {
            Arc::new(
                NestedLoopJoinExec::try_new(held, streamed, filter, &kind, Some(projection))
                    .ours()?,
            )
        } else {
            let on = build
                .keys
                .iter()
                .zip(&probe.keys)
                .map(|(b, p)| (column_of(&held, *b), column_of(&streamed, *p)))
                .collect();
            let nulls = match keys.iter().any(|key| key.nulls_match) {
                true => NullEquality::NullEqualsNull,
                false => NullEquality::NullEqualsNothing,
            };
            HashJoinExecBuilder::new(held, streamed, on, kind)
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_null_equality(nulls)
                .with_filter(filter)
                .with_projection(Some(projection))
                .build_exec()
                .ours()?
        };
        Ok(Relation { exec, columns })
    }

    fn keyed(
        &self,
        join: &Join,
        side: Side,
        keys: &[JoinKey],
        carried: &Demand,
        key_filters: Vec<(ColumnId, KeyFilterSlot)>,
    ) -> Result<Keyed> {
        let plan = if side == Side::Left { &join.left } else { &join.right };
        let keys = keys.iter().map(|key| key_on(key, side));
        let input =
            self.lower(plan, &Demand { key_filters, ..carried.clone() }.with(keys.clone()))?;
        let columns = carried.wanted(&input.columns);
        let mut outputs = Output::columns(&columns);
        let keys = keys.map(|key| Output::add_key(&mut outputs, key)).collect();
        Ok(Keyed { rows: Relation { exec: self.compute(&input, &outputs)?, columns }, keys })
    }
}

fn opposite(side: Side) -> Side {
    if side == Side::Left { Side::Right } else { Side::Left }
}

fn key_on(key: &JoinKey, side: Side) -> &Expr {
    if side == Side::Left { &key.left } else { &key.right }
}

fn join_type(join: &Join) -> JoinType {
    let kind = match join.kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
        JoinKind::Mark(_) => JoinType::LeftMark,
    };
    if join.build == Side::Left { kind } else { kind.swap() }
}

/// The plan column at each position of the operator's output, before its projection.
fn output_layout<'a>(
    join: &'a Join,
    build: &'a Keyed,
    probe: &'a Keyed,
) -> Vec<Option<&'a Column>> {
    let left = if join.build == Side::Left { build } else { probe };
    match &join.kind {
        JoinKind::Semi | JoinKind::Anti => left.layout().collect(),
        JoinKind::Mark(mark) => left.layout().chain([Some(mark)]).collect(),
        _ => build.layout().chain(probe.layout()).collect(),
    }
}

/// Keys that match as they should when compared as groups are, with one rule for all their NULLs.
/// They start with the given keys, in order.
fn comparable_keys(keys: &[JoinKey]) -> Vec<JoinKey> {
    let mut all: Vec<JoinKey> = keys.to_vec();
    for key in all.iter_mut().filter(|key| !key.nulls_match) {
        if key.left.ty.contains(&|ty| matches!(ty, Type::Float64 | Type::Struct(_))) {
            key.left = null_unless_equal_to_itself(&key.left);
            key.right = null_unless_equal_to_itself(&key.right);
        }
    }
    if all.iter().any(|key| key.nulls_match) {
        let tag = |expr: &Expr, if_null| {
            Expr::case(vec![(expr.clone().null_test(), Expr::int(if_null))], Expr::int(0))
        };
        let keeps_nulls_apart = |key: &JoinKey| JoinKey {
            left: tag(&key.left, 1),
            right: tag(&key.right, 2),
            nulls_match: true,
        };
        let tags: Vec<_> =
            all.iter().filter(|key| !key.nulls_match).map(keeps_nulls_apart).collect();
        all.extend(tags);
    }
    all
}

/// NaN, and a struct with a NULL field, equal nothing.
fn null_unless_equal_to_itself(expr: &Expr) -> Expr {
    let is_equal = Expr::compare(CompareOp::Eq, expr.clone(), expr.clone());
    Expr::case(vec![(is_equal, expr.clone())], Expr::null(expr.ty.clone()))
}

/// Whether rows of this side come out even when nothing matches them.
fn keeps_unmatched(kind: &JoinKind, side: Side) -> bool {
    match kind {
        JoinKind::Inner | JoinKind::Semi => false,
        JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) => side == Side::Left,
        JoinKind::Right => side == Side::Right,
        JoinKind::Full => true,
    }
}

/// For each key that can filter the probe side: its number, the probe's column, and the filter.
fn new_key_filters(join: &Join) -> Vec<(usize, ColumnId, KeyFilterSlot)> {
    let probe_side = opposite(join.build);
    let filter = |(number, key): (usize, &JoinKey)| {
        let probe = key_on(key, probe_side);
        let is_plain = key_type(&probe.ty).is_none() && !probe.ty.arrow_type().is_nested();
        match probe.kind {
            ExprKind::Column(id) if is_plain && !keeps_unmatched(&join.kind, probe_side) => {
                Some((number, id, KeyFilterSlot::new(key.nulls_match)))
            }
            _ => None,
        }
    };
    join.keys.iter().enumerate().filter_map(filter).collect()
}

/// The filters from joins above that also hold for one input of this join.
fn inherited_key_filters(
    join: &Join,
    side: Side,
    demand: &Demand,
) -> Vec<(ColumnId, KeyFilterSlot)> {
    // Dropping a row here would turn its partner into an unmatched row that still comes out.
    if keeps_unmatched(&join.kind, opposite(side)) {
        return Vec::new();
    }
    let mut filters = demand.key_filters.clone();
    for key in join
        .keys
        .iter()
        .filter(|key| key_type(&key.left.ty).is_none() && !keeps_unmatched(&join.kind, side))
    {
        if let (Some(here), Some(there)) =
            (key_on(key, side).as_column(), key_on(key, opposite(side)).as_column())
        {
            let on_partner = demand.key_filters.iter().filter(|(id, _)| *id == there);
            filters.extend(on_partner.map(|(_, slot)| (here, slot.clone())));
        }
    }
    let own = if side == Side::Left { join.left.column_ids() } else { join.right.column_ids() };
    filters.retain(|(id, _)| own.contains(id));
    filters
}
