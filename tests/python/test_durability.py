"""Whatever was acknowledged outlives the process, and nothing else does."""

import contextlib
import io
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from google.api_core.exceptions import Conflict
from google.cloud.bigquery import SchemaField
from server import PATIENCE_S, serve_command

ORDER_SCHEMA = [
    SchemaField("id", "INT64", "REQUIRED"),
    SchemaField("buyer", "RECORD", fields=[SchemaField("id", "INT64")]),
    SchemaField(
        "items",
        "RECORD",
        "REPEATED",
        fields=[SchemaField("price", "NUMERIC"), SchemaField("tags", "STRING", "REPEATED")],
    ),
]
ORDERS = [
    {"id": 1, "buyer": {"id": 7}, "items": [{"price": "1.25", "tags": ["a", "b"]}, {"price": 2}]},
    {"id": 2, "buyer": {"id": 8}, "items": [{"price": "0.000000001"}]},
    {"id": 3},
]
PERSON_SCHEMA = [
    SchemaField("id", "INT64"),
    SchemaField("name", "STRING"),
    SchemaField("born", "DATE"),
]
# Enough to be stored as a file, where the orders stay in the catalog.
PEOPLE = 20_000

ANSWERS = {
    "SELECT * FROM d.orders WHERE id != 2 ORDER BY id": [
        (
            1,
            {"id": 7},
            [{"price": Decimal("1.25"), "tags": ["a", "b"]}, {"price": Decimal(2), "tags": []}],
        ),
        (3, None, []),
    ],
    "SELECT COUNT(*), SUM(id), MAX(born) FROM d.people": [
        (PEOPLE, sum(range(PEOPLE)), date(1999, 2, 28))
    ],
    """SELECT p.name, SUM(item.price) FROM d.orders AS o, UNNEST(o.items) AS item
       JOIN d.people AS p ON p.id = o.buyer.id GROUP BY 1 ORDER BY 1""": [
        ("Zoë, 7", Decimal("3.25")),
        ("Zoë, 8", Decimal("0.000000001")),
    ],
}


def load_people(server, count, job_id=None):
    lines = (f'{n},"Zoë, {n}",{1900 + n % 100}-02-28\n' for n in range(count))
    file = io.BytesIO(("id,name,born\n" + "".join(lines)).encode())
    return server.load(file, "d.people", job_id, schema=PERSON_SCHEMA, skip_leading_rows=1)


def segment_files(server):
    return set((server.data_dir / "segments").iterdir())


def test_loaded_files_give_the_same_answers_after_sigkill(server, start):
    orders = io.BytesIO("\n".join(map(json.dumps, ORDERS)).encode())
    options = {"schema": ORDER_SCHEMA, "source_format": "NEWLINE_DELIMITED_JSON"}
    server.load(orders, "d.orders", **options).result()
    load_people(server, PEOPLE, "people").result()
    assert {sql: server.rows(sql) for sql in ANSWERS} == ANSWERS
    assert segment_files(server)

    server.kill()
    server = start()
    assert server.client.get_job("people").output_rows == PEOPLE
    with pytest.raises(Conflict):
        load_people(server, 1, "people")
    assert {sql: server.rows(sql) for sql in ANSWERS} == ANSWERS


def test_a_kill_in_the_middle_of_a_load_leaves_none_of_it(server, start):
    load_people(server, PEOPLE).result()
    files = segment_files(server)
    # The first of its eight files is written long before the load can commit.
    with ThreadPoolExecutor() as pool, contextlib.suppress(OSError):
        upload = pool.submit(load_people, server, 900_000)
        deadline = time.monotonic() + PATIENCE_S
        while segment_files(server) == files and time.monotonic() < deadline:
            time.sleep(0.005)
        assert segment_files(server) != files
        server.kill()
        upload.result()

    server = start()
    assert server.rows("SELECT COUNT(*) FROM d.people") == [(PEOPLE,)]
    assert segment_files(server) == files


def test_sigterm_stops_the_server_cleanly(server, start):
    server.rows("CREATE TABLE d.t AS SELECT 1 AS x")
    server.rows("INSERT d.t (x) VALUES (2)")
    server.process.terminate()
    assert server.process.wait(PATIENCE_S) == 0
    assert start().rows("SELECT x FROM d.t ORDER BY x") == [(1,), (2,)]


def test_a_second_server_on_the_folder_is_refused(server):
    command = serve_command(server.data_dir)
    second = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert second.returncode != 0
    assert "is in use by another Collet process" in second.stderr
    assert [dataset.dataset_id for dataset in server.client.list_datasets()] == ["d"]
