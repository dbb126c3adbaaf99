"""Measures tabledata.insertAll and tabledata.list, and checks that each row is there once."""

import argparse
import base64
import http.client
import itertools
import json
import random
import selectors
import socket
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

PROJECT = "/bigquery/v2/projects/bench"
COLUMNS = "request INT64, line INT64, account INT64, amount FLOAT64, time TIMESTAMP, note STRING"
# Stands for a request's number, which is as long, so that no two rows or ids are alike.
STAMP = 1_987_654_321_012
FIRST_NUMBER = 10**12
BODIES = 32
SUCCESS = b'{"kind":"bigquery#tableDataInsertAllResponse"}'
QUERY = "SELECT MOD(account, 10), COUNT(*), SUM(amount) FROM bench.{} GROUP BY 1"
QUERY_PAUSE_S = 0.25
PATIENCE_S = 120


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


class Client:
    def __init__(self, address: str) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=PATIENCE_S)

    def call(self, method: str, path: str, request: object = None) -> bytes:
        body = None if request is None else json.dumps(request).encode()
        self.connection.request(method, PROJECT + path, body, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        if reply.status != 200:
            sys.exit(f"Collet: {reply.read()!r}")
        return reply.read()

    def query(self, sql: str) -> list[list[str]]:
        request = {"query": sql, "useLegacySql": False, "useQueryCache": False}
        reply = json.loads(self.call("POST", "/queries", request))
        while not reply["jobComplete"]:
            reply = json.loads(self.call("GET", "/queries/" + reply["jobReference"]["jobId"]))
        return [[cell["v"] for cell in row["f"]] for row in reply.get("rows", [])]

    def time_query(self, table: str) -> float:
        start = time.perf_counter()
        self.query(QUERY.format(table))
        return (time.perf_counter() - start) * 1000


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
    return (
        f"POST {PROJECT}/datasets/bench/tables/{case.table}/insertAll HTTP/1.1\r\n"
        f"Host: {address}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


def stamped(requests: list[list[bytes]]) -> Iterator[bytes]:
    for number, pieces in enumerate(itertools.cycle(requests), FIRST_NUMBER):
        yield (b"%d" % number).join(pieces)


class Connection:
    """Has one request under way, and never blocks."""

    def __init__(self, address: str, selector: selectors.BaseSelector) -> None:
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.selector = selector
        self.unsent, self.reply, self.started = memoryview(b""), b"", 0.0
        selector.register(self.socket, selectors.EVENT_READ, self)

    def start(self, request: bytes) -> None:
        self.unsent, self.reply, self.started = memoryview(request), b"", time.perf_counter()
        self.send()

    def send(self) -> None:
        self.unsent = self.unsent[self.socket.send(self.unsent) :]
        event = selectors.EVENT_WRITE if self.unsent else selectors.EVENT_READ
        self.selector.modify(self.socket, event, self)

    def advance(self) -> bool:
        """Whether the request is answered."""
        if self.unsent:
            self.send()
            return False
        part = self.socket.recv(1 << 16)
        self.reply += part
        body = self.reply.partition(b"\r\n\r\n")[2]
        if not part or not SUCCESS.startswith(body):
            sys.exit(f"Collet: {self.reply[:1000]!r}")
        return body == SUCCESS

    def close(self) -> None:
        self.selector.unregister(self.socket)
        self.socket.close()


def stream(address: str, requests: Iterator[bytes], connections: int, end: float) -> list[float]:
    """The milliseconds that each request took."""
    latencies = []
    with selectors.DefaultSelector() as selector:
        for _ in range(connections):
            Connection(address, selector).start(next(requests))
        while selector.get_map():
            for key, _ in selector.select(PATIENCE_S) or sys.exit("Collet does not answer"):
                connection = cast(Connection, key.data)
                if not connection.advance():
                    continue
                now = time.perf_counter()
                latencies.append((now - connection.started) * 1000)
                if now < end:
                    connection.start(next(requests))
                else:
                    connection.close()
    return latencies


def query_until(done: threading.Event, address: str, table: str) -> list[float]:
    client = Client(address)
    times = [client.time_query(table)]
    while not done.wait(QUERY_PAUSE_S):
        times.append(client.time_query(table))
    return times


def measure_inserts(address: str, case: Case, seconds: float) -> None:
    client, rng, done = Client(address), random.Random(1), threading.Event()
    client.query(f"CREATE TABLE bench.{case.table} ({COLUMNS})")
    requests = [encode(case, address, rng).split(b"%d" % STAMP) for _ in range(BODIES)]
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(query_until, done, address, case.table) if case.queries else None
        start, own_start = time.perf_counter(), time.process_time()
        try:
            latencies = stream(address, stamped(requests), case.connections, start + seconds)
        finally:
            done.set()
        elapsed, own = time.perf_counter() - start, time.process_time() - own_start
    rows = len(latencies) * case.rows
    print(
        f"{case.table:<12}{len(latencies) / elapsed:>12,.0f}{rows / elapsed:>12,.0f}"
        f"{rows * case.row_bytes / elapsed / 1e6:>8.1f}{statistics.median(latencies):>12.1f}"
        f"{max(latencies):>12.1f}{own / elapsed:>12.0%}"
    )
    if beside:
        times = beside.result()
        print(
            f"  {len(times)} queries beside it: median {statistics.median(times):.0f} ms,"
            f" longest {max(times):.0f} ms; afterwards {client.time_query(case.table):.0f} ms"
        )
    count = f"SELECT COUNT(*), COUNT(DISTINCT request * 1000 + line) FROM bench.{case.table}"
    if (found := client.query(count)) != [[str(rows)] * 2]:
        sys.exit(f"{rows} rows were acknowledged, but the counts of rows and keys are {found}")


def measure_listing(address: str, table: str, seconds: float) -> None:
    """Only the end of a page is parsed, which is where its token is."""
    client, size, token, start = Client(address), 0, "", time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        page = client.call("GET", f"/datasets/bench/tables/{table}/data?pageToken={token}")
        size += len(page)
        token = json.loads(b"{" + page[page.rindex(b"],") + 2 :]).get("pageToken", "")
    print(f"tabledata.list of {table}: {size / elapsed / 1e6:.1f} MB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint", required=True)
    parser.add_argument("--folder", help="not used")
    parser.add_argument("--seconds", type=float, default=20, help="for each measurement")
    arguments = parser.parse_args()
    if arguments.seconds <= 0:
        parser.error("--seconds must be positive")
    address = urlsplit(arguments.endpoint).netloc
    Client(address).query("CREATE SCHEMA bench")
    print(
        f"{'':<12}{'requests/s':>12}{'rows/s':>12}{'MB/s':>8}{'median, ms':>12}"
        f"{'longest, ms':>12}{'client CPU':>12}"
    )
    for case in CASES:
        measure_inserts(address, case, arguments.seconds)
    measure_listing(address, CASES[0].table, arguments.seconds)
    print("Each table holds every acknowledged row once.")


main()
