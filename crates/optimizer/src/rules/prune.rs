//! Drops the columns that nothing reads, and the operators that only made those.
//!
//! Ids are unique, so one set of needed columns serves the whole walk, which meets every reader of
//! a column before its maker.

use collet_plan::{Column, ColumnSet, JoinKind, Plan, Query};

use crate::facts::matches_at_most_once;
use crate::rename::source_ids;

pub fn prune(query: &mut Query) {
    run(query, false);
}

/// Also projects away the columns that an input needed only for itself. Such projections would hide
/// joins from each other, so this comes last.
pub fn narrow(query: &mut Query) {
    run(query, true);
}

fn run(query: &mut Query, narrows: bool) {
    let needed = query.output.iter().map(|output| output.column.id).collect();
    Pruner { needed, narrows }.prune(&mut query.plan);
}

struct Pruner {
    needed: ColumnSet,
    narrows: bool,
}

impl Pruner {
    fn prune(&mut self, plan: &mut Plan) {
        self.drop_outputs(plan);
        if let Some(rest) = self.without_idle_operator(plan) {
            *plan = rest;
            return self.prune(plan);
        }
        for expr in plan.exprs() {
            expr.add_free_columns(&mut self.needed);
        }
        self.needed.extend(source_ids(plan).into_iter().map(|id| *id));
        match plan {
            Plan::With { definition, body, .. } => {
                self.prune(body);
                self.prune_and_narrow(definition);
            }
            // These stay directly over their inputs, which the engine fuses them with.
            Plan::Project { input, .. }
            | Plan::Filter { input, .. }
            | Plan::Limit { input, .. } => {
                self.prune(input);
            }
            _ => plan.inputs_mut().into_iter().for_each(|input| self.prune_and_narrow(input)),
        }
    }

    fn prune_and_narrow(&mut self, input: &mut Plan) {
        if !self.narrows {
            return self.prune(input);
        }
        let mut wanted = input.columns();
        wanted.retain(|column| self.needed.contains(&column.id));
        self.prune(input);
        if input.columns().len() > wanted.len() {
            *input = input.take().project(wanted.iter().map(Column::passed_through).collect());
        }
    }

    fn drop_outputs(&self, plan: &mut Plan) {
        let is_needed = |column: &Column| self.needed.contains(&column.id);
        match plan {
            Plan::Scan(scan) => scan.columns.retain(|(column, _)| is_needed(column)),
            Plan::Project { columns, .. } => columns.retain(|(column, _)| is_needed(column)),
            Plan::Shared { columns, .. } => columns.retain(|(column, _)| is_needed(column)),
            Plan::Aggregate(node) => node.aggregates.retain(|(column, _)| is_needed(column)),
            Plan::Window(window) => window.calls.retain(|(column, _)| is_needed(column)),
            Plan::Unnest(unnest) if unnest.conditions.is_empty() => {
                unnest.offset.take_if(|offset| !is_needed(offset));
            }
            Plan::Values { columns, rows } => {
                rows.iter_mut().for_each(|row| self.retain_alongside(row, columns));
                columns.retain(is_needed);
            }
            Plan::SetOperation { inputs, columns, .. } => {
                inputs.iter_mut().for_each(|(_, ids)| self.retain_alongside(ids, columns));
                columns.retain(is_needed);
            }
            _ => {}
        }
    }

    fn retain_alongside<T>(&self, items: &mut Vec<T>, columns: &[Column]) {
        let mut needed = columns.iter().map(|column| self.needed.contains(&column.id));
        items.retain(|_| needed.next() == Some(true));
    }

    fn without_idle_operator(&self, plan: &mut Plan) -> Option<Plan> {
        match plan {
            Plan::Window(window) if window.calls.is_empty() => Some(window.input.take()),
            Plan::Aggregate(node) if node.keys.is_empty() && node.aggregates.is_empty() => {
                Some(Plan::single_row())
            }
            Plan::Join(join) => {
                let is_idle = match &join.kind {
                    JoinKind::Mark(mark) => !self.needed.contains(&mark.id),
                    JoinKind::Left => {
                        self.needed.is_disjoint(&join.right.column_ids())
                            && matches_at_most_once(&join.right, &join.conditions)
                    }
                    _ => false,
                };
                is_idle.then(|| join.left.take())
            }
            _ => None,
        }
    }
}
