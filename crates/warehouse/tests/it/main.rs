//! Tests of the warehouse's public API.

mod array_joins;
mod definitions;
mod doc_examples;
mod function_table;
mod history;
mod jobs;
mod large_tables;
mod memory;
mod optimizer;
mod pruning;
mod random_sql;
mod sql_files;
mod support;
