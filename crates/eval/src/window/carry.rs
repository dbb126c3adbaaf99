//! What a call remembers of rows that are in all its frames, once those rows are gone.

use arrow::array::{Array, ArrayRef, BooleanArray, new_empty_array, new_null_array};
use arrow::compute::filter;
use collet_functions::Body;
use collet_functions::aggregate::{Accumulator, Modifiers, accumulator, retained_bytes};
use collet_functions::window::{Outside, Partitions};
use collet_packed::{concat, detach};
use collet_types::{Result, Value};

use super::Call;

pub(super) enum Carry {
    State(Box<dyn Accumulator>),
    /// The few values that FIRST_VALUE and its kin could still pick.
    Values {
        values: ArrayRef,
        count: usize,
        are_last: bool,
        ignores_nulls: bool,
    },
}

impl Carry {
    /// `None` if the call needs all of the rows.
    pub(super) fn new(call: &Call) -> Result<Option<Self>> {
        let (function, binding) = (call.prepared.function(), call.prepared.binding());
        if matches!(&function.body, Body::Aggregate(body) if !body.ordered) {
            let modifiers = Modifiers { distinct: call.distinct, ..Modifiers::default() };
            return Ok(Some(Carry::State(accumulator(function, &binding, &modifiers)?)));
        }
        let (count, are_last) = match (function.name, binding.constants) {
            ("FIRST_VALUE", _) => (1, false),
            ("LAST_VALUE", _) => (1, true),
            ("NTH_VALUE", [_, Some(Value::Int64(n @ 1..))]) => (*n as usize, false),
            _ => return Ok(None),
        };
        let values = new_empty_array(&binding.arg_types[0].arrow_type());
        let ignores_nulls = binding.ignore_nulls == Some(true);
        Ok(Some(Carry::Values { values, count, are_last, ignores_nulls }))
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Carry::State(state) => state.allocated_bytes(),
            Carry::Values { values, .. } => retained_bytes(values),
        }
    }

    /// Takes in the arguments of the next rows.
    pub(super) fn add(&mut self, args: &[ArrayRef], rows: usize) -> Result<()> {
        match self {
            Carry::State(state) => state.update(args, &vec![0; rows], 1)?,
            Carry::Values { values, count, are_last: false, .. } if values.len() == *count => {}
            Carry::Values { values, count, are_last, ignores_nulls } => {
                let counted = match args[0].nulls().filter(|_| *ignores_nulls) {
                    Some(nulls) => {
                        filter(&args[0], &BooleanArray::new(nulls.inner().clone(), None))?
                    }
                    None => args[0].clone(),
                };
                let all = concat(&[values.clone(), counted])?;
                let length = all.len().min(*count);
                let start = if *are_last { all.len() - length } else { 0 };
                *values = detach(&all.slice(start, length))?;
            }
        }
        Ok(())
    }

    /// The results for frames that also hold the rows so far, before their own.
    pub(super) fn evaluate(
        &mut self,
        call: &Call,
        input: Partitions<'_>,
        reserve: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<ArrayRef> {
        match self {
            Carry::State(state) => {
                let outside = Outside { state: &state.state(0..1)?, ..Outside::default() };
                call.evaluate(&Partitions { outside, ..input }, reserve)
            }
            Carry::Values { values, .. } => {
                let args = &[concat(&[values.clone(), input.args[0].clone()])?];
                let frames = input.frames.iter().map(|frame| 0..values.len() + frame.end);
                let frames = &Vec::from_iter(frames);
                call.evaluate(&Partitions { args, frames, ..input }, reserve)
            }
        }
    }

    /// The one result for a frame of the rows so far.
    pub(super) fn finish(&mut self, call: &Call) -> Result<ArrayRef> {
        match self {
            Carry::State(state) => state.finish(0..1),
            Carry::Values { values, .. } if values.is_empty() => {
                Ok(new_null_array(values.data_type(), 1))
            }
            Carry::Values { values, .. } => {
                let all = 0..values.len();
                let (args, frames) = (std::slice::from_ref(&*values), std::slice::from_ref(&all));
                let input =
                    Partitions { args, frames, ..Partitions::new(frames, &[], &|_| Ok(())) };
                call.evaluate(&input, &mut |_| Ok(()))
            }
        }
    }
}
