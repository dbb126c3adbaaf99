//! Tests of the parser through its public functions.

mod errors;
mod limits;
mod trees;

/// Valid statements that between them use most of the grammar.
const STATEMENTS: &str = include_str!("statements.sql");
