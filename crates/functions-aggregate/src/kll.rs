//! KLL_QUANTILES.*: quantiles from sketches that can be stored and merged.

mod sketch;

use arrow::array::{ArrayRef, AsArray};
use collet_functions::aggregate::{Accumulator, Binding};
use collet_functions::builtin;
use collet_types::{
    Error, Native, Result, Type, Value, ValueError, ValueResult, float_key, values_to_array,
};

use self::sketch::{Item, MAX_PRECISION, Sketch};
use crate::arguments::{MAX_RESULT_COUNT, bad_argument, non_null_constant};
use crate::fold::Fold;
use crate::sketched::{Sketched, incompatible};

const MAX_WEIGHT: i64 = i32::MAX as i64;

/// A function's name in errors.
fn name(action: &str, holds_floats: bool) -> String {
    format!("KLL_QUANTILES.{action}_{}", if holds_floats { "FLOAT64" } else { "INT64" })
}

pub fn init(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let holds_floats = binding.arg_types[0] == Type::Float64;
    let function = name("INIT", holds_floats);
    let &Value::Int64(precision @ 1..=MAX_PRECISION) = non_null_constant(binding, &function, 1)?
    else {
        return Err(bad_argument(&function, 1, &format!("between 1 and {MAX_PRECISION}")));
    };
    let empty = Sketch::new(holds_floats, precision as usize);
    Kll { function, empty: Some(empty), query: None }.accumulator()
}

pub fn merge_partial(_: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    Kll { function: "KLL_QUANTILES.MERGE_PARTIAL".to_owned(), empty: None, query: None }
        .accumulator()
}

/// `MERGE_INT64`, `MERGE_POINT_INT64` and their kin for FLOAT64.
pub fn merge(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let ty = binding.return_type;
    let action = if ty.element().is_some() { "MERGE" } else { "MERGE_POINT" };
    let function = name(action, ty.element().unwrap_or(ty) == &Type::Float64);
    let query = Query::new(&function, non_null_constant(binding, &function, 1)?, ty)
        .map_err(|error| Error::invalid_query(error.to_string()))?;
    Kll { function, empty: None, query: Some(query) }.accumulator()
}

#[builtin("KLL_QUANTILES.EXTRACT_INT64(BYTES, INT64) -> ARRAY<INT64>")]
fn int_quantiles(sketch: &[u8], parts: Value) -> ValueResult<Value> {
    extract(&name("EXTRACT", false), sketch, &parts, &Type::array(Type::Int64))
}

#[builtin("KLL_QUANTILES.EXTRACT_FLOAT64(BYTES, INT64) -> ARRAY<FLOAT64>")]
fn float_quantiles(sketch: &[u8], parts: Value) -> ValueResult<Value> {
    extract(&name("EXTRACT", true), sketch, &parts, &Type::array(Type::Float64))
}

#[builtin("KLL_QUANTILES.EXTRACT_POINT_INT64(BYTES, FLOAT64) -> INT64")]
fn int_point(sketch: &[u8], phi: Value) -> ValueResult<Value> {
    extract(&name("EXTRACT_POINT", false), sketch, &phi, &Type::Int64)
}

#[builtin("KLL_QUANTILES.EXTRACT_POINT_FLOAT64(BYTES, FLOAT64) -> FLOAT64")]
fn float_point(sketch: &[u8], phi: Value) -> ValueResult<Value> {
    extract(&name("EXTRACT_POINT", true), sketch, &phi, &Type::Float64)
}

fn extract(function: &str, sketch: &[u8], argument: &Value, ty: &Type) -> ValueResult<Value> {
    Query::new(function, argument, ty)?.answer(function, &State::decode(sketch))
}

/// What is read from a sketch.
struct Query {
    ty: Type,
    ranks: Ranks,
}

enum Ranks {
    Parts(usize),
    Point(f64),
}

impl Query {
    fn new(function: &str, argument: &Value, ty: &Type) -> ValueResult<Self> {
        let ranks = match *argument {
            Value::Int64(parts @ 1..=MAX_RESULT_COUNT) => Ok(Ranks::Parts(parts as usize)),
            Value::Int64(_) => Err(format!("between 1 and {MAX_RESULT_COUNT}")),
            Value::Float64(phi @ 0.0..=1.0) => Ok(Ranks::Point(phi)),
            _ => Err("between 0 and 1".to_owned()),
        };
        let complain = |range| ValueError::new(format!("Argument 2 to {function} must be {range}"));
        Ok(Self { ty: ty.clone(), ranks: ranks.map_err(complain)? })
    }

    fn answer(&self, function: &str, state: &State) -> ValueResult<Value> {
        let Some(sketch) = state.sketch(function)? else { return Ok(Value::Null) };
        if sketch.holds_floats != (self.ty.element().unwrap_or(&self.ty) == &Type::Float64) {
            return Err(incompatible(function));
        }
        let (items, value) = (&sketch.items, |item| sketch.value(item));
        Ok(match self.ranks {
            Ranks::Parts(parts) => {
                Value::Array(items.quantiles(parts).into_iter().map(value).collect())
            }
            Ranks::Point(phi) => {
                // The product can land just above a whole number, as 0.07 * 100 does.
                let rank = (phi * items.weight() as f64).next_down().ceil() as u128;
                let rank = if phi == 1.0 { items.weight() } else { rank };
                items.at_ranks([rank].into_iter()).pop().map_or(Value::Null, value)
            }
        })
    }
}

type State = Sketched<Sketch>;

struct Kll {
    function: String,
    /// The sketch that values are added to. `None` if the argument is a sketch.
    empty: Option<Sketch>,
    /// `None` if the result is the sketch.
    query: Option<Query>,
}

impl Fold for Kll {
    type State = State;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut State, usize) {
        let inputs = self.empty.as_ref().map(|empty| {
            let items: Vec<Item> = match empty.holds_floats {
                true => f64::slots(&args[0]).iter().map(|&value| float_key(value)).collect(),
                false => i64::slots(&args[0]).to_vec(),
            };
            (empty, items, i64::slots(&args[2]))
        });
        move |state, row| {
            let Some((empty, items, weights)) = &inputs else {
                return self.merge(state, &State::decode(args[0].as_binary_view().value(row)));
            };
            if let State::Empty = state {
                *state = State::Sketch((*empty).clone());
            }
            match (&mut *state, weights[row]) {
                (State::Sketch(sketch), weight @ 1..=MAX_WEIGHT) => sketch.add(items[row], weight),
                _ => *state = State::Invalid,
            }
        }
    }

    fn merge(&self, state: &mut State, later: &State) {
        state.merge(later);
    }

    fn finish(&self, states: &[State]) -> Result<ArrayRef> {
        if self.empty.is_some() && states.iter().any(|state| matches!(state, State::Invalid)) {
            let message =
                format!("The weight in {} must be between 1 and {MAX_WEIGHT}", self.function);
            return Err(ValueError::new(message).into());
        }
        let Some(query) = &self.query else { return State::encode_all(states, &self.function) };
        let answers = states.iter().map(|state| query.answer(&self.function, state));
        Ok(values_to_array(&answers.collect::<ValueResult<Vec<_>>>()?, &query.ty))
    }

    fn heap_bytes(state: &State) -> usize {
        if let State::Sketch(sketch) = state { sketch.heap_bytes() } else { 0 }
    }
}
