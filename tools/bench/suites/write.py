"""Measures the Storage Write API, and checks that the tables have every acknowledged row."""

import argparse
import base64
import itertools
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.cloud.bigquery_storage_v1 import BigQueryWriteClient, types
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from bench.channel import connect
from bench.rest import Client
from bench.server import Failed, Server

COLUMNS = "line INT64, account INT64, amount FLOAT64, time TIMESTAMP, note STRING"
FIELDS = {
    "line": "INT64",
    "account": "INT64",
    "amount": "DOUBLE",
    "time": "INT64",
    "note": "STRING",
}
APPEND_ROWS = "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows"
ROW_BYTES = 200
REQUEST_ROWS = 5000
BODIES = 32
CONNECTIONS = 2
IN_FLIGHT = 32


def encode_bodies() -> list[bytes]:
    """Requests that lack only their stream's name."""
    schema = descriptor_pb2.DescriptorProto(name="Row")
    for number, (name, kind) in enumerate(FIELDS.items(), 1):
        schema.field.add(name=name, number=number, type=f"TYPE_{kind}", label="LABEL_OPTIONAL")
    pool, rng = descriptor_pool.DescriptorPool(), random.Random(1)
    pool.Add(descriptor_pb2.FileDescriptorProto(name="row.proto", message_type=[schema]))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))

    def row(line: int) -> bytes:
        made = message(line=line, account=rng.randrange(100_000), time=rng.randrange(2**50))
        made.amount = rng.randrange(100_000) / 4
        # The note's tag and length take three bytes.
        missing = ROW_BYTES - made.ByteSize() - 3
        made.note = base64.b64encode(rng.randbytes(missing))[:missing]
        return bytes(made.SerializeToString())

    def body() -> bytes:
        rows = {"serialized_rows": [row(line) for line in range(REQUEST_ROWS)]}
        data = {"writer_schema": {"proto_descriptor": schema}, "rows": rows}
        return bytes(types.AppendRowsRequest.serialize({"proto_rows": data}))

    return [body() for _ in range(BODIES)]


def append_until(address: str, stream: str, bodies: list[bytes], end: float) -> int:
    """The rows that one connection had acknowledged."""
    room, rows = threading.Semaphore(IN_FLIGHT), 0
    named = types.AppendRowsRequest.serialize({"write_stream": stream}) + bodies[0]

    def requests() -> Iterator[bytes]:
        for body in itertools.chain([named], itertools.cycle(bodies)):
            room.acquire()
            yield body
            if time.perf_counter() > end:
                return

    with connect(address) as channel:
        call = channel.stream_stream(APPEND_ROWS, None, types.AppendRowsResponse.deserialize)
        for reply in call(requests()):
            if reply.error.code:
                raise Failed(f"Collet: {reply.error.message}")
            rows += REQUEST_ROWS
            room.release()
    return rows


def measure(server: Server, seconds: float) -> None:
    client, address = Client(server.address), server.grpc_address
    transport = BigQueryWriteClient.get_transport_class("grpc")(channel=connect(address))
    writer, bodies = BigQueryWriteClient(transport=transport), encode_bodies()
    client.query("CREATE SCHEMA bench")
    for kind in ["DEFAULT", "COMMITTED", "PENDING"]:
        client.query(f"CREATE TABLE bench.{kind}_rows ({COLUMNS})")
        table = f"projects/bench/datasets/bench/tables/{kind}_rows"
        streams = [
            f"{table}/streams/_default"
            if kind == "DEFAULT"
            else writer.create_write_stream(parent=table, write_stream={"type_": kind}).name
            for _ in range(CONNECTIONS)
        ]
        start, own_start = time.perf_counter(), time.process_time()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            sent = [pool.submit(append_until, address, s, bodies, start + seconds) for s in streams]
        rows = sum(each.result() for each in sent)
        if kind == "PENDING":
            for stream in streams:
                writer.finalize_write_stream(name=stream)
            writer.batch_commit_write_streams({"parent": table, "write_streams": streams})
        elapsed, own = time.perf_counter() - start, time.process_time() - own_start
        print(f"{kind:<10}{rows / elapsed:>12,.0f} rows/s, client CPU {own / elapsed:.0%}")
        if (found := client.query(f"SELECT COUNT(*) FROM {kind}_rows").rows[0][0]) != rows:
            raise Failed(f"{rows} rows were acknowledged, but the table has {found}")


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    parser.add_argument("--seconds", type=float, default=10, help="for each kind of stream")
    seconds = parser.parse_args().seconds
    with Server(scratch) as server:
        measure(server, seconds)
