//! Routines across jobs: their definitions, the result cache, sessions, and stopping a script.

use std::time::Duration;

use collet_types::{DatasetName, Reason};
use collet_warehouse::{JobOptions, Options, QueryRequest, SessionRequest};

use crate::support::Session;

#[tokio::test]
async fn the_ddl_column_recreates_each_kind_of_routine() {
    let session = Session::open(Options::default()).await;
    let script = r#"
        CREATE FUNCTION d.a(`select` ANY TYPE, s STRUCT<`a b` ARRAY<RANGE<DATE>>>) AS (1 /* c */ + 2)
          OPTIONS (description = 'it\'s\n"so"');
        CREATE AGGREGATE FUNCTION d.b(x INT64, k INT64 NOT AGGREGATE) RETURNS FLOAT64 AS (SUM(x) * k);
        CREATE TABLE FUNCTION d.c(t TABLE<`from` INT64>, u ANY TABLE) RETURNS TABLE<n INT64>
          AS (SELECT `from` AS n FROM t);
        CREATE TABLE FUNCTION d.e() AS (SELECT 1 AS n) UNION ALL (SELECT 2);
        CREATE FUNCTION d.f(x BYTES) RETURNS STRING NOT DETERMINISTIC LANGUAGE js
          OPTIONS (description = 'js') AS r'''return "\n" + '\\' // "
          ''';
        CREATE AGGREGATE FUNCTION d.g(x INT64, k STRING NOT AGGREGATE) RETURNS INT64 DETERMINISTIC
          LANGUAGE js AS 'export function initialState() {}';
        CREATE PROCEDURE d.h(x INT64, OUT y STRING, INOUT z ANY TYPE) OPTIONS (strict_mode = FALSE)
          BEGIN SET y = 'a'; END"#;
    session.run(script).await.unwrap();
    let definitions = async || {
        let dataset = DatasetName::new("p", "d");
        let routines = session.warehouse.list_routines(&session.principal, &dataset).await.unwrap();
        Vec::from_iter(routines.iter().map(|own| (own.name.clone(), own.definition.clone())))
    };
    let before = definitions().await;
    assert_eq!(before.len(), 7);
    let statements = session.query("SELECT ddl FROM d.INFORMATION_SCHEMA.ROUTINES").await;
    session.run("DROP SCHEMA d CASCADE; CREATE SCHEMA d").await.unwrap();
    for statement in statements {
        session.run(&statement[0]).await.unwrap();
    }
    assert_eq!(definitions().await, before);
}

#[tokio::test]
async fn results_are_cached_only_for_unchanged_deterministic_routines() {
    let session = Session::open(Options::default()).await;
    let define = async |determinism: &str, value: i64| {
        let head = "CREATE OR REPLACE FUNCTION d.f(x INT64) RETURNS INT64";
        session
            .run(&format!("{head} {determinism} LANGUAGE js AS 'return {value}'"))
            .await
            .unwrap();
    };
    let call = async || {
        let job = session.run_cached("SELECT d.g(x) FROM UNNEST([1]) AS x").await.unwrap();
        let statistics = job.query().unwrap();
        assert_eq!(statistics.referenced_routines.len(), 2);
        (session.cells(&job).await.unwrap().unwrap().concat().concat(), statistics.cache_hit)
    };
    define("DETERMINISTIC", 1).await;
    session.run("CREATE FUNCTION d.g(x INT64) AS (d.f(x))").await.unwrap();
    assert_eq!([call().await, call().await], [("1".into(), false), ("1".into(), true)]);
    define("DETERMINISTIC", 2).await;
    assert_eq!(call().await, ("2".into(), false));
    define("", 3).await;
    assert_eq!([call().await, call().await], [("3".into(), false), ("3".into(), false)]);
}

#[tokio::test]
async fn one_query_text_with_two_scripts_has_two_cached_results() {
    let session = Session::open(Options::default()).await;
    let script = r#"
        FOR r IN (SELECT * FROM UNNEST([1, 20]) AS n WITH OFFSET ORDER BY offset) DO
          EXECUTE IMMEDIATE FORMAT("""CREATE OR REPLACE TEMP FUNCTION f() RETURNS INT64
            DETERMINISTIC LANGUAGE js AS 'return %d'""", r.n);
          SELECT f();
        END FOR"#;
    let job = session.run_cached(script).await.unwrap();
    assert_eq!(session.cells(&job).await.unwrap().unwrap(), [["20"]]);
}

#[tokio::test]
async fn a_temporary_function_serves_the_later_jobs_of_its_session() {
    let user = Session::open(Options::default()).await;
    let run = async |session: SessionRequest, sql: &str| {
        let request = QueryRequest { session: Some(session), ..Session::request(sql) };
        let started = user.warehouse.start_query(&user.principal, JobOptions::new("p"), request);
        started.await.unwrap().done().await
    };
    let first = run(SessionRequest::Create, "CREATE TEMP FUNCTION f(x ANY TYPE) AS (x + 1)").await;
    let id = first.query().unwrap().session_id.clone().unwrap();
    let run = async |sql| run(SessionRequest::Continue(id.clone()), sql).await;
    assert_eq!(user.cells(&*run("SELECT f(1)").await).await.unwrap().unwrap(), [["2"]]);
    let error = run("SELECT f(TRUE)").await.error.clone().unwrap();
    assert!(error.message.ends_with("failed to parse function 'f' at [1:8]"), "{error}");
    run("CREATE OR REPLACE TEMP FUNCTION f(x ANY TYPE) AS (x + 2)").await;
    assert_eq!(user.cells(&*run("SELECT f(1)").await).await.unwrap().unwrap(), [["3"]]);
    assert_eq!(run("DROP FUNCTION f").await.error, None);
    assert!(run("SELECT f(1)").await.error.clone().unwrap().message.contains("not found"));
}

#[tokio::test]
async fn a_timeout_stops_a_script_wherever_it_runs() {
    let session = Session::open(Options::default()).await;
    let spin =
        "CREATE FUNCTION d.spin(x INT64) RETURNS INT64 DETERMINISTIC LANGUAGE js AS 'for (;;) {}';
        CREATE AGGREGATE FUNCTION d.spin_all(x INT64) RETURNS INT64 LANGUAGE js AS 'for (;;) {}'";
    session.run(spin).await.unwrap();
    // The statements of a script are not dropped but must end, so these would hang.
    for sql in [
        "SELECT d.spin(x) FROM UNNEST([1, 2]) AS x",
        "SELECT 1; SELECT SAFE.d.spin(1)",
        "DECLARE x INT64 DEFAULT d.spin(1)",
        "IF d.spin(1) = 1 THEN SELECT 1; END IF",
        "BEGIN SELECT d.spin_all(x) FROM UNNEST([1]) AS x; EXCEPTION WHEN ERROR THEN SELECT 1; END",
    ] {
        let options =
            JobOptions { timeout: Some(Duration::from_millis(100)), ..JobOptions::new("p") };
        let error = session.run_with(options, sql).await.unwrap_err();
        assert_eq!(error.reason, Reason::Stopped, "{sql}: {error}");
    }
}

#[tokio::test]
async fn other_queries_run_beside_a_script_until_it_is_cancelled() {
    let session = Session::open(Options::default()).await;
    let Session { warehouse, principal } = &session;
    let sql =
        "CREATE TEMP FUNCTION f() RETURNS INT64 LANGUAGE js AS 'for (;;) {}'; SELECT 1; SELECT f()";
    let mut jobs = Vec::new();
    for _ in 0..std::thread::available_parallelism().unwrap().get().min(16) {
        let job = warehouse.start_query(principal, JobOptions::new("p"), Session::request(sql));
        jobs.push(job.await.unwrap());
    }
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(session.query("SELECT 2").await, [["2"]]);
    for job in jobs {
        warehouse.cancel_job(principal, &job.now().name).await.unwrap();
        assert_eq!(job.done().await.error.clone().unwrap().reason, Reason::Stopped);
    }
}
