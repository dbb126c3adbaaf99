"""Avro files that fastavro wrote, loaded through Google's client."""

import datetime as dt
import io
import random
from decimal import Decimal

import fastavro
import pytest
from google.api_core.exceptions import BadRequest
from google.cloud import bigquery


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def record(name, **fields):
    members = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def avro(schema, rows, codec="null"):
    file = io.BytesIO()
    fastavro.writer(file, schema, rows, codec=codec)
    return file.getvalue()


def load(server, content, **options):
    config = bigquery.LoadJobConfig(
        source_format="AVRO", write_disposition="WRITE_TRUNCATE", **options
    )
    server.client.load_table_from_file(io.BytesIO(content), "d.t", job_config=config).result()
    return [dict(row) for row in server.client.list_rows("d.t")]


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_values_keep_their_types(server, codec):
    wide = Decimal("-" + "5" * 39 + "." + "1" * 38)
    columns = {
        "b": ("boolean", True),
        "i": (["long", "null"], -(2**63)),
        "f": ("float", 1.5),
        "s": (["null", "string"], None),
        "x": ({"type": "fixed", "name": "X", "size": 2}, b"\xff\0"),
        "e": ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B"),
        "d": (logical("int", "date"), dt.date(1, 1, 1)),
        "t": (logical("int", "time-millis"), dt.time(1, 2, 3, 4000)),
        "ts": (logical("long", "timestamp-micros"), dt.datetime(1960, 1, 2, tzinfo=dt.UTC)),
        "n": (logical("bytes", "decimal", precision=5, scale=2), Decimal("-1.28")),
        "w": (logical("bytes", "decimal", precision=77, scale=38), wide),
        "r": ({"type": "array", "items": record("R", a="string")}, [{"a": "é"}, {"a": ""}]),
    }
    schema = record("Row", **{name: kind for name, (kind, _) in columns.items()})
    rows = [{name: value for name, (_, value) in columns.items()}] * 3
    options = {"use_avro_logical_types": True, "decimal_target_types": ["NUMERIC", "BIGNUMERIC"]}
    assert load(server, avro(schema, rows, codec), **options) == rows


def test_maps_unions_and_recursion(server):
    schema = record(
        "Row",
        m={"type": "map", "values": "int"},
        u=["null", "long", "string"],
        next=["null", "Row"],
        d=logical("int", "date"),
    )
    last = {"m": {}, "u": None, "next": None, "d": 0}
    assert load(server, avro(schema, [{"m": {"k": 1}, "u": "x", "next": last, "d": 7}])) == [
        {"m": [{"key": "k", "value": 1}], "u": {"long_value": None, "string_value": "x"}, "d": 7}
    ]


def test_a_cut_file_is_refused(server):
    whole = avro(record("Row", n="long"), [{"n": n} for n in range(100)])
    for end in random.Random(1).sample(range(len(whole) - 100, len(whole)), 10):
        with pytest.raises(BadRequest, match="cut off"):
            load(server, whole[:end])


def test_logical_types_are_numbers_unless_asked_for(server):
    second = dt.datetime(1969, 12, 31, 23, 59, 59)  # noqa: DTZ001
    duration = {"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"}
    fixed = {**logical("fixed", "decimal", precision=4, scale=1), "name": "F", "size": 2}
    columns = [
        (logical("long", "time-micros"), 1, dt.time(0, 0, 0, 1)),
        (logical("long", "timestamp-millis"), -1000, second.replace(tzinfo=dt.UTC)),
        (logical("long", "local-timestamp-millis"), -1000, second),
        (logical("long", "local-timestamp-micros"), -(10**6), second),
        (logical("long", "timestamp-nanos"), 5, 5),
        (logical("string", "uuid"), "0" * 32, "0" * 32),
        (duration, b"\1" * 12, b"\1" * 12),
        (fixed, Decimal("-0.5"), Decimal("-0.5")),
    ]
    kinds, plain, meant = (
        {f"c{n}": it for n, it in enumerate(each)} for each in zip(*columns, strict=True)
    )
    file = avro(record("Row", **kinds), [plain])
    assert load(server, file) == [plain]
    assert load(server, file, use_avro_logical_types=True) == [meant]


def test_a_null_element_names_its_column(server):
    schema = record("Row", r=record("R", tags={"type": "array", "items": ["null", "long"]}))
    with pytest.raises(BadRequest, match=r"Column r\.tags has an array with a NULL"):
        load(server, avro(schema, [{"r": {"tags": [1, None]}}]))


def with_defaults(schema, **fields):
    added = [{"name": name, "type": kind, "default": it} for name, (kind, it) in fields.items()]
    return schema | {"fields": added + schema["fields"]}


@pytest.fixture
def folder(start, tmp_path):
    """A server, and the folder that is its `gs://b`."""
    (tmp_path / "gcs/b").mkdir(parents=True)
    server = start("--gcs-dir", tmp_path / "gcs")
    server.client.create_dataset("d")
    return server, tmp_path / "gcs/b"


@pytest.mark.parametrize(
    "statement", ["LOAD DATA INTO d.t FROM FILES", "CREATE EXTERNAL TABLE d.t OPTIONS"]
)
def test_an_older_file_takes_the_defaults_of_the_last(folder, statement):
    server, path = folder
    item, inner = record("Item", a="int"), record("Inner", a="int")
    old = record("Row", gone="string", id="int", l={"type": "array", "items": item}, r=inner)
    new = with_defaults(
        record(
            "Row",
            id="long",
            l={"type": "array", "items": with_defaults(item, b=("string", "é"))},
            r=["null", with_defaults(inner, b=("boolean", True))],
        ),
        f=("float", 1.5),
        x=("bytes", "\xff"),
        u=(["long", "null"], -7),
        none=(["null", "long"], None),
        e=({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B"),
        d=(logical("int", "date"), 1),
        m=({"type": "map", "values": "int"}, {"k": 2}),
        s=(
            with_defaults(record("S", p={"type": "array", "items": "int"}), q=("int", 3)),
            {"p": [4]},
        ),
    )
    rows = [{"gone": "x", "id": n, "l": [{"a": n}] * n, "r": {"a": n}} for n in range(3)]
    (path / "1").write_bytes(avro(old, rows))
    (path / "2").write_bytes(avro(new, []))
    server.rows(f"{statement} (format='AVRO', uris=['gs://b/*'], enable_logical_types=true)")
    defaults = (1.5, b"\xff", -7, None, "B", dt.date(1970, 1, 2), [{"key": "k", "value": 2}])
    assert server.rows("SELECT * FROM d.t ORDER BY id") == [
        (*defaults, {"q": 3, "p": [4]}, n, [{"b": "é", "a": n}] * n, {"b": True, "a": n})
        for n in range(3)
    ]
    assert server.rows("SELECT e, id FROM d.t WHERE id = 1") == [("B", 1)]


def test_a_stated_schema_takes_defaults_whatever_files_a_query_reads(folder):
    server, path = folder
    old = record("Row", id="long")
    (path / "1").write_bytes(avro(old, [{"id": 1}]))
    create = "CREATE OR REPLACE EXTERNAL TABLE d.t (id INT64, n INT64) OPTIONS (format='AVRO', "
    server.rows(create + "uris=['gs://b/*'])")
    first = "SELECT n FROM d.t WHERE _FILE_NAME = 'gs://b/1'"
    assert server.rows(first) == [(None,)]
    for name, default in [("2", 7), ("0", 8)]:
        (path / name).write_bytes(avro(with_defaults(old, n=("long", default)), []))
    assert server.rows(first) == [(7,)]
    server.rows(create + "uris=['gs://b/*'], reference_file_schema_uri='gs://b/0')")
    assert server.rows(first) == [(8,)]


def test_a_record_that_shares_no_field_with_the_last_file_stays_a_record(folder):
    server, path = folder
    for name, rows in [("a", [{"l": [{"a": 1}] * 2}]), ("b", [])]:
        item = record("Item", **{name: ["null", "long"]})
        (path / name).write_bytes(avro(record("Row", l={"type": "array", "items": item}), rows))
    server.rows("LOAD DATA INTO d.t FROM FILES (format='AVRO', uris=['gs://b/*'])")
    assert server.rows("SELECT l FROM d.t") == [([{"b": None}] * 2,)]
