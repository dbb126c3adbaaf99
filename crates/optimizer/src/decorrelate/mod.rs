//! Turns subqueries and lateral joins into plain joins, from the innermost outwards.
//!
//! For `(SELECT COUNT(*) FROM o WHERE o.k = c.k)` we group `o` by `k` and join the answers to `c`,
//! where a key with no rows gets 0. `pull` does that much, and `domain` does whatever it cannot.
//!
//! Invariant: every subquery that is left runs in its batch, and no join is lateral.
//! Invariant: the outer input is computed once, because it may call `RAND()`.
//! Invariant: a subquery in a `CASE` arm, if it can fail, sees only the rows that take that arm.

mod domain;
mod lift;
mod membership;
mod order;
mod pull;
mod scalar;
mod share;
mod tried;

use std::mem::take;

use collet_plan::{
    AggregateCall, Column, Expr, IdGenerator, Join, JoinKind, Plan, Query, SetOperator, SharedId,
    Unnest,
};
use collet_types::Result;

use crate::exprs::{conjuncts, equals, is_harmless, substituted};
use crate::rules::shared::with_definitions;
use lift::Place;

pub fn decorrelate(query: &mut Query) -> Result<()> {
    Decorrelator { ids: &mut query.ids, definitions: Vec::new() }.plan(&mut query.plan)
}

struct Decorrelator<'a> {
    ids: &'a mut IdGenerator,
    /// Shared inputs that await their `With`. Each may read those before it.
    definitions: Vec<(SharedId, Plan)>,
}

/// A plan that no longer names outer columns, and how its rows pair with the outer rows.
struct Joinable {
    plan: Plan,
    conditions: Vec<Expr>,
}

impl Joinable {
    fn join_to(self, outer: &mut Plan, kind: JoinKind) {
        *outer = outer.take().join(kind, self.plan, self.conditions);
    }
}

impl Decorrelator<'_> {
    fn plan(&mut self, plan: &mut Plan) -> Result<()> {
        for input in plan.inputs_mut() {
            self.plan(input)?;
        }
        self.operator(plan)
    }

    /// Rewrites one operator whose inputs are done.
    fn operator(&mut self, plan: &mut Plan) -> Result<()> {
        let has_subquery = !plan.exprs().into_iter().all(Expr::runs_in_batch);
        if !has_subquery && !matches!(plan, Plan::Join(join) if is_lateral(join)) {
            return Ok(());
        }
        let enclosing = take(&mut self.definitions);
        let rewritten = self.without_subqueries(plan.take())?;
        *plan = with_definitions(rewritten, std::mem::replace(&mut self.definitions, enclosing));
        Ok(())
    }

    fn without_subqueries(&mut self, plan: Plan) -> Result<Plan> {
        Ok(match plan {
            Plan::Filter { mut input, conditions } => {
                let order = self.expose_order(&mut input);
                order::sorted(self.filter(*input, conditions)?, order)
            }
            Plan::Project { mut input, mut columns } => {
                let order = self.expose_order(&mut input);
                self.lift_all(columns.iter_mut().map(|(_, expr)| expr), &mut input)?;
                order::sorted(*input, order).project(columns)
            }
            Plan::Sort { mut input, mut keys } => {
                self.lift_all(keys.iter_mut().map(|key| &mut key.expr), &mut input)?;
                Plan::Sort { input, keys }
            }
            Plan::Aggregate(mut aggregate) => {
                let keys = aggregate.keys.iter_mut().map(|(_, key)| key);
                self.lift_all(keys, &mut aggregate.input)?;
                for (_, call) in &mut aggregate.aggregates {
                    self.lift_call(call, &mut aggregate.input)?;
                }
                Plan::Aggregate(aggregate)
            }
            Plan::Window(mut window) => {
                let order = window.order.iter_mut().map(|key| &mut key.expr);
                self.lift_all(window.partition.iter_mut().chain(order), &mut window.input)?;
                for (_, call) in &mut window.calls {
                    self.lift_call(&mut call.call, &mut window.input)?;
                }
                Plan::Window(window)
            }
            Plan::Values { columns, rows } => {
                let mut projections = self.values_as_projections(columns, rows);
                self.plan(&mut projections)?;
                projections
            }
            Plan::Unnest(unnest) => self.unnest(*unnest)?,
            Plan::Join(join) => self.join(*join)?,
            other => other,
        })
    }

    fn lift_all<'e>(
        &mut self,
        exprs: impl Iterator<Item = &'e mut Expr>,
        input: &mut Plan,
    ) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.lift(expr, input, &Place::default()))
    }

    fn lift_call(&mut self, call: &mut AggregateCall, input: &mut Plan) -> Result<()> {
        let mut place = Place::default();
        let mut filter = call.filter.take();
        if let Some(filter) = &mut filter {
            self.lift(filter, input, &place)?;
            self.make_repeatable(filter, input, &place);
            place = place.when(lift::is(filter, true));
        }
        for expr in call.exprs_mut() {
            self.lift(expr, input, &place)?;
        }
        call.filter = filter;
        Ok(())
    }

    fn filter(&mut self, input: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        let (harmless, rest) = conjuncts(conditions).into_iter().partition(is_harmless);
        let mut plan = input.filter(harmless);
        for mut condition in rest {
            if !self.filter_by_join(&mut condition, &mut plan)? {
                self.lift(&mut condition, &mut plan, &Place::default().as_condition())?;
                plan = plan.filter(vec![condition]);
            }
        }
        Ok(plan)
    }

    fn unnest(&mut self, mut unnest: Unnest) -> Result<Plan> {
        self.lift(&mut unnest.array, &mut unnest.input, &Place::default())?;
        if unnest.conditions.iter().all(Expr::runs_in_batch) {
            return Ok(Plan::Unnest(Box::new(unnest)));
        }
        let conditions = take(&mut unnest.conditions);
        if !take(&mut unnest.outer) {
            return self.filter(Plan::Unnest(Box::new(unnest)), conditions);
        }
        let left = std::mem::replace(&mut unnest.input, Plan::single_row());
        self.lateral_join(left, JoinKind::Left, Plan::Unnest(Box::new(unnest)), conditions)
    }

    fn join(&mut self, join: Join) -> Result<Plan> {
        let Join { kind, mut left, mut right, conditions, .. } = join;
        match kind {
            JoinKind::Inner => {
                self.correlate(&mut left, right, None)?.join_to(&mut left, kind);
                self.filter(left, conditions)
            }
            JoinKind::Right => self.lateral_join(right, JoinKind::Left, left, conditions),
            JoinKind::Full => {
                // A left join finds the number of each row's partners, and a full join fetches them.
                let number = Expr::column(&self.number_rows(&mut right, Vec::new(), Vec::new())?);
                let (partners, to_partner) = self.share(&mut right).read(self.ids);
                let conditions = conditions
                    .iter()
                    .map(|condition| substituted(condition, &to_partner))
                    .collect();
                let paired = self.lateral_join(left, JoinKind::Left, partners, conditions)?;
                let same_row = equals(substituted(&number, &to_partner), number);
                Ok(paired.join(JoinKind::Full, right, vec![same_row]))
            }
            _ => self.lateral_join(left, kind, right, conditions),
        }
    }

    /// Both `right` and the conditions may depend on the left row, in any way.
    fn lateral_join(
        &mut self,
        mut left: Plan,
        kind: JoinKind,
        right: Plan,
        conditions: Vec<Expr>,
    ) -> Result<Plan> {
        let mut right = right.filter(conditions);
        self.operator(&mut right)?;
        self.correlate(&mut left, right, None)?.join_to(&mut left, kind);
        Ok(left)
    }

    /// Frees `plan` of the columns of `outer`. Only outer rows that meet `guard` will use the result.
    fn correlate(&mut self, outer: &mut Plan, plan: Plan, guard: Option<Expr>) -> Result<Joinable> {
        let free = plan.free_columns();
        let mut correlated = outer.columns();
        correlated.retain(|column| free.contains(&column.id));
        let guard = guard.filter(|_| domain::may_fail(&plan));
        if guard.is_none() {
            if correlated.is_empty() {
                return Ok(Joinable { plan, conditions: Vec::new() });
            }
            if !plan.is_volatile() {
                let mut plan = plan.clone();
                let ids = correlated.iter().map(|column| column.id).collect();
                if let Some(conditions) = self.pull(&mut plan, &ids) {
                    return Ok(Joinable { plan, conditions });
                }
            }
        }
        self.evaluate_over_domain(outer, correlated, plan, guard)
    }

    /// `Values` has no input to join to. A projection of one row has.
    fn values_as_projections(&mut self, columns: Vec<Column>, rows: Vec<Vec<Expr>>) -> Plan {
        let row_plan = |columns: Vec<Column>, row: Vec<Expr>| {
            Plan::single_row().project(columns.into_iter().zip(row).collect())
        };
        match <[_; 1]>::try_from(rows) {
            Ok([row]) => row_plan(columns, row),
            Err(rows) => {
                let inputs = rows.into_iter().map(|row| {
                    let own: Vec<_> = columns.iter().map(|column| self.ids.twin(column)).collect();
                    let ids = own.iter().map(|column| column.id).collect();
                    (row_plan(own, row), ids)
                });
                let inputs = inputs.collect();
                Plan::SetOperation { operator: SetOperator::UnionAll, inputs, columns }
            }
        }
    }
}

fn is_lateral(join: &Join) -> bool {
    let free = join.right.free_columns();
    !free.is_empty() && !free.is_disjoint(&join.left.column_ids())
}
