//! Rules out blocks by their ranges, null counts and partitions, without reading them.

use collet_plan::{ColumnId, Expr, ExprKind, Scan};
use collet_storage::{Block, TableSnapshot};
use collet_types::{CompareOp, Type, Value, compare_values};

use super::bounds::Bounded;
use crate::lower::Lowering;

pub(super) struct BlockPruner(Test);

/// Something that every passing row satisfies.
enum Test {
    /// With at least one of `values`, none of which is NULL.
    Compare {
        operand: Bounded,
        ty: Type,
        op: CompareOp,
        values: Vec<Value>,
    },
    IsNull(Bounded),
    IsNotNull(Bounded),
    /// With no parts, it rules out nothing.
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl BlockPruner {
    pub(super) fn new(scan: &Scan, conditions: &[Expr], lowering: &Lowering) -> Self {
        Self(Test::all(conditions, &|expr| Bounded::of(expr, scan, lowering)))
    }

    pub(super) fn rules_out(&self, table: &TableSnapshot, block: &Block) -> bool {
        !self.0.may_hold(table, block)
    }
}

type Bind<'a> = &'a dyn Fn(&Expr) -> Option<Bounded>;

impl Test {
    fn all(conditions: &[Expr], bind: Bind) -> Test {
        Test::All(conditions.iter().filter_map(|condition| Test::of(condition, bind)).collect())
    }

    fn of(condition: &Expr, bind: Bind) -> Option<Test> {
        let compare = |operand: &Expr, op, literals: &[Expr]| {
            let values = literals.iter().map(|literal| literal.as_literal().cloned());
            let values: Vec<_> = values.collect::<Option<_>>()?;
            // Ranges are in code point order.
            let is_usable = !operand.ty.has_collation() && !values.iter().any(Value::is_null);
            let ty = operand.ty.clone();
            is_usable.then_some(Test::Compare { operand: bind(operand)?, ty, op, values })
        };
        match &condition.kind {
            ExprKind::Compare { op: CompareOp::Distinct, .. } => None,
            ExprKind::Compare { op, left, right } => {
                let one =
                    |operand, op, literal| compare(operand, op, std::slice::from_ref(literal));
                one(left, *op, right).or_else(|| one(right, op.flipped(), left))
            }
            ExprKind::InList { needle, list } => compare(needle, CompareOp::Eq, list),
            ExprKind::IsNull(input) => bind(input).map(Test::IsNull),
            ExprKind::Not(input) => match &input.kind {
                ExprKind::IsNull(input) => bind(input).map(Test::IsNotNull),
                _ => None,
            },
            ExprKind::And(parts) => Some(Test::all(parts, bind)),
            ExprKind::Or(parts) => {
                parts.iter().map(|part| Test::of(part, bind)).collect::<Option<_>>().map(Test::Any)
            }
            // As BETWEEN has it.
            ExprKind::Let { column, value, body } if bind(value).is_some() => {
                Test::of(body, &|expr| {
                    let mut expr = expr.clone();
                    substitute(&mut expr, column.id, value);
                    bind(&expr)
                })
            }
            _ => None,
        }
    }

    fn may_hold(&self, table: &TableSnapshot, block: &Block) -> bool {
        let has_values =
            |operand: &Bounded| operand.null_count(table, block) != Some(block.row_count() as u64);
        match self {
            Test::All(parts) => parts.iter().all(|part| part.may_hold(table, block)),
            Test::Any(parts) => parts.iter().any(|part| part.may_hold(table, block)),
            Test::IsNull(operand) => operand.null_count(table, block) != Some(0),
            Test::IsNotNull(operand) => has_values(operand),
            Test::Compare { operand, ty, op, values } => match operand.range(table, block, ty) {
                Some(range) => values.iter().any(|value| may_compare(&range, ty, *op, value)),
                None => has_values(operand),
            },
        }
    }
}

fn may_compare([low, high]: &[Value; 2], ty: &Type, op: CompareOp, value: &Value) -> bool {
    let (low, high) = (compare_values(ty, low, value), compare_values(ty, high, value));
    match op {
        CompareOp::Eq | CompareOp::NotDistinct => low.is_le() && high.is_ge(),
        CompareOp::Lt => low.is_lt(),
        CompareOp::LtEq => low.is_le(),
        CompareOp::Gt => high.is_gt(),
        CompareOp::GtEq => high.is_ge(),
        CompareOp::NotEq => low.is_ne() || high.is_ne(),
        CompareOp::Distinct => true,
    }
}

fn substitute(expr: &mut Expr, column: ColumnId, value: &Expr) {
    if expr.as_column() == Some(column) {
        *expr = value.clone();
    } else {
        expr.operands_mut().into_iter().for_each(|operand| substitute(operand, column, value));
    }
}
