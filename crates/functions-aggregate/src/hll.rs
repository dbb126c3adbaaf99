//! HLL_COUNT.* and APPROX_COUNT_DISTINCT, on sketches in BigQuery's own format.

mod fingerprint;
mod format;
mod sketch;

use std::slice;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::ToByteSlice;
use collet_functions::aggregate::{Accumulator, Binding, KeyBytes};
use collet_functions::builtin;
use collet_types::{BigNumeric, Native, Numeric, Result, Type, Value, ValueResult};

use self::fingerprint::fingerprint;
use self::sketch::{Shape, Sketch};
use crate::arguments::{bad_argument, non_null_constant};
use crate::fold::{Fold, results};
use crate::sketched::{Mergeable, Sketched};

const APPROX_COUNT_PRECISION: u32 = 15;

pub fn init(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    const NAME: &str = "HLL_COUNT.INIT";
    let &Value::Int64(precision @ 10..=24) = non_null_constant(binding, NAME, 1)? else {
        return Err(bad_argument(NAME, 1, "between 10 and 24"));
    };
    Hll::of_values(NAME, binding, precision as u32)
}

pub fn approx_count_distinct(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    Hll::of_values("APPROX_COUNT_DISTINCT", binding, APPROX_COUNT_PRECISION)
}

pub fn merge(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let counts = binding.return_type == &Type::Int64;
    let function = if counts { "HLL_COUNT.MERGE" } else { "HLL_COUNT.MERGE_PARTIAL" };
    Hll { function, values: None, counts }.accumulator()
}

#[builtin("HLL_COUNT.EXTRACT(BYTES) -> INT64")]
fn extract(sketch: Option<&[u8]>) -> ValueResult<i64> {
    let state = sketch.map_or(State::Empty, State::decode);
    Ok(state.sketch("HLL_COUNT.EXTRACT")?.map_or(0, Sketch::estimate))
}

type State = Sketched<Sketch>;

impl Mergeable for Sketch {
    fn encode(&self) -> Vec<u8> {
        format::encode(self)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        format::decode(bytes)
    }

    fn absorb(&mut self, later: &Self) -> bool {
        (self.shape.value_type == later.shape.value_type).then(|| self.merge(later)).is_some()
    }
}

struct Hll {
    function: &'static str,
    /// The type of the values and the shape of their sketch. `None` if the argument is a sketch.
    values: Option<(Type, Shape)>,
    /// Whether the result is the estimate, and not the sketch.
    counts: bool,
}

impl Hll {
    fn of_values(
        function: &'static str,
        binding: &Binding<'_>,
        precision: u32,
    ) -> Result<Box<dyn Accumulator>> {
        let ty = binding.arg_types[0].clone();
        let shape = Shape::new(format::value_type(&ty), precision);
        let counts = binding.return_type == &Type::Int64;
        Hll { function, values: Some((ty, shape)), counts }.accumulator()
    }
}

fn hashes(ty: &Type, values: &ArrayRef) -> Result<Vec<u64>> {
    fn of_slots<T: Native>(values: &ArrayRef) -> Vec<u64> {
        T::slots(values).iter().map(|slot| fingerprint(slot.to_byte_slice())).collect()
    }
    Ok(match ty {
        Type::Int64 => of_slots::<i64>(values),
        Type::Numeric => of_slots::<Numeric>(values),
        Type::BigNumeric => of_slots::<BigNumeric>(values),
        _ => {
            let keys = KeyBytes::new(slice::from_ref(ty), slice::from_ref(values))?;
            (0..values.len()).map(|row| fingerprint(keys.get(row))).collect()
        }
    })
}

/// Kept apart, as the next one is, so that the loop over rows stays small.
#[inline(never)]
fn start(state: &mut State, shape: Shape, hash: Option<u64>) {
    *state = hash.map_or(State::Invalid, |hash| {
        let mut sketch = Sketch::new(shape);
        sketch.add(hash);
        State::Sketch(sketch)
    });
}

#[inline(never)]
fn merge_encoded(state: &mut State, sketches: &ArrayRef, row: usize) {
    state.merge(&State::decode(sketches.as_binary_view().value(row)));
}

impl Fold for Hll {
    type State = State;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut State, usize) {
        let values = self.values.as_ref().map(|(ty, shape)| (*shape, hashes(ty, &args[0])));
        move |state, row| match (&values, &mut *state) {
            (Some((_, Ok(hashes))), State::Sketch(sketch)) => sketch.add(hashes[row]),
            (Some((shape, Ok(hashes))), State::Empty) => start(state, *shape, Some(hashes[row])),
            (Some((shape, _)), _) => start(state, *shape, None),
            (None, _) => merge_encoded(state, &args[0], row),
        }
    }

    fn merge(&self, state: &mut State, later: &State) {
        state.merge(later);
    }

    fn finish(&self, states: &[State]) -> Result<ArrayRef> {
        if self.counts {
            let count =
                |state: &State| Ok(state.sketch(self.function)?.map_or(0, Sketch::estimate));
            return results(states, |state| count(state).map(Some));
        }
        State::encode_all(states, self.function)
    }

    fn heap_bytes(state: &State) -> usize {
        if let State::Sketch(sketch) = state { sketch.heap_bytes() } else { 0 }
    }
}
