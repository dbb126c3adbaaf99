"""Every type through each format, by loads and by external tables."""

import io

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from every_type import COLUMNS, NOT_IN_AVRO, create_table, literals
from google.cloud import bigquery
from pyarrow import orc

# ORC's decimals end at 38 digits.
NOT_IN = {"AVRO": NOT_IN_AVRO, "ORC": ("bn", "bp")}


@pytest.fixture
def server(start, bucket):
    server = start("--gcs-dir", bucket.parent)
    server.client.create_dataset("d")
    return server


def in_orc(kind):
    """ORC has no TIME, so that goes as text."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, in_orc(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(in_orc(kind.value_type))
    return pa.string() if pa.types.is_time(kind) else kind


def write_file(server, path, file_format):
    config = bigquery.ExtractJobConfig(
        destination_format=file_format.replace("ORC", "PARQUET"), use_avro_logical_types=True
    )
    server.client.extract_table("d.t", "gs://b/f", job_config=config).result()
    if file_format == "ORC":
        rows = pq.read_table(path)
        schema = pa.schema([(field.name, in_orc(field.type)) for field in rows.schema])
        orc.write_table(rows.cast(schema), path)


@pytest.mark.parametrize("file_format", ["CSV", "NEWLINE_DELIMITED_JSON", "AVRO", "ORC", "PARQUET"])
def test_loads_and_external_tables_give_the_same_rows(server, bucket, file_format):
    create_table(server, NOT_IN.get(file_format, ()), nested=file_format != "CSV")
    write_file(server, bucket / "f", file_format)
    schema, expected = server.client.get_table("d.t").schema, literals(server, "d.t")
    csv = {"skipLeadingRows": "1", "allowQuotedNewlines": True} if file_format == "CSV" else {}

    load = bigquery.LoadJobConfig.from_api_repr({"load": {"sourceFormat": file_format, **csv}})
    load.schema = schema
    server.client.load_table_from_uri("gs://b/f", "d.loaded", job_config=load).result()
    assert literals(server, "d.loaded") == expected

    stated = {"sourceFormat": file_format, "sourceUris": ["gs://b/f"], "csvOptions": csv}
    table = bigquery.Table("test.d.lake", schema)
    table.external_data_configuration = bigquery.ExternalConfig.from_api_repr(stated)
    server.client.create_table(table)
    assert literals(server, "d.lake") == expected

    # With a filter on each ordered column, which may be pushed down to the file.
    filters = [
        f"SELECT '{name} {op}', id FROM {{t}} AS whole WHERE {name} {op} {value}"
        for name, (_, *values) in COLUMNS.items()
        if name not in ("j", *NOT_IN.get(file_format, ()))
        for op, value in zip((">=", "="), values, strict=True)
    ]
    sql = " UNION ALL ".join(filters)
    found, stored = (sorted(server.rows(sql.replace("{t}", name))) for name in ("d.lake", "d.t"))
    assert found == stored != []


def test_orc_holds_a_bignumeric_of_38_digits(server):
    file = io.BytesIO()
    tiny = pa.array(["0." + "0" * 37 + "1"]).cast(pa.decimal128(38, 38))
    orc.write_table(pa.table({"n": tiny}), file)
    file.seek(0)
    server.load(file, "d.t", source_format="ORC", decimal_target_types=["BIGNUMERIC"]).result()
    assert server.rows("SELECT n = BIGNUMERIC '1e-38' FROM d.t") == [(True,)]


def test_avro_loads_a_range_though_none_is_exported(server):
    bound = ["null", {"type": "int", "logicalType": "date"}]
    bounds = [{"name": name, "type": bound} for name in ("start", "end")]
    kind = {"type": "record", "name": "R", "sqlType": "RANGE", "fields": bounds}
    schema = {"type": "record", "name": "Root", "fields": [{"name": "r", "type": ["null", kind]}]}
    file = io.BytesIO()
    fastavro.writer(file, schema, [{"r": {"start": 1, "end": None}}, {"r": None}])
    file.seek(0)
    server.load(file, "d.t", source_format="AVRO", use_avro_logical_types=True).result()
    assert server.rows("SELECT CAST(r AS STRING) FROM d.t") == [
        ("[1970-01-02, UNBOUNDED)",),
        (None,),
    ]
