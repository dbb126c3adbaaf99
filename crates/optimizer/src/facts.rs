//! What can be proved about rows and values. `false` always means "not proved".

use collet_plan::{ColumnId, ColumnSet, Expr, ExprKind, JoinKind, Plan, ScanSource};
use collet_types::{Collation, CompareOp, Type};

use crate::exprs::{as_equality, mentions};

/// Whether values that are equal are also the same to every function. `0.0` and `-0.0` are not.
pub fn equal_means_same(ty: &Type) -> bool {
    !ty.contains(&|part| {
        matches!(
            part,
            Type::Float64
                | Type::Interval
                | Type::Json
                | Type::Geography
                | Type::String(Collation::CaseInsensitive)
        )
    })
}

/// Whether `expr` has a value on every row of `input`.
pub fn never_null(expr: &Expr, input: &Plan) -> bool {
    match &expr.kind {
        ExprKind::Literal(value) => !value.is_null(),
        ExprKind::Column(id) => column_never_null(*id, input),
        ExprKind::IsNull(_) | ExprKind::MakeStruct(_) | ExprKind::MakeArray(_) => true,
        ExprKind::Cast { input: inner, safe: false } => never_null(inner, input),
        ExprKind::Coalesce(operands) => operands.iter().any(|operand| never_null(operand, input)),
        _ => false,
    }
}

fn column_never_null(id: ColumnId, plan: &Plan) -> bool {
    let checked_by = |conditions: &[Expr]| null_rejected(conditions).contains(&id);
    match plan {
        Plan::Scan(scan) => scan.columns.iter().any(|(column, source)| {
            column.id == id
                && match source {
                    ScanSource::Field(path) => scan.table.statistics(path).null_count == Some(0),
                    ScanSource::Elements { .. } | ScanSource::PartitionTime => false,
                    ScanSource::RowId => true,
                }
        }),
        Plan::Values { columns, rows } => {
            columns.iter().position(|column| column.id == id).is_some_and(|at| {
                rows.iter().all(|row| row[at].as_literal().is_some_and(|value| !value.is_null()))
            })
        }
        Plan::Filter { input, conditions } => {
            checked_by(conditions) || column_never_null(id, input)
        }
        Plan::Project { input, columns } => {
            columns.iter().any(|(column, expr)| column.id == id && never_null(expr, input))
        }
        Plan::Aggregate(aggregate) => aggregate
            .keys
            .iter()
            .any(|(column, expr)| column.id == id && never_null(expr, &aggregate.input)),
        Plan::Join(join) => {
            let (left, right) = (&join.left, &join.right);
            match join.kind {
                JoinKind::Inner => {
                    checked_by(&join.conditions)
                        || column_never_null(id, left)
                        || column_never_null(id, right)
                }
                JoinKind::Right => column_never_null(id, right),
                JoinKind::Full => false,
                _ => column_never_null(id, left),
            }
        }
        Plan::Sort { input, .. } | Plan::Limit { input, .. } | Plan::With { body: input, .. } => {
            column_never_null(id, input)
        }
        Plan::Unnest(unnest) => column_never_null(id, &unnest.input),
        Plan::Window(window) => column_never_null(id, &window.input),
        Plan::SetOperation { .. } | Plan::Shared { .. } | Plan::Recursive { .. } => false,
    }
}

/// The columns in which a NULL keeps some condition from being true.
pub fn null_rejected(conditions: &[Expr]) -> ColumnSet {
    conditions.iter().flat_map(null_rejected_by).collect()
}

fn null_rejected_by(condition: &Expr) -> ColumnSet {
    match &condition.kind {
        ExprKind::And(operands) => null_rejected(operands),
        ExprKind::Or(operands) => {
            operands.iter().map(null_rejected_by).reduce(|a, b| &a & &b).unwrap_or_default()
        }
        ExprKind::Not(negated) => match &negated.kind {
            ExprKind::IsNull(tested) => null_sources(tested),
            _ => null_sources(negated),
        },
        ExprKind::InArray { needle, .. } => null_sources(needle),
        _ => null_sources(condition),
    }
}

/// The columns in which a NULL makes `expr` NULL.
pub fn null_sources(expr: &Expr) -> ColumnSet {
    match &expr.kind {
        ExprKind::Column(id) => ColumnSet::from([*id]),
        ExprKind::Compare { op: CompareOp::Distinct | CompareOp::NotDistinct, .. } => {
            ColumnSet::new()
        }
        ExprKind::Call { function, .. } if !function.strict => ColumnSet::new(),
        ExprKind::Call { .. }
        | ExprKind::Compare { .. }
        | ExprKind::Cast { .. }
        | ExprKind::Not(_)
        | ExprKind::Field { .. } => expr.operands().into_iter().flat_map(null_sources).collect(),
        ExprKind::InList { needle, .. } => null_sources(needle),
        _ => ColumnSet::new(),
    }
}

pub fn at_most_one_row(plan: &Plan) -> bool {
    is_unique(plan, &ColumnSet::new())
}

/// Whether no two rows agree in all of `key`.
pub fn is_unique(plan: &Plan, key: &ColumnSet) -> bool {
    match plan {
        Plan::Values { rows, .. } => rows.len() <= 1,
        Plan::Aggregate(aggregate) => {
            aggregate.keys.iter().all(|(column, _)| key.contains(&column.id))
        }
        Plan::Filter { input, conditions } => {
            is_unique(input, &(key | &fixed_by(conditions, &input.column_ids())))
        }
        Plan::Project { input, columns } => {
            let in_key = columns.iter().filter(|(column, _)| key.contains(&column.id));
            is_unique(input, &in_key.filter_map(|(_, expr)| expr.as_column()).collect())
        }
        Plan::Limit { input, count, .. } => *count <= 1 || is_unique(input, key),
        Plan::Sort { input, .. } | Plan::With { body: input, .. } => is_unique(input, key),
        Plan::Window(window) => is_unique(&window.input, key),
        Plan::Join(join) => match join.kind {
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => is_unique(&join.left, key),
            JoinKind::Inner | JoinKind::Left => {
                matches_at_most_once(&join.right, &join.conditions) && is_unique(&join.left, key)
            }
            JoinKind::Right | JoinKind::Full => false,
        },
        _ => false,
    }
}

/// Whether, for one row of the other side of a join, at most one row of `input` meets `conditions`.
pub fn matches_at_most_once(input: &Plan, conditions: &[Expr]) -> bool {
    is_unique(input, &fixed_by(conditions, &input.column_ids()))
}

/// Those of `columns` that the conditions equate with something that does not depend on any.
fn fixed_by(conditions: &[Expr], columns: &ColumnSet) -> ColumnSet {
    conditions
        .iter()
        .filter_map(as_equality)
        .flat_map(|(left, right, _)| [(left, right), (right, left)])
        .filter(|(_, other)| !mentions(other, columns) && !other.is_volatile())
        .filter_map(|(column, _)| column.as_column())
        .collect()
}
