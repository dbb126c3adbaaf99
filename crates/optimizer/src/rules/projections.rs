//! Removes projections that compute nothing, and joins those that follow each other.

use std::collections::HashMap;

use collet_plan::{Column, ColumnId, ColumnSet, Expr, ExprKind, Plan, Query};

use crate::exprs::{Substitution, is_trivial, substitute};
use crate::rename::{Renaming, rename};
use crate::visit;

/// Makes everything that reads a mere new name for a column read that column.
pub fn remove_aliases(query: &mut Query) {
    let mut renaming = Renaming::new();
    visit::operators(&mut query.plan, &mut |operator| {
        rename(operator, &renaming);
        let Plan::Project { input, columns } = operator else { return };
        let sources: HashMap<_, _> = input.columns().into_iter().map(|c| (c.id, c)).collect();
        let mut seen = ColumnSet::new();
        columns.retain_mut(|(column, expr)| {
            if let Some(source) = expr.as_column().and_then(|id| sources.get(&id))
                && source.id != column.id
                && source.ty == column.ty
            {
                renaming.insert(column.id, source.clone());
                *column = source.clone();
            }
            seen.insert(column.id)
        });
    });
    for output in &mut query.output {
        if let Some(source) = renaming.get(&output.column.id) {
            output.column = source.clone();
        }
    }
}

pub fn merge(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |operator| {
        let Plan::Project { input, columns } = operator else { return };
        if columns.iter().all(|(column, expr)| expr.as_column() == Some(column.id)) {
            *operator = input.take();
        } else if let Plan::Project { input: source, columns: inner } = &mut **input
            && can_merge(columns, inner)
        {
            let definitions: Substitution = inner.drain(..).map(|(c, expr)| (c.id, expr)).collect();
            for (_, expr) in columns {
                substitute(expr, &definitions);
            }
            **input = source.take();
        }
    });
}

/// Whether each inner expression would still run at most once for a row, with its errors uncaught.
fn can_merge(outer: &[(Column, Expr)], inner: &[(Column, Expr)]) -> bool {
    let mut uses = HashMap::new();
    for (_, expr) in outer {
        count_uses(expr, &mut uses);
    }
    inner.iter().all(|(column, expr)| {
        is_trivial(expr)
            || uses.get(&column.id).is_none_or(|uses| *uses == 1 && !expr.is_volatile())
    })
}

fn count_uses(expr: &Expr, uses: &mut HashMap<ColumnId, usize>) {
    match &expr.kind {
        ExprKind::Column(id) => *uses.entry(*id).or_default() += 1,
        ExprKind::Subquery(_) | ExprKind::Try { .. } => {
            expr.free_columns().into_iter().for_each(|id| *uses.entry(id).or_default() += 2);
        }
        _ => expr.operands().into_iter().for_each(|operand| count_uses(operand, uses)),
    }
}
