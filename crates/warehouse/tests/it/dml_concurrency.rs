//! Statements that change one table at the same time.

use std::time::Duration;

use collet_types::{DatasetName, Reason};
use collet_warehouse::{
    Destination, JobHandle, JobOptions, JobState, Options, QueryRequest, WriteDisposition,
};
use futures::future::join_all;

use crate::support::Session;

const ENDLESS_UPDATE: &str = "UPDATE t SET n = most FROM (SELECT MAX(a + b + c) AS most
    FROM UNNEST(GENERATE_ARRAY(1, 10000)) a, UNNEST(GENERATE_ARRAY(1, 10000)) b,
    UNNEST(GENERATE_ARRAY(1, 10000)) c) WHERE TRUE";

async fn with_counter() -> Session {
    let session = Session::open(Options::default()).await;
    session.run("CREATE TABLE t AS SELECT 0 AS id, 0 AS n").await.unwrap();
    session
}

async fn start(session: &Session, sql: &str) -> JobHandle {
    let (options, request) = (JobOptions::new("p"), Session::request(sql));
    session.warehouse.start_query(&session.principal, options, request).await.unwrap()
}

/// Starts a statement that keeps the table's turn until it is cancelled.
async fn block_the_table(session: &Session) -> JobHandle {
    let endless = start(session, ENDLESS_UPDATE).await;
    loop {
        assert_eq!(endless.now().error, None);
        let probe =
            JobOptions { timeout: Some(Duration::from_millis(300)), ..JobOptions::new("p") };
        if let Err(error) = session.run_with(probe, "DELETE t WHERE FALSE").await {
            assert!(error.message.contains("timed out"), "{error}");
            return endless;
        }
    }
}

async fn cancel(session: &Session, job: &JobHandle) {
    session.warehouse.cancel_job(&session.principal, &job.now().name).await.unwrap();
    assert_eq!(job.done().await.error.as_ref().unwrap().reason, Reason::Stopped);
}

#[tokio::test]
async fn racing_statements_lose_no_update() {
    let session = with_counter().await;
    let upsert = "MERGE t USING (SELECT 1 AS k) ON id = k
        WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (k, 1)";
    let statements = [
        "UPDATE t SET n = n + 1 WHERE id = 0",
        upsert,
        "INSERT t VALUES (2, 1), (3, 1)",
        "DELETE d.t WHERE id = 3",
    ];
    let racing = statements.iter().cycle().take(80).map(|sql| session.run(sql));
    let mut deleted = 0;
    for outcome in join_all(racing).await {
        deleted += outcome.unwrap().query().unwrap().dml.unwrap().deleted;
    }
    let last = session.run("DELETE t WHERE id = 3").await.unwrap();
    assert_eq!(deleted + last.query().unwrap().dml.unwrap().deleted, 20);
    assert_eq!(
        session.query("SELECT id, COUNT(*), SUM(n) FROM t GROUP BY id ORDER BY id").await,
        [["0", "1", "20"], ["1", "1", "20"], ["2", "20", "20"]]
    );
}

#[tokio::test]
async fn a_reader_sees_all_of_a_statement_or_none() {
    let session = with_counter().await;
    session.run("INSERT t VALUES (1, 0)").await.unwrap();
    let transfer = "UPDATE t SET n = n + IF(id = 0, 1, -1) WHERE TRUE";
    let writers = join_all((0..20).map(|_| session.run(transfer)));
    let reader = async {
        loop {
            let row = session.query("SELECT COUNT(*), SUM(n), MAX(n) FROM t").await.remove(0);
            assert_eq!(row[..2], ["2", "0"]);
            if row[2] == "20" {
                break;
            }
        }
    };
    let writers = async { writers.await.into_iter().for_each(|outcome| drop(outcome.unwrap())) };
    tokio::join!(writers, reader);
}

#[tokio::test]
async fn a_long_queue_holds_up_no_other_job_and_can_be_left() {
    let session = with_counter().await;
    let endless = block_the_table(&session).await;
    let mut queued = Vec::new();
    for _ in 0..110 {
        queued.push(start(&session, "UPDATE t SET n = n + 1 WHERE id = 1").await);
    }
    session.run("INSERT t VALUES (1, 0)").await.unwrap();
    let dry_run = JobOptions { dry_run: true, ..JobOptions::new("p") };
    session.run_with(dry_run, "DELETE t WHERE TRUE").await.unwrap();
    assert!(queued.iter().all(|job| job.now().state != JobState::Done));

    cancel(&session, &queued.remove(0)).await;
    cancel(&session, &endless).await;
    for job in queued {
        assert_eq!(job.done().await.error, None);
    }
    // Each saw the row that was inserted while it waited.
    assert_eq!(session.query("SELECT n FROM t ORDER BY id").await, [["0"], ["109"]]);
}

#[tokio::test]
async fn an_update_never_brings_back_rows_that_a_job_replaced() {
    let session = with_counter().await;
    let replace = async |id: u32| {
        let table = DatasetName::new("p", "d").table("t");
        let request = QueryRequest {
            destination: Some(Destination::new(table, WriteDisposition::TruncateData)),
            ..Session::request(&format!("SELECT {id} AS id, 0 AS n"))
        };
        let job = session.warehouse.start_query(&session.principal, JobOptions::new("p"), request);
        assert_eq!(job.await.unwrap().done().await.error, None);
    };
    for id in 1..=15 {
        let updates = join_all((0..3).map(|_| session.run("UPDATE t SET n = n + 1 WHERE TRUE")));
        let (outcomes, ()) = tokio::join!(updates, replace(id));
        for error in outcomes.into_iter().filter_map(Result::err) {
            assert!(error.message.contains("concurrent update"), "{error}");
        }
        assert_eq!(session.query("SELECT id FROM t").await, [[id.to_string()]]);
    }
}
