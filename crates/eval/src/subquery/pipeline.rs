//! The relational operators that run inside a batch.

use arrow::array::{UInt32Array, new_empty_array};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use collet_functions::Datum;
use collet_plan::{Aggregate, ColumnId, Plan, SetOperator};
use collet_types::{Error, Result, Type, to_key};
use hashbrown::HashMap;

use super::rows::Rows;
use super::window::BatchWindow;
use crate::program::evaluate_all;
use crate::unnest::Lists;
use crate::{Compiler, Filter, Frame, PreparedAggregate, Program, Selection, Unnester};

/// More elements than this make a batch split in two.
const BATCH_ELEMENTS: usize = 1 << 21;
/// More elements than this for one outer row are an error.
const ROW_ELEMENTS: usize = 1 << 26;

#[derive(Debug)]
pub(super) enum Pipeline {
    Empty(Vec<DataType>),
    Values(Vec<Vec<Program>>),
    Filter(Box<Pipeline>, Filter),
    Project(Box<Pipeline>, Vec<Program>),
    Unnest(Box<Pipeline>, Unnester),
    Aggregate(Box<Pipeline>, Grouping),
    Sort(Box<Pipeline>, Vec<(Program, SortOptions)>),
    Limit { input: Box<Pipeline>, offset: usize, count: usize },
    Window(Box<Pipeline>, Box<BatchWindow>),
    SetOperation(SetOperator, Vec<Pipeline>, Vec<Type>),
}

impl Pipeline {
    pub(super) fn new(outer: &Compiler, plan: &Plan) -> Result<Self> {
        let over = |input: &Plan| {
            Pipeline::new(outer, input)
                .map(|built| (Box::new(built), outer.extended(&input.columns())))
        };
        Ok(match plan {
            Plan::Values { columns, rows } if rows.is_empty() => {
                Pipeline::Empty(columns.iter().map(|column| column.ty.arrow_type()).collect())
            }
            Plan::Values { rows, .. } => {
                Pipeline::Values(rows.iter().map(|row| outer.exprs(row)).collect::<Result<_>>()?)
            }
            Plan::Filter { input, conditions } => {
                let (input, compiler) = over(input)?;
                Pipeline::Filter(input, compiler.filter(conditions)?)
            }
            Plan::Project { input, columns } => {
                let (input, compiler) = over(input)?;
                Pipeline::Project(input, compiler.exprs(columns.iter().map(|(_, expr)| expr))?)
            }
            Plan::Unnest(unnest) => {
                let (input, compiler) = over(&unnest.input)?;
                Pipeline::Unnest(input, Unnester::new(&compiler, unnest)?)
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
                    let (input, compiler) = over(input)?;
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
            _ => {
                return Err(Error::internal(
                    "a subquery that needs a join was left in an expression",
                ));
            }
        })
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
                    Ok(Rows { parents: parents.clone(), columns: evaluate_all(row, outer)? })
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
                let columns = evaluate_all(programs, &rows.frame(outer))?;
                Ok(Rows { parents: rows.parents, columns })
            }
            Pipeline::Unnest(input, unnester) => unnest(unnester, &input.run(outer)?, outer),
            Pipeline::Aggregate(input, grouping) => grouping.run(&input.run(outer)?, outer),
            Pipeline::Sort(input, keys) => {
                let rows = input.run(outer)?;
                let frame = rows.frame(outer);
                let keys =
                    keys.iter().map(|(key, options)| Ok((key.evaluate_column(&frame)?, *options)));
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

fn unnest(unnester: &Unnester, input: &Rows, outer: &Frame<'_>) -> Result<Rows> {
    let frame = input.frame(outer);
    let arrays = unnester.arrays(&frame)?;
    let limit = if outer.rows() > 1 { BATCH_ELEMENTS } else { ROW_ELEMENTS };
    if Lists::new(&arrays).element_count(0..frame.rows()) > limit {
        return Err(Error::resources_exceeded(format!(
            "Resources exceeded during query execution: a subquery unnests more than {ROW_ELEMENTS} elements for one row."
        )));
    }
    let unnested = unnester.unnest(&frame, &arrays, 0..frame.rows())?;
    let mut rows = input.pick(&unnested.parents)?;
    rows.columns.extend(unnested.columns.into_iter().map(Datum::Column));
    Ok(rows)
}

#[derive(Debug)]
pub(super) struct Grouping {
    keys: Vec<(Program, Type)>,
    calls: Vec<GroupedCall>,
}

#[derive(Debug)]
struct GroupedCall {
    aggregate: PreparedAggregate,
    filter: Filter,
    inputs: Vec<Program>,
}

impl Grouping {
    fn new(compiler: &Compiler, aggregate: &Aggregate) -> Result<Self> {
        let keys = aggregate.keys.iter().map(|(_, key)| Ok((compiler.expr(key)?, key.ty.clone())));
        let calls = aggregate.aggregates.iter().map(|(_, call)| {
            let aggregate = PreparedAggregate::new(call, &compiler.context);
            let inputs = compiler.exprs(aggregate.inputs())?;
            Ok(GroupedCall { aggregate, filter: compiler.filter(call.filter.as_slice())?, inputs })
        });
        Ok(Self { keys: keys.collect::<Result<_>>()?, calls: calls.collect::<Result<_>>()? })
    }

    fn run(&self, input: &Rows, outer: &Frame<'_>) -> Result<Rows> {
        let frame = input.frame(outer);
        let (groups, mut output) = if self.keys.is_empty() {
            let groups = input.parents.values().iter().map(|parent| *parent as usize).collect();
            (groups, Rows { parents: Selection::All(outer.rows()).to_rows(), columns: Vec::new() })
        } else {
            self.find_groups(input, &frame)?
        };
        for call in &self.calls {
            output.columns.push(call.run(&frame, &groups, output.parents.len())?);
        }
        Ok(output)
    }

    /// Each row's group, and each group's keys, in order of first appearance.
    fn find_groups(&self, input: &Rows, frame: &Frame<'_>) -> Result<(Vec<usize>, Rows)> {
        let (mut values, mut keys) = (Vec::new(), Vec::new());
        for (program, ty) in &self.keys {
            let column = program.evaluate_column(frame)?;
            keys.push((to_key(ty, &column)?, SortOptions::default()));
            values.push(Datum::Column(column));
        }
        let encoded = input.encode(keys)?;
        let (mut known, mut firsts) = (HashMap::new(), Vec::new());
        let group_of = |(row, key)| {
            *known.entry(key).or_insert_with(|| {
                firsts.push(row as u32);
                firsts.len() - 1
            })
        };
        let groups = encoded.iter().enumerate().map(group_of).collect();
        Ok((
            groups,
            Rows { parents: input.parents.clone(), columns: values }
                .pick(&UInt32Array::from(firsts))?,
        ))
    }
}

impl GroupedCall {
    fn run(&self, frame: &Frame<'_>, groups: &[usize], group_count: usize) -> Result<Datum> {
        let columns = |frame: &Frame<'_>| {
            self.inputs.iter().map(|input| input.evaluate_column(frame)).collect::<Result<Vec<_>>>()
        };
        let mut accumulator = self.aggregate.accumulator()?;
        match self.filter.select(frame)? {
            Selection::All(_) => accumulator.update(&columns(frame)?, groups, group_count)?,
            selection => {
                let rows = selection.to_rows();
                let groups: Vec<usize> =
                    rows.values().iter().map(|row| groups[*row as usize]).collect();
                accumulator.update(&columns(&frame.pick(&rows, &[]))?, &groups, group_count)?;
            }
        }
        accumulator.finish(0..group_count).map(Datum::Column)
    }
}
