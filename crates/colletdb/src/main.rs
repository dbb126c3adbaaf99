//! BigQuery as one binary.

fn main() {}
