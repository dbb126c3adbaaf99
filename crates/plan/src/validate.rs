//! Checks a plan's invariants, so that a faulty pass is caught where it runs.

use std::collections::{HashMap, HashSet};

use collet_types::{Error, Result, Type};

use crate::{Column, ColumnId, Expr, ExprKind, Join, Plan, Query, SharedId, SubqueryKind};

/// Checks that each column is defined once and named only where it is visible, and that types agree.
pub fn validate(query: &Query) -> Result<()> {
    let check = || {
        let visible = Validator::default().plan(&query.plan, &Scope::new())?;
        query
            .output
            .iter()
            .try_for_each(|output| expect_column(&visible, output.column.id, &output.column.ty))
    };
    check().map_err(|fault| Error::internal(format!("{fault}, in the plan\n{query}")))
}

type Scope = HashMap<ColumnId, Type>;
type Checked<T = ()> = Result<T, String>;

#[derive(Default)]
struct Validator {
    defined: HashSet<ColumnId>,
    shared: HashMap<SharedId, Scope>,
}

impl Validator {
    /// Returns the plan's columns.
    fn plan(&mut self, plan: &Plan, outer: &Scope) -> Checked<Scope> {
        let mut visible = outer.clone();
        match plan {
            Plan::Join(join) => visible = self.join(join, outer)?,
            Plan::SetOperation { inputs, columns, .. } => {
                inputs.iter().try_for_each(|input| self.feed(input, columns, outer))?;
            }
            Plan::With { id, definition, body } => {
                let columns = self.plan(definition, outer)?;
                self.shared.insert(*id, columns);
                self.plan(body, outer)?;
                self.shared.remove(id);
            }
            Plan::Recursive { id, base, step, columns } => {
                self.feed(base, columns, outer)?;
                self.shared.insert(*id, scope_of(columns));
                self.feed(step, columns, outer)?;
                self.shared.remove(id);
            }
            Plan::Shared { id, columns } => {
                let sources = self.shared.get(id).ok_or(format!("@{} is not in scope", id.0))?;
                columns
                    .iter()
                    .try_for_each(|(column, source)| expect_column(sources, *source, &column.ty))?;
            }
            _ => {
                for input in plan.inputs() {
                    visible.extend(self.plan(input, outer)?);
                }
            }
        }
        if let Plan::Unnest(_) = plan {
            visible.extend(scope_of(plan.listed_columns()));
        }
        plan.exprs().into_iter().try_for_each(|expr| self.expr(expr, &visible))?;
        plan.defined_columns().into_iter().try_for_each(|column| self.define(column))?;
        check_operator_types(plan)?;
        let columns = plan.columns();
        let scope = scope_of(&columns);
        if scope.len() < columns.len() {
            return Err("an operator yields a column twice".into());
        }
        Ok(scope)
    }

    /// Returns what the join's conditions can see.
    fn join(&mut self, join: &Join, outer: &Scope) -> Checked<Scope> {
        let left = self.plan(&join.left, outer)?;
        let mut visible = outer.clone();
        visible.extend(left.clone());
        let right = self.plan(&join.right, &visible)?;
        for key in &join.keys {
            expect_type(&key.left.ty, &key.right.ty)?;
            let names_any = |expr: &Expr, scope: &Scope| {
                expr.free_columns().iter().any(|id| scope.contains_key(id))
            };
            if names_any(&key.left, &right) || names_any(&key.right, &left) {
                return Err("a join key names the other input".into());
            }
        }
        visible.extend(right);
        Ok(visible)
    }

    fn feed(
        &mut self,
        (input, ids): &(Plan, Vec<ColumnId>),
        columns: &[Column],
        outer: &Scope,
    ) -> Checked {
        let sources = self.plan(input, outer)?;
        if ids.len() != columns.len() {
            return Err("an input feeds the wrong number of columns".into());
        }
        ids.iter()
            .zip(columns)
            .try_for_each(|(id, column)| expect_column(&sources, *id, &column.ty))
    }

    fn define(&mut self, column: &Column) -> Checked {
        if self.defined.insert(column.id) {
            Ok(())
        } else {
            Err(format!("{column} is defined twice"))
        }
    }

    fn expr(&mut self, expr: &Expr, visible: &Scope) -> Checked {
        match &expr.kind {
            ExprKind::Column(id) => expect_column(visible, *id, &expr.ty)?,
            // A `Let` column is local, so copies of an expression may share it.
            ExprKind::Let { column, value, body } => {
                expect_type(&value.ty, &column.ty)?;
                expect_type(&body.ty, &expr.ty)?;
                self.expr(value, visible)?;
                let mut inner = visible.clone();
                inner.insert(column.id, column.ty.clone());
                return self.expr(body, &inner);
            }
            ExprKind::Subquery(subquery) => {
                // So are the columns of a subquery that stays an expression.
                let mut local = Validator::default();
                let validator = if subquery.plan.runs_in_batch() { &mut local } else { &mut *self };
                let columns: Vec<Type> =
                    validator.plan(&subquery.plan, visible)?.into_values().collect();
                match (&subquery.kind, columns.as_slice()) {
                    (SubqueryKind::Exists, _) => {}
                    (SubqueryKind::Scalar, [ty]) => expect_type(ty, &expr.ty)?,
                    (SubqueryKind::Array, [ty]) => expect_type(&Type::array(ty.clone()), &expr.ty)?,
                    (SubqueryKind::In(needle), [ty]) => expect_type(ty, &needle.ty)?,
                    _ => return Err("a subquery needs one column".into()),
                }
            }
            _ => check_operand_types(expr).map_err(|fault| format!("{fault}, in {expr}"))?,
        }
        expr.operands().into_iter().try_for_each(|operand| self.expr(operand, visible))
    }
}

fn check_operator_types(plan: &Plan) -> Checked {
    let assigned = |pairs: &[(Column, Expr)]| {
        pairs.iter().try_for_each(|(column, expr)| expect_type(&expr.ty, &column.ty))
    };
    match plan {
        Plan::Values { columns, rows } => {
            rows.iter().try_for_each(|row| expect_each(row, columns.iter().map(|c| &c.ty)))
        }
        Plan::Filter { conditions, .. } => expect_all(conditions, &Type::Bool),
        Plan::Join(join) => expect_all(&join.conditions, &Type::Bool),
        Plan::Project { columns, .. } => assigned(columns),
        Plan::Unnest(unnest) => {
            expect_type(&unnest.array.ty, &Type::array(unnest.element.ty.clone()))?;
            expect_all(&unnest.conditions, &Type::Bool)
        }
        Plan::Aggregate(aggregate) => {
            assigned(&aggregate.keys)?;
            aggregate
                .aggregates
                .iter()
                .try_for_each(|(column, call)| expect_type(&call.ty, &column.ty))
        }
        Plan::Window(window) => window
            .calls
            .iter()
            .try_for_each(|(column, call)| expect_type(&call.call.ty, &column.ty)),
        _ => Ok(()),
    }
}

fn check_operand_types(expr: &Expr) -> Checked {
    match &expr.kind {
        ExprKind::Compare { left, right, .. } => expect_type(&right.ty, &left.ty),
        ExprKind::And(_) | ExprKind::Or(_) | ExprKind::Not(_) => {
            expect_all(expr.operands(), &Type::Bool)
        }
        ExprKind::Coalesce(_) | ExprKind::Try { .. } => expect_all(expr.operands(), &expr.ty),
        ExprKind::InList { needle, list } => expect_all(list, &needle.ty),
        ExprKind::InArray { needle, array } => {
            expect_type(&array.ty, &Type::array(needle.ty.clone()))
        }
        ExprKind::Case { branches, otherwise } => {
            expect_all(branches.iter().map(|(condition, _)| condition), &Type::Bool)?;
            expect_all(branches.iter().map(|(_, result)| result).chain([&**otherwise]), &expr.ty)
        }
        ExprKind::MakeArray(elements) => {
            expect_all(elements, expr.ty.element().ok_or("not an array")?)
        }
        ExprKind::MakeStruct(values) => {
            expect_each(values, expr.ty.fields().ok_or("not a struct")?.iter().map(|f| &f.ty))
        }
        ExprKind::Field { input, index } => {
            let field =
                input.ty.fields().and_then(|fields| fields.get(*index)).ok_or("no such field")?;
            expect_type(&field.ty, &expr.ty)
        }
        _ => Ok(()),
    }
}

fn scope_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Scope {
    columns.into_iter().map(|column| (column.id, column.ty.clone())).collect()
}

fn expect_column(scope: &Scope, id: ColumnId, ty: &Type) -> Checked {
    let found = scope.get(&id).ok_or_else(|| format!("#{} is not in scope", id.0))?;
    expect_type(found, ty).map_err(|fault| format!("{fault}, for #{}", id.0))
}

fn expect_each<'a>(exprs: &[Expr], types: impl ExactSizeIterator<Item = &'a Type>) -> Checked {
    if exprs.len() != types.len() {
        return Err(format!("found {} values where {} belong", exprs.len(), types.len()));
    }
    exprs.iter().zip(types).try_for_each(|(expr, ty)| expect_type(&expr.ty, ty))
}

fn expect_all<'a>(exprs: impl IntoIterator<Item = &'a Expr>, ty: &Type) -> Checked {
    exprs.into_iter().try_for_each(|expr| expect_type(&expr.ty, ty))
}

fn expect_type(found: &Type, expected: &Type) -> Checked {
    if found.is_equivalent(expected) {
        Ok(())
    } else {
        Err(format!("found {found} where {expected} belongs"))
    }
}
