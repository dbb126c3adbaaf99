"""ORC files that pyarrow wrote, loaded through Google's client."""

import datetime as dt
import io
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from google.cloud import bigquery
from pyarrow import orc


def load(server, columns, **options):
    file = io.BytesIO()
    orc.write_table(pa.table(columns), file, **options)
    config = bigquery.LoadJobConfig(source_format="ORC")
    server.client.load_table_from_file(file, "d.t", job_config=config, rewind=True).result()
    return [dict(row) for row in server.client.list_rows("d.t")]


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd"])
def test_values_keep_their_types(server, codec):
    row = {
        "b": True,
        "i": -(2**63),
        "f": 1.5,
        "s": "é",
        "x": b"\xff",
        "d": dt.date(1, 1, 1),
        "late": dt.datetime(9999, 12, 31, 1, 2, 3, 456789, tzinfo=dt.UTC),
        "early": dt.datetime(1960, 1, 2, 1, 2, 3, tzinfo=dt.UTC),
        "n": Decimal("-1.28"),
        "r": {"a": 1},
    }
    columns = {name: [value, None] for name, value in row.items()}
    columns["m"] = pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32()))
    columns["l"] = [[1, None, 2], None]
    assert load(server, columns, compression=codec) == [
        row | {"m": [{"key": "k", "value": 1}], "l": [1, 2]},
        dict.fromkeys(row) | {"m": [], "l": []},
    ]


@pytest.mark.parametrize("version", ["0.11", "0.12"])
def test_every_encoding_of_lengths(server, version):
    rng = random.Random(1)
    outliers = [5000 if n % 100 == 7 else rng.randrange(4) for n in range(1024)]
    lengths = [*outliers, *[3] * 20, *range(40), *(n * n for n in range(30, 0, -1)), 5, 5, 5, 1]
    texts = ["x" * length for length in lengths]
    assert load(server, {"s": texts}, file_version=version) == [{"s": text} for text in texts]


@pytest.mark.parametrize(("version", "codec"), [("0.11", "zlib"), ("0.12", "uncompressed")])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_times_on_both_sides_of_1970(server, version, codec, zone):
    rng = random.Random(2)
    micros = [sign * 10**digits for sign in (1, -1) for digits in range(17)]
    micros += [-999_999, -1_000_001, -1_999_999, *[-1_500_000] * 20, *range(-(10**7), 0, 250_000)]
    micros += [-(10**15 if n % 90 == 7 else rng.randrange(9) * 10**6) - 5 for n in range(1024)]
    micros += [rng.randrange(-(10**16), 10**15) // 10**n * 10**n for n in list(range(8)) * 40]
    kind, epoch = pa.timestamp("us", zone), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    columns = {
        "t": pa.array([None, *micros], kind),
        "l": pa.array([[], *([count] for count in micros)], pa.list_(kind)),
    }
    times = [epoch + dt.timedelta(microseconds=count) for count in micros]
    assert load(server, columns, file_version=version, compression=codec) == [
        {"t": None, "l": []},
        *({"t": time, "l": [time]} for time in times),
    ]


def test_every_stripe_is_read_once(server):
    count, file = 210_000, io.BytesIO()
    numbers = pa.array(range(count))
    orc.write_table(pa.table({"n": numbers, "s": numbers.cast("string")}), file, stripe_size=1024)
    assert orc.ORCFile(file).nstripes > 2
    server.load(io.BytesIO(file.getvalue()), "d.t", source_format="ORC").result()
    sums = "SELECT COUNT(*), SUM(n), COUNTIF(s = CAST(n AS STRING)) FROM d.t"
    assert server.rows(sums) == [(count, sum(range(count)), count)]
