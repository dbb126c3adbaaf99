//! Gives one plan the columns of another that has the same rows.

use std::sync::Arc;

use collet_plan::{AggregateCall, Column, ColumnId, Expr, IdGenerator, JoinKind, Plan};

use crate::exprs::{Substitution, substitute, substituted};

/// Returns where each column of `other` is in `plan`. On failure `plan` is left half changed.
pub fn absorb(plan: &mut Plan, other: &Plan, ids: &mut IdGenerator) -> Option<Vec<ColumnId>> {
    let mut union = Union { own: Substitution::new(), ids };
    union.operator(plan, other)?;
    other.borrowed_columns().iter().map(|column| union.own.get(&column.id)?.as_column()).collect()
}

struct Union<'a> {
    /// What stands for each of the other's columns.
    own: Substitution,
    ids: &'a mut IdGenerator,
}

impl Union<'_> {
    fn operator(&mut self, plan: &mut Plan, other: &Plan) -> Option<()> {
        for (input, other) in plan.inputs_mut().into_iter().zip(other.inputs()) {
            self.operator(input, other)?;
        }
        match (plan, other) {
            (Plan::Scan(scan), Plan::Scan(other)) if Arc::ptr_eq(&scan.table, &other.table) => {
                for (column, source) in &other.columns {
                    self.include(&mut scan.columns, column, source.clone());
                }
            }
            (Plan::Filter { conditions, .. }, Plan::Filter { conditions: others, .. }) => {
                self.are_same(&*conditions, others).then_some(())?;
            }
            (Plan::Project { columns, .. }, Plan::Project { columns: others, .. }) => {
                for (column, value) in others {
                    self.include(columns, column, substituted(value, &self.own));
                }
            }
            (Plan::Join(join), Plan::Join(other)) => {
                let is_same = join.kind == other.kind && !matches!(join.kind, JoinKind::Mark(_));
                (is_same && self.are_same(&join.conditions, &other.conditions)).then_some(())?;
            }
            (Plan::Aggregate(aggregate), Plan::Aggregate(other)) => {
                let keys = aggregate.keys.iter().map(|(_, key)| key);
                self.are_same(keys, other.keys.iter().map(|(_, key)| key)).then_some(())?;
                for ((own, _), (column, _)) in aggregate.keys.iter().zip(&other.keys) {
                    self.own.insert(column.id, Expr::column(own));
                }
                for (column, call) in &other.aggregates {
                    self.include(&mut aggregate.aggregates, column, self.translated(call));
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn are_same<'e>(
        &self,
        own: impl IntoIterator<Item = &'e Expr>,
        others: impl IntoIterator<Item = &'e Expr>,
    ) -> bool {
        own.into_iter().cloned().eq(others.into_iter().map(|it| substituted(it, &self.own)))
    }

    fn translated(&self, call: &AggregateCall) -> AggregateCall {
        let mut call = call.clone();
        call.exprs_mut().into_iter().for_each(|expr| substitute(expr, &self.own));
        call
    }

    /// Finds or adds the entry with this definition, which then stands for the other's `column`.
    fn include<T: PartialEq>(
        &mut self,
        list: &mut Vec<(Column, T)>,
        column: &Column,
        definition: T,
    ) {
        let found =
            list.iter().position(|(own, known)| *known == definition && own.ty == column.ty);
        let at = found.unwrap_or_else(|| {
            list.push((self.ids.twin(column), definition));
            list.len() - 1
        });
        self.own.insert(column.id, Expr::column(&list[at].0));
    }
}
