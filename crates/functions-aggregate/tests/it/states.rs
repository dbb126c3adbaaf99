//! Every aggregate gives one answer, however its rows are split up.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow::array::ArrayRef;
use collet_functions::{Body, all_functions};
use collet_types::{Collation, StructField, Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Call, assert_alike};

const ROWS: usize = 60;

/// Each aggregate with each kind of argument that it takes, under `SAFE.`.
fn all_calls() -> Vec<Call> {
    let types = [
        Type::Bool,
        Type::Int64,
        Type::Float64,
        Type::Numeric,
        Type::BigNumeric,
        Type::Interval,
        Type::Bytes,
        Type::STRING,
        Type::String(Collation::CaseInsensitive),
        Type::array(Type::Int64),
        Type::structure([
            StructField::new("a", Type::Float64),
            StructField::new("b", Type::STRING),
        ]),
    ];
    let constants =
        [vec![], vec![(Value::Int64(12), Type::Int64)], vec![(Value::Float64(0.3), Type::Float64)]];
    let aggregates = all_functions().filter(|function| matches!(function.body, Body::Aggregate(_)));
    let mut calls = Vec::new();
    for name in aggregates.map(|function| function.name).collect::<BTreeSet<_>>() {
        let before = calls.len();
        calls.extend(Call::new(name, &[], &[]));
        for (ty, constants) in types.iter().flat_map(|ty| constants.iter().map(move |c| (ty, c))) {
            calls.extend((1..=2).filter_map(|n| Call::new(name, &vec![ty.clone(); n], constants)));
        }
        assert!(calls.len() > before, "{name} is not covered");
    }
    calls.iter_mut().for_each(|call| call.binding.safe = true);
    calls
}

fn slice(args: &[ArrayRef], rows: &Range<usize>) -> Vec<ArrayRef> {
    args.iter().map(|arg| arg.slice(rows.start, rows.len())).collect()
}

#[test]
fn merged_states_equal_a_single_pass() {
    const GROUPS: usize = 7;
    for (mut call, seed) in all_calls().into_iter().zip(0..) {
        for distinct in [false, true] {
            let Body::Aggregate(body) = &call.function.body else { unreachable!() };
            call.modifiers.distinct = distinct && body.allows_distinct;
            let mut rng = StdRng::seed_from_u64(seed);
            let args = call.random_args(&mut rng, ROWS);
            // The last group stays empty.
            let groups: Vec<_> = (0..ROWS).map(|_| rng.random_range(0..GROUPS - 1)).collect();
            let mut single = call.accumulator();
            single.update(&args, &groups, GROUPS).unwrap();

            let mut merged = call.accumulator();
            let cut = rng.random_range(0..ROWS);
            for part in [0..cut, cut..ROWS] {
                let mut partial = call.accumulator();
                let middle = part.start.midpoint(part.end);
                for batch in [part.start..middle, middle..part.end] {
                    partial.update(&slice(&args, &batch), &groups[batch], GROUPS).unwrap();
                }
                for some in [3..GROUPS, 0..3] {
                    let state = partial.state(some.clone()).unwrap();
                    merged.merge(&state, &Vec::from_iter(some), GROUPS).unwrap();
                }
            }
            assert_alike(
                &call.results(merged.as_mut(), GROUPS).unwrap(),
                &call.results(single.as_mut(), GROUPS).unwrap(),
                &format!("{:?} of {:?}, seed {seed}", call.function, call.binding.arg_types),
            );
        }
    }
}

#[test]
fn sliding_frames_equal_each_frame_alone() {
    for (call, seed) in all_calls().into_iter().zip(0..) {
        let mut rng = StdRng::seed_from_u64(seed);
        let args = call.random_args(&mut rng, ROWS);
        let (mut frames, mut frame) = (Vec::new(), 0..0);
        while frame.start < ROWS {
            let jump = if rng.random_ratio(1, 12) { 12 } else { 3 };
            frame.start = ROWS.min(frame.start + rng.random_range(0..jump));
            frame.end = (frame.end + rng.random_range(0..4)).clamp(frame.start, ROWS);
            frames.push(frame.clone());
        }
        let mut sliding = call.accumulator();
        sliding.update_frames(&args, &frames).unwrap();
        let alone = frames.iter().flat_map(|frame| {
            let mut state = call.accumulator();
            state.update(&slice(&args, frame), &vec![0; frame.len()], 1).unwrap();
            call.results(state.as_mut(), 1).unwrap()
        });
        assert_alike(
            &call.results(sliding.as_mut(), frames.len()).unwrap(),
            &alone.collect::<Vec<_>>(),
            &format!("{:?} of {:?}, seed {seed}", call.function, call.binding.arg_types),
        );
    }
}

#[test]
fn max_of_rising_strings_holds_bounded_memory() {
    let call = Call::new("MAX", &[Type::STRING], &[]).unwrap();
    let (mut state, groups) = (call.accumulator(), Vec::from_iter(0..1000));
    let text = |round: usize| Value::String(format!("a long enough string {round:03}"));
    for round in 0..100 {
        let batch = values_to_array(&vec![text(round); 1000], &Type::STRING);
        state.update(&[batch], &groups, 1000).unwrap();
    }
    assert!(state.allocated_bytes() < 1 << 20);
    assert_eq!(call.results(state.as_mut(), 1000).unwrap(), vec![text(99); 1000]);
}
