"""Times the Storage Read API on a table of 200-byte rows, and checks what it gives."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.compute
from google.cloud.bigquery_storage_v1 import types

from bench.channel import connect
from bench.rest import Client
from bench.server import Failed, Server

ROUNDS = 5
SERVICE = "/google.cloud.bigquery.storage.v1.BigQueryRead"
CREATE = """
CREATE SCHEMA bench;
CREATE TABLE bench.orders AS
SELECT n AS id, MOD(n * 7919, 100003) AS account, n / 4 AS amount, TIMESTAMP_SECONDS(n) AS time,
  TO_HEX(MD5(CAST(n AS STRING))) AS token, TO_HEX(SHA512(CAST(n AS STRING))) AS note
FROM (
  SELECT high * 1000 + low AS n
  FROM UNNEST(GENERATE_ARRAY(0, {thousands} - 1)) high, UNNEST(GENERATE_ARRAY(0, 999)) low)
"""


@dataclass
class Reading:
    first_batch_at: float = 0
    rows: int = 0
    size: int = 0
    id_sum: int = 0


def read_stream(address: str, name: str, schema: pyarrow.Schema | None) -> Reading:
    """On a connection of its own. Only with a `schema` are the rows decoded."""
    reading = Reading()
    with connect(address) as channel:
        call = channel.unary_stream(
            f"{SERVICE}/ReadRows",
            types.ReadRowsRequest.serialize,
            types.ReadRowsResponse.pb().FromString,
        )
        for response in call(types.ReadRowsRequest(read_stream=name)):
            reading.first_batch_at = reading.first_batch_at or time.perf_counter()
            data = response.arrow_record_batch.serialized_record_batch
            reading.rows += response.row_count
            reading.size += len(data or response.avro_rows.serialized_binary_rows)
            if schema:
                batch = pyarrow.ipc.read_record_batch(pyarrow.py_buffer(data), schema)
                reading.id_sum += pyarrow.compute.sum(batch["id"]).as_py()
    return reading


def read_table(address: str, form: str, streams: int, rows: int) -> tuple[float, float]:
    """Megabytes a second, and milliseconds to the first batch, both from asking for a session."""
    request = types.CreateReadSessionRequest(
        parent="projects/bench",
        read_session={"table": "projects/bench/datasets/bench/tables/orders", "data_format": form},
        max_stream_count=streams,
        preferred_min_stream_count=streams,
    )
    start = time.perf_counter()
    with connect(address) as channel:
        session = channel.unary_unary(
            f"{SERVICE}/CreateReadSession",
            types.CreateReadSessionRequest.serialize,
            types.ReadSession.deserialize,
        )(request)
    message = session.arrow_schema.serialized_schema
    schema = pyarrow.ipc.read_schema(pyarrow.py_buffer(message)) if message else None
    with ThreadPoolExecutor(streams) as pool:
        parts = list(pool.map(lambda it: read_stream(address, it.name, schema), session.streams))
    seconds = time.perf_counter() - start
    has_all_ids = not schema or sum(part.id_sum for part in parts) == rows * (rows - 1) // 2
    if sum(part.rows for part in parts) != rows or not has_all_ids:
        raise Failed(f"{form} in {streams} streams gave other rows than the table has")
    first = min(part.first_batch_at for part in parts) - start
    return sum(part.size for part in parts) / seconds / 1e6, first * 1000


def measure(server: Server, thousands: int) -> None:
    Client(server.address).query(CREATE.format(thousands=thousands))
    address = server.grpc_address
    print(f"{'read':<28}{'MB/s':>8}{'first batch, ms':>17}")
    cases = [("ARROW", 1, 1), ("ARROW", 1, ROUNDS), ("ARROW", 2, ROUNDS), ("AVRO", 2, ROUNDS)]
    for form, streams, rounds in cases:
        runs = [read_table(address, form, streams, thousands * 1000) for _ in range(rounds)]
        speed, first = (statistics.median(figures) for figures in zip(*runs, strict=True))
        name = f"{form}, streams: {streams}" + (", first" if rounds == 1 else "")
        print(f"{name:<28}{speed:>8.0f}{first:>17.1f}")


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    parser.add_argument("--thousands", type=int, default=5000, help="of rows")
    thousands = parser.parse_args().thousands
    with Server(scratch) as server:
        measure(server, thousands)
