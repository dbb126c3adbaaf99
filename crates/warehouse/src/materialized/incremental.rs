//! The queries that an incremental view may have, and where new rows enter one.
//!
//! Such a query is at most one grouping over rows that each come from one row of a *leading* table:
//! the leftmost of its joins, in each branch of a UNION ALL.

use std::collections::{BTreeSet, HashMap};

use collet_optimizer::visit::nested_operators;
use collet_plan::{
    AggregateCall, ColumnSet, Expr, ExprKind, JoinKind, Plan, SetOperator, SharedId, SubqueryKind,
};
use collet_types::{TableName, Type};

use crate::reads::scanned_tables;

const AGGREGATES: [&str; 18] = [
    "$COUNT_STAR",
    "ANY_VALUE",
    "APPROX_COUNT_DISTINCT",
    "ARRAY_AGG",
    "AVG",
    "BIT_AND",
    "BIT_OR",
    "BIT_XOR",
    "COUNT",
    "COUNTIF",
    "HLL_COUNT.INIT",
    "LOGICAL_AND",
    "LOGICAL_OR",
    "MAX",
    "MAX_BY",
    "MIN",
    "MIN_BY",
    "SUM",
];

/// The error names what is not supported.
type Checked<T = ()> = Result<T, String>;

pub(super) fn check(plan: &Plan) -> Checked {
    let is_array_query = |expr: &Expr| matches!(&expr.kind, ExprKind::Subquery(subquery) if subquery.kind == SubqueryKind::Array);
    if plan.any_expr(&is_array_query) {
        return Err("ARRAY subqueries".into());
    }
    if plan.any_expr(&|expr| matches!(&expr.kind, ExprKind::Subquery(_)) && !expr.runs_in_batch()) {
        return Err("subqueries that read tables in expressions".into());
    }
    check_top(plan).map(drop)
}

/// Returns the columns that hold aggregates.
fn check_top(plan: &Plan) -> Checked<ColumnSet> {
    match plan {
        Plan::Project { input, columns } => {
            let below = check_top(input)?;
            let uses = columns.iter().filter(|(_, expr)| !expr.free_columns().is_disjoint(&below));
            uses.map(|(column, expr)| match expr.as_column() {
                Some(_) => Ok(column.id),
                None => Err("computing a value from an aggregate".into()),
            })
            .collect()
        }
        Plan::Aggregate(aggregate) => {
            check_rows(&aggregate.input)?;
            let calls = aggregate.aggregates.iter();
            calls.map(|(column, call)| check_call(call).map(|()| column.id)).collect()
        }
        _ => check_rows(plan).map(|_| ColumnSet::new()),
    }
}

fn check_call(call: &AggregateCall) -> Checked {
    let name = call.function.name;
    let takes_struct = call.args.first().is_some_and(|arg| matches!(arg.ty, Type::Struct(_)));
    match name {
        _ if !AGGREGATES.contains(&name) => Err(format!("the aggregate function {name}")),
        _ if call.distinct && name != "ARRAY_AGG" => Err(format!("{name} with DISTINCT")),
        "ANY_VALUE" | "ARRAY_AGG" | "MAX_BY" | "MIN_BY" if takes_struct => {
            Err(format!("{name} over STRUCT"))
        }
        _ => Ok(()),
    }
}

/// Returns the tables that it reads.
fn check_rows(plan: &Plan) -> Checked<BTreeSet<&TableName>> {
    let inputs = plan.inputs().into_iter().map(check_rows).collect::<Checked<Vec<_>>>()?;
    let unsupported = match plan {
        Plan::Scan(scan) => return Ok([scan.table.name()].into()),
        Plan::Join(join) if !matches!(join.kind, JoinKind::Inner | JoinKind::Left) => {
            "RIGHT and FULL joins"
        }
        Plan::Join(_) if !inputs[0].is_disjoint(&inputs[1]) => "self-joins",
        Plan::Values { .. }
        | Plan::Filter { .. }
        | Plan::Project { .. }
        | Plan::Unnest(_)
        | Plan::Join(_)
        | Plan::SetOperation { operator: SetOperator::UnionAll, .. } => {
            return Ok(inputs.into_iter().flatten().collect());
        }
        Plan::SetOperation { .. } => "INTERSECT and EXCEPT",
        Plan::Aggregate(_) => "filtering, joining or grouping the result of an aggregation",
        Plan::Window(_) => "analytic functions",
        Plan::Sort { .. } => "ORDER BY",
        Plan::Limit { .. } => "LIMIT",
        Plan::Recursive { .. } => "recursive queries",
        Plan::With { .. } | Plan::Shared { .. } => "reading a WITH query twice",
    };
    Err(unsupported.into())
}

/// Puts each `WITH` query that is read once, and outside any subquery, in the place of its reader.
pub(super) fn inline_shared(plan: &mut Plan) {
    let mut readers: HashMap<SharedId, usize> = HashMap::new();
    nested_operators(plan, &mut |operator| {
        if let Plan::Shared { id, .. } = operator {
            *readers.entry(*id).or_default() += 1;
        }
    });
    nested_operators(plan, &mut |operator| {
        let Plan::With { id, definition, body } = operator else { return };
        match (readers.get(id), find_reader(body, *id)) {
            (None, _) => {}
            (Some(1), Some(reader)) => {
                let Plan::Shared { columns, .. } = reader.take() else { return };
                let renamed = columns.into_iter().map(|(column, source)| {
                    let value = Expr::new(ExprKind::Column(source), column.ty.clone());
                    (column, value)
                });
                *reader = definition.take().project(renamed.collect());
            }
            _ => return,
        }
        *operator = body.take();
    });
}

fn find_reader(plan: &mut Plan, wanted: SharedId) -> Option<&mut Plan> {
    match plan {
        Plan::Shared { id, .. } if *id == wanted => Some(plan),
        Plan::Recursive { .. } => None,
        _ => plan.inputs_mut().into_iter().find_map(|input| find_reader(input, wanted)),
    }
}

/// The scans of the leading tables, and the constants that stand where one could.
pub(super) fn leading(plan: &mut Plan) -> Vec<&mut Plan> {
    match plan {
        Plan::Scan(_) | Plan::Values { .. } => vec![plan],
        Plan::Join(join) => leading(&mut join.left),
        _ => plan.inputs_mut().into_iter().flat_map(leading).collect(),
    }
}

/// The tables that stand on the right of a join.
pub(super) fn joined_tables(plan: &mut Plan) -> BTreeSet<TableName> {
    let mut names = BTreeSet::new();
    nested_operators(plan, &mut |operator| {
        if let Plan::Join(join) = operator {
            names.extend(scanned_tables(&mut join.right));
        }
    });
    names
}
