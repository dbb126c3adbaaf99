"""ORC files that pyarrow wrote, loaded through Google's client."""

import datetime as dt
import io
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from google.api_core.exceptions import GoogleAPICallError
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


@pytest.mark.parametrize("microsecond", [1, 500000])
def test_a_negative_fraction_is_refused_and_not_misread(server, microsecond):
    with pytest.raises(GoogleAPICallError, match="negative fraction"):
        load(server, {"t": [dt.datetime(1960, 1, 2, 0, 0, 0, microsecond, tzinfo=dt.UTC)]})
