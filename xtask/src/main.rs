//! Build chores: tests, checks and benchmarks.

fn main() {}
