"""INSERT, UPDATE, DELETE, TRUNCATE and MERGE, through Google's client."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core.exceptions import BadRequest, GoogleAPICallError
from google.cloud.bigquery import (
    ArrayQueryParameter,
    ConnectionProperty,
    DmlStats,
    ScalarQueryParameter,
)
from google.cloud.bigquery import QueryJobConfig as Config

MERGE = """MERGE d.t USING UNNEST([1, 2, 7]) k ON id = k
    WHEN MATCHED AND id = 1 THEN DELETE
    WHEN MATCHED THEN UPDATE SET name = 'b'
    WHEN NOT MATCHED THEN INSERT (id) VALUES (k)"""

# Four rows, of 32 bytes of `id`, 12 of `name` and 32 of `n`.
TABLE = "CREATE TABLE d.t AS SELECT id, 'a' AS name, 0 AS n FROM UNNEST([1, 2, 3, 4]) id"
SIZE = 76


def run(server, sql, **options):
    job = server.client.query(sql, Config(**options), job_retry=None)
    job.result()
    return job


def rows(server, sql):
    return [tuple(row.values()) for row in server.client.query_and_wait(sql)]


@pytest.mark.parametrize(
    ("sql", "kind", "counts", "size"),
    [
        ("INSERT d.t (id) SELECT id FROM d.t", "INSERT", {"inserted": 4}, 32),
        ("UPDATE d.t SET n = 1 WHERE id > 1", "UPDATE", {"updated": 3}, 32 + SIZE),
        ("UPDATE d.t SET n = n + 1 WHERE name = 'z'", "UPDATE", {}, 44 + SIZE),
        ("DELETE d.t WHERE id = 1", "DELETE", {"deleted": 1}, 32 + SIZE),
        ("DELETE d.t WHERE TRUE", "DELETE", {"deleted": 4}, 0),
        ("TRUNCATE TABLE d.t", "TRUNCATE_TABLE", {"deleted": 4}, 0),
        (MERGE, "MERGE", {"inserted": 1, "updated": 1, "deleted": 1}, 32 + SIZE),
        (
            "MERGE d.t USING (SELECT 9 AS k) ON id = k WHEN NOT MATCHED THEN INSERT (id) ROW",
            "MERGE",
            {"inserted": 1},
            32,
        ),
    ],
)
def test_statistics_and_dry_runs(server, sql, kind, counts, size):
    run(server, TABLE)
    dry = server.client.query(sql, Config(dry_run=True))
    assert (dry.statement_type, dry.total_bytes_processed) == (kind, size)
    assert rows(server, "SELECT COUNT(*), SUM(id + n) FROM d.t") == [(4, 10)]

    job = run(server, sql)
    assert (job.statement_type, job.total_bytes_processed) == (kind, size)
    assert job.num_dml_affected_rows == sum(counts.values())
    expected = DmlStats(**{f"{name}_row_count": count for name, count in counts.items()})
    assert (job.dml_stats or DmlStats()) == expected
    assert job.destination.table_id == "t"
    total = 4 + counts.get("inserted", 0) - counts.get("deleted", 0)
    assert server.client.get_table("d.t").num_rows == total


def test_bytes_count_only_the_partitions_that_are_scanned(server):
    # Each partition has two rows of 16 bytes.
    run(
        server,
        """CREATE TABLE d.p PARTITION BY day AS
        SELECT id, DATE '2024-01-01' + MOD(id, 3) AS day FROM UNNEST([1, 2, 3, 4, 5, 6]) id""",
    )
    assert run(server, "UPDATE d.p SET id = 0 WHERE id = 1").total_bytes_processed == 48 + 96
    assert run(server, "UPDATE d.p SET id = 0 WHERE day = '2024-01-01'").total_bytes_processed == 48
    with pytest.raises(GoogleAPICallError, match="exceeded limit for bytes billed"):
        run(server, "DELETE d.p WHERE id = 0", maximum_bytes_billed=1)

    whole = "DELETE d.p WHERE day < '2024-01-03'"
    assert server.client.query(whole, Config(dry_run=True)).total_bytes_processed == 0
    job = run(server, whole, maximum_bytes_billed=1)
    assert (job.total_bytes_billed, job.num_dml_affected_rows) == (0, 4)


def test_bytes_of_a_large_table_with_deleted_rows(server):
    # 20 MB, in rows of 8 and 9,992 bytes.
    rows = "SELECT id, REPEAT('a', 9990) AS text FROM UNNEST(GENERATE_ARRAY(1, 2000)) id"
    run(server, f"CREATE TABLE d.t AS {rows}")
    run(server, "DELETE d.t WHERE MOD(id, 10) = 0")
    assert run(server, "DELETE d.t WHERE id = 1").total_bytes_processed == 1800 * (8 + 10000)


def test_parameters(server):
    run(server, TABLE)
    named = [ArrayQueryParameter("ids", "INT64", [2, 3]), ScalarQueryParameter("n", "INT64", 5)]
    run(server, "UPDATE d.t SET n = @n WHERE id IN UNNEST(@ids)", query_parameters=named)
    positional = [ScalarQueryParameter(None, "INT64", value) for value in (3, 4, 9)]
    merge = "MERGE d.t USING (SELECT ? AS k) ON id = k WHEN MATCHED AND n > ? THEN UPDATE SET n = ?"
    run(server, merge, query_parameters=positional)
    assert rows(server, "SELECT n FROM d.t ORDER BY id") == [(0,), (5,), (9,), (0,)]


def test_a_statement_that_fails_late_changes_nothing(server):
    run(server, "CREATE TABLE d.t AS SELECT id FROM UNNEST(GENERATE_ARRAY(1, 130000)) id")
    with pytest.raises(BadRequest, match="division by zero"):
        run(server, "UPDATE d.t SET id = DIV(1, 130000 - id) WHERE TRUE")
    assert rows(server, "SELECT COUNT(*), MIN(id) FROM d.t") == [(130000, 1)]


def test_racing_changes_outlive_a_crash(start):
    server = start()
    server.client.create_dataset("d")
    run(server, TABLE)
    run(server, MERGE)
    with ThreadPoolExecutor(8) as pool:
        update = "UPDATE d.t SET n = n + 1 WHERE id = 3"
        results = list(pool.map(server.client.query_and_wait, [update] * 24))
    assert [result.num_dml_affected_rows for result in results] == [1] * 24
    server.kill()
    after = rows(start(), "SELECT * FROM d.t ORDER BY id")
    assert after == [(2, "b", 0), (3, "a", 24), (4, "a", 0), (7, None, None)]


def test_truncate_spares_rows_that_its_snapshot_lacks(server):
    run(server, TABLE)
    session = run(server, "BEGIN TRANSACTION", create_session=True).session_info.session_id
    inside = {"connection_properties": [ConnectionProperty("session_id", session)]}
    assert run(server, "TRUNCATE TABLE d.t", **inside).num_dml_affected_rows == 4
    run(server, "INSERT d.t (id) VALUES (5)")
    run(server, "COMMIT", **inside)
    assert rows(server, "SELECT id FROM d.t") == [(5,)]
