//! Clustering prunes, and neither repartitioning nor compaction disturbs readers and writers.

use collet_types::{DatasetName, Value};
use collet_warehouse::{Options, Position};
use futures::TryStreamExt;
use futures::future::join_all;

use crate::support::Session;

/// The rows that pass, and the rows of the blocks that were read.
async fn passed_and_read(session: &Session, condition: &str) -> (u64, u64) {
    let job = session.run(&format!("SELECT COUNT(*) FROM t WHERE {condition}")).await.unwrap();
    let passed = session.cells(&job).await.unwrap().unwrap()[0][0].parse().unwrap();
    let scans = job.query().unwrap().stages.iter().filter(|stage| stage.inputs.is_empty());
    (passed, scans.map(|stage| stage.rows_read).sum())
}

#[tokio::test]
async fn a_clustered_table_is_read_only_where_its_key_can_match() {
    let session = Session::open(Options::default()).await;
    // Two blocks, of 90 days each, from rows in no order.
    let create =
        "CREATE TABLE t CLUSTER BY ts AS SELECT TIMESTAMP_SECONDS(MOD(n * 7919, 129600) * 120) ts
                  FROM UNNEST(GENERATE_ARRAY(0, 129599)) n";
    session.run(create).await.unwrap();
    for (condition, passed, blocks) in [
        ("ts < '1970-01-02'", 720, 1),
        ("DATE(ts) = '1970-05-05'", 720, 1),
        ("DATE(ts) BETWEEN '1970-01-03' AND '1970-01-04'", 1440, 1),
        ("DATE(ts) BETWEEN '1970-03-31' AND '1970-04-01'", 1440, 2),
        ("CAST(ts AS DATE) IN ('1969-01-01', '1970-06-01')", 720, 1),
        ("DATE(ts, 'Asia/Tokyo') = '1970-02-02'", 720, 1),
        ("DATE(ts, 'Asia/Tokyo') = '1970-04-01'", 720, 2),
        ("DATE_TRUNC(DATE(ts), MONTH) = '1970-02-01'", 28 * 720, 1),
        ("EXTRACT(YEAR FROM ts) > 1970", 0, 0),
        ("EXTRACT(DAY FROM ts) = 2", 6 * 720, 2),
    ] {
        assert_eq!(
            passed_and_read(&session, condition).await,
            (passed, blocks * 64_800),
            "{condition}"
        );
    }
}

#[tokio::test]
async fn a_date_that_comes_again_when_clocks_go_back_is_found() {
    let session = Session::open(Options::default()).await;
    // At one minute past midnight, St John's went back to the day before.
    let create = "CREATE TABLE t AS SELECT ts FROM UNNEST([TIMESTAMP '2006-10-29 02:30:30',
                  '2006-10-29 03:00:00', '2006-10-29 04:00:00']) ts";
    session.run(create).await.unwrap();
    let condition = "DATE(ts, 'America/St_Johns') = '2006-10-28'";
    assert_eq!(passed_and_read(&session, condition).await.0, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_and_readers_go_on_through_repartitioning() {
    let session = &Session::open(Options::default()).await;
    let create = "CREATE TABLE t AS SELECT n, 0 AS hits FROM UNNEST(GENERATE_ARRAY(0, 99)) n";
    session.run(create).await.unwrap();
    let statements = |writer| {
        (0..20).map(move |n| match writer {
            0 => format!("INSERT t VALUES ({}, 0)", 100 + n),
            1 => "UPDATE t SET hits = hits + 1 WHERE n BETWEEN 50 AND 59".into(),
            2 => format!("DELETE t WHERE n = {n}"),
            3 => "ASSERT (SELECT COUNT(*) FROM t WHERE n BETWEEN 40 AND 69) = 30".into(),
            _ => {
                let by = format!("RANGE_BUCKET(n, GENERATE_ARRAY(0, 110, {}))", 10 + n);
                format!("CALL COLLET.REPARTITION('t', '{by}', 'hits')")
            }
        })
    };
    let writers = (0..5).map(async |writer| {
        for sql in statements(writer) {
            session.run(&sql).await.unwrap();
        }
    });
    join_all(writers).await;
    let totals = session.query("SELECT COUNT(*), MIN(n), SUM(hits) FROM t").await;
    assert_eq!(totals, [["100", "20", "200"]]);
    let partitions =
        "SELECT partition_id, total_rows FROM d.INFORMATION_SCHEMA.PARTITIONS ORDER BY 1";
    assert_eq!(
        session.query(partitions).await,
        [["0", "9"], ["29", "29"], ["58", "29"], ["87", "23"], ["__UNPARTITIONED__", "10"]]
    );
}

/// One row, and where the next is.
async fn page(session: &Session, start: Position) -> collet_types::Result<(Value, Position)> {
    let name = DatasetName::new("p", "d").table("t");
    let mut rows = session.warehouse.rows(&session.principal, &name, start, None).await?;
    let batch = rows.batches.try_next().await?.unwrap();
    let token = rows.position(start.row + 1).to_string();
    Ok((Value::from_array(batch.column(0), 0, &rows.schema.types()[0]), token.parse().unwrap()))
}

#[tokio::test]
async fn pages_show_one_version_whatever_happens_between_them() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { data_dir: Some(folder.path().into()), ..Options::default() };
    let session = Session::open(options.clone()).await;
    session.run("CREATE TABLE t (n INT64) CLUSTER BY n").await.unwrap();
    for n in (0..7).rev() {
        session.run(&format!("INSERT t VALUES ({n})")).await.unwrap();
    }
    let (mut next, mut seen) = (Position::default(), Vec::new());
    for n in 0..7 {
        let (value, position) = page(&session, next).await.unwrap();
        seen.push(value);
        next = position;
        session.run(&format!("UPDATE t SET n = n + 100 WHERE n = {n}")).await.unwrap();
        session.run("INSERT t VALUES (-1)").await.unwrap();
        session.warehouse.upkeep().await.unwrap();
    }
    assert!(seen.into_iter().eq((0..7).rev().map(Value::Int64)));

    let (_, recent) = page(&session, Position::default()).await.unwrap();
    let second = page(&session, recent).await.unwrap().0;
    let session = session.restart(options).await;
    assert_eq!(page(&session, recent).await.unwrap().0, second);
    assert!(page(&session, next).await.unwrap_err().message.contains("has expired"));
}
