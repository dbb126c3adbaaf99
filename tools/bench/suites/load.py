"""Times loads of files in Collet and in DuckDB, both durable on disk, and checks the tables."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.server import Failed, binary, limit_flags, wait_for_peak
from bench.texts import literal

MODULUS = 1_000_000_007
# A row takes about 200 bytes as CSV.
ROWS = """
SELECT n AS id, n * 7919 % 100003 AS account, n * 31 % 100000 / 4 AS amount, n % 3 = 0 AS paid,
  DATE '2024-01-01' + (n % 365)::INTEGER AS day,
  TIMESTAMP '2024-01-01' + to_seconds(n * 37 % 31536000) AS seen,
  'status ' || n % 7 AS status, 'key-' || md5(n::VARCHAR) AS token,
  'https://shop.example/catalog/items/' || n * 48271 % 1000003 AS page,
  'Left at the door, as the customer asked in the note on order ' || n AS note
FROM range({count}) AS numbers(n)
"""
COLUMNS = (
    "id INT64, account INT64, amount {double}, paid BOOL, day DATE, seen TIMESTAMP,"
    " status STRING, token STRING, page STRING, note STRING"
)
# Each term ties a column to its row's id.
CHECKSUM = "SELECT COUNT(*), {} FROM bench.orders".format(
    ", ".join(
        f"SUM(MOD((id + 1) * {term}, {MODULUS}))"
        for term in [
            "account",
            "CAST(amount * 4 AS INT64)",
            "IF(paid, 1, 2)",
            "(EXTRACT(MONTH FROM day) * 32 + EXTRACT(DAY FROM day))",
            "(EXTRACT(DAY FROM seen) * 60 + EXTRACT(SECOND FROM seen))",
            "CAST(SUBSTR(status, 8) AS INT64)",
            "CAST(CONCAT('0x', SUBSTR(token, 31)) AS INT64)",
            "CAST(SUBSTR(page, 36) AS INT64)",
            "CAST(SUBSTR(note, 62) AS INT64)",
        ]
    )
)
FORMATS = ["csv", "json", "parquet", "csv.gz"]


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    printed: list[str]


def execute(*command: str | Path) -> Run:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        assert process.stdout
        printed = process.stdout.read().splitlines()
        peak = wait_for_peak(process)
        if process.returncode:
            errors.seek(0)
            raise Failed(errors.read() or f"{command[0]} ended with status {process.returncode}")
    return Run(time.perf_counter() - start, peak, printed)


def duckdb(database: str | Path, *statements: str) -> Run:
    ran = execute(sys.executable, "-B", "-m", "bench.peer_process", database, *statements)
    seconds, cells = json.loads(ran.printed[0])
    return Run(seconds, ran.peak_megabytes, cells)


def load_duckdb(folder: Path, file: Path, detect: bool) -> tuple[Run, list[str]]:
    """The load, and the checksums of its table."""
    database = folder / "peer.duckdb"
    duckdb(database, "CREATE SCHEMA bench")
    if detect:
        statement = f"CREATE TABLE bench.orders AS FROM {literal(file)}"
    else:
        duckdb(database, f"CREATE TABLE bench.orders ({COLUMNS.format(double='DOUBLE')})")
        statement = f"COPY bench.orders FROM {literal(file)}"
    return duckdb(database, statement, "CHECKPOINT"), duckdb(database, CHECKSUM).printed


def load_collet(folder: Path, file: Path, detect: bool, flags: list[str]) -> tuple[Run, list[str]]:
    def collet(*words: str | Path) -> Run:
        return execute(binary(), *words, "--data-dir", folder / "collet")

    if not detect:
        columns = COLUMNS.format(double="FLOAT64")
        collet("query", f"CREATE SCHEMA bench; CREATE TABLE bench.orders ({columns})")
    load = collet("load", "bench.orders", file, *flags)
    return load, collet("query", "--format", "csv", CHECKSUM).printed[1].split(",")


def measure(file: Path, detect: bool, rounds: int, flags: list[str]) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            load, our_sums = load_collet(Path(folder), file, detect, flags)
            ours.append(load)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            load, their_sums = load_duckdb(Path(folder), file, detect)
            theirs.append(load)
        if our_sums != their_sums:
            raise Failed(f"The tables of {file.name} differ: {our_sums} and {their_sums}")
    our_time, their_time = (min(load.seconds for load in loads) for loads in (ours, theirs))
    peaks = (max(load.peak_megabytes for load in loads) for loads in (ours, theirs))
    name = f"{file.name.partition('.')[2]}, {'detected' if detect else 'into a table'}"
    print(
        f"{name:<24}{file.stat().st_size / 1e6:>10.0f}{our_time:>12.2f}{their_time:>12.2f}"
        f"{their_time / our_time:>9.2f}" + "".join(f"{peak:>12.0f}" for peak in peaks),
        flush=True,
    )


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    parser.add_argument("--rows", type=int, default=5_000_000, help="50 million are 10 GB of CSV")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory-limit", help="Collet's, which also bounds its cache")
    arguments = parser.parse_args()
    if arguments.rows < 10 or arguments.rounds < 1:
        parser.error("it takes at least 10 rows and a round")
    flags = limit_flags(arguments.memory_limit)
    print(
        f"{f'{arguments.rows:,} rows':<24}{'File, MB':>10}{'Collet, s':>12}{'DuckDB, s':>12}"
        f"{'speedup':>9}{'Collet, MB':>12}{'DuckDB, MB':>12}"
    )
    for extension in arguments.formats:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            file = Path(folder) / f"orders.{extension}"
            duckdb(":memory:", f"COPY ({ROWS.format(count=arguments.rows)}) TO {literal(file)}")
            for detect in [True] if extension == "parquet" else [False, True]:
                measure(file, detect, arguments.rounds, flags)
    print("After every load, both engines had the same checksums.")
