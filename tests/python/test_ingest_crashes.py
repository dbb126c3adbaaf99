"""Streams and loads run until the server is killed. Then each sender tries again.

`CRASHES=20` runs more rounds than the usual two.
"""

import itertools
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests
from google.api_core.exceptions import Conflict
from google.cloud.bigquery import LoadJobConfig
from requests.exceptions import RequestException
from server import PATIENCE_S

BATCHES_PER_ROUND = 30


def rows_of(batch):
    """Some batches fit the catalog, and others need a file."""
    count, width = random.Random(batch).choice([(1, 10), (20, 10), (40, 5000)])
    return [{"batch": batch, "line": line, "note": "x" * width} for line in range(count)]


def stream(server, batch):
    rows = rows_of(batch)
    ids = [f"{batch}-{row['line']}" for row in rows]
    assert server.client.insert_rows_json("d.t", rows, row_ids=ids, retry=None) == []


def load(server, batch):
    """A job's id makes it safe to send again. The client's own upload would retry for minutes."""
    table = {"projectId": "test", "datasetId": "d", "tableId": "t"}
    settings = {"destinationTable": table, "sourceFormat": "NEWLINE_DELIMITED_JSON"}
    job = {"jobReference": {"jobId": f"load{batch}"}, "configuration": {"load": settings}}
    parts = [json.dumps(job), "\n".join(map(json.dumps, rows_of(batch)))]
    body = "".join(f"--cut\r\nContent-Type: application/json\r\n\r\n{part}\r\n" for part in parts)
    reply = requests.post(
        f"{server.endpoint}/upload/bigquery/v2/projects/test/jobs?uploadType=multipart",
        body + "--cut--",
        headers={"Content-Type": "multipart/related; boundary=cut"},
        timeout=PATIENCE_S,
    )
    assert reply.status_code in (200, 409), reply.text
    return outcome(server, batch)


def files_of(server, batch):
    """Spreads the rows over up to three files, which must commit together."""
    (folder := server.data_dir.parent / f"gcs/b/{batch}").mkdir(parents=True, exist_ok=True)
    for part in range(3):
        (folder / str(part)).write_text("\n".join(map(json.dumps, rows_of(batch)[part::3])))
    return f"gs://b/{batch}/*"


def load_uris(server, batch):
    config = LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON")
    with suppress(Conflict):
        server.client.load_table_from_uri(
            files_of(server, batch), "d.t", job_id=f"load{batch}", job_config=config, retry=None
        )
    return outcome(server, batch)


def load_data(server, batch):
    sql = f"LOAD DATA INTO d.t FROM FILES(format='JSON', uris=['{files_of(server, batch)}'])"
    with suppress(Conflict):
        server.client.query(sql, job_id=f"load{batch}", retry=None, job_retry=None)
    return outcome(server, batch)


def outcome(server, batch):
    while (job := server.client.get_job(f"load{batch}", retry=None)).state != "DONE":
        pass
    return job.error_result


def counts(server):
    sql = "SELECT batch, COUNT(*), COUNT(DISTINCT line) FROM d.t GROUP BY batch"
    return {batch: (rows, lines) for batch, rows, lines in server.rows(sql)}


def whole(batches):
    return {batch: (len(rows_of(batch)),) * 2 for batch in batches}


def send_until_killed(server, ways, numbers, acknowledged):
    """Gives what each sender had under way."""
    count, over = itertools.count(), threading.Event()

    def work(send):
        try:
            while True:
                batch = next(numbers)
                assert send(server, batch) is None
                acknowledged.add(batch)
                if next(count) == BATCHES_PER_ROUND:
                    over.set()
        except RequestException:
            assert over.is_set()
            return send, batch
        finally:
            over.set()

    with ThreadPoolExecutor(len(ways)) as pool:
        senders = pool.map(work, ways)
        over.wait()
        server.kill()
        return list(senders)


@pytest.mark.parametrize(
    "ways", [[stream] * 4 + [load] * 2, [load_uris] * 4 + [load_data] * 2], ids=["sent", "fetched"]
)
def test_no_crash_loses_or_doubles_a_row(start, tmp_path, ways):
    (tmp_path / "gcs").mkdir()
    server = start("--gcs-dir", tmp_path / "gcs")
    server.client.create_dataset("d")
    server.rows("CREATE TABLE d.t (batch INT64, line INT64, note STRING)")
    numbers, acknowledged = itertools.count(), set()
    for _ in range(int(os.environ.get("CRASHES", 2))):
        unanswered = send_until_killed(server, ways, numbers, acknowledged)
        server = start("--gcs-dir", tmp_path / "gcs")
        found = counts(server)
        assert acknowledged <= found.keys() and found == whole(found)
        for send, batch in unanswered:
            # A load that the crash cut short may stay failed.
            if send(server, batch) is None:
                acknowledged.add(batch)
        assert counts(server) == whole(acknowledged)
