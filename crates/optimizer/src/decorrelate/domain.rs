//! Decorrelates any plan, by evaluating it for all outer values at once (Neumann and Kemper).
//!
//! The domain is the set of outer values. It is joined in below the operators that name them, and
//! from there up every row carries its binding: the outer values that it belongs to. Aggregates,
//! windows and limits work within one binding, and joins pair only rows of the same one.

use std::collections::HashMap;

use collet_plan::{Aggregate, Column, ColumnSet, Expr, JoinKind, Plan, SharedId};
use collet_types::{CompareOp, Error, Result, Type};

use super::share::SharedRows;
use super::{Decorrelator, Joinable};
use crate::exprs::{Substitution, coalesce, substitute, substituted};
use crate::facts::{equal_means_same, never_null};
use crate::visit::any_operator;

/// The columns of a plan that stand for `Domain::outer`, one for one.
type Binding = Vec<Column>;

struct Domain {
    rows: SharedRows,
    /// Columns of the outer input. The keys come first.
    outer: Vec<Column>,
    /// How to compare each key. The keys tell bindings apart, and other columns only ride along.
    keys: Vec<CompareOp>,
    /// Whether only some outer rows take part, and so perhaps none.
    guarded: bool,
    /// The correlated `With` definitions met so far.
    bound: HashMap<SharedId, Binding>,
}

impl Domain {
    fn is_needed_by(&self, plan: &Plan) -> bool {
        let reads_bound =
            |plan: &Plan| matches!(plan, Plan::Shared { id, .. } if self.bound.contains_key(id));
        let free: ColumnSet = plan.free_columns();
        self.outer.iter().any(|column| free.contains(&column.id))
            || any_operator(plan, &reads_bound)
    }

    fn keys_of(&self, binding: &[Column]) -> Vec<Expr> {
        binding[..self.keys.len()].iter().map(Expr::column).collect()
    }

    fn same_binding(&self, left: &[Column], right: &[Column]) -> Vec<Expr> {
        let pairs = self.keys_of(left).into_iter().zip(self.keys_of(right));
        pairs.zip(&self.keys).map(|((left, right), op)| Expr::compare(*op, left, right)).collect()
    }

    /// Makes one operator's expressions read the binding.
    fn apply(&self, binding: &[Column], operator: &mut Plan) {
        let ids = self.outer.iter().map(|column| column.id);
        let substitution: Substitution = ids.zip(binding.iter().map(Expr::column)).collect();
        for expr in operator.exprs_mut() {
            substitute(expr, &substitution);
        }
    }
}

/// Unlike `Plan::can_fail`, this leaves out shared inputs that are defined elsewhere.
pub fn may_fail(plan: &Plan) -> bool {
    any_operator(plan, &operator_may_fail)
}

fn operator_may_fail(operator: &Plan) -> bool {
    operator.has_failing_call() || operator.exprs().into_iter().any(Expr::can_fail)
}

impl Decorrelator<'_> {
    pub(super) fn evaluate_over_domain(
        &mut self,
        outer: &mut Plan,
        correlated: Vec<Column>,
        mut plan: Plan,
        guard: Option<Expr>,
    ) -> Result<Joinable> {
        let mut domain = self.domain(outer, correlated, plan.is_volatile(), guard)?;
        if domain.outer.is_empty() {
            self.gate(&mut plan, &domain);
            return Ok(Joinable { plan, conditions: Vec::new() });
        }
        let binding = self.bind(&mut plan, &mut domain)?;
        Ok(Joinable { plan, conditions: domain.same_binding(&domain.outer, &binding) })
    }

    fn domain(
        &mut self,
        outer: &mut Plan,
        mut columns: Vec<Column>,
        is_volatile: bool,
        guard: Option<Expr>,
    ) -> Result<Domain> {
        let groups_well =
            |ty: &Type| equal_means_same(ty) && !matches!(ty, Type::Array(_) | Type::Struct(_));
        let by_row = columns.iter().any(|column| is_volatile || !groups_well(&column.ty));
        let keys = if by_row {
            columns.insert(0, self.number_rows(outer, Vec::new(), Vec::new())?);
            vec![CompareOp::Eq]
        } else {
            let op = |column| match never_null(&Expr::column(column), outer) {
                true => CompareOp::Eq,
                false => CompareOp::NotDistinct,
            };
            columns.iter().map(op).collect()
        };

        let (rows, to_reader) = self.share(outer).read(self.ids);
        let rows = rows.filter(guard.iter().map(|guard| substituted(guard, &to_reader)).collect());
        // These reuse the outer ids for a moment: sharing them renames the definition.
        let values = columns.iter().map(|c| (c.clone(), substituted(&Expr::column(c), &to_reader)));
        let mut values = match by_row || columns.is_empty() {
            true => rows.project(values.collect()),
            false => rows.aggregate(values.collect(), Vec::new()),
        };
        let rows = self.share(&mut values);
        Ok(Domain { rows, outer: columns, keys, guarded: guard.is_some(), bound: HashMap::new() })
    }

    fn read_domain(&mut self, domain: &Domain) -> (Plan, Binding) {
        let (plan, _) = domain.rows.read(self.ids);
        let binding = plan.columns();
        (plan, binding)
    }

    /// Starves what could fail in an uncorrelated plan of rows, unless some outer row needs it.
    fn gate(&mut self, plan: &mut Plan, domain: &Domain) {
        if !domain.guarded || matches!(plan, Plan::Recursive { .. }) {
            return;
        }
        if operator_may_fail(plan)
            && let Plan::Values { columns, rows } = plan
        {
            *plan = self.values_as_projections(std::mem::take(columns), std::mem::take(rows));
        }
        let may_fail = operator_may_fail(plan);
        for input in plan.inputs_mut() {
            self.gate(input, domain);
            if may_fail {
                let order = self.expose_order(input);
                let gated = input.take().join(JoinKind::Semi, self.read_domain(domain).0, vec![]);
                *input = super::order::sorted(gated, order);
            }
        }
    }

    /// Makes `plan` give its rows for every binding.
    fn bind(&mut self, plan: &mut Plan, domain: &mut Domain) -> Result<Binding> {
        if !domain.is_needed_by(plan) {
            self.gate(plan, domain);
            let (values, binding) = self.read_domain(domain);
            *plan = match plan.take() {
                plan if plan == Plan::single_row() => values,
                plan => plan.join(JoinKind::Inner, values, Vec::new()),
            };
            return Ok(binding);
        }
        let binding = match plan {
            Plan::Filter { input, .. } | Plan::Sort { input, .. } => self.bind(input, domain)?,
            Plan::Unnest(unnest) => self.bind(&mut unnest.input, domain)?,
            Plan::Project { input, columns } => {
                let binding = self.bind(input, domain)?;
                columns.extend(binding.iter().map(Column::passed_through));
                binding
            }
            Plan::Window(window) => {
                let binding = self.bind(&mut window.input, domain)?;
                window.partition.extend(domain.keys_of(&binding));
                binding
            }
            Plan::Limit { input, offset, count } => {
                let order = self.expose_order(input);
                let binding = self.bind(input, domain)?;
                let partition = domain.keys_of(&binding);
                *plan = self.limit_each(input.take(), partition, order, (*offset, *count))?;
                binding
            }
            Plan::Values { columns, rows } => {
                *plan = self.values_as_projections(std::mem::take(columns), std::mem::take(rows));
                return self.bind(plan, domain);
            }
            Plan::SetOperation { inputs, columns, .. } => {
                for (input, sources) in inputs {
                    sources.extend(self.bind(input, domain)?.iter().map(|column| column.id));
                }
                let binding = self.twins(&domain.outer);
                columns.extend(binding.iter().cloned());
                binding
            }
            Plan::With { id, definition, body } => {
                if domain.is_needed_by(definition) {
                    let binding = self.bind(definition, domain)?;
                    domain.bound.insert(*id, binding);
                } else {
                    self.gate(definition, domain);
                }
                self.bind(body, domain)?
            }
            Plan::Shared { id, columns } => {
                let binding = self.twins(&domain.outer);
                let sources = domain.bound.get(id).into_iter().flatten().map(|column| column.id);
                columns.extend(binding.iter().cloned().zip(sources));
                binding
            }
            Plan::Aggregate(_) => return self.bind_aggregate(plan, domain),
            Plan::Join(_) => return self.bind_join(plan, domain),
            Plan::Scan(_) | Plan::Recursive { .. } => {
                return Err(Error::internal("a scan or a recursive query names an outer column"));
            }
        };
        domain.apply(&binding, plan);
        Ok(binding)
    }

    fn bind_aggregate(&mut self, plan: &mut Plan, domain: &mut Domain) -> Result<Binding> {
        let below = self.bind(plan.inputs_mut().swap_remove(0), domain)?;
        domain.apply(&below, plan);
        let Plan::Aggregate(aggregate) = plan.take() else {
            return Err(Error::internal("expected an aggregate"));
        };
        let Aggregate { input, mut keys, mut aggregates } = *aggregate;
        let (key_columns, riders) = below.split_at(domain.keys.len());
        let is_grouped = !keys.is_empty();
        let mut binding = self.twins(key_columns);
        keys.extend(binding.iter().cloned().zip(domain.keys_of(&below)));
        if is_grouped {
            for rider in riders {
                let (column, call) = self.any_value(rider)?;
                binding.push(column.clone());
                aggregates.push((column, call));
            }
            *plan = input.aggregate(keys, aggregates);
            return Ok(binding);
        }

        // Every binding is owed a row, also one for which the input has none.
        let (values, all) = self.read_domain(domain);
        let mut outputs: Vec<_> = all.iter().map(Column::passed_through).collect();
        for (column, call) in &mut aggregates {
            let output = std::mem::replace(column, self.ids.twin(column));
            outputs.push((output, self.or_value_for_no_rows(column, call.clone())));
        }
        let groups = input.aggregate(keys, aggregates);
        let same = domain.same_binding(&all, &binding);
        *plan = values.join(JoinKind::Left, groups, same).project(outputs);
        Ok(all)
    }

    fn bind_join(&mut self, plan: &mut Plan, domain: &mut Domain) -> Result<Binding> {
        let Plan::Join(join) = plan else { return Err(Error::internal("expected a join")) };
        let kind = join.kind.clone();
        let (left, right) = (&mut join.left, &mut join.right);
        // An uncorrelated input serves all bindings, unless its unmatched rows are kept.
        let alone = if !matches!(kind, JoinKind::Right | JoinKind::Full)
            && !domain.is_needed_by(right)
        {
            Some((left, right))
        } else if matches!(kind, JoinKind::Inner | JoinKind::Right) && !domain.is_needed_by(left) {
            Some((right, left))
        } else {
            None
        };
        if let Some((bound, unbound)) = alone {
            self.gate(unbound, domain);
            let binding = self.bind(bound, domain)?;
            domain.apply(&binding, plan);
            return Ok(binding);
        }

        let left = self.bind(&mut join.left, domain)?;
        let right = self.bind(&mut join.right, domain)?;
        join.conditions.splice(0..0, domain.same_binding(&left, &right));
        domain.apply(&left, plan);
        Ok(match kind {
            JoinKind::Right => right,
            JoinKind::Full => {
                let binding = self.twins(&left);
                let either = |(l, r)| coalesce(Expr::column(l), Expr::column(r));
                let values = left.iter().zip(&right).map(either);
                *plan = plan.take().extend(binding.iter().cloned().zip(values).collect());
                binding
            }
            _ => left,
        })
    }

    fn twins(&mut self, columns: &[Column]) -> Binding {
        columns.iter().map(|column| self.ids.twin(column)).collect()
    }
}
