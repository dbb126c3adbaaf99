//! The approximate aggregates on large groups: their memory and their errors are bounded.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use collet_functions::aggregate::Accumulator;
use collet_types::{Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::support::Call;

fn call(name: &str, ty: Type, constant: i64) -> Call {
    Call::new(name, &[ty], &[(Value::Int64(constant), Type::Int64)]).unwrap()
}

fn column(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn shuffled(count: i64) -> Vec<i64> {
    let mut values: Vec<_> = (0..count).collect();
    values.shuffle(&mut StdRng::seed_from_u64(1));
    values
}

/// The result of merging the states of two halves, and the most memory that one of them took.
fn in_halves(call: &Call, values: &[i64]) -> (Value, usize) {
    let (mut whole, mut peak): (Box<dyn Accumulator>, _) = (call.accumulator(), 0);
    for half in values.chunks(values.len().div_ceil(2)) {
        let mut state = call.accumulator();
        for batch in half.chunks(8192) {
            state.update(&[column(batch.iter().copied())], &vec![0; batch.len()], 1).unwrap();
            peak = peak.max(state.allocated_bytes());
        }
        whole.merge(&state.state(0..1).unwrap(), &[0], 1).unwrap();
    }
    (call.results(whole.as_mut(), 1).unwrap().remove(0), peak)
}

/// The quantiles are of the numbers below `count`.
#[track_caller]
fn assert_even(quantiles: &Value, count: i64, precision: i64) {
    let quantiles = quantiles.children();
    let parts = quantiles.len() as i64 - 1;
    for (part, quantile) in (0..).zip(quantiles) {
        let allowed = if part % parts == 0 { 0 } else { count / precision };
        let exact = (count * part / parts - 1).max(0);
        let is_near = matches!(quantile, Value::Int64(value) if (value - exact).abs() <= allowed);
        assert!(is_near, "{quantile:?} for {exact}");
    }
}

#[test]
fn approximate_quantiles_are_close_and_keep_the_extremes() {
    let call = call("APPROX_QUANTILES", Type::Int64, 10);
    let (quantiles, peak) = in_halves(&call, &shuffled(800_000));
    assert_even(&quantiles, 800_000, 5000);
    assert!(peak < 4 << 20, "{peak}");
}

#[test]
fn a_frequent_value_that_comes_late_displaces_earlier_ones() {
    // Each batch has the late value less often than every early value has been seen.
    let early = (0..140_000).map(|row| 1 + row / 2);
    let late = (0..560_000).map(|row| if row % 70_000 == 0 { 0 } else { -row });
    let half: Vec<i64> = early.chain(late).collect();
    let (top, peak) = in_halves(&call("APPROX_TOP_COUNT", Type::Int64, 1), &half);
    assert_eq!(top.children()[0].children()[0], Value::Int64(0));
    assert!(peak < 8 << 20, "{peak}");
}

fn kll_sketch(values: &[i64], weights: impl IntoIterator<Item = i64>, precision: i64) -> Value {
    let args = [column(values.to_vec()), column(vec![precision; values.len()]), column(weights)];
    call("KLL_QUANTILES.INIT_INT64", Type::Int64, precision).of(&args).unwrap()
}

fn kll_quantiles(sketches: &[Value]) -> collet_types::Result<Value> {
    call("KLL_QUANTILES.MERGE_INT64", Type::Bytes, 20)
        .of(&[values_to_array(sketches, &Type::Bytes)])
}

#[test]
fn merged_kll_sketches_have_their_precision() {
    for (precision, values) in [(10, shuffled(60_000)), (200, (0..60_000).collect())] {
        let sketch = |part: &[i64]| kll_sketch(part, vec![1; part.len()], precision);
        let sketches: Vec<_> = values.chunks(7000).map(sketch).collect();
        assert_even(&kll_quantiles(&sketches).unwrap(), 60_000, precision);
        let size = sketch(&values).as_bytes().unwrap().len() as i64;
        assert!(size < 2000 + 50 * precision, "{size}");
    }
}

#[test]
fn a_weight_counts_as_that_many_values() {
    let rng = &mut StdRng::seed_from_u64(2);
    let weights: Vec<i64> = (0..20_000).map(|_| 20 << rng.random_range(0..12)).collect();
    // Each value is the last of the numbers that its weight stands for, but for the least.
    let mut total = 1;
    let ends = weights.iter().map(|weight| {
        total += weight;
        total - 1
    });
    let values: Vec<_> = [0].into_iter().chain(ends).collect();
    let sketch = kll_sketch(&values, [1].into_iter().chain(weights), 100);
    assert_even(&kll_quantiles(&[sketch]).unwrap(), total, 100);
}

#[test]
fn damaged_kll_sketches_are_read_or_refused() {
    let rng = &mut StdRng::seed_from_u64(3);
    let good = kll_sketch(&shuffled(30), 1..=30, 10);
    for _ in 0..3000 {
        let mut bytes = good.as_bytes().unwrap().to_vec();
        let at = rng.random_range(0..bytes.len());
        bytes[at] = rng.random();
        match kll_quantiles(&[Value::Bytes(bytes), good.clone()]) {
            Ok(quantiles) => assert_eq!(quantiles.children().len(), 21),
            Err(error) => assert!(error.message.starts_with("Invalid or incompatible sketch")),
        }
    }
}
