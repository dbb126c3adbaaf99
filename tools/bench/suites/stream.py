"""Measures tabledata.insertAll and tabledata.list, and checks that each row is there once."""

import argparse
import base64
import itertools
import json
import random
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.crowd import Group, Request, drive, post
from bench.rest import Client
from bench.server import Failed, Server, limit_flags

COLUMNS = "request INT64, line INT64, account INT64, amount FLOAT64, time TIMESTAMP, note STRING"
# Stands for a request's number, which is as long, so that no two rows or ids are alike.
STAMP = 1_987_654_321_012
FIRST_NUMBER = 10**12
BODIES = 32
SUCCESS = b'{"kind":"bigquery#tableDataInsertAllResponse"}'
QUERY = "SELECT MOD(account, 10), COUNT(*), SUM(amount) FROM bench.{} GROUP BY 1"
QUERY_PAUSE_S = 0.25


@dataclass
class Case:
    table: str
    rows: int
    row_bytes: int
    connections: int
    queries: bool = False


CASES = [
    Case("batches", rows=500, row_bytes=200, connections=16, queries=True),
    Case("single_rows", rows=1, row_bytes=200, connections=64),
    Case("large_rows", rows=10, row_bytes=200_000, connections=8),
]


def time_query(client: Client, table: str) -> float:
    return client.query(QUERY.format(table)).seconds * 1000


def encode(case: Case, address: str, rng: random.Random) -> bytes:
    """A whole HTTP request. Each row's object is `row_bytes` long, and has an insertId."""

    def row(line: int) -> str:
        values: dict[str, Any] = {
            "request": STAMP,
            "line": line,
            "account": rng.randrange(100_000),
            "amount": rng.randrange(100_000) / 4,
            "time": f"2024-01-{rng.randrange(1, 29):02} 12:{rng.randrange(60):02}:00",
            "note": str(STAMP),
        }
        missing = case.row_bytes - len(json.dumps(values, separators=(",", ":")))
        values["note"] += base64.b64encode(rng.randbytes(missing)).decode()[:missing]
        return json.dumps({"insertId": f"{STAMP}-{line}", "json": values}, separators=(",", ":"))

    body = '{"rows":[' + ",".join(map(row, range(case.rows))) + "]}"
    return post(address, f"/datasets/bench/tables/{case.table}/insertAll", body)


def stamped(requests: list[list[bytes]]) -> Iterator[Request]:
    for number, pieces in enumerate(itertools.cycle(requests), FIRST_NUMBER):
        yield number, (b"%d" % number).join(pieces)


def query_until(done: threading.Event, address: str, table: str) -> list[float]:
    client = Client(address)
    times = [time_query(client, table)]
    while not done.wait(QUERY_PAUSE_S):
        times.append(time_query(client, table))
    return times


def measure_inserts(address: str, case: Case, seconds: float) -> None:
    client, rng, done = Client(address), random.Random(1), threading.Event()
    client.query(f"CREATE TABLE bench.{case.table} ({COLUMNS})")
    requests = [encode(case, address, rng).split(b"%d" % STAMP) for _ in range(BODIES)]
    group = Group(case.connections, stamped(requests))
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(query_until, done, address, case.table) if case.queries else None
        try:
            elapsed, own = drive(address, seconds, group)
        finally:
            done.set()
    if refusal := next((reply for _, reply in group.replies if reply != SUCCESS), None):
        raise Failed(refusal[:1000].decode())
    latencies = group.milliseconds
    rows = len(latencies) * case.rows
    print(
        f"{case.table:<12}{len(latencies) / elapsed:>12,.0f}{rows / elapsed:>12,.0f}"
        f"{rows * case.row_bytes / elapsed / 1e6:>8.1f}{statistics.median(latencies):>12.1f}"
        f"{max(latencies):>12.1f}{own:>12.0%}"
    )
    if beside:
        times = beside.result()
        print(
            f"  {len(times)} queries beside it: median {statistics.median(times):.0f} ms,"
            f" longest {max(times):.0f} ms; afterwards {time_query(client, case.table):.0f} ms"
        )
    count = f"SELECT COUNT(*), COUNT(DISTINCT request * 1000 + line) FROM bench.{case.table}"
    if (found := client.query(count).rows) != [[rows] * 2]:
        raise Failed(f"{rows} rows were acknowledged, but the counts of rows and keys are {found}")


def measure_listing(address: str, table: str, seconds: float) -> None:
    """Only the end of a page is parsed, which is where its token is."""
    client, size, token, start = Client(address), 0, "", time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        page = client.send("GET", f"/datasets/bench/tables/{table}/data?pageToken={token}")
        size += len(page)
        token = json.loads(b"{" + page[page.rindex(b"],") + 2 :]).get("pageToken", "")
    print(f"tabledata.list of {table}: {size / elapsed / 1e6:.1f} MB/s")


def measure(address: str, seconds: float) -> None:
    Client(address).query("CREATE SCHEMA bench")
    print(
        f"{'':<12}{'requests/s':>12}{'rows/s':>12}{'MB/s':>8}{'median, ms':>12}"
        f"{'longest, ms':>12}{'client CPU':>12}"
    )
    for case in CASES:
        measure_inserts(address, case, seconds)
    measure_listing(address, CASES[0].table, seconds)
    print("Each table holds every acknowledged row once.")


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    parser.add_argument("--seconds", type=float, default=20, help="for each measurement")
    parser.add_argument("--memory-limit", metavar="SIZE", help="the server's")
    options = parser.parse_args()
    if options.seconds <= 0:
        parser.error("--seconds must be positive")
    with Server(scratch, *limit_flags(options.memory_limit)) as server:
        measure(server.address, options.seconds)
    print(f"Collet's memory stayed within {server.peak_megabytes:,.0f} MB")
