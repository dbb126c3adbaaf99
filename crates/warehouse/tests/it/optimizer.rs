//! Random queries give the same rows with every rewrite as with only those that the engine needs.

use collet_warehouse::Options;

use crate::random_sql::{TABLES, query};
use crate::support::{Session, seeds};

async fn open(optimize: bool) -> Session {
    let session = Session::open(Options { optimize, ..Options::default() }).await;
    for (name, rows) in TABLES {
        session.run(&format!("CREATE TABLE {name} AS {rows}")).await.unwrap();
    }
    session
}

async fn sorted_rows(session: &Session, sql: &str) -> Result<Vec<Vec<String>>, String> {
    let job = session.run(sql).await.map_err(|error| error.message)?;
    let mut rows = session.cells(&job).await.unwrap().unwrap();
    rows.sort();
    Ok(rows)
}

#[tokio::test]
async fn optimizing_changes_no_answer() {
    let (plain, optimized) = (open(false).await, open(true).await);
    let mut failures = Vec::new();
    for seed in seeds(150) {
        let sql = query(seed);
        let (expected, found) =
            (sorted_rows(&plain, &sql).await, sorted_rows(&optimized, &sql).await);
        if expected.is_err() || found != expected {
            failures.push(format!("seed {seed}: {sql}\nplain: {expected:?}\noptimized: {found:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
