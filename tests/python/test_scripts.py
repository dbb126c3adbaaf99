"""Scripts as jobs: children, stopping, crashes, sessions and transactions."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core.exceptions import BadRequest, Conflict, GoogleAPICallError, NotFound
from google.cloud.bigquery import ConnectionProperty, LoadJobConfig, QueryJobConfig, ScriptOptions
from server import PATIENCE_S


def start_job(server, sql, job_id=None, **options):
    config = QueryJobConfig(**options)
    return server.client.query(sql, config, job_id=job_id, retry=None, job_retry=None)


def run(server, sql, **options):
    job = start_job(server, sql, **options)
    job.result(job_retry=None)
    return job


def rows(job):
    return [tuple(row.values()) for row in job.result()]


def children(server, job):
    return list(server.client.list_jobs(parent_job=job, page_size=5))[::-1]


def temporary_datasets(server):
    names = (found.dataset_id for found in server.client.list_datasets(include_all=True))
    return [name for name in names if name.startswith("_script")]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Session:
    def __init__(self, server):
        self.server = server
        self.id = run(server, "SELECT 1", create_session=True).session_info.session_id
        self.properties = [ConnectionProperty("session_id", self.id)]

    def start(self, sql, **options):
        return start_job(self.server, sql, connection_properties=self.properties, **options)

    def run(self, sql):
        return run(self.server, sql, connection_properties=self.properties)


def test_each_statement_is_a_child_with_its_own_result(server):
    run(server, "CREATE PROCEDURE d.show(n INT64)\nBEGIN\n  SELECT n;\nEND")
    job = run(
        server,
        """DECLARE n INT64 DEFAULT 1 + 1;
CREATE TEMP TABLE t AS SELECT x FROM UNNEST([4, 5]) x;
SET @@query_label = 'step:late';
SET n = (SELECT SUM(x) FROM t);
CALL d.show(n);
SELECT x FROM t ORDER BY x""",
    )
    assert (job.statement_type, job.num_child_jobs, rows(job)) == ("SCRIPT", 4, [(4,), (5,)])
    assert job.total_bytes_processed == 32
    create, expression, called, last = children(server, job)
    assert (create.statement_type, create.labels) == ("CREATE_TABLE_AS_SELECT", {})
    assert expression.script_statistics.evaluation_kind == "EXPRESSION"
    assert rows(expression) == rows(called) == [(9,)]
    frames = called.script_statistics.stack_frames
    assert [(f.procedure_id, f.start_line, f.start_column, f.text) for f in frames] == [
        ("test.d.show", 2, 3, "SELECT n"),
        (None, 5, 1, "CALL d.show(n)"),
    ]
    assert (last.parent_job_id, last.labels) == (job.job_id, {"step": "late"})
    assert last.query == "SELECT x FROM t ORDER BY x"
    assert all(listed.parent_job_id is None for listed in server.client.list_jobs())
    assert temporary_datasets(server) == []
    server.client.delete_job_metadata(job)
    with pytest.raises(NotFound):
        server.client.get_job(last.job_id)


def test_children_are_listed_in_their_order(server):
    job = run(
        server, "FOR r IN (SELECT * FROM UNNEST(GENERATE_ARRAY(1, 12)) x) DO SELECT r.x; END FOR"
    )
    assert [rows(child) for child in children(server, job)] == [[(n,)] for n in range(1, 13)]


def test_a_dry_run_adds_up_bytes_until_it_cannot_know(server):
    run(server, "CREATE TABLE d.t AS SELECT 1 AS x")
    sql = """DECLARE n DEFAULT (SELECT MAX(x) FROM d.t); INSERT d.t SELECT x FROM d.t LIMIT n;
        CREATE TEMP TABLE u (x INT64); SELECT nothing FROM u"""
    job = start_job(server, sql, dry_run=True)
    assert (job.statement_type, job.total_bytes_processed) == ("SCRIPT", 16)
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(1,)]
    assert temporary_datasets(server) == []
    with pytest.raises(BadRequest, match="Unrecognized name: y"):
        start_job(server, "SELECT 1; SELECT y FROM d.t", dry_run=True)


def test_the_limit_on_bytes_is_for_the_whole_script(server):
    run(server, "CREATE TABLE d.t AS SELECT 1 AS x")
    with pytest.raises(GoogleAPICallError, match="exceeded limit for bytes billed"):
        run(server, "SELECT x FROM d.t; SELECT -x FROM d.t", maximum_bytes_billed=15 << 20)
    with pytest.raises(BadRequest, match="cannot be set for scripts"):
        run(server, "SELECT 1; SELECT 2", destination="test.d.u")


def test_script_options_apply_to_each_statement(server):
    run(server, "CREATE TABLE d.t AS SELECT 1 AS x")
    sql = "SELECT x FROM d.t; SELECT -x FROM d.t"
    first = ScriptOptions(statement_byte_budget=15 << 20, key_result_statement="FIRST_SELECT")
    assert rows(run(server, sql, script_options=first)) == [(1,)]
    with pytest.raises(GoogleAPICallError, match="exceeded limit for bytes billed"):
        run(server, "SELECT 1; SELECT x + 1 FROM d.t", script_options=ScriptOptions(None, 1))
    many = "UNNEST(GENERATE_ARRAY(1, 10000))"
    endless = f"SELECT 1; SELECT MAX(a + b + c) FROM {many} a, {many} b, {many} c"
    with pytest.raises(GoogleAPICallError, match="timed out"):
        run(server, endless, script_options=ScriptOptions(statement_timeout_ms=100))


def test_a_variable_prunes_partitions(server):
    run(
        server,
        """CREATE TABLE d.t PARTITION BY day OPTIONS (require_partition_filter = TRUE)
        AS SELECT day FROM UNNEST(GENERATE_DATE_ARRAY('2020-01-01', '2020-01-09')) day""",
    )
    sql = """DECLARE days DEFAULT [DATE '2020-01-02', DATE '2020-01-05'];
        SELECT MAX(day) FROM d.t WHERE day IN UNNEST(days)"""
    assert run(server, sql).total_bytes_processed == 16


@pytest.mark.parametrize("how", ["cancel", "procedure", "timeout"])
def test_stopping_is_not_caught_and_rolls_back(server, how):
    run(server, "CREATE TABLE d.t (x INT64)")
    sql = """CREATE TEMP TABLE u (x INT64); BEGIN TRANSACTION; INSERT d.t VALUES (1);
        BEGIN LOOP END LOOP; EXCEPTION WHEN ERROR THEN COMMIT; END; COMMIT"""
    job = start_job(server, sql, **({"job_timeout_ms": 500} if how == "timeout" else {}))
    if how != "timeout":
        wait_until(lambda: server.client.get_job(job).num_child_jobs == 3)
    if how == "cancel":
        job.cancel()
    elif how == "procedure":
        run(server, f"CALL BQ.JOBS.CANCEL('test.{job.job_id}')")
    with pytest.raises(GoogleAPICallError, match="Job execution was cancelled"):
        job.result(job_retry=None)
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(0,)]
    assert temporary_datasets(server) == []


def test_a_script_that_a_crash_cut_short_has_failed_and_does_not_run_again(server, start):
    done = run(server, "CREATE TABLE d.t (x INT64); INSERT d.t VALUES (1)")
    sql = "CREATE TEMP TABLE u AS SELECT 2 AS x; INSERT d.t SELECT x FROM u; LOOP END LOOP"
    job = start_job(server, sql, job_id="once")
    wait_until(lambda: server.client.get_job(job).num_child_jobs == 2)
    assert [listed.job_id for listed in server.client.list_jobs(state_filter="done")] == [
        done.job_id
    ]
    server.kill()
    server = start()
    assert server.client.get_job(done.job_id).error_result is None
    assert server.client.get_job("once").error_result["reason"] == "stopped"
    assert [child.state for child in children(server, "once")] == ["DONE", "DONE"]
    with pytest.raises(Conflict):
        start_job(server, sql, job_id="once")
    assert server.rows("SELECT SUM(x) FROM d.t") == [(3,)]
    wait_until(lambda: temporary_datasets(server) == [])


def test_a_repeated_request_gets_the_failure_of_a_script_that_committed(server):
    run(server, "CREATE TABLE d.t (x INT64)")
    body = {"query": "INSERT d.t VALUES (1); SELECT 1 / 0", "requestId": "same"}
    for _ in range(2):
        with pytest.raises(BadRequest, match="division by zero"):
            server.client._connection.api_request("POST", "/projects/test/queries", data=body)
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(1,)]


def test_a_session_keeps_its_state_until_it_is_aborted(server):
    session, other = Session(server), Session(server)
    session.run("DECLARE n INT64 DEFAULT 2; SET @@time_zone = 'Asia/Tokyo'")
    session.run("CREATE TEMP FUNCTION twice(x INT64) AS (2 * x)")
    session.run("CREATE TEMP TABLE t AS SELECT twice(n) AS x")
    session.start("SET n = 50", dry_run=True)
    job = session.run("SELECT x, n, @@time_zone, @@session_id FROM t")
    assert rows(job) == [(4, 2, "Asia/Tokyo", session.id)]
    assert (job.statement_type, job.session_info.session_id) == ("SELECT", session.id)
    session.run("SET n = 3")
    assert rows(session.run("SELECT x, n, @@time_zone, @@session_id FROM t"))[0][1] == 3
    with pytest.raises(NotFound):
        other.run("SELECT * FROM _SESSION.t")
    session.run("CALL BQ.ABORT_SESSION()")
    with pytest.raises(BadRequest, match="no longer available"):
        session.run("SELECT 1")
    wait_until(lambda: temporary_datasets(server) == [])
    listed = "SELECT session_id, is_active FROM `region-us`.INFORMATION_SCHEMA.SESSIONS_BY_USER"
    assert dict(server.rows(listed)) == {session.id: False, other.id: True}


def test_a_session_runs_one_job_at_a_time_and_outlives_its_cancellation(server):
    session = Session(server)
    session.run("DECLARE n INT64 DEFAULT 1")
    endless = session.start("BEGIN DECLARE inner_ INT64; SELECT 1; LOOP END LOOP; END")
    wait_until(lambda: server.client.get_job(endless).num_child_jobs == 1)
    with pytest.raises(BadRequest, match="Concurrent jobs"):
        session.run("SELECT 1")
    endless.cancel()
    wait_until(endless.done)
    assert rows(session.run("DECLARE inner_ INT64 DEFAULT 2; SELECT n, inner_")) == [(1, 2)]


def test_a_transaction_spans_jobs_reads_its_snapshot_and_aborts_on_a_conflict(server):
    run(server, "CREATE TABLE d.t AS SELECT 1 AS x")
    session, total = Session(server), "SELECT SUM(x) FROM d.t"
    begun = session.run("BEGIN TRANSACTION").transaction_info.transaction_id
    assert session.run("UPDATE d.t SET x = 2 WHERE TRUE").transaction_info.transaction_id == begun
    run(server, "INSERT d.t VALUES (10)")
    with pytest.raises(BadRequest):
        session.run("SELECT 1 / 0")
    assert (rows(session.run(total)), server.rows(total)) == ([(2,)], [(11,)])
    session.run("COMMIT")
    assert server.rows(total) == [(12,)]
    jobs = "SELECT COUNT(*) FROM `region-us`.INFORMATION_SCHEMA.JOBS WHERE transaction_id = '{}'"
    assert server.rows(jobs.format(begun)) == [(5,)]

    session.run("BEGIN; DELETE d.t WHERE x = 2")
    run(server, "UPDATE d.t SET x = 20 WHERE x = 10")
    with pytest.raises(BadRequest, match="Transaction is aborted due to concurrent update"):
        session.run("COMMIT")
    assert rows(session.run(total)) == [(22,)]


def test_concurrent_transfers_keep_the_total(server):
    run(server, "CREATE TABLE d.a AS SELECT 1000 AS x; CREATE TABLE d.b AS SELECT 0 AS x")

    def transfer(seed):
        amount = random.Random(seed).randint(1, 20)
        try:
            server.rows(f"""BEGIN; UPDATE d.a SET x = x - {amount} WHERE TRUE;
                ASSERT (SELECT x FROM d.a) + (SELECT x FROM d.b) = 1000 - {amount};
                UPDATE d.b SET x = x + {amount} WHERE TRUE; COMMIT""")
        except BadRequest as error:
            assert "Transaction is aborted" in error.message
            return 0
        return amount

    with ThreadPoolExecutor(4) as pool:
        moved = sum(pool.map(transfer, range(24)))
    assert moved > 0
    assert server.rows("SELECT a.x, b.x FROM d.a, d.b") == [(1000 - moved, moved)]


def test_loads_and_destinations_make_temporary_tables_in_a_session(server):
    def load(rows_, **options):
        table = f"{server.client.project}._SESSION.t"
        config = LoadJobConfig(autodetect=True, **options)
        return server.client.load_table_from_json(rows_, table, job_config=config).result()

    first = load([{"x": 1}], create_session=True)
    session = [ConnectionProperty("session_id", first.session_info.session_id)]
    load([{"x": 2}], connection_properties=session)
    assert server.client.get_table(first.destination).num_rows == 2
    target = f"{server.client.project}._SESSION.u"
    total = run(
        server, "SELECT SUM(x) AS x FROM t", connection_properties=session, destination=target
    )
    assert (
        rows(total) == rows(run(server, "SELECT x FROM u", connection_properties=session)) == [(3,)]
    )
    with pytest.raises(BadRequest, match="requires a session"):
        run(server, "SELECT 1 AS x", destination=target)
    run(server, "BEGIN TRANSACTION", connection_properties=session)
    with pytest.raises(BadRequest, match="in a transaction"):
        load([{"x": 3}], connection_properties=session)
