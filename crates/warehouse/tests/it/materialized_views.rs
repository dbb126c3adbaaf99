//! What materialized views read, and how they are refreshed.

use collet_types::TimeZone;
use collet_warehouse::{JobOptions, Options, QueryRequest, Rejection};
use futures::future::join_all;

use crate::support::Session;

const REFRESH: &str = "CALL BQ.REFRESH_MATERIALIZED_VIEW('d.v')";
const TOTAL: &str = "SELECT SUM(total) FROM v";

/// `t` has 1,000 rows on each of two days, and `v` sums them by day.
async fn with_view(options: Options, clauses: &str) -> Session {
    let session = Session::open(options).await;
    let table = "CREATE TABLE t PARTITION BY day AS SELECT DATE(2024, 1, 1 + MOD(n, 2)) day, 1 AS x
        FROM UNNEST(GENERATE_ARRAY(1, 2000)) n";
    session.run(table).await.unwrap();
    let query = "SELECT day, SUM(x) total FROM d.t GROUP BY day";
    session.run(&format!("CREATE MATERIALIZED VIEW v {clauses} AS {query}")).await.unwrap();
    session
}

/// The first cell, the bytes processed, and why the view was not used.
async fn outcome(session: &Session, sql: &str) -> (String, u64, Option<Rejection>) {
    let job = session.run(sql).await.unwrap();
    let statistics = job.query().unwrap();
    let cell = session.cells(&job).await.unwrap().unwrap().remove(0).remove(0);
    (cell, statistics.bytes_processed, statistics.materialized_views[0].rejection)
}

#[tokio::test]
async fn a_read_takes_only_new_rows_and_changed_partitions_from_the_base_table() {
    let session = with_view(Options::default(), "PARTITION BY day").await;
    assert_eq!(outcome(&session, TOTAL).await, ("2000".into(), 16, None));
    session.run("INSERT t VALUES ('2024-01-02', 5), ('2024-01-03', 7)").await.unwrap();
    assert_eq!(outcome(&session, TOTAL).await, ("2012".into(), 4 * 16, None));
    assert_eq!(outcome(&session, "SELECT SUM(x) FROM t").await, ("2012".into(), 4 * 8, None));
    session.run(REFRESH).await.unwrap();
    assert_eq!(outcome(&session, TOTAL).await, ("2012".into(), 24, None));
    session.run("UPDATE t SET x = 8 WHERE day = '2024-01-03'").await.unwrap();
    assert_eq!(outcome(&session, TOTAL).await, ("2013".into(), 3 * 16, None));
}

#[tokio::test]
async fn stored_rows_are_set_aside_with_a_reason() {
    let session = with_view(Options::default(), "OPTIONS (enable_refresh = FALSE)").await;
    assert_eq!(outcome(&session, TOTAL).await, ("2000".into(), 32_000, Some(Rejection::NoData)));
    for (change, total, rejection) in [
        ("DELETE t WHERE day = '2024-01-01'", "1000", Rejection::BaseTableDataChange),
        (
            "ALTER TABLE t ADD COLUMN y INT64",
            "1000",
            Rejection::BaseTableIncompatibleMetadataChange,
        ),
        ("TRUNCATE TABLE t", "NULL", Rejection::BaseTableTruncated),
    ] {
        session.run(REFRESH).await.unwrap();
        session.run(change).await.unwrap();
        let (cell, _, reason) = outcome(&session, TOTAL).await;
        assert_eq!((cell.as_str(), reason), (total, Some(rejection)));
    }
}

#[tokio::test]
async fn rows_that_were_stored_in_utc_do_not_answer_in_another_zone() {
    let session = Session::open(Options::default()).await;
    session.run("CREATE TABLE t AS SELECT TIMESTAMP '2024-01-01 23:00:00+00' ts").await.unwrap();
    let query = "SELECT DATE(ts) day FROM d.t GROUP BY day";
    session.run(&format!("CREATE MATERIALIZED VIEW v AS {query}")).await.unwrap();
    for sql in [query, "SELECT * FROM v"] {
        let request = QueryRequest {
            time_zone: Some(("+02".into(), TimeZone::fixed(7200))),
            ..Session::request(sql)
        };
        let job = session.warehouse.start_query(&session.principal, JobOptions::new("p"), request);
        let job = job.await.unwrap().done().await;
        assert_eq!(session.cells(&job).await.unwrap().unwrap(), [["2024-01-02"]]);
    }
}

#[tokio::test]
async fn automatic_refreshes_keep_to_their_options_and_report_failures() {
    let session = with_view(Options::default(), "OPTIONS (enable_refresh = FALSE)").await;
    let status = async || {
        session.warehouse.refresh_due_views().await.unwrap();
        let sql = "SELECT last_refresh_time IS NOT NULL, last_refresh_status.message
            FROM d.INFORMATION_SCHEMA.MATERIALIZED_VIEWS ORDER BY table_name";
        session.query(sql).await
    };
    assert_eq!(status().await, [["false", "NULL"]]);
    session.run("ALTER MATERIALIZED VIEW v SET OPTIONS (enable_refresh = TRUE)").await.unwrap();
    assert_eq!(status().await, [["true", "NULL"]]);

    session.run("INSERT t VALUES ('2024-01-03', 0)").await.unwrap();
    session.run("CREATE MATERIALIZED VIEW w AS SELECT 1 / x AS y FROM d.t").await.unwrap();
    assert_eq!(status().await, [["true", "NULL"], ["false", "division by zero: 1 / 0"]]);
    assert_eq!(outcome(&session, TOTAL).await.1, 3 * 16, "the interval has not passed");
    session.run("DELETE t WHERE x = 0").await.unwrap();
    session.run("CALL BQ.REFRESH_MATERIALIZED_VIEW('p.d.w')").await.unwrap();
    assert_eq!(status().await[1], ["true", "NULL"]);
}

#[tokio::test]
async fn racing_refreshes_and_writes_count_each_row_once_and_survive_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { data_dir: Some(folder.path().into()), ..Options::default() };
    let session = with_view(options.clone(), "").await;
    let alter = "ALTER MATERIALIZED VIEW v SET OPTIONS (description = 'Totals')";
    let statements = ["INSERT t VALUES ('2024-01-01', 1)", REFRESH, alter].repeat(8);
    for job in join_all(statements.iter().map(|sql| session.run(sql))).await {
        job.unwrap();
    }
    assert_eq!(outcome(&session, TOTAL).await.0, "2008");
    session.run(REFRESH).await.unwrap();
    session.warehouse.close().await.unwrap();
    drop(session);
    let session = Session::open(options).await;
    assert_eq!(outcome(&session, "SELECT SUM(x) FROM t").await, ("2008".into(), 16, None));
}

#[tokio::test]
async fn the_manuals_examples_of_smart_tuning_are_decided_as_it_says() {
    let session = Session::open(Options::default()).await;
    let table =
        "CREATE TABLE s AS SELECT MOD(n, 3) store, DATETIME(2020 + MOD(n, 4), 1, 1, 9, 0, 0) sold,
        NULLIF(MOD(n, 5), 0) promo, n AS profit, n AS paid FROM UNNEST(GENERATE_ARRAY(1, 100)) n";
    session.run(table).await.unwrap();
    let from = |year| format!("CAST(sold AS DATE) >= '{year}-01-01' AND promo IS NOT NULL");
    let view = "SELECT store, CAST(sold AS DATE) day, SUM(profit) total FROM d.s";
    let view = format!("CREATE MATERIALIZED VIEW v AS {view} WHERE {} GROUP BY 1, 2", from(2021));
    session.run(&view).await.unwrap();
    for (column, filter, is_tuned) in [
        ("paid", from(2021), false),
        ("profit", from(2021), true),
        ("profit", from(2021) + " AND paid = 5", false),
        ("profit", "sold = '2021-01-01' AND promo IS NOT NULL".into(), false),
        ("profit", from(2021) + " AND store = 1", true),
        ("profit", from(2021) + " AND promo = 1", false),
        ("profit", from(2020), false),
        ("profit", from(2022), true),
    ] {
        let job =
            session.run(&format!("SELECT SUM({column}) FROM s WHERE {filter}")).await.unwrap();
        let uses = &job.query().unwrap().materialized_views;
        assert_eq!(uses.iter().any(|used| used.rejection.is_none()), is_tuned, "{column} {filter}");
    }
}

#[tokio::test]
async fn merged_sketches_count_as_the_plain_query_does() {
    let session = Session::open(Options::default()).await;
    let rows = |from, to| {
        format!("SELECT CAST(n AS STRING) s FROM UNNEST(GENERATE_ARRAY({from}, {to})) n")
    };
    session.run(&format!("CREATE TABLE t AS {}", rows(1, 15_000))).await.unwrap();
    let view = "CREATE MATERIALIZED VIEW v AS SELECT APPROX_COUNT_DISTINCT(s) n FROM d.t";
    session.run(view).await.unwrap();
    session.run(&format!("INSERT t {}", rows(14_000, 30_000))).await.unwrap();
    let plain = format!("SELECT APPROX_COUNT_DISTINCT(s) FROM ({})", rows(1, 30_000));
    let (count, _, rejection) = outcome(&session, "SELECT n FROM v").await;
    assert_eq!((count, rejection), (session.query(&plain).await.remove(0).remove(0), None));
}
