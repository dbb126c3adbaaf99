"""The bytes that statements process and are billed for, as docs/costs.md states them."""

import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.cloud import bigquery
from server import Server

MINIMUM = 10 << 20
# Ten days of ten rows. In each, `day`, `x` and `r.a` take 8 bytes and `s` takes 5.
ROWS = """SELECT DATE '2024-01-01' + DIV(x, 10) AS day, x, 'abc' AS s, STRUCT(x AS a) AS r
    FROM UNNEST(GENERATE_ARRAY(0, 99)) x"""
ROW_BYTES = 29


def run(server, sql, **options):
    config = bigquery.QueryJobConfig(default_dataset="test.d", use_query_cache=False, **options)
    job = server.client.query(sql, config, job_retry=None)
    if not job.dry_run:
        job.result()
    return job


def statistic(job, name):
    return job._properties["statistics"]["query"][name]


def fill(server):
    run(server, f"CREATE TABLE plain AS {ROWS}")
    run(server, f"CREATE TABLE t PARTITION BY day AS {ROWS}")
    return server


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    server.client.create_dataset("d")
    run(server, "CREATE TABLE ingested (x INT64) PARTITION BY _PARTITIONDATE")
    run(server, "INSERT ingested (_PARTITIONTIME, x) VALUES ('2024-01-01', 1), ('2024-01-02', 2)")
    for shard in range(3):
        run(server, f"CREATE TABLE shard_{shard} AS {ROWS}")
    yield fill(server)
    server.kill()


@pytest.mark.parametrize(
    ("sql", "processed", "partitions", "tables"),
    [
        ("SELECT COUNT(*) FROM plain", 0, 0, 0),
        ("SELECT * FROM plain LIMIT 0", 0, 0, 0),
        ("SELECT s FROM plain WHERE r.a = 1 LIMIT 1", 1300, 0, 1),
        ("SELECT a.x FROM plain a JOIN plain b USING (x)", 800, 0, 1),
        ("SELECT x FROM plain JOIN t USING (x)", 1600, 10, 2),
        ("SELECT x FROM t WHERE day = '2024-01-03'", 160, 1, 1),
        ("SELECT x FROM t WHERE day > DATE '2024-01-01' + 7", 320, 2, 1),
        ("SELECT x FROM t WHERE day = '2030-01-01'", 0, 0, 0),
        ("SELECT x FROM t WHERE x = 5", 800, 10, 1),
        ("SELECT x FROM t WHERE day = (SELECT MAX(day) FROM t)", 1600, 10, 1),
        (
            "SELECT s FROM t WHERE day < '2024-01-03' UNION ALL "
            "SELECT CAST(x AS STRING) FROM t WHERE day IN ('2024-01-02', '2024-01-03')",
            130 + 210 + 160,
            3,
            1,
        ),
        ("SELECT _PARTITIONDATE AS day FROM ingested", 0, 2, 0),
        ("SELECT x FROM ingested WHERE _PARTITIONDATE = '2024-01-02'", 8, 1, 1),
        ("SELECT x FROM `shard_*` WHERE _TABLE_SUFFIX > '0'", 1600, 0, 1),
        ("SELECT x FROM `shard_*` WHERE _TABLE_SUFFIX = (SELECT s FROM plain LIMIT 1)", 2900, 0, 2),
        ("SELECT table_name FROM d.INFORMATION_SCHEMA.TABLES", MINIMUM, 0, 1),
        ("SELECT * FROM d.__TABLES__", 0, 0, 0),
    ],
)
def test_a_query_costs_what_its_dry_run_says(unchanged, sql, processed, partitions, tables):
    estimate, job = run(unchanged, sql, dry_run=True), run(unchanged, sql)
    assert (estimate.total_bytes_processed, job.total_bytes_processed) == (processed, processed)
    assert statistic(estimate, "totalBytesProcessedAccuracy") == "PRECISE"
    assert int(statistic(job, "totalPartitionsProcessed")) == partitions
    assert (estimate.total_bytes_billed, job.total_bytes_billed) == (0, tables * MINIMUM)


@pytest.mark.parametrize(
    ("sql", "processed"),
    [
        ("INSERT plain (x) VALUES (1)", 0),
        ("INSERT plain (x) SELECT x FROM t WHERE day = '2024-01-03'", 160),
        ("UPDATE plain SET s = 'x' WHERE x = 1", 800 + 100 * ROW_BYTES),
        ("UPDATE t SET x = x + 1 WHERE day = '2024-01-03'", 160 + 10 * ROW_BYTES),
        ("DELETE t WHERE day = '2024-01-03' AND x = 21", 160 + 10 * ROW_BYTES),
        ("DELETE t WHERE day >= '2024-01-03'", 0),
        ("DELETE plain WHERE TRUE", 0),
        ("TRUNCATE TABLE t", 0),
        ("MERGE t USING plain p ON t.x = p.x WHEN NOT MATCHED THEN INSERT (x) VALUES (x)", 1600),
        ("MERGE t USING plain p ON t.x = p.x WHEN MATCHED THEN DELETE", 1600 + 100 * ROW_BYTES),
        ("CREATE TABLE made AS SELECT s FROM plain", 500),
        ("CREATE VIEW made AS SELECT s FROM d.plain", 0),
        ("ALTER TABLE t DROP COLUMN s", 0),
        ("DROP TABLE t", 0),
    ],
)
def test_a_change_costs_what_its_dry_run_says(server, sql, processed):
    def state():
        return [
            (t.table_id, server.client.get_table(t).etag) for t in server.client.list_tables("d")
        ]

    fill(server)
    before = state()
    assert run(server, sql, dry_run=True).total_bytes_processed == processed
    assert state() == before
    assert run(server, sql).total_bytes_processed == processed


def test_parameters_and_variables_prune(unchanged):
    days = bigquery.ArrayQueryParameter("days", "DATE", ["2024-01-01", "2024-01-05"])
    job = run(unchanged, "SELECT x FROM t WHERE day IN UNNEST(@days)", query_parameters=[days])
    assert job.total_bytes_processed == 320
    script = "DECLARE since DATE DEFAULT '2024-01-10'; SELECT x FROM t WHERE day >= since"
    assert run(unchanged, script).total_bytes_processed == 160


def test_deleted_rows_cost_nothing(server):
    run(fill(server), "DELETE plain WHERE x >= 10")
    assert run(server, "SELECT x, s FROM plain").total_bytes_processed == 130


def test_a_clustered_table_costs_less_than_its_estimate(server):
    rows = "SELECT MOD(x * 7919, 300000) AS x FROM UNNEST(GENERATE_ARRAY(1, 300000)) x"
    run(server, f"CREATE TABLE c CLUSTER BY x AS {rows}")
    sql = "SELECT x FROM c WHERE x = 5"
    estimate = run(server, sql, dry_run=True)
    assert estimate.total_bytes_processed == 2_400_000
    assert statistic(estimate, "totalBytesProcessedAccuracy") == "UPPER_BOUND"
    assert 0 < run(server, sql).total_bytes_processed < 1_200_000


def test_the_limit_is_checked_before_anything_runs(server):
    fill(server)
    for sql in ["SELECT ERROR(s) FROM t", "DELETE t WHERE x = 1", "CREATE TABLE u AS FROM t"]:
        with pytest.raises(
            GoogleAPICallError, match=f"bytes billed: 1000. {MINIMUM} or higher required"
        ):
            run(server, sql, maximum_bytes_billed=1000)
    assert [table.table_id for table in server.client.list_tables("d")] == ["plain", "t"]
    assert server.client.get_table("d.t").num_rows == 100
    assert run(server, "SELECT x FROM t", maximum_bytes_billed=MINIMUM).state == "DONE"
