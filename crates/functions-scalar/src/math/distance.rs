//! Distances between vectors, dense or sparse.

use std::collections::BTreeMap;

use arrow::array::Float64Array;
use collet_functions::{List, builtin};
use collet_types::{TimeZone, Value, ValueError, ValueResult};

use super::number::Number;
use crate::require;

/// The two vectors' magnitudes in each dimension.
type Pairs = Vec<[f64; 2]>;

fn dense_pairs(a: List<'_, Float64Array>, b: List<'_, Float64Array>) -> ValueResult<Pairs> {
    let (left, right) = (a.range.len(), b.range.len());
    if left != right {
        return Err(ValueError::new(format!("Array length mismatch: {left} and {right}")));
    }
    let pairs: Option<_> = a.iter().zip(b.iter()).map(|(a, b)| Some([a?, b?])).collect();
    pairs.ok_or_else(|| ValueError::new("NULL array element"))
}

fn sparse_pairs(vectors: [Value; 2]) -> ValueResult<Pairs> {
    let mut dimensions = BTreeMap::<String, [Option<f64>; 2]>::new();
    for (side, vector) in vectors.iter().enumerate() {
        for entry in vector.children() {
            let [key @ (Value::Int64(_) | Value::String(_)), Value::Float64(magnitude)] =
                entry.children()
            else {
                return Err(ValueError::new("NULL array element or struct field"));
            };
            let key = key.display(&TimeZone::UTC);
            if dimensions.entry(key.to_string()).or_default()[side].replace(*magnitude).is_some() {
                return Err(ValueError::new(format!(
                    "Duplicate index {key} found in the input array"
                )));
            }
        }
    }
    Ok(dimensions.into_values().map(|pair| pair.map(Option::unwrap_or_default)).collect())
}

fn cosine(pairs: Pairs) -> ValueResult<f64> {
    let dot = |left: usize, right: usize| {
        pairs.iter().try_fold(0.0, |sum: f64, pair| sum.add(pair[left].multiply(pair[right])?))
    };
    let norms = dot(0, 0)?.sqrt().multiply(dot(1, 1)?.sqrt())?;
    require(norms != 0.0, "Cannot compute cosine distance against zero vector")?;
    Ok(1.0 - dot(0, 1)? / norms)
}

fn euclidean(pairs: Pairs) -> ValueResult<f64> {
    let squares = pairs.iter().try_fold(0.0, |sum: f64, [a, b]| {
        a.subtract(*b).and_then(|difference| sum.add(difference.multiply(difference)?))
    });
    Ok(squares?.sqrt())
}

#[builtin("COSINE_DISTANCE(ARRAY<FLOAT64>, ARRAY<FLOAT64>) -> FLOAT64")]
fn dense_cosine(a: List<'_, Float64Array>, b: List<'_, Float64Array>) -> ValueResult<f64> {
    cosine(dense_pairs(a, b)?)
}

#[builtin("EUCLIDEAN_DISTANCE(ARRAY<FLOAT64>, ARRAY<FLOAT64>) -> FLOAT64")]
fn dense_euclidean(a: List<'_, Float64Array>, b: List<'_, Float64Array>) -> ValueResult<f64> {
    euclidean(dense_pairs(a, b)?)
}

#[builtin(
    "COSINE_DISTANCE(ARRAY<STRUCT<K, FLOAT64>>, ARRAY<STRUCT<K, FLOAT64>>) -> FLOAT64",
    for K in [INT64, STRING]
)]
fn sparse_cosine(a: Value, b: Value) -> ValueResult<f64> {
    cosine(sparse_pairs([a, b])?)
}

#[builtin(
    "EUCLIDEAN_DISTANCE(ARRAY<STRUCT<K, FLOAT64>>, ARRAY<STRUCT<K, FLOAT64>>) -> FLOAT64",
    for K in [INT64, STRING]
)]
fn sparse_euclidean(a: Value, b: Value) -> ValueResult<f64> {
    euclidean(sparse_pairs([a, b])?)
}
