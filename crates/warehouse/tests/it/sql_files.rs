//! Runs the sqllogictest files under `tests/sql`.
//!
//! Each file gets a new warehouse whose default dataset is `p.d`, and runs twice: optimized, and
//! with only the rewrites that the engine needs (`skipif unoptimized` skips a record there). A cell
//! is its value cast to STRING, `NULL` or `(empty)`; arrays are `[1, 2]` and structs `(1, a)`.
//! The letters after `query` are not checked.
//!
//! `SLT=text` runs the files whose path contains the text. `UPDATE_EXPECT=1` rewrites their results.

use std::path::{Path, PathBuf};
use std::{env, fs};

use collet_types::Error;
use collet_warehouse::Options;
use sqllogictest::{
    AsyncDB, DBOutput, DefaultColumnType, Record, Runner, default_column_validator,
    default_normalizer, default_validator, parse_file,
};

use crate::support::Session;

#[async_trait::async_trait]
impl AsyncDB for Session {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let job = Session::run(self, sql).await?;
        let statistics = job.query().unwrap();
        let Some(mut rows) = self.cells(&job).await? else {
            return Ok(DBOutput::StatementComplete(statistics.dml.map_or(0, |dml| dml.affected())));
        };
        rows.iter_mut()
            .flatten()
            .filter(|cell| cell.is_empty())
            .for_each(|cell| *cell += "(empty)");
        let columns = statistics.schema.as_ref().unwrap().fields.len();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; columns], rows })
    }

    async fn shutdown(&mut self) {
        self.warehouse.close().await.unwrap();
    }
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "slt")).collect()
}

/// What went wrong in each record that failed.
async fn run_file(path: &Path, optimize: bool) -> Vec<String> {
    let label = if optimize { "optimized" } else { "unoptimized" };
    let open =
        move || async move { Ok(Session::open(Options { optimize, ..Options::default() }).await) };
    let mut runner = Runner::new(open);
    runner.add_label(label);
    let mut failures = Vec::new();
    if optimize && env::var_os("UPDATE_EXPECT").is_some() {
        let (rows, types) = (default_validator, default_column_validator);
        runner.update_test_file(path, " ", rows, default_normalizer, types).await.unwrap();
    } else {
        let records = parse_file(path).unwrap_or_else(|error| panic!("{error}"));
        for record in
            records.into_iter().take_while(|record| !matches!(record, Record::Halt { .. }))
        {
            if let Err(error) = runner.run_async(record).await {
                failures.push(format!("({label}) {}", error.display(false)));
            }
        }
    }
    runner.shutdown_async().await;
    failures
}

#[tokio::test]
async fn sql_files() {
    let root =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/sql").canonicalize().unwrap();
    let filter = env::var("SLT").unwrap_or_default();
    let mut files = files_under(&root);
    files.retain(|path| path.strip_prefix(&root).unwrap().to_string_lossy().contains(&filter));
    files.sort();
    assert!(!files.is_empty(), "no file's path contains {filter:?}");
    let mut failures = Vec::new();
    for path in &files {
        let mut failed = run_file(path, true).await;
        if failed.is_empty() {
            failed = run_file(path, false).await;
        }
        failures.extend(failed);
    }
    assert!(failures.is_empty(), "{}\n{} records failed", failures.join("\n"), failures.len());
}
