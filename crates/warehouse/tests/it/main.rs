//! Tests of the warehouse's public API.

mod array_joins;
mod changing_tables;
mod definitions;
mod dml_concurrency;
mod doc_examples;
mod function_table;
mod history;
mod jobs;
mod large_tables;
mod layouts;
mod load_detection;
mod materialized_model;
mod materialized_views;
mod memory;
mod optimizer;
mod pruning;
mod random_merge;
mod random_sql;
mod read_sessions;
mod result_cache;
mod routines;
mod row_policies;
mod scripts;
mod sql_files;
mod support;
