//! Tests the types against exact arithmetic, an independent calendar and BigQuery's texts.

mod arrays;
mod civil;
mod numbers;
mod schema;
mod texts;
mod views;

use collet_types::{StructField, Type};
use rand::SeedableRng;
use rand::rngs::StdRng;

fn rng() -> StdRng {
    StdRng::seed_from_u64(7)
}

fn record(types: impl IntoIterator<Item = Type>) -> Type {
    Type::structure(types.into_iter().map(|ty| StructField::new("", ty)))
}

/// The text of a value or of an error.
fn shown<T: ToString, E: ToString>(result: Result<T, E>) -> String {
    result.map_or_else(|error| error.to_string(), |value| value.to_string())
}
