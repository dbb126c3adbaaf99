//! Tests of the warehouse's public API.

mod jobs;
mod sql_files;
mod support;
