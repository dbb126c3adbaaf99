//! The accuracy of HyperLogLog sketches, and their bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Int64Array;
use collet_types::{Result, Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::Call;

fn sketch(values: Range<i64>, precision: i64) -> Value {
    let call =
        Call::new("HLL_COUNT.INIT", &[Type::Int64], &[(Value::Int64(precision), Type::Int64)]);
    call.unwrap().of(&[Arc::new(Int64Array::from_iter_values(values))]).unwrap()
}

fn merge(function: &str, sketches: &[Value]) -> Result<Value> {
    Call::new(function, &[Type::Bytes], &[]).unwrap().of(&[values_to_array(sketches, &Type::Bytes)])
}

#[test]
fn estimates_are_within_three_standard_errors() {
    for (precision, count) in [(10, 100), (10, 1500), (10, 50_000), (15, 5000), (15, 80_000)] {
        let Ok(Value::Int64(estimate)) = merge("HLL_COUNT.MERGE", &[sketch(0..count, precision)])
        else {
            panic!("no estimate");
        };
        let tolerance = 3.0 * 1.04 / f64::from(1 << precision).sqrt();
        assert!((estimate as f64 / count as f64 - 1.0).abs() < tolerance, "{estimate} for {count}");
    }
}

#[test]
fn merging_equals_one_sketch_of_the_lower_precision() {
    for (cut, count) in [(10, 40), (300, 500), (50, 6000), (5990, 6000), (3000, 9000)] {
        for (first, second) in [(11, 11), (10, 12), (22, 10), (24, 21)] {
            let parts = [sketch(0..cut, first), sketch(cut..count, second)];
            let merged = merge("HLL_COUNT.MERGE_PARTIAL", &parts).unwrap();
            assert!(
                merged == sketch(0..count, first.min(second)),
                "{cut} {count} {first} {second}"
            );
        }
    }
}

#[test]
fn damaged_sketches_are_read_or_refused() {
    let mut rng = StdRng::seed_from_u64(1);
    let Value::Bytes(good) = sketch(0..40, 10) else { panic!("no sketch") };
    for _ in 0..3000 {
        let mut bytes = good.clone();
        bytes[rng.random_range(0..good.len())] = rng.random();
        match merge("HLL_COUNT.MERGE", &[Value::Bytes(bytes), Value::Bytes(good.clone())]) {
            Ok(count) => assert!(matches!(count, Value::Int64(30..=90)), "{count:?}"),
            Err(error) => {
                assert_eq!(error.message, "Invalid or incompatible sketch in HLL_COUNT.MERGE")
            }
        }
    }
}
