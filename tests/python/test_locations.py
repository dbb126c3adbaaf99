"""Load jobs from `sourceUris` and `LOAD DATA`, over `file://` and a folder for `gs://`."""

import csv
import datetime
import gzip
import io
import json
import random

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.api_core.exceptions import BadRequest, Forbidden, NotFound
from google.cloud import bigquery
from google.cloud.bigquery import SchemaField

DAY = datetime.date(2024, 1, 31)


@pytest.fixture
def server(start, tmp_path):
    server = start("--gcs-dir", tmp_path / "gcs", "--allow-location", f"file://{tmp_path}")
    server.client.create_dataset("d")
    return server


@pytest.fixture
def put(tmp_path):
    def put(name, content):
        path = tmp_path / "gcs/b" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return f"file://{path}"

    return put


def load(server, uris, hive=None, **options):
    config = bigquery.LoadJobConfig(**options)
    if hive:
        stated = {"mode": hive[0], "sourceUriPrefix": hive[1]}
        config.hive_partitioning = bigquery.HivePartitioningOptions.from_api_repr(stated)
    return server.client.load_table_from_uri(uris, "d.t", job_config=config).result()


def table(server):
    return server.rows("SELECT * FROM d.t ORDER BY 1")


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def files(name, more=""):
    return f"FROM FILES(format='CSV', uris=['gs://b/{name}']{more})"


def test_nothing_is_allowed_by_default(start, put):
    server = start()
    server.client.create_dataset("d")
    with pytest.raises(Forbidden, match="--allow-location file:///"):
        load(server, put("a.csv", "1\n"), autodetect=True)


def test_the_data_folder_is_never_a_location(server, tmp_path):
    with pytest.raises(Forbidden, match="data folder"):
        load(server, f"file://{tmp_path}/data/*", autodetect=True)


def test_several_files_share_a_detected_schema(server, put):
    put("in/0.csv", "id,price\n")
    put("in/1.csv", "id,price\n1,2\n")
    put("in/2.csv.gz", gzip.compress(b"price,id\n2.5,2\n"))
    put("in/_SUCCESS", "")
    job = load(server, ["gs://b/in/*", put("other.csv", "id,price\n3,4\n")], autodetect=True)
    assert (job.input_files, job.output_rows) == (5, 3)
    assert table(server) == [(1, 2.0), (2, 2.5), (3, 4.0)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("source_format", ["CSV", "NEWLINE_DELIMITED_JSON"])
def test_rows_load_the_same_from_one_file_as_from_several(server, put, source_format, seed):
    chance = random.Random(seed)
    values = [None, None, 1, 2.5, 2**60 + 1, "2024-01-31", "2024-01-31 10:00:00", "x"]
    kinds = {f"c{n}": chance.sample(values, 2) for n in range(30)}
    rows = [{"id": n} | {c: chance.choice(kind) for c, kind in kinds.items()} for n in range(4)]

    def text(rows):
        if source_format != "CSV":
            return "".join(json.dumps(row) + "\n" for row in rows)
        csv.writer(file := io.StringIO()).writerows([rows[0], *(row.values() for row in rows)])
        return file.getvalue()

    put("one", text(rows))
    put("several/blank.gz", gzip.compress(b""))
    for n, row in enumerate(rows):
        put(f"several/{n}", text([row]))
    loaded = []
    for uri in ["gs://b/one", "gs://b/several/*"]:
        options = {"source_format": source_format, "write_disposition": "WRITE_TRUNCATE"}
        load(server, uri, autodetect=True, **options)
        loaded.append((server.client.get_table("d.t").schema, table(server)))
    assert loaded[0] == loaded[1]


def test_files_without_a_header_merge_by_position(server, put):
    put("1", "1,\n")
    put("2", "2.5,7\n")
    load(server, "gs://b/*", autodetect=True)
    names = [field.name for field in server.client.get_table("d.t").schema]
    assert (names, table(server)) == (["double_field_0", "int64_field_1"], [(1, None), (2.5, 7)])


def test_json_files_may_differ_in_their_fields(server, put):
    put("1.json", '{"id": 1, "r": null}\n')
    put("2.json", '{"id": 2, "r": {"a": 1}, "s": "x"}\n')
    load(server, "gs://b/*", autodetect=True, source_format="NEWLINE_DELIMITED_JSON")
    assert server.rows("SELECT id, r.a, s FROM d.t ORDER BY 1") == [(1, None, None), (2, 1, "x")]


def test_one_bad_file_loads_nothing_and_bad_records_add_up(server, put):
    for n in range(40):
        put(f"{n}.csv", f"{n}\n" + ("oops\n" if n in (7, 30) else ""))
    schema = [SchemaField("n", "INTEGER")]
    with pytest.raises(BadRequest, match=r"oops.*File: gs://b/(7|30)\.csv"):
        load(server, "gs://b/*", schema=schema)
    with pytest.raises(BadRequest, match="more bad records than the 1"):
        load(server, "gs://b/*", schema=schema, max_bad_records=1)
    with pytest.raises(NotFound, match="Not found: URI gs://b/none"):
        load(server, ["gs://b/1.csv", "gs://b/none*"], schema=schema)
    assert not list(server.client.list_tables("d"))
    assert len(load(server, "gs://b/*", schema=schema, max_bad_records=2).errors) == 2
    assert table(server) == [(n,) for n in range(40)]


@pytest.mark.parametrize(
    ("hive", "keys"),
    [
        (("AUTO", "gs://b/t"), (DAY, 7)),
        (("STRINGS", "gs://b/t/"), ("2024-01-31", "07")),
        (("CUSTOM", "gs://b/t/{day:DATE}/{shop:STRING}"), (DAY, "07")),
    ],
)
def test_hive_keys_become_columns(server, put, hive, keys):
    put("t/day=2024-01-31/shop=07/a", parquet(n=[1]))
    put("t/day=2024-01-31/shop=__HIVE_DEFAULT_PARTITION__/a", parquet(n=[2]))
    load(server, "gs://b/t/*", hive, source_format="PARQUET")
    assert table(server) == [(1, *keys), (2, keys[0], None)]


def test_hive_keys_take_their_place_and_type_from_the_table(server, put):
    server.rows("CREATE TABLE d.t (a INT64, shop STRING, b INT64)")
    put("t/shop=07/a", "1,2\n")
    load(server, "gs://b/t/*", ("AUTO", "gs://b/t"))
    assert table(server) == [(1, "07", 2)]
    put("u/shop=1/a", "shop,n\n1,2\n")
    with pytest.raises(BadRequest, match="also a column"):
        load(
            server,
            "gs://b/u/*",
            ("AUTO", "gs://b/u"),
            autodetect=True,
            write_disposition="WRITE_TRUNCATE",
        )


def test_the_schema_is_that_of_the_last_file_or_the_reference(server, put):
    put("1", parquet(a=[1]))
    put("2", parquet(a=[2], b=["x"]))
    options = {"source_format": "PARQUET", "write_disposition": "WRITE_TRUNCATE"}
    load(server, "gs://b/*", **options)
    assert table(server) == [(1, None), (2, "x")]
    load(server, "gs://b/*", reference_file_schema_uri="gs://b/1", **options)
    assert table(server) == [(1,), (2,)]


def test_avro_options_reach_jobs_and_statements(server, put):
    day = {"name": "day", "type": {"type": "int", "logicalType": "date"}}
    schema = {"type": "record", "name": "row", "fields": [day]}
    fastavro.writer(file := io.BytesIO(), schema, [{"day": DAY}])
    put("a", file.getvalue())
    load(server, "gs://b/a", source_format="AVRO")
    assert table(server) == [(19753,)]
    options = "format='AVRO', uris=['gs://b/a'], enable_logical_types=true"
    server.rows(f"LOAD DATA OVERWRITE d.t FROM FILES({options})")
    assert table(server) == [(DAY,)]


def test_load_data_creates_appends_and_overwrites(server, put):
    put("a", "n,day\n1,2024-01-31\n")
    head = "d.t PARTITION BY day CLUSTER BY n OPTIONS(description='first')"
    job = server.client.query(f"LOAD DATA INTO {head} {files('a')}")
    assert (list(job.result()), job.statement_type) == ([], "LOAD_DATA")
    server.client.query(f"LOAD DATA INTO d.t {files('a')}", bigquery.QueryJobConfig(dry_run=True))
    server.rows(f"LOAD DATA INTO {head} {files('a')}")
    assert table(server) == [(1, DAY)] * 2
    with pytest.raises(BadRequest, match="must match"):
        server.rows(f"LOAD DATA INTO d.t OPTIONS(description='second') {files('a')}")
    server.rows("ALTER TABLE d.t RENAME TO old")
    server.rows("CREATE TABLE d.t AS SELECT 1.5 AS x")
    head = "d.t (m STRING PRIMARY KEY NOT ENFORCED, day DATE) OPTIONS(description='second')"
    server.rows(f"LOAD DATA OVERWRITE {head} {files('a', ', skip_leading_rows=1')}")
    assert table(server) == [("1", DAY)]
    old, new = server.client.get_table("d.old"), server.client.get_table("d.t")
    assert (old.time_partitioning.field, old.clustering_fields) == ("day", ["n"])
    assert (old.description, new.description) == ("first", "second")
    assert new.table_constraints.primary_key.columns == ["m"]


def test_load_data_into_one_partition(server, put):
    put("a", "3,2024-01-31\n")
    server.rows("CREATE TABLE d.t (n INT64, day DATE) PARTITION BY day")
    server.rows("INSERT d.t VALUES (1, '2024-01-30'), (2, '2024-01-31')")
    server.rows(f"LOAD DATA INTO d.t OVERWRITE PARTITIONS(day = DATE '2024-01-31') {files('a')}")
    server.rows(f"LOAD DATA INTO d.t PARTITIONS(day = '20240131') {files('a')}")
    with pytest.raises(BadRequest, match="different partitions"):
        server.rows(f"LOAD DATA INTO d.t OVERWRITE PARTITIONS(day = '2024-01-30') {files('a')}")
    assert [n for n, _ in table(server)] == [1, 3, 3]
    clauses = "PARTITIONS(_PARTITIONTIME = TIMESTAMP '2016-01-01') PARTITION BY _PARTITIONTIME"
    server.rows(f"LOAD DATA INTO d.u {clauses} {files('a')}")
    assert server.rows("SELECT STRING(_PARTITIONDATE) FROM d.u") == [("2016-01-01",)]


def test_load_data_into_a_temporary_table_with_declared_keys(server, put):
    put("t/k=01/a", "5\n")
    prefix = ", hive_partition_uri_prefix='gs://b/t'"
    source = f"(n INT64) {files('t/*', prefix)} WITH PARTITION COLUMNS (k STRING)"
    script = f"LOAD DATA INTO TEMP TABLE x {source}; LOAD DATA INTO x {source}; SELECT * FROM x"
    assert server.rows(script) == [(5, "01")] * 2


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("FROM FILES(format='CSV')", "needs the options format and uris"),
        (files("a", ", colour='red'"), "Unknown option: colour"),
        (files("a", ", skip_leading_rows=-1"), "option skip_leading_rows"),
        (files("a", ", file_set_spec_type='LIST'"), "file_set_spec_type|fileSetSpecType"),
        (files("a") + " WITH PARTITION COLUMNS", "go together"),
        ("PARTITIONS(n = 1) " + files("a"), "needs a partitioned table"),
        (files("../a"), "Invalid URI"),
        (files("*/*"), "only one"),
    ],
)
def test_load_data_refuses(server, put, rest, message):
    put("a", "1\n")
    with pytest.raises(BadRequest, match=message):
        server.rows(f"LOAD DATA INTO d.t {rest}")
