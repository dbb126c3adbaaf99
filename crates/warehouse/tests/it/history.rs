//! A table's past and its change history, against a record of what it held, across restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use collet_types::Timestamp;
use collet_warehouse::Options;
use rand::prelude::*;

use crate::support::{Session, seeds};

async fn rows(session: &Session, from: &str) -> Vec<Vec<String>> {
    session.query(&format!("SELECT * FROM {from} ORDER BY k, v")).await
}

fn random_statement(rng: &mut StdRng, step: usize) -> String {
    let (k, n) = (rng.random_range(0..5), rng.random_range(1..9));
    match rng.random_range(0..20) {
        0..9 => format!(
            "INSERT t (k, v) SELECT MOD(n, 5), {step} FROM UNNEST(GENERATE_ARRAY(1, {n})) n"
        ),
        9..12 => format!("UPDATE t SET k = MOD(k + 1, 5), v = v + 100 WHERE k = {k}"),
        12..15 => format!("DELETE t WHERE MOD(v + k, 5) = {k}"),
        15 => "TRUNCATE TABLE t".into(),
        16..18 => "ALTER TABLE t ADD COLUMN IF NOT EXISTS extra INT64".into(),
        18 => "ALTER TABLE t DROP COLUMN IF EXISTS extra".into(),
        _ => format!("INSERT t SELECT * REPLACE ({step} AS v) FROM t LIMIT 2"),
    }
}

/// How many more of each row there are at `end` than at `start`, by `CHANGES`.
async fn net_changes(session: &Session, start: i64, end: i64) -> BTreeMap<Vec<String>, i64> {
    let sql = format!(
        "SELECT k, v, SUM(IF(_CHANGE_TYPE = 'DELETE', -1, 1))
         FROM CHANGES(TABLE t, NULL, NULL)
         WHERE UNIX_MICROS(_CHANGE_TIMESTAMP) BETWEEN {start} + 1 AND {end} GROUP BY k, v"
    );
    let rows = session.query(&sql).await.into_iter();
    rows.map(|row| (row[..2].to_vec(), row[2].parse().unwrap())).collect()
}

#[tokio::test]
async fn every_past_state_reads_as_it_did_then() {
    for seed in seeds(2) {
        let (mut rng, folder) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let open = || {
            Session::open(Options { data_dir: Some(folder.path().into()), ..Options::default() })
        };
        let session = open().await;
        let layout = ["", "PARTITION BY RANGE_BUCKET(k, GENERATE_ARRAY(0, 4, 2)) CLUSTER BY v"];
        let create = format!(
            "CREATE TABLE t (k INT64, v INT64) {} OPTIONS (enable_change_history = TRUE)",
            layout[seed as usize % 2]
        );
        session.run(&create).await.unwrap();
        let mut states = Vec::new();
        for step in 0..80 {
            session.run(&random_statement(&mut rng, step)).await.unwrap();
            if step % 20 == 19 {
                session.warehouse.upkeep().await.unwrap();
            }
            states.push((Timestamp::now().0, rows(&session, "t").await));
        }
        for pair in states.windows(2).step_by(7) {
            let mut net = net_changes(&session, pair[0].0, pair[1].0).await;
            for (sign, (_, rows)) in [(1, &pair[0]), (-1, &pair[1])] {
                rows.iter().for_each(|row| *net.entry(row[..2].to_vec()).or_default() += sign);
            }
            assert!(net.values().all(|count| *count == 0), "seed {seed}: {net:?}");
        }
        if rng.random() {
            session.run("DROP TABLE t").await.unwrap();
            session.run("CREATE TABLE t (other BOOL)").await.unwrap();
        }
        session.warehouse.close().await.unwrap();
        drop(session);

        let session = open().await;
        for (step, (time, expected)) in states.iter().enumerate() {
            let mut past = format!("t FOR SYSTEM_TIME AS OF TIMESTAMP_MICROS({time})");
            if step % 10 == 0 {
                session.run(&format!("CREATE OR REPLACE TABLE c CLONE {past}")).await.unwrap();
                past = "c".into();
            }
            assert_eq!(&rows(&session, &past).await, expected, "seed {seed}, step {step}");
        }
    }
}

#[tokio::test]
async fn clones_with_dropped_columns_compact_and_outlive_their_source() {
    let folder = tempfile::tempdir().unwrap();
    let (data_dir, max_time_travel) = (Some(folder.path().into()), Some(Duration::ZERO));
    let session = Session::open(Options { data_dir, max_time_travel, ..Options::default() }).await;
    let files = async || {
        session.warehouse.upkeep().await.unwrap();
        folder.path().join("segments").read_dir().unwrap().count()
    };
    let script = "
        CREATE TABLE t AS SELECT 'x' AS a, k, DATE '2024-01-01' AS b, k AS v
        FROM UNNEST(GENERATE_ARRAY(1, 20000)) k;
        ALTER TABLE t DROP COLUMN a, DROP COLUMN b;
        CREATE TABLE c CLONE t;
        DROP TABLE t";
    session.run(script).await.unwrap();
    assert_eq!(files().await, 1);
    session.run("DELETE c WHERE k > 2").await.unwrap();
    assert_eq!(files().await, 0);
    session.run("CREATE TABLE again CLONE c").await.unwrap();
    assert_eq!(rows(&session, "again").await, [["1", "1"], ["2", "2"]]);
    let error = session.run("SELECT * FROM APPENDS(TABLE c, NULL, NULL)").await.unwrap_err();
    assert!(error.message.contains("Cannot read before"), "{error}");
}
