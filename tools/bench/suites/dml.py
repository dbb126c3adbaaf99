"""Times DML in Collet and in DuckDB, both durable on disk, and checks that they end alike."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.answers import Row
from bench.peer import Peer
from bench.rest import Client
from bench.server import Failed, Server

ROUNDS = 3
# Primes, so that keys are scattered over the table and the rows of a round are distinct.
STRIDE = 2_654_435_761
MODULUS = 1_000_000_007

COLUMNS = "id, account, amount, day, status, note"
ROW = (
    "{key} AS id, MOD({key} * 7919 + {salt}, 100003) AS account,"
    " MOD({key} * 31 + {salt}, 100000) / 4 AS amount,"
    " DATE '2024-01-01' + {days} AS day,"
    " CONCAT('status ', CAST(MOD({key} + {salt}, 7) AS STRING)) AS status,"
    " CONCAT('a note on order ', CAST(MOD({key} * 48271 + {salt}, 2147483647) AS STRING)) AS note"
)
MERGE = (
    "MERGE INTO bench.orders AS t USING bench.changes{round} AS s ON t.id = s.id"
    " WHEN MATCHED THEN UPDATE SET amount = t.amount + s.amount, status = s.status, note = s.note"
    f" WHEN NOT MATCHED THEN INSERT ({COLUMNS})"
    " VALUES (s.id, s.account, s.amount, s.day, s.status, s.note)"
)
SCAN = "SELECT status, COUNT(*), SUM(account) FROM bench.orders GROUP BY status ORDER BY status"
# Each term ties a column to its row's id.
CHECKSUM = (
    "SELECT COUNT(*), "
    + ", ".join(
        f"SUM(MOD((id + 1) * {term}, {MODULUS}))"
        for term in [
            "account",
            "CAST(amount * 4 AS INT64)",
            "(EXTRACT(MONTH FROM day) * 32 + EXTRACT(DAY FROM day))",
            "CAST(SUBSTR(status, 8) AS INT64)",
            "CAST(SUBSTR(note, 17) AS INT64)",
        ]
    )
    + " FROM bench.orders"
)


class Collet:
    """`jobs.query` on one connection. DML gives the number of rows that it changed."""

    days = "MOD({key} + {salt}, 365)"

    def __init__(self, server: Server) -> None:
        self.client = Client(server.address)

    def numbers(self, count: int) -> str:
        return (
            f"(SELECT high * 1000 + low AS n FROM UNNEST(GENERATE_ARRAY(0, {count // 1000})) high,"
            f" UNNEST(GENERATE_ARRAY(0, LEAST(999, {count - 1} - high * 1000))) low)"
        )

    def run(self, sql: str) -> list[Row]:
        return self.client.query(sql).rows


class DuckDB:
    """In this process, with its log on disk and its default checkpoints."""

    days = "CAST(MOD({key} + {salt}, 365) AS INTEGER)"

    def __init__(self, peer: Peer) -> None:
        self.connection = peer.connection

    def numbers(self, count: int) -> str:
        return f"range({count}) AS numbers(n)"

    def run(self, sql: str) -> list[Row]:
        return [list(row) for row in self.connection.execute(sql).fetchall()]


Engine = Collet | DuckDB


def load(engine: Engine, rows: int) -> None:
    """The table, and for each round 1% as many changes, of which every tenth is a new row."""

    def create(name: str, count: int, key: str, salt: int) -> None:
        row = ROW.replace("{days}", engine.days).format(key=f"({key})", salt=salt)
        engine.run(f"CREATE TABLE bench.{name} AS SELECT {row} FROM {engine.numbers(count)}")

    engine.run("CREATE SCHEMA bench")
    create("orders", rows, "n", 0)
    create("events", 0, "n", 0)
    count = rows // 100
    for turn in range(ROUNDS + 1):
        n = f"(n + {turn * count})"
        key = f"CASE WHEN MOD(n, 10) = 0 THEN {rows} + {n} ELSE MOD({n} * {STRIDE}, {rows}) END"
        create(f"changes{turn}", count, key, turn + 1)


def timings(engines: list[Engine], statements: list[str]) -> list[list[float]]:
    """Each engine's milliseconds for each statement. They take turns, and must agree."""
    times: list[list[float]] = [[] for _ in engines]
    for sql in statements:
        answers = []
        for engine, own in zip(engines, times, strict=True):
            start = time.perf_counter()
            answers.append(engine.run(sql))
            own.append((time.perf_counter() - start) * 1000)
        if answers[0] != answers[1]:
            raise Failed(f"The engines disagree on {sql}: {answers}")
    return times


def report(name: str, times: list[list[float]], figure: Callable[[list[float]], float]) -> None:
    ours, theirs = map(figure, times)
    print(f"{name:<26}{ours:>12.2f}{theirs:>12.2f}{theirs / ours:>9.2f}", flush=True)


def measure(engines: list[Engine], rows: int, inserts: int) -> None:
    print(f"{f'{rows:,} rows':<26}{'Collet, ms':>12}{'DuckDB, ms':>12}{'speedup':>9}")
    row = "({0}, 7, 1.5, DATE '2024-01-01', 'status 1', 'a note on order {0}')"
    times = timings(
        engines, [f"INSERT INTO bench.events VALUES {row.format(n)}" for n in range(inserts)]
    )
    report("INSERT one row, median", times, statistics.median)
    report("INSERT one row, p99", times, lambda all: statistics.quantiles(all, n=100)[98])

    update = "UPDATE bench.orders SET amount = amount + 1, status = 'status 9' WHERE"
    delete = "DELETE FROM bench.orders WHERE"
    for name, template in [
        ("MERGE 1%", MERGE),
        ("UPDATE 1%", update + " account BETWEEN {round}000 AND {round}999"),
        ("DELETE 1%", delete + " account BETWEEN 1{round}000 AND 1{round}999"),
        ("UPDATE one row", update + f" id = {rows // 2} + {{round}}"),
        ("DELETE one row", delete + f" id = {rows // 3} + {{round}}"),
        ("Scan afterwards", SCAN),
    ]:
        times = timings(engines, [template.format(round=turn) for turn in range(ROUNDS + 1)])
        if template == MERGE:
            report(f"{name}, first", times, lambda all: all[0])
        report(name, times, lambda all: statistics.median(all[1:]))
    timings(engines, [CHECKSUM, CHECKSUM.replace("orders", "events")])
    print("Both engines changed as many rows each time, and end with the same checksums.")


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--inserts", type=int, default=3000)
    arguments = parser.parse_args()
    if arguments.rows < 100 or arguments.inserts < 2:
        parser.error("it takes at least 100 rows and 2 inserts")
    with Server(scratch) as server, Peer(scratch / "peer.duckdb") as peer:
        engines: list[Engine] = [DuckDB(peer), Collet(server)]
        for engine in engines:
            load(engine, arguments.rows)
        peer.query("CHECKPOINT")
        measure(engines[::-1], arguments.rows, arguments.inserts)
