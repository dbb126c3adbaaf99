"""The Storage Read API, through Google's clients."""

import datetime as dt
import io
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import pairwise

import fastavro
import pyarrow as pa
import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud.bigquery_storage_v1 import types

FORMATS = ["ARROW", "AVRO"]
UTC = dt.UTC
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
BIG = "-57896044618658097711785492504343953926.63499233282028201972879200395656481996"

# Each column's SQL and its value in Arrow.
SCALARS = {
    "flag": ("TRUE", True),
    "whole": ("-9223372036854775808", -(2**63)),
    "real": ("CAST('-inf' AS FLOAT64)", float("-inf")),
    "exact": (
        "NUMERIC '-12345678901234567890.123456789'",
        Decimal("-12345678901234567890.123456789"),
    ),
    "big": (f"BIGNUMERIC '{BIG}'", Decimal(BIG)),
    "text": ("'naïve, and longer than a view'", "naïve, and longer than a view"),
    "raw": (r"b'\x00\xff'", b"\x00\xff"),
    "day": ("DATE '0001-01-01'", dt.date(1, 1, 1)),
    "clock": ("TIME '23:59:59.999999'", dt.time(23, 59, 59, 999999)),
    "civil": ("DATETIME '2024-02-29 01:02:03.000004'", dt.datetime(2024, 2, 29, 1, 2, 3, 4)),
    "instant": (
        "TIMESTAMP '1969-12-31 23:59:59.5'",
        dt.datetime(1969, 12, 31, 23, 59, 59, 500000, UTC),
    ),
    "document": ("JSON '{\"a\": [1]}'", '{"a":[1]}'),
    "span": ("INTERVAL '1-2 3 0:0:4' YEAR TO SECOND", pa.MonthDayNano([14, 3, 4 * 10**9])),
    "days": ("RANGE(DATE '2024-01-01', NULL)", {"start": dt.date(2024, 1, 1), "end": None}),
}
IN_AVRO = {"civil": "2024-02-29T01:02:03.000004", "span": "1-2 3 0:0:4"}


def open_session(server, table="t", form="ARROW", at=None, most=0, least=0, **options):
    session = types.ReadSession(
        table=table if "/" in table else f"projects/test/datasets/d/tables/{table}",
        data_format=form,
        read_options=options,
        table_modifiers={"snapshot_time": at} if at else None,
    )
    request = types.CreateReadSessionRequest(
        parent="projects/test",
        read_session=session,
        max_stream_count=most,
        preferred_min_stream_count=least,
    )
    return server.reader.create_read_session(request, retry=None)


def read(server, stream, offset=0):
    rows = server.reader.read_rows(stream.name, offset).rows()
    plain = lambda value: value.as_py() if isinstance(value, pa.Scalar) else value  # noqa: E731
    return [{name: plain(value) for name, value in row.items()} for row in rows]


def read_all(server, *args, **options):
    session = open_session(server, *args, **options)
    return [row for stream in session.streams for row in read(server, stream)]


def numbers(rows):
    return [row["n"] for row in rows]


def create_partitioned(server, options=""):
    """Eight blocks of 50 rows."""
    server.rows(
        "CREATE TABLE d.t PARTITION BY RANGE_BUCKET(n, GENERATE_ARRAY(0, 400, 50))"
        f" {options} AS SELECT n, FORMAT('row %d', n) AS s FROM UNNEST(GENERATE_ARRAY(0, 399)) n"
    )


@pytest.mark.parametrize("form", FORMATS)
def test_every_type_comes_back_plain_nested_and_null(server, form):
    columns = ", ".join(f"{sql} AS {name}" for name, (sql, _) in SCALARS.items())
    arrays = ", ".join(f"[{name}] AS {name}" for name in SCALARS)
    server.rows(
        f"CREATE TABLE d.t AS WITH v AS (SELECT {columns})"
        f" SELECT 1 AS n, v.*, v AS record, [v, v] AS records, STRUCT({arrays}) AS arrays FROM v;"
        "INSERT d.t (n) VALUES (2)"
    )
    values = {name: value for name, (_, value) in SCALARS.items()}
    values |= IN_AVRO if form == "AVRO" else {}
    nested = {
        "record": values,
        "records": [values] * 2,
        "arrays": {k: [v] for k, v in values.items()},
    }
    nulls = dict.fromkeys(values | nested) | {"records": []}
    assert read_all(server, form=form) == [{"n": 1} | values | nested, {"n": 2} | nulls]


@pytest.mark.parametrize("form", FORMATS)
def test_nested_fields_are_selected_in_the_order_of_the_table(server, form):
    server.rows(
        "CREATE TABLE d.t AS SELECT 1 AS a, STRUCT(2 AS x, [STRUCT(3 AS p, 4 AS q)] AS y) AS r,"
        " 5 AS z"
    )
    rows = read_all(server, form=form, selected_fields=["Z", "r.y.q"], row_restriction="r.x = 2")
    assert json.dumps(rows) == '[{"r": {"y": [{"q": 4}]}, "z": 5}]'


@pytest.mark.parametrize("form", FORMATS)
def test_modes_and_declared_precision(server, form):
    server.rows(
        "CREATE TABLE d.t (n NUMERIC(5, 2) NOT NULL,"
        " r STRUCT<s STRING NOT NULL, b BIGNUMERIC(39, 1)>);"
        "INSERT d.t VALUES (-1.25, NULL), (3, ('', 0.5))"
    )
    assert read_all(server, form=form) == [
        {"n": Decimal("-1.25"), "r": None},
        {"n": 3, "r": {"s": "", "b": Decimal("0.5")}},
    ]
    assert read_all(server, form=form, selected_fields=["r.s"]) == [{"r": None}, {"r": {"s": ""}}]


def test_the_partition_time_can_be_selected(server):
    server.rows(
        "CREATE TABLE d.t (n INT64) PARTITION BY _PARTITIONDATE;"
        "INSERT d.t (_PARTITIONTIME, n) VALUES ('2024-01-01', 1), ('2024-01-02', 2)"
    )
    assert read_all(server, "t$20240101") == [{"n": 1}]
    rows = read_all(
        server,
        selected_fields=["n", "_PARTITIONTIME"],
        row_restriction="_PARTITIONDATE > '2024-01-01'",
    )
    assert rows == [{"n": 2, "_PARTITIONTIME": dt.datetime(2024, 1, 2, tzinfo=UTC)}]


def test_stream_counts_and_estimates(server):
    create_partitioned(server)
    for most, least, count in [(0, 0, 1), (5, 0, 1), (0, 3, 3), (4, 4, 4), (0, 5000, 8)]:
        session = open_session(server, most=most, least=least, selected_fields=["n"])
        assert len(session.streams) == count
        assert (session.estimated_row_count, session.estimated_total_bytes_scanned) == (400, 3200)
        with ThreadPoolExecutor(count) as pool:
            parts = list(pool.map(lambda stream: numbers(read(server, stream)), session.streams))
        assert sorted(n for part in parts for n in part) == list(range(400))
        assert max(map(len, parts)) - min(map(len, parts)) <= 50
    assert session.expire_time > dt.datetime.now(UTC) + dt.timedelta(hours=5)
    assert open_session(server, row_restriction="n >= 350").estimated_row_count == 50
    assert len(read_all(server, sample_percentage=100)) == 400
    assert len(read_all(server, sample_percentage=1e-9)) == 0


@pytest.mark.parametrize("form", FORMATS)
def test_no_rows(server, form):
    server.rows("CREATE TABLE d.none (n INT64); CREATE TABLE d.t AS SELECT 1 AS n")
    assert not open_session(server, "none", form).streams
    for restriction in ("n = 2", "FALSE", "NULL"):
        assert read_all(server, form=form, row_restriction=restriction) == []


def test_restrictions_agree_with_queries(server):
    create_partitioned(server)
    server.rows("DELETE d.t WHERE MOD(n, 7) = 0")
    for restriction in [
        "n BETWEEN 45 AND 155",
        "t.s LIKE '%9' -- a comment",
        "n != 1 AND 10 / (n - 1) > 1",
        f"n IN UNNEST({list(range(0, 4000, 3))})",
        f"n IN (SELECT x FROM UNNEST({list(range(0, 4000, 5))}) x)",
        "EXISTS (SELECT 1 FROM UNNEST(SPLIT(s, '')) c WHERE c = '3')",
    ]:
        wanted = server.rows(f"SELECT n FROM d.t WHERE {restriction}\nORDER BY n")
        found = numbers(read_all(server, least=3, row_restriction=restriction))
        assert wanted and [(n,) for n in sorted(found)] == wanted, restriction


def test_any_split_and_offset_gives_the_same_rows_whatever_is_written(server):
    create_partitioned(server)
    server.rows("DELETE d.t WHERE MOD(n, 11) = 0")
    restrictions = ("", "MOD(n, 3) = 0 AND n NOT BETWEEN 90 AND 210")
    streams = [open_session(server, row_restriction=text).streams[0] for text in restrictions]
    before = [read(server, stream) for stream in streams]
    server.rows("UPDATE d.t SET s = 'new' WHERE n < 200; INSERT d.t VALUES (5, ''); DROP TABLE d.t")
    chance = random.Random(1)

    def check(stream, rows):
        for offset in (0, chance.randint(0, len(rows)), len(rows)):
            assert read(server, stream, offset) == rows[offset:]
        request = {"name": stream.name, "fraction": chance.uniform(0.01, 0.99)}
        halves = server.reader.split_read_stream(request)
        if not halves.primary_stream.name:
            return 1
        cut = len(read(server, halves.primary_stream))
        return check(halves.primary_stream, rows[:cut]) + check(halves.remainder_stream, rows[cut:])

    assert len(before[0]) == 363
    for stream, rows in zip(streams, before, strict=True):
        assert check(stream, rows) > 1
        with pytest.raises(exceptions.FailedPrecondition, match="beyond"):
            read(server, stream, len(rows) + 1)


def test_a_snapshot_time_shows_the_past(server):
    server.rows("CREATE TABLE d.t AS SELECT 1 AS n")
    [(then,)] = server.rows("SELECT CURRENT_TIMESTAMP()")
    server.rows("ALTER TABLE d.t ADD COLUMN s STRING; UPDATE d.t SET n = 2 WHERE TRUE")
    assert read_all(server, at=then) == [{"n": 1}]
    assert read_all(server) == [{"n": 2, "s": None}]
    for hours in (-1, 1):
        with pytest.raises((exceptions.InvalidArgument, exceptions.NotFound)):
            open_session(server, at=then + dt.timedelta(hours=hours))


def test_compression(server):
    server.rows(
        "CREATE TABLE d.t AS SELECT n, REPEAT('ab', 200) AS s FROM UNNEST(GENERATE_ARRAY(1, 100)) n"
    )

    def response(**options):
        [only] = server.reader.read_rows(open_session(server, **options).streams[0].name)
        return only

    plain = response().arrow_record_batch.serialized_record_batch
    for codec in ("LZ4_FRAME", "ZSTD"):
        options = {"arrow_serialization_options": {"buffer_compression": codec}}
        assert len(response(**options).arrow_record_batch.serialized_record_batch) < len(plain) / 4
        assert read_all(server, **options) == read_all(server)
    lz4 = {"response_compression_codec": "RESPONSE_COMPRESSION_CODEC_LZ4"}
    packed = response(**lz4)
    data, size = packed.arrow_record_batch.serialized_record_batch, packed.uncompressed_byte_size
    assert pa.decompress(data, size, "lz4_raw", asbytes=True) == plain
    tiny = response(form="AVRO", selected_fields=["n"], row_restriction="n = 7", **lz4)
    assert tiny.uncompressed_byte_size == -1
    data = io.BytesIO(tiny.avro_rows.serialized_binary_rows)
    assert fastavro.schemaless_reader(data, json.loads(tiny.avro_schema.schema)) == {"n": 7}
    with pytest.raises(exceptions.InvalidArgument, match="together"):
        open_session(server, **options, **lz4)


def test_responses_are_small_and_a_stalled_reader_loses_nothing(server):
    server.rows(
        "CREATE TABLE d.t AS SELECT n, REPEAT('x', IF(n < 300, 100000, 1)) AS s"
        " FROM UNNEST(GENERATE_ARRAY(0, 9999)) n"
    )
    session = open_session(server)
    schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
    channel = server.grpc_channel(("grpc.http2.bdp_probe", 0))
    client = type(server.reader)(transport=type(server.reader.transport)(channel=channel))
    found, progress = [], [0.0]
    for response in client.read_rows(session.streams[0].name):
        assert ("arrow_schema" in response) == (not found)
        if not found:
            time.sleep(1.5)
        data = response.arrow_record_batch.serialized_record_batch
        assert len(data) < 4 << 20
        found += pa.ipc.read_record_batch(pa.py_buffer(data), schema)["n"].to_pylist()
        progress += [
            response.stats.progress.at_response_start,
            response.stats.progress.at_response_end,
        ]
    assert found == list(range(10000))
    assert progress[-1] == 1 and all(a <= b + 1e-9 for a, b in pairwise(progress))


def test_a_sorted_result_keeps_its_order(server):
    sql = "SELECT n FROM UNNEST(GENERATE_ARRAY(1, 150000)) n ORDER BY n DESC"
    job = server.client.query(sql)
    table = job.result(page_size=10).to_arrow(bqstorage_client=server.reader)
    assert table["n"].to_pylist() == list(range(150000, 0, -1))
    [stream] = open_session(server, job.destination.to_bqstorage(), most=8).streams
    assert numbers(read(server, stream, 149997)) == [3, 2, 1]


def test_a_table_to_arrow(server):
    create_partitioned(server)
    rows = server.client.list_rows("d.t")
    table = rows.to_arrow(bqstorage_client=server.reader)
    assert sorted(table["n"].to_pylist()) == list(range(400))


def test_a_client_with_a_channel_of_its_own_fails_the_test(server):
    options = {"api_endpoint": server.grpc_endpoint}
    with pytest.raises(pytest.fail.Exception, match="bqstorage_client"):
        type(server.reader)(credentials=AnonymousCredentials(), client_options=options)


def test_row_policies_filter_the_rows(server):
    create_partitioned(server)
    [(then,)] = server.rows("SELECT CURRENT_TIMESTAMP()")
    policy = "CREATE OR REPLACE ROW ACCESS POLICY p ON d.t GRANT TO ('allAuthenticatedUsers')"
    server.rows(f"{policy} FILTER USING (s LIKE '%77')")
    session = open_session(server, selected_fields=["n"])
    assert numbers(read(server, session.streams[0], 1)) == [177, 277, 377]
    probe = "IF(s = 'row 5', ERROR(s), n > 100)"
    assert numbers(read_all(server, row_restriction=probe)) == [177, 277, 377]
    for past in ({"at": then}, {"table": f"t@{int(then.timestamp() * 1000)}"}):
        with pytest.raises(exceptions.PermissionDenied):
            open_session(server, **past)
    server.rows(
        f"CREATE TABLE d.u AS SELECT 1 AS k; {policy} FILTER USING (n IN (SELECT k FROM d.u))"
    )
    with pytest.raises(exceptions.InvalidArgument, match="simple filters"):
        open_session(server)


def test_refusals(server):
    create_partitioned(server)
    server.rows(
        "CREATE VIEW d.v AS SELECT 1 AS n;"
        "CREATE MATERIALIZED VIEW d.m AS SELECT COUNT(*) AS n FROM d.t;"
        "CREATE TABLE d.guarded (day DATE) PARTITION BY day"
        " OPTIONS (require_partition_filter = TRUE)"
    )
    for options, message in [
        ({"table": "v"}, "type VIEW"),
        ({"table": "m"}, "type MATERIALIZED_VIEW"),
        ({"table": "guarded"}, "without a filter"),
        ({"table": "projects/test/tables/t"}, "resource name"),
        ({"form": "DATA_FORMAT_UNSPECIFIED"}, "ARROW or AVRO"),
        ({"most": -1}, "negative"),
        ({"most": 1, "least": 2}, "less than"),
        ({"selected_fields": ["nope"]}, "non-existent"),
        ({"sample_percentage": 101}, "at most 100"),
        ({"row_restriction": "nope > 1"}, r"nope.* at \[1:1\]"),
        ({"row_restriction": "n"}, "BOOL"),
        ({"row_restriction": "TRUE) UNION ALL (SELECT 1"}, "Syntax error"),
        ({"row_restriction": "TRUE; DROP TABLE d.t"}, "Syntax error"),
        ({"row_restriction": "TRUE LIMIT 1"}, "Syntax error"),
        ({"row_restriction": "SUM(n) > 1"}, "not allowed"),
        ({"row_restriction": "RAND() < 0.5"}, "non-deterministic"),
        ({"row_restriction": "n IN (SELECT n FROM d.t)"}, "simple filters"),
        ({"row_restriction": "(" * 100000}, ""),
        ({"row_restriction": "é" * 100000}, ""),
        ({"row_restriction": " " * (2 << 20)}, "1 MB"),
        ({"row_restriction": "1 / (n - 399) > 0"}, "division by zero"),
    ]:
        with pytest.raises(exceptions.InvalidArgument, match=message or None):
            read_all(server, **options)
    with pytest.raises(exceptions.NotFound):
        open_session(server, "nope")
    name = open_session(server).name
    for unknown in (f"{name}/streams/0-9", f"{name}/streams/x", f"{name}0/streams/0-1"):
        with pytest.raises(exceptions.NotFound):
            read(server, types.ReadStream(name=unknown))
