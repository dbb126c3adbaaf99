"""The Storage Write API: how protobuf and Arrow rows become a table's."""

import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2
from proto_rows import DEFAULT, append, descriptor, fault, message_class, request, send
from test_storage_read import SCALARS, open_session

MOMENT = datetime(2024, 2, 29, 23, 58, 57, 123456)
MICROS = 1709251137123456
PACKED_TIME = (23 << 12 | 58 << 6 | 57) << 20 | 123456
PACKED_DATE = (2024 << 9 | 2 << 5 | 29) << 37
COLOUR = descriptor_pb2.EnumDescriptorProto(
    name="Colour", value=[{"name": "RED", "number": 0}, {"name": "BLUE", "number": -2}]
)


def wrapper(name, kind):
    return descriptor(f"google_protobuf_{name}Value", value=kind)


def span(name):
    return descriptor(f"google_protobuf_{name}", seconds="int64", nanos="int32")


def bounds(kind):
    return descriptor(f"Of{kind}", start=kind, end=kind)


def units(number, size):
    return number.to_bytes(size, "little", signed=True)


# The column's type, the field's, its value, and the same in SQL.
ENCODINGS = [
    ("BOOL", "bool", True, "TRUE"),
    *[("BOOL", kind, 0, "FALSE") for kind in ["int32", "int64", "uint32", "uint64"]],
    ("BOOL", wrapper("Bool", "bool"), {}, "FALSE"),
    ("BYTES", "bytes", b"\x00\xff", r"b'\x00\xff'"),
    ("BYTES", "string", "é", "b'é'"),
    ("BYTES", wrapper("Bytes", "bytes"), {"value": b"a"}, "b'a'"),
    ("DATE", "int32", -719162, "DATE '0001-01-01'"),
    ("DATE", "int64", 2932896, "DATE '9999-12-31'"),
    ("DATE", "string", "2024-02-29", "DATE '2024-02-29'"),
    ("DATETIME", "string", str(MOMENT), f"DATETIME '{MOMENT}'"),
    ("DATETIME", "int64", PACKED_DATE | PACKED_TIME, f"DATETIME '{MOMENT}'"),
    ("TIME", "string", "23:58:57.123456", "TIME '23:58:57.123456'"),
    ("TIME", "int64", PACKED_TIME, "TIME '23:58:57.123456'"),
    ("FLOAT64", "double", 0.1, "0.1"),
    ("FLOAT64", "float", -1.5, "-1.5"),
    ("FLOAT64", wrapper("Double", "double"), {"value": 1e300}, "1e300"),
    ("FLOAT64", wrapper("Float", "float"), {}, "0.0"),
    *[("INT64", kind, -(2**63), str(-(2**63))) for kind in ["int64", "sint64", "sfixed64"]],
    *[("INT64", kind, -(2**31), str(-(2**31))) for kind in ["int32", "sint32", "sfixed32"]],
    *[("INT64", kind, 2**32 - 1, str(2**32 - 1)) for kind in ["uint32", "fixed32", "fixed64"]],
    ("INT64", COLOUR, -2, "-2"),
    ("INT64", wrapper("Int32", "int32"), {"value": -1}, "-1"),
    ("INT64", wrapper("Int64", "int64"), {"value": 2**40}, str(2**40)),
    ("INT64", wrapper("UInt32", "uint32"), {"value": 2**31}, str(2**31)),
    ("JSON", "string", '{"a": [1, null]}', """JSON '{"a":[1,null]}'"""),
    *[
        (decimal, kind, value, f"{decimal} '{value}'")
        for decimal in ["NUMERIC", "BIGNUMERIC"]
        for kind, value in [
            ("int32", -7),
            ("uint64", 2**64 - 1),
            ("double", 0.25),
            ("string", "1e-9"),
        ]
    ],
    ("NUMERIC", "bytes", units(-1_500_000_000, 5), "NUMERIC '-1.5'"),
    ("NUMERIC", wrapper("Bytes", "bytes"), {"value": units(128, 2)}, "NUMERIC '128e-9'"),
    ("BIGNUMERIC", "bytes", units(-(10**76), 32), "BIGNUMERIC '-1e38'"),
    ("STRING", "string", "longer than twelve bytes: é", "'longer than twelve bytes: é'"),
    ("STRING", COLOUR, -2, "'BLUE'"),
    ("STRING", wrapper("String", "string"), {}, "''"),
    ("TIMESTAMP", "int64", MICROS, f"TIMESTAMP '{MOMENT}'"),
    ("TIMESTAMP", "int32", -1, "TIMESTAMP_MICROS(-1)"),
    ("TIMESTAMP", span("Timestamp"), {"seconds": -1, "nanos": 5000}, "TIMESTAMP_MICROS(-999995)"),
    ("INTERVAL", "string", "1-2 3 4:5:6.7", "INTERVAL '1-2 3 4:5:6.7' YEAR TO SECOND"),
    ("INTERVAL", span("Duration"), {"seconds": -90}, "INTERVAL -90 SECOND"),
    ("RANGE<DATE>", bounds("int32"), {"start": 1}, "RANGE(DATE '1970-01-02', NULL)"),
    (
        "RANGE<DATETIME>",
        bounds("string"),
        {"end": str(MOMENT)},
        f"RANGE(NULL, DATETIME '{MOMENT}')",
    ),
    ("RANGE<TIMESTAMP>", bounds("int64"), {}, "RANGE<TIMESTAMP> '[UNBOUNDED, UNBOUNDED)'"),
]


@pytest.mark.parametrize("shape", ["plain", "repeated", "packed", "nested"])
def test_every_encoding_of_every_type_comes_back(server, shape):
    cases = {f"c{at}": case for at, case in enumerate(ENCODINGS)}
    is_array = shape in ("repeated", "packed")
    form, literal = ("ARRAY<{}>", "[{0}, {0}]") if is_array else ("{}", "{}")
    columns = ", ".join(f"{name} {form.format(case[0])}" for name, case in cases.items())
    schema = descriptor(
        **{name: [case[1]] if is_array else case[1] for name, case in cases.items()}
    )
    row = {name: [case[2]] * 2 if is_array else case[2] for name, case in cases.items()}
    for field in schema.field if shape == "packed" else []:
        field.options.packed = field.type not in (9, 11, 12)
    source = "d.t"
    rows = [{}, row]
    if shape == "nested":
        columns, source = f"r STRUCT<items ARRAY<STRUCT<{columns}>>>", "d.t, UNNEST(r.items)"
        schema = descriptor("Outer", r=descriptor("Middle", items=[schema]))
        rows = [{}, {"r": {"items": rows}}]
    server.rows(f"CREATE TABLE d.t ({columns})")
    append(server, schema, rows)

    shown = ", ".join(f"FORMAT('%T', {name})" for name in cases)
    expected = ", ".join(f"FORMAT('%T', {literal.format(case[3])})" for case in cases.values())
    absent = ("[]" if is_array else "NULL",) * len(cases)
    found = server.rows(f"SELECT {shown} FROM {source}")
    assert sorted(found) == sorted([absent, *server.rows(f"SELECT {expected}")])


def arrow_request(schema, rows):
    data = {
        "writer_schema": {"serialized_schema": bytes(schema)},
        "rows": {"serialized_record_batch": bytes(rows)},
    }
    return types.AppendRowsRequest(write_stream=DEFAULT, arrow_rows=data)


def test_arrow_rows_come_back(server):
    days = pa.struct([("start", pa.date32()), ("end", pa.date32())])
    cases = [
        ("BOOL", pa.bool_(), True),
        ("BYTES", pa.binary(), b"\xff"),
        ("DATE", pa.date32(), date(1, 1, 1)),
        ("DATETIME", pa.timestamp("us"), MOMENT),
        ("TIME", pa.time64("us"), time(1, 2, 3, 4)),
        ("TIMESTAMP", pa.timestamp("us", "UTC"), MOMENT.replace(tzinfo=UTC)),
        ("FLOAT64", pa.float32(), 1.5),
        ("INT64", pa.uint8(), 255),
        ("NUMERIC", pa.decimal128(5, 2), Decimal("-1.25")),
        ("BIGNUMERIC", pa.decimal256(76, 38), Decimal("1e-38")),
        ("STRING", pa.string(), "é"),
        ("RANGE<DATE>", days, {"start": date(2020, 1, 1), "end": None}),
        ("ARRAY<STRUCT<a INT64>>", pa.list_(pa.struct([("a", pa.int64())])), [{"a": 1}]),
    ]
    spelt = [
        ("JSON", pa.string(), '{"a": 1}', """JSON '{"a":1}'"""),
        ("DATE", pa.string(), "2020-01-02", "DATE '2020-01-02'"),
        ("DATE", pa.int32(), 1, "DATE '1970-01-02'"),
        ("INTERVAL", pa.string(), "0-1 2 0:0:3", "INTERVAL '0-1 2 0:0:3' YEAR TO SECOND"),
        (
            "INTERVAL",
            pa.month_day_nano_interval(),
            (1, 2, 3 * 10**9),
            "MAKE_INTERVAL(0, 1, 2, 0, 0, 3)",
        ),
    ]
    named = {f"c{at}": case for at, case in enumerate(cases + spelt)}
    server.rows(f"CREATE TABLE d.t ({', '.join(f'{n} {case[0]}' for n, case in named.items())})")
    batch = pa.record_batch({name: pa.array([case[2]], case[1]) for name, case in named.items()})
    (reply,) = send(server, arrow_request(batch.schema.serialize(), batch.serialize()))
    assert reply.error.message == ""
    plain = list(named)[: len(cases)]
    assert server.rows(f"SELECT {', '.join(plain)} FROM d.t") == [tuple(c[2] for c in cases)]
    for name in list(named)[len(cases) :]:
        pair = f"FORMAT('%T', {name}), FORMAT('%T', {named[name][3]})"
        ((found, expected),) = server.rows(f"SELECT {pair} FROM d.t")
        assert found == expected


def send_arrow(server, **columns):
    batch = pa.record_batch(columns)
    return send(server, arrow_request(batch.schema.serialize(), batch.serialize()))[0]


def test_bad_arrow_values_are_named_by_row(server):
    server.rows("CREATE TABLE d.t (n INT64, j JSON, days ARRAY<DATE>)")
    reply = send_arrow(
        server,
        n=pa.array([1, 2**63, 3, 4, 5], pa.uint64()),
        j=["1", "2", "{", "4", "5"],
        days=pa.array([[1], [], [2], [3, 4], [5, 2**30]], pa.large_list(pa.int32())),
    )
    assert [error.index for error in reply.row_errors] == [1, 2, 4]
    for error, column in zip(reply.row_errors, ["n", "j", "days"], strict=True):
        assert f"Column {column} " in error.message
    assert server.rows("SELECT * FROM d.t") == []


def test_what_arrow_holds_under_a_null_is_no_value(server):
    server.rows("CREATE TABLE d.t (r STRUCT<s STRUCT<j JSON>, x INT64>, a ARRAY<DATE>)")
    mask = pa.array([True, False])
    inner = pa.StructArray.from_arrays([pa.array(["", "1"])], ["j"])
    record = pa.StructArray.from_arrays([inner, pa.nulls(2)], ["s", "x"], mask=mask)
    days = pa.ListArray.from_arrays([0, 1, 2], ["", "2024-01-31"], mask=mask)
    assert send_arrow(server, r=record, a=days).error.message == ""
    assert server.rows("SELECT r IS NULL, INT64(r.s.j), a FROM d.t ORDER BY 1") == [
        (False, 1, [date(2024, 1, 31)]),
        (True, None, []),
    ]


def test_arrow_schemas_follow_the_rules_of_protobuf_ones(server):
    server.rows("CREATE TABLE d.t (n INT64 NOT NULL DEFAULT 3, s STRING, r ARRAY<STRUCT<a INT64>>)")
    assert send_arrow(server, s=["a"]).error.message == ""
    assert [error.index for error in send_arrow(server, n=[1, None]).row_errors] == [1]
    extra = send_arrow(server, r=[[{"a": 1, "b": 2}]])
    assert fault(extra) == "SCHEMA_MISMATCH_EXTRA_FIELDS" and "'r.b'" in extra.error.message
    coded = send_arrow(server, s=pa.array(["a"]).dictionary_encode())
    assert "s is dictionary-encoded" in coded.error.message
    assert server.rows("SELECT n, s FROM d.t") == [(3, "a")]


def test_arrow_from_the_read_api_is_appended_unchanged(server):
    columns = ", ".join(f"{sql} AS {name}" for name, (sql, _) in SCALARS.items())
    server.rows(
        f"CREATE TABLE d.source AS WITH v AS (SELECT {columns})"
        " SELECT 1 AS n, v.*, v AS record, [v, v] AS records FROM v;"
        "INSERT d.source (n) VALUES (2); CREATE TABLE d.t LIKE d.source"
    )
    session = open_session(server, "source")
    for response in server.reader.read_rows(session.streams[0].name):
        rows = response.arrow_record_batch.serialized_record_batch
        (reply,) = send(server, arrow_request(session.arrow_schema.serialized_schema, rows))
        assert reply.error.message == ""
    source, copy = (
        server.rows(f"SELECT FORMAT('%T', r) FROM d.{table} r ORDER BY n")
        for table in ("source", "t")
    )
    assert len(source) == 2 and copy == source


def test_bad_rows_are_named_and_refuse_their_append(server):
    server.rows("CREATE TABLE d.t (n INT64 NOT NULL, s STRING(2), day DATE, r RANGE<DATE>)")
    schema = descriptor(n="uint64", s="string", day="int32", r=bounds("int32"))
    unreadable = [
        {"n": 1},
        {"n": 2**63},
        {"day": 2932897},
        {"r": {"start": 2, "end": 1}},
        b"\x12\x01\xff",
        b"\x12\x05a",
        b"\x0a\x00",
        b"\x48\x01",
    ]
    unfit = [{}, {"n": 1}, {"n": 1, "s": "abc"}]
    replies = send(server, *[request(schema, rows) for rows in [unreadable, unfit, [{"n": 5}]]])
    assert [[error.index for error in reply.row_errors] for reply in replies] == [
        [1, 2, 3, 4, 5, 6, 7],
        [0, 2],
        [],
    ]
    assert replies[0].row_errors[1].message == "Field day: Invalid DATE value: 2932897"
    assert server.rows("SELECT n FROM d.t") == [(5,)]


def test_schemas_that_do_not_fit_are_refused(server):
    server.rows("CREATE TABLE d.t (n INT64, r STRUCT<n INT64>)")
    deep = descriptor()
    for _ in range(80):
        deep = descriptor(r=deep)
    undefined = descriptor(r=descriptor("Inner"))
    del undefined.nested_type[:]
    schemas = [
        descriptor(x="int64"),
        deep,
        descriptor(n="string"),
        descriptor(n=["int64"]),
        undefined,
    ]
    extra, nested, text, repeated, unknown = send(server, *[request(s, [b""]) for s in schemas])
    assert fault(extra) == fault(nested) == "SCHEMA_MISMATCH_EXTRA_FIELDS"
    assert "proto field type string, BigQuery field type INT64" in text.error.message
    assert "repeated int64" in repeated.error.message
    assert '"Inner" is not defined' in unknown.error.message


def test_protobuf_rules_for_names_defaults_and_repeats(server):
    server.rows("CREATE TABLE d.t (`größe` INT64, B BYTES, r STRUCT<x INT64, y INT64>)")
    schema = descriptor(n="int64", b="bytes", r=descriptor("Inner", x="int64", y="int64"))
    schema.field[0].default_value, schema.field[1].default_value = "0", r"a\000\n"
    row = message_class(schema)
    twice = row(n=1, r={"x": 1}).SerializeToString() + row(n=2, r={"y": 2}).SerializeToString()
    schema.field[2].type_name = ".some.package.Row.Inner"
    column_name = b"\xaa\x9b\xbc\xc7\x0d\x07" + "größe".encode()
    schema.field[0].options.MergeFromString(column_name)
    append(server, schema, [b"", twice])
    assert server.rows("SELECT * FROM d.t ORDER BY 1") == [
        (0, b"a\0\n", None),
        (2, b"a\0\n", {"x": 1, "y": 2}),
    ]


def test_missing_values_are_null_or_the_default(server):
    server.rows("CREATE TABLE d.t (n INT64, a STRING DEFAULT 'a', b STRING DEFAULT 'b')")
    schema = descriptor(n="int64", a="string")
    send(
        server,
        request(schema, [{"n": 1}]),
        request(schema, [{"n": 2}], missing_value_interpretations={"A": 2}),
        request(schema, [{"n": 3}], default_missing_value_interpretation=2),
        request(schema, [{"n": 4}, {"n": 5, "a": "own"}]),
        request(schema, [{"n": 6}], missing_value_interpretations={"a": 1}),
    )
    expected = [(a, "b") for a in [None, "a", "a", "a", "own", None]]
    assert server.rows("SELECT a, b FROM d.t ORDER BY n") == expected


def test_damaged_input_is_taken_or_refused_but_never_breaks_the_server(server):
    server.rows("CREATE TABLE d.t (s STRING, r ARRAY<STRUCT<n ARRAY<INT64>>>)")
    rng = random.Random(5)

    def damaged(whole):
        data = bytearray(bytes(whole))
        data[rng.randrange(len(data))] = rng.randrange(256)
        return bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])

    schema = descriptor(s="string", r=[descriptor("Inner", n=["sint64"])])
    row = {"s": "text", "r": [{"n": [1, -300]}, {"n": []}]}
    encoded, batch = (
        message_class(schema)(**row).SerializeToString(),
        pa.RecordBatch.from_pylist([row]),
    )
    requests = [request(schema, [damaged(encoded)]) for _ in range(200)]
    requests += [
        arrow_request(batch.schema.serialize(), damaged(batch.serialize())) for _ in range(200)
    ]
    requests += [
        arrow_request(damaged(batch.schema.serialize()), batch.serialize()) for _ in range(100)
    ]
    replies = send(server, *requests)
    assert len(replies) == len(requests)
    assert {reply.error.code for reply in replies} == {0, 3}
    assert [reply.error.message for reply in replies if "Internal" in reply.error.message] == []
    taken = sum(reply.error.code == 0 for reply in replies)
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(taken,)]
