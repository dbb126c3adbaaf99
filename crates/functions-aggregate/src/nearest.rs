//! What VECTOR_SEARCH computes: the distance of two embeddings, and each query's nearest rows.

use std::collections::BinaryHeap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::Float64Type;
use collet_functions::aggregate::{Binding, Groups};
use collet_functions::window::Partitions;
use collet_functions::{List, builtin};
use collet_types::{
    Error, Native, Result, Value, ValueError, ValueResult, float_key, struct_array,
};

/// Bounds the neighbours that all queries together keep.
const MAX_NEIGHBOURS: usize = 20_000_000;
/// Queries that pass over the base together, so that each base row is fetched once for them all.
const QUERIES_AT_ONCE: usize = 32;

#[builtin("$VECTOR_DISTANCE(ARRAY<FLOAT64>, ARRAY<FLOAT64>, STRING) -> FLOAT64")]
fn vector_distance(
    a: List<'_, Float64Array>,
    b: List<'_, Float64Array>,
    metric: &str,
) -> ValueResult<f64> {
    distance(metric, embedding(a.values, a.range)?, embedding(b.values, b.range)?)
}

fn embedding(values: &Float64Array, range: Range<usize>) -> ValueResult<&[f64]> {
    match values.nulls() {
        Some(nulls) if range.clone().any(|at| nulls.is_null(at)) => {
            Err(ValueError::new("An embedding in VECTOR_SEARCH cannot have a NULL element"))
        }
        _ => Ok(&values.values()[range]),
    }
}

fn distance(metric: &str, a: &[f64], b: &[f64]) -> ValueResult<f64> {
    if a.len() != b.len() {
        return Err(ValueError::new(format!(
            "Embeddings in VECTOR_SEARCH must have the same dimensions, but have {} and {}",
            a.len(),
            b.len()
        )));
    }
    let dot = |a, b| sum(a, b, |a, b| a * b);
    match metric {
        "EUCLIDEAN" => Ok(sum(a, b, |a, b| (a - b) * (a - b)).sqrt()),
        // One root, not the two of COSINE_DISTANCE, gives BigQuery's last digits.
        "COSINE" => match (dot(a, a) * dot(b, b)).sqrt() {
            0.0 => Err(ValueError::new("Cannot compute cosine distance against zero vector")),
            norms => Ok(1.0 - dot(a, b) / norms),
        },
        "DOT_PRODUCT" => Ok(0.0 - dot(a, b)),
        _ => Err(ValueError::new(format!("Unknown distance type {metric}"))),
    }
}

/// Adds in lanes, which the compiler turns into vector instructions.
#[inline]
fn sum(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 8;
    let ((a_runs, a_rest), (b_runs, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a_runs.iter().zip(b_runs) {
        (0..LANES).for_each(|lane| lanes[lane] += term(a[lane], b[lane]));
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b))).sum()
}

/// The arguments are a base row, which is NULL for a query, its embedding, the metric and the
/// number of neighbours, which is negative for all. Each query gets its nearest base rows.
pub fn nearest(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let [_, _, Some(Value::String(metric)), Some(Value::Int64(count))] = binding.constants else {
        return Err(Error::internal("a vector search's settings are not constant"));
    };
    let (rows, embeddings) = (&input.args[0], input.args[1].as_list());
    let count = usize::try_from(*count).unwrap_or(usize::MAX);
    let (mut offsets, mut picked, mut distances) = (vec![0], Vec::new(), Vec::new());
    for partition in input.partitions {
        let all = embedded_rows(embeddings, partition)?;
        let (base, queries): (Vec<_>, Vec<_>) = all.into_iter().partition(|e| rows.is_valid(e.0));
        if picked.len() + queries.len() * count.min(base.len()) > MAX_NEIGHBOURS {
            return Err(Error::resources_exceeded(format!(
                "Resources exceeded during query execution: VECTOR_SEARCH would return more than \
                 {MAX_NEIGHBOURS} rows"
            )));
        }
        for queries in queries.chunks(QUERIES_AT_ONCE) {
            for (&(query, _), found) in queries.iter().zip(search(queries, &base, metric, count)?) {
                offsets.resize(query + 1, picked.len());
                for (_, row, distance) in found.into_sorted_vec() {
                    picked.push(row as u64);
                    distances.push(f64::from_bits(distance));
                }
                offsets.push(picked.len());
            }
        }
        offsets.resize(partition.end + 1, picked.len());
    }
    let total = picked.len();
    let fields = vec![take(rows, &UInt64Array::from(picked), None)?, f64::array(distances, None)];
    Groups { offsets, columns: Vec::new() }.lists(struct_array(fields, None, total), None)
}

type Embedded<'a> = (usize, &'a [f64]);

/// The rows whose embedding is not NULL.
fn embedded_rows<'a>(lists: &'a ListArray, rows: &Range<usize>) -> ValueResult<Vec<Embedded<'a>>> {
    let (values, offsets) = (lists.values().as_primitive::<Float64Type>(), lists.value_offsets());
    let read = |row: usize| {
        Ok((row, embedding(values, offsets[row] as usize..offsets[row + 1] as usize)?))
    };
    rows.clone().filter(|&row| lists.is_valid(row)).map(read).collect()
}

/// The sort key of a distance, the row, and the distance's bits.
type Neighbour = (i64, usize, u64);

fn search(
    queries: &[Embedded],
    base: &[Embedded],
    metric: &str,
    count: usize,
) -> ValueResult<Vec<BinaryHeap<Neighbour>>> {
    let mut found = vec![BinaryHeap::new(); queries.len()];
    for &(row, candidate) in base {
        for ((_, query), found) in queries.iter().zip(&mut found) {
            let distance = distance(metric, query, candidate)?;
            let neighbour = (float_key(distance), row, distance.to_bits());
            if found.len() < count {
                found.push(neighbour);
            } else if let Some(mut farthest) = found.peek_mut().filter(|known| neighbour < **known)
            {
                *farthest = neighbour;
            }
        }
    }
    Ok(found)
}
