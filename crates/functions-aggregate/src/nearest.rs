//! What VECTOR_SEARCH computes: the distance of two embeddings, and each query's nearest rows.

use std::collections::BinaryHeap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray};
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

/// The arguments are a query's number, which is NULL for a base row, the embedding, the metric and
/// the number of neighbours, which is negative for all. Each base row gets the queries that it is
/// a neighbour of, so that no row is copied here.
pub fn nearest(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let [_, _, Some(Value::String(metric)), Some(Value::Int64(count))] = binding.constants else {
        return Err(Error::internal("a vector search's settings are not constant"));
    };
    let (numbers, embeddings) = (&input.args[0], input.args[1].as_list());
    let count = usize::try_from(*count).unwrap_or(usize::MAX);
    let mut pairs = Vec::new();
    for partition in input.partitions {
        let all = embedded_rows(embeddings, partition)?.into_iter();
        let (base, queries): (Vec<_>, Vec<_>) = all.partition(|&(row, _)| numbers.is_null(row));
        if pairs.len() + queries.len() * count.min(base.len()) > MAX_NEIGHBOURS {
            return Err(Error::resources_exceeded(format!(
                "Resources exceeded during query execution: VECTOR_SEARCH would return more than \
                 {MAX_NEIGHBOURS} rows"
            )));
        }
        for queries in queries.chunks(QUERIES_AT_ONCE) {
            for (&(query, _), found) in
                queries.iter().zip(search(queries, &base, metric, count, input.report)?)
            {
                let number = i64::at(numbers, query);
                pairs.extend(found.into_iter().map(|(_, row, distance)| (row, number, distance)));
            }
        }
    }
    pairs.sort_unstable();
    let offsets = (0..=numbers.len()).map(|row| pairs.partition_point(|pair| pair.0 < row));
    let fields = vec![
        i64::array(pairs.iter().map(|pair| pair.1).collect(), None),
        f64::array(pairs.iter().map(|pair| f64::from_bits(pair.2)).collect(), None),
    ];
    let rows = Groups { offsets: offsets.collect(), columns: Vec::new() };
    rows.lists(struct_array(fields, None, pairs.len()), None)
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
    report: &dyn Fn(usize) -> Result<()>,
) -> Result<Vec<BinaryHeap<Neighbour>>> {
    let mut found = vec![BinaryHeap::new(); queries.len()];
    for &(row, candidate) in base {
        report(queries.len())?;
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
