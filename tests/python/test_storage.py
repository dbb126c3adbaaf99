"""Compaction and repartitioning, as clients meet them."""

import io
import time

from google.cloud import bigquery
from server import PATIENCE_S

BY_TENS = "RANGE_BUCKET(n, GENERATE_ARRAY(0, 100, 10))"
PARTITIONS = "SELECT partition_id, total_rows FROM d.INFORMATION_SCHEMA.PARTITIONS ORDER BY 1"


def test_pages_skip_and_repeat_no_row_while_the_table_changes(server):
    server.rows("CREATE TABLE d.t AS SELECT 29 - n AS n FROM UNNEST(GENERATE_ARRAY(0, 29)) n")
    seen = []
    for page in server.client.list_rows("d.t", page_size=7).pages:
        seen += [row.n for row in page]
        server.rows(f"UPDATE d.t SET n = n WHERE n >= {seen[-1]}")
        server.rows(f"CALL COLLET.REPARTITION('d.t', '{BY_TENS}', 'n')")
    assert sorted(seen) == list(range(30))


def test_a_transaction_commits_across_a_repartitioning(server):
    server.rows("CREATE TABLE d.t AS SELECT n FROM UNNEST([1, 11, 21]) n")
    begin = server.client.query("BEGIN TRANSACTION", bigquery.QueryJobConfig(create_session=True))
    begin.result()
    session = bigquery.ConnectionProperty("session_id", begin.session_info.session_id)
    config = bigquery.QueryJobConfig(connection_properties=[session])
    changes = "INSERT d.t VALUES (35), (2), (45); UPDATE d.t SET n = n + 1 WHERE n IN (21, 45)"
    server.client.query(changes, config).result()
    server.rows(f"CALL COLLET.REPARTITION('d.t', '{BY_TENS}', 'n')")
    server.client.query("DELETE d.t WHERE n = 35; COMMIT", config).result()

    assert server.rows("SELECT n FROM d.t ORDER BY n") == [(1,), (2,), (11,), (22,), (46,)]
    assert server.rows(PARTITIONS) == [("0", 2), ("10", 1), ("20", 1), ("40", 1)]
    server.load(io.BytesIO(b"47"), "d.t$40", write_disposition="WRITE_TRUNCATE").result()
    assert server.rows("SELECT n FROM d.t WHERE n > 30") == [(47,)]


def test_small_files_are_merged_in_the_background_and_survive_a_crash(start):
    server = start()
    server.client.create_dataset("d")
    server.rows("CREATE TABLE d.t (n INT64)")
    server.rows(
        """FOR part IN (SELECT n FROM UNNEST(GENERATE_ARRAY(0, 7)) n) DO
             INSERT d.t SELECT part.n * 9000 + n FROM UNNEST(GENERATE_ARRAY(1, 9000)) n;
           END FOR"""
    )
    deadline = time.monotonic() + PATIENCE_S
    while len(list((server.data_dir / "segments").iterdir())) > 1:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    server.kill()
    assert start().rows("SELECT COUNT(DISTINCT n), SUM(n) FROM d.t") == [(72000, 36000 * 72001)]
