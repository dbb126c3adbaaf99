//! Rules out blocks by their ranges and null counts, without reading them.

use std::cmp::Ordering;

use collet_plan::{Expr, ExprKind, Scan, ScanSource};
use collet_storage::{Block, TableSnapshot};
use collet_types::{CompareOp, Type, Value, compare_values};

pub(super) struct BlockPruner(Test);

/// Something that every passing row satisfies.
enum Test {
    Compare {
        path: Vec<usize>,
        ty: Type,
        op: CompareOp,
        value: Value,
    },
    IsNull(Vec<usize>),
    /// With no parts, it rules out nothing.
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl BlockPruner {
    pub(super) fn new(scan: &Scan, conditions: &[Expr]) -> Self {
        Self(Test::All(
            conditions.iter().filter_map(|condition| Test::of(condition, scan)).collect(),
        ))
    }

    pub(super) fn rules_out(&self, table: &TableSnapshot, block: &Block) -> bool {
        !self.0.may_hold(table, block)
    }
}

impl Test {
    fn of(condition: &Expr, scan: &Scan) -> Option<Test> {
        let path = |expr: &Expr| match scan
            .columns
            .iter()
            .find(|(column, _)| Some(column.id) == expr.as_column())?
        {
            (_, ScanSource::Field(path)) => Some(path.clone()),
            _ => None,
        };
        let compare = |column: &Expr, op, literal: &Expr| {
            let value = literal.as_literal()?.clone();
            // Ranges are in code point order.
            let is_usable = !column.ty.has_collation() && !value.is_null();
            is_usable.then_some(Test::Compare {
                path: path(column)?,
                ty: column.ty.clone(),
                op,
                value,
            })
        };
        match &condition.kind {
            ExprKind::Compare { op, left, right } => {
                compare(left, *op, right).or_else(|| compare(right, op.flipped(), left))
            }
            ExprKind::InList { needle, list } => list
                .iter()
                .map(|item| compare(needle, CompareOp::Eq, item))
                .collect::<Option<_>>()
                .map(Test::Any),
            ExprKind::IsNull(input) => path(input).map(Test::IsNull),
            ExprKind::And(parts) => {
                Some(Test::All(parts.iter().filter_map(|part| Test::of(part, scan)).collect()))
            }
            ExprKind::Or(parts) => {
                parts.iter().map(|part| Test::of(part, scan)).collect::<Option<_>>().map(Test::Any)
            }
            _ => None,
        }
    }

    fn may_hold(&self, table: &TableSnapshot, block: &Block) -> bool {
        match self {
            Test::All(parts) => parts.iter().all(|part| part.may_hold(table, block)),
            Test::Any(parts) => parts.iter().any(|part| part.may_hold(table, block)),
            Test::IsNull(path) => table.block_null_count(block, path) != Some(0),
            Test::Compare { path, ty, op, value } => {
                table.block_range(block, path).is_none_or(|(low, high)| {
                    let (from_low, from_high) =
                        (compare_values(ty, &low, value), compare_values(ty, &high, value));
                    match op {
                        CompareOp::Eq => {
                            from_low != Ordering::Greater && from_high != Ordering::Less
                        }
                        CompareOp::Lt => from_low == Ordering::Less,
                        CompareOp::LtEq => from_low != Ordering::Greater,
                        CompareOp::Gt => from_high == Ordering::Greater,
                        CompareOp::GtEq => from_high != Ordering::Less,
                        CompareOp::NotEq | CompareOp::Distinct | CompareOp::NotDistinct => true,
                    }
                })
            }
        }
    }
}
