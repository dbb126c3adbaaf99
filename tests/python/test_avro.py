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
