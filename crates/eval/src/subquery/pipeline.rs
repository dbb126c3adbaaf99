//! The relational operators that run inside a batch.

use arrow::array::{AsArray, new_empty_array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use collet_functions::Datum;
use collet_plan::{ColumnId, Expr, ExprKind, JoinKind, Plan, SetOperator, Unnest};
use collet_types::{Error, Reason, Result, Type};

use super::demand::{Carried, Demand};
use super::grouping::Grouping;
use super::join::{BatchJoin, JoinPlan};
use super::rows::{Rows, check_size};
use super::shared::{Definition, Reader};
use super::window::BatchWindow;
use crate::branch::halves;
use crate::program::evaluate_all_packed;
use crate::unnest::Lists;
use crate::{Compiler, Filter, Frame, Program, Selection, Unnester};

#[derive(Debug)]
pub(super) enum Pipeline {
    Empty(Vec<DataType>),
    Values(Vec<Vec<Program>>),
    Filter(Box<Pipeline>, Filter),
    Project(Box<Pipeline>, Vec<Program>),
    Unnest(Box<Pipeline>, Unnester, Carried),
    Join(Box<BatchJoin>),
    With(Box<Pipeline>),
    Shared(Reader),
    Aggregate(Box<Pipeline>, Grouping),
    Sort(Box<Pipeline>, Vec<(Program, SortOptions)>),
    Limit { input: Box<Pipeline>, offset: usize, count: usize },
    Window(Box<Pipeline>, Box<BatchWindow>),
    SetOperation(SetOperator, Vec<Pipeline>, Vec<Type>),
}

impl Pipeline {
    pub(super) fn new<'a>(outer: &Compiler, plan: &'a Plan, demand: &Demand<'a>) -> Result<Self> {
        let built = |input: &Plan, demand: &Demand<'_>| -> Result<_> {
            Ok((Box::new(Pipeline::new(outer, input, demand)?), outer.within(&input.columns())))
        };
        let over =
            |input: &Plan| built(input, &Demand::of(demand.columns.clone()).reading(plan.exprs()));
        Ok(match plan {
            Plan::Values { columns, rows } if rows.is_empty() => {
                Pipeline::Empty(columns.iter().map(|column| column.ty.arrow_type()).collect())
            }
            Plan::Values { rows, .. } => {
                Pipeline::Values(rows.iter().map(|row| outer.exprs(row)).collect::<Result<_>>()?)
            }
            Plan::Filter { input, conditions } => Self::filter(outer, input, conditions, demand)?,
            Plan::Project { input, columns } => {
                let unread: Vec<_> =
                    columns.iter().map(|(_, expr)| Expr::null(expr.ty.clone())).collect();
                let exprs = columns.iter().zip(&unread).map(|((column, expr), null)| {
                    if demand.columns.contains(&column.id) || expr.can_fail() { expr } else { null }
                });
                let (input, compiler) = built(input, &Demand::default().reading(exprs.clone()))?;
                Pipeline::Project(input, compiler.exprs(exprs)?)
            }
            Plan::Unnest(unnest) => Self::unnest(outer, unnest, demand)?,
            Plan::Join(join) => {
                let (kind, conditions) = (&join.kind, conjuncts(&join.conditions));
                Self::join(
                    outer,
                    &JoinPlan { kind, left: &join.left, right: &join.right, conditions },
                    demand,
                )?
            }
            Plan::With { id, definition, body } => {
                let inner = Definition::declare(outer, *id, definition)?;
                Pipeline::With(Box::new(Pipeline::new(
                    &inner,
                    body,
                    &Demand::of(demand.columns.clone()),
                )?))
            }
            Plan::Shared { id, columns } => {
                Pipeline::Shared(Reader::new(outer, *id, columns, demand.carried(&plan.columns()))?)
            }
            Plan::Aggregate(aggregate) => {
                let (input, compiler) = over(&aggregate.input)?;
                Pipeline::Aggregate(input, Grouping::new(&compiler, aggregate)?)
            }
            Plan::Window(window) => {
                let (input, compiler) = over(&window.input)?;
                Pipeline::Window(input, Box::new(BatchWindow::new(&compiler, window)?))
            }
            Plan::Sort { input, keys } => {
                let (input, compiler) = over(input)?;
                let keys = keys.iter().map(|key| {
                    Ok((
                        compiler.expr(&key.expr)?.into_key(),
                        SortOptions::new(key.descending, key.nulls_first),
                    ))
                });
                Pipeline::Sort(input, keys.collect::<Result<_>>()?)
            }
            Plan::Limit { input, offset, count } => Pipeline::Limit {
                input: over(input)?.0,
                offset: *offset as usize,
                count: *count as usize,
            },
            Plan::SetOperation { operator, inputs, columns } => {
                let arm = |(input, ids): &(Plan, Vec<ColumnId>)| {
                    let (input, compiler) =
                        built(input, &Demand::of(ids.iter().copied().collect()))?;
                    let picked = ids
                        .iter()
                        .zip(columns)
                        .map(|(id, column)| compiler.column(*id, &column.ty));
                    Ok(Pipeline::Project(input, picked.collect::<Result<_>>()?))
                };
                let types = columns.iter().map(|column| column.ty.clone()).collect();
                Pipeline::SetOperation(
                    *operator,
                    inputs.iter().map(arm).collect::<Result<_>>()?,
                    types,
                )
            }
            Plan::Scan(_) | Plan::Recursive { .. } => {
                return Err(Error::internal(
                    "a subquery that needs a join was left in an expression",
                ));
            }
        })
    }

    fn join<'a>(outer: &Compiler, join: &JoinPlan<'a>, demand: &Demand<'a>) -> Result<Self> {
        Ok(Pipeline::Join(Box::new(BatchJoin::new(outer, join, demand)?)))
    }

    fn filter<'a>(
        outer: &Compiler,
        input: &'a Plan,
        conditions: &'a [Expr],
        demand: &Demand<'a>,
    ) -> Result<Self> {
        let (kind, tests) = (&JoinKind::Inner, conjuncts(conditions));
        if let Plan::Join(join) = input
            && join.kind == *kind
        {
            let conditions = [conjuncts(&join.conditions), tests].concat();
            return Self::join(
                outer,
                &JoinPlan { kind, left: &join.left, right: &join.right, conditions },
                demand,
            );
        }
        // Rows that many outer rows search by a key are hashed once for them all.
        let lookup =
            JoinPlan { kind, left: &Plan::single_row(), right: input, conditions: tests.clone() };
        if !lookup.equalities(outer, demand).is_empty()
            && outer.reach_of_plan(input) <= outer.repeated
            && !input.is_volatile()
        {
            return Self::join(outer, &lookup, demand);
        }
        let filter = outer.within(&input.columns()).filter(conditions)?;
        Ok(Pipeline::Filter(
            Box::new(Self::new(outer, input, &demand.clone().testing(&tests))?),
            filter,
        ))
    }

    fn unnest<'a>(outer: &Compiler, unnest: &'a Unnest, demand: &Demand<'a>) -> Result<Self> {
        let Unnest { input, array, conditions, .. } = unnest;
        // An array that is the same for all input rows can be hashed, as any other side of a join.
        if *input != Plan::single_row()
            && array.free_columns().is_disjoint(&input.column_ids())
            && !array.is_volatile()
        {
            let alone = Unnest {
                input: Plan::single_row(),
                array: array.clone(),
                element: unnest.element.clone(),
                offset: unnest.offset.clone(),
                conditions: Vec::new(),
                outer: false,
            };
            let kind = if unnest.outer { &JoinKind::Left } else { &JoinKind::Inner };
            let right = &Plan::Unnest(Box::new(alone));
            let join = JoinPlan { kind, left: input, right, conditions: conjuncts(conditions) };
            if !join.equalities(outer, demand).is_empty() {
                return Self::join(outer, &join, demand);
            }
        }
        let columns = input.columns();
        let input = Self::new(outer, input, &demand.clone().reading(conditions).reading([array]))?;
        let unnester = Unnester::new(&outer.within(&columns), unnest)?;
        Ok(Pipeline::Unnest(Box::new(input), unnester, demand.carried(&columns)))
    }

    /// Runs for `frame`, whose rows belong to those of `outer`. If `outer` has too few to be split,
    /// this splits `frame` instead.
    pub(super) fn run_within(&self, frame: &Frame<'_>, outer: &Frame<'_>) -> Result<Rows> {
        match self.run(frame) {
            Err(error)
                if error.reason == Reason::ResourcesExceeded
                    && outer.rows() == 1
                    && frame.rows() > 1 =>
            {
                let (mut parts, mut size) = (Vec::new(), 0);
                for half in halves(&Selection::All(frame.rows()).to_rows()) {
                    let rows = self.run_within(&frame.pick(&half, &[]), outer)?;
                    size += rows.parents.len();
                    check_size(size, outer)?;
                    let parents = take(&half, &rows.parents, None)?.as_primitive().clone();
                    parts.push(Rows { parents, ..rows });
                }
                Rows::union(parts)
            }
            result => result,
        }
    }

    pub(super) fn run(&self, outer: &Frame<'_>) -> Result<Rows> {
        match self {
            Pipeline::Empty(types) => Ok(Rows {
                parents: Vec::<u32>::new().into(),
                columns: types.iter().map(|ty| Datum::Column(new_empty_array(ty))).collect(),
            }),
            Pipeline::Values(rows) => {
                let parents = Selection::All(outer.rows()).to_rows();
                let row = |row: &Vec<Program>| {
                    Ok(Rows { parents: parents.clone(), columns: evaluate_all_packed(row, outer)? })
                };
                Rows::union(rows.iter().map(row).collect::<Result<_>>()?)
            }
            Pipeline::Filter(input, filter) => {
                let rows = input.run(outer)?;
                let kept = filter.select(&rows.frame(outer))?.to_rows();
                rows.pick(&kept)
            }
            Pipeline::Project(input, programs) => {
                let rows = input.run(outer)?;
                let columns = evaluate_all_packed(programs, &rows.frame(outer))?;
                Ok(Rows { parents: rows.parents, columns })
            }
            Pipeline::Unnest(input, unnester, carried) => {
                unnest(unnester, carried, &input.run(outer)?, outer)
            }
            Pipeline::Join(join) => join.run(outer),
            Pipeline::With(body) => Definition::enter(body, outer),
            Pipeline::Shared(reader) => reader.run(outer),
            Pipeline::Aggregate(input, grouping) => grouping.run(&input.run(outer)?, outer),
            Pipeline::Sort(input, keys) => {
                let rows = input.run(outer)?;
                let frame = rows.frame(outer);
                let keys = keys
                    .iter()
                    .map(|(key, options)| Ok((key.evaluate_packed_column(&frame)?, *options)));
                rows.pick(&rows.order_by(keys.collect::<Result<_>>()?)?)
            }
            Pipeline::Limit { input, offset, count } => {
                let rows = input.run(outer)?;
                let (mut kept, mut start) = (Vec::new(), 0);
                for run in rows.parents.values().chunk_by(|a, b| a == b) {
                    kept.extend((start..start + run.len() as u32).skip(*offset).take(*count));
                    start += run.len() as u32;
                }
                rows.pick(&kept.into())
            }
            Pipeline::Window(input, window) => window.run(&input.run(outer)?, outer),
            Pipeline::SetOperation(operator, arms, types) => {
                let arms = arms.iter().map(|arm| arm.run(outer)).collect::<Result<_>>()?;
                match operator {
                    SetOperator::UnionAll => Rows::union(arms),
                    _ => Rows::sift(arms, types, *operator == SetOperator::IntersectDistinct),
                }
            }
        }
    }
}

fn unnest(unnester: &Unnester, carried: &Carried, input: &Rows, outer: &Frame<'_>) -> Result<Rows> {
    let frame = input.frame(outer);
    let arrays = unnester.arrays(&frame)?;
    check_size(Lists::new(&arrays).element_count(0..frame.rows()), outer)?;
    let unnested = unnester.unnest(&frame, &arrays, 0..frame.rows())?;
    let mut columns = carried.pick(&input.columns, &unnested.parents, outer)?;
    columns.extend(unnested.columns.into_iter().map(Datum::Column));
    let is_one_each = input.parents.values().iter().zip(0..).all(|(parent, row)| *parent == row);
    let parents = match is_one_each {
        true => unnested.parents,
        false => take(&input.parents, &unnested.parents, None)?.as_primitive().clone(),
    };
    Ok(Rows { parents, columns })
}

/// Splits nested ANDs, keeping their order.
fn conjuncts(conditions: &[Expr]) -> Vec<&Expr> {
    let split = conditions.iter().map(|condition| match &condition.kind {
        ExprKind::And(operands) => conjuncts(operands),
        _ => vec![condition],
    });
    split.flatten().collect()
}
