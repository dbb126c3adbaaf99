//! ROW_NUMBER, RANK and the other functions of a row's position in its partition.

use std::ops::Range;

use arrow::array::ArrayRef;
use collet_functions::aggregate::Binding;
use collet_functions::window::Partitions;
use collet_types::{Native, Result};

use crate::arguments::positive;

pub fn row_number(_: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let numbers = input.partitions.iter().flat_map(|partition| 1..=partition.len() as i64);
    Ok(i64::array(numbers.collect(), None))
}

pub fn ntile(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let subject = "The N value (number of buckets) for the NTILE function";
    let buckets = positive(binding.constant("NTILE", 0)?, subject)?;
    let numbers = input.partitions.iter().flat_map(|partition| {
        // The first buckets take one row more each.
        let (size, larger) = (partition.len() / buckets, partition.len() % buckets);
        (0..partition.len()).map(move |row| {
            let in_larger = row < larger * (size + 1);
            1 + if in_larger { row / (size + 1) } else { (row - larger) / size } as i64
        })
    });
    Ok(i64::array(numbers.collect(), None))
}

pub fn rank(_: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    Ok(by_peers(input, |peers| peers.rows.start as i64 + 1))
}

pub fn dense_rank(_: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    Ok(by_peers(input, |peers| peers.ordinal))
}

pub fn percent_rank(_: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    Ok(by_peers(input, |peers| peers.rows.start as f64 / (peers.partition_size - 1).max(1) as f64))
}

pub fn cume_dist(_: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    Ok(by_peers(input, |peers| peers.rows.end as f64 / peers.partition_size as f64))
}

/// A run of rows that the order ties, placed within its partition.
struct Peers {
    rows: Range<usize>,
    ordinal: i64,
    partition_size: usize,
}

fn by_peers<T: Native>(input: &Partitions<'_>, value: impl Fn(Peers) -> T) -> ArrayRef {
    let mut slots = Vec::new();
    for (partition, runs) in input.peers_by_partition() {
        for (ordinal, run) in (1..).zip(runs) {
            let rows = run.start - partition.start..run.end - partition.start;
            let value = value(Peers { rows, ordinal, partition_size: partition.len() });
            slots.resize(run.end, value.to_raw());
        }
    }
    T::array(slots, None)
}
