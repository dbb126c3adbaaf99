"""External tables over files in a folder that stands for Cloud Storage."""

import gzip
import io
import json
import os
import random
import time
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from google.api_core.exceptions import BadRequest, GoogleAPICallError, NotFound
from google.cloud import bigquery
from google.cloud.bigquery import ExternalConfig, QueryJobConfig, SchemaField
from server import PATIENCE_S

FORMATS = ["CSV", "NEWLINE_DELIMITED_JSON", "AVRO", "ORC", "PARQUET"]
PEOPLE = [{"id": 1, "name": "Ann"}, {"id": 2, "name": None}, {"id": 3, "name": "Zoë"}]


def encoded(source_format, rows):
    """Rows of an integer `id` and a text `name`."""
    if source_format == "CSV":
        return "".join(["id,name\n"] + [f"{r['id']},{r['name'] or ''}\n" for r in rows]).encode()
    if source_format == "NEWLINE_DELIMITED_JSON":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    out = io.BytesIO()
    if source_format == "AVRO":
        fields = [{"name": "id", "type": "long"}, {"name": "name", "type": ["null", "string"]}]
        fastavro.writer(out, {"type": "record", "name": "Root", "fields": fields}, rows)
    else:
        write = pq.write_table if source_format == "PARQUET" else pyarrow.orc.write_table
        write(pa.Table.from_pylist(rows), out)
    return out.getvalue()


@pytest.fixture
def put(tmp_path):
    """Writes a file of the bucket `b`."""

    def put(name, content):
        path = tmp_path / "gcs" / "b" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    (tmp_path / "gcs" / "b").mkdir(parents=True)
    return put


@pytest.fixture
def server(start, put, tmp_path):
    server = start("--gcs-dir", tmp_path / "gcs")
    server.client.create_dataset("d")
    return server


def run(server, sql, **options):
    job = server.client.query(sql, QueryJobConfig(**options), retry=None, job_retry=None)
    if not job.dry_run:
        job.result(job_retry=None)
    return job


def define(server, head, options):
    return run(server, f"CREATE OR REPLACE EXTERNAL TABLE d.t {head} OPTIONS ({options})")


@pytest.mark.parametrize("source_format", FORMATS)
def test_each_format_is_read_as_its_files_are_now(server, put, source_format):
    put("p/1", encoded(source_format, PEOPLE))
    job = define(server, "", f"format = '{source_format}', uris = ['gs://b/p/*']")
    assert job.statement_type == "CREATE_EXTERNAL_TABLE"
    assert server.rows("SELECT * FROM d.t") == [(1, "Ann"), (2, None), (3, "Zoë")]
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(3,)]
    put("p/2", encoded(source_format, [{"id": 4, "name": "Bo"}]))
    put("p/_SUCCESS", b"")
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(4,)]
    assert server.rows("SELECT name, _FILE_NAME AS f FROM d.t WHERE id >= 3") == [
        ("Zoë", "gs://b/p/1"),
        ("Bo", "gs://b/p/2"),
    ]


def test_the_resource_keeps_its_configuration_and_can_be_changed(server, put):
    put("a.csv.gz", gzip.compress(b"title\n1|x\n2|-\n"))
    put("b.csv.gz", gzip.compress(b"title\n3|y\n"))
    stated = {
        "sourceFormat": "CSV",
        "sourceUris": ["gs://b/a.csv.gz"],
        "compression": "GZIP",
        "csvOptions": {"skipLeadingRows": "1", "fieldDelimiter": "|", "nullMarker": "-"},
    }
    table = bigquery.Table("test.d.t", [SchemaField("n", "INTEGER"), SchemaField("s", "STRING")])
    table.external_data_configuration = ExternalConfig.from_api_repr(stated)
    table = server.client.create_table(table)
    assert table.table_type == "EXTERNAL"
    assert table.to_api_repr()["externalDataConfiguration"] == stated
    assert server.rows("SELECT * FROM d.t") == [(1, "x"), (2, None)]

    moved = stated | {"sourceUris": ["gs://b/b.csv.gz"]}
    table.external_data_configuration = ExternalConfig.from_api_repr(moved)
    table.description = "moved"
    server.client.update_table(table, ["external_data_configuration", "description"])
    run(server, "ALTER TABLE d.t SET OPTIONS (friendly_name = 'T')")
    assert server.rows("SELECT * FROM d.t") == [(3, "y")]
    assert run(server, "DROP EXTERNAL TABLE d.t").statement_type == "DROP_EXTERNAL_TABLE"
    with pytest.raises(NotFound):
        server.client.get_table("d.t")


def test_a_table_for_one_query(server, put):
    put("p.csv", encoded("CSV", PEOPLE))
    people = ExternalConfig("CSV")
    people.source_uris, people.autodetect = ["gs://b/p.csv"], True
    run(server, "CREATE TABLE d.n AS SELECT 3 AS id")
    sql = "SELECT people.name FROM people JOIN d.n USING (id)"
    job = run(server, sql, table_definitions={"people": people})
    assert [row.name for row in job.result()] == ["Zoë"]
    put("p.csv", encoded("CSV", [{"id": 3, "name": "Cy"}]))
    job = run(server, sql, table_definitions={"people": people})
    assert [row.name for row in job.result()] == ["Cy"]
    with pytest.raises(BadRequest, match="must be qualified"):
        run(server, "CREATE VIEW d.v AS SELECT * FROM people", table_definitions={"people": people})


def test_hive_keys_and_file_names_spare_files(server, put):
    good = put("h/day=2024-01-01/lang=en/f", b"1\n2\n")
    put("h/day=2024-01-02/lang=fr/f", b"broken\n")
    options = """format = 'CSV', uris = ['gs://b/h/*'], hive_partition_uri_prefix = 'gs://b/h'"""
    define(server, "(n INT64) WITH PARTITION COLUMNS", options)
    table = server.client.get_table("d.t")
    assert [field.field_type for field in table.schema] == ["INTEGER", "DATE", "STRING"]
    for condition in [
        "day < '2024-01-02'",
        "UPPER(lang) IN ('EN')",
        "_FILE_NAME LIKE '%=en/%'",
        "(lang = 'en' AND n = 1) OR (lang = 'en' AND n = 2)",
    ]:
        job = run(server, f"SELECT SUM(n), ANY_VALUE(lang) FROM d.t WHERE {condition}")
        assert [row.values() for row in job.result()] == [(3, "en")]
        assert job.total_bytes_processed == good.stat().st_size
    with pytest.raises(BadRequest, match="broken.*gs://b/h/day=2024-01-02/lang=fr/f"):
        server.rows("SELECT SUM(n) FROM d.t")

    head = "(n INT64) WITH PARTITION COLUMNS (day STRING, lang STRING)"
    define(server, head, options + ", require_hive_partition_filter = TRUE")
    assert server.rows("SELECT DISTINCT day FROM d.t WHERE lang = 'en'") == [("2024-01-01",)]
    with pytest.raises(BadRequest, match="without a filter over column.s. 'day', 'lang'"):
        run(server, "SELECT * FROM d.t WHERE n = 1 OR lang = 'en'", dry_run=True)

    table = server.client.get_table("d.t")
    narrowed = table.external_data_configuration
    assert narrowed.to_api_repr()["hivePartitioningOptions"]["fields"] == ["day", "lang"]
    narrowed.source_uris = ["gs://b/h/day=2024-01-01/*"]
    table.external_data_configuration = narrowed
    assert server.client.update_table(table, ["external_data_configuration"]).schema == table.schema
    assert server.rows("SELECT COUNT(*) FROM d.t WHERE day > '2000'") == [(2,)]


@pytest.mark.parametrize("head", ["", "(id INT64 NOT NULL, name STRING)"])
def test_the_ddl_recreates_the_table(server, put, head):
    put("h/k=1/f", b"id;name\n1;NA\n")
    options = """format = 'CSV', uris = ['gs://b/h/*'], field_delimiter = ';', quote = '',
        skip_leading_rows = 1, null_markers = ['NA', '"'], description = 'about',
        hive_partition_uri_prefix = 'gs://b/h'"""
    define(server, f"{head} WITH PARTITION COLUMNS", options)
    describe = "SELECT table_type, is_insertable_into, ddl FROM d.INFORMATION_SCHEMA.TABLES"
    [(kind, is_insertable, ddl)] = server.rows(describe)
    assert (kind, is_insertable) == ("EXTERNAL", "NO")
    run(server, f"DROP TABLE d.t; {ddl}")
    assert server.rows(describe) == [(kind, is_insertable, ddl)]
    assert server.rows("SELECT * FROM d.t") == [(1, None, 1)]
    assert server.rows("SELECT type, row_count FROM d.__TABLES__") == [(3, 0)]


def test_queries_agree_with_a_stored_copy(server, put):
    rng = random.Random(5)
    for name in range(3):
        rows = [
            {
                "id": name * 30_000 + n,
                "s": {"a": rng.choice([None, 1, 2]), "b": "x"} if n % 7 else None,
                "items": [{"k": n % 5, "v": "v"}] * (n % 3),
                "noise": rng.random(),
            }
            for n in range(30_000)
        ]
        out = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(rows), out, row_group_size=4000, compression="none")
        put(f"p/{name}", out.getvalue())
    define(server, "", "format = 'PARQUET', uris = ['gs://b/p/*'], enable_list_inference = TRUE")
    run(server, "CREATE TABLE d.copy AS SELECT * FROM d.t")
    assert server.rows("SELECT COUNT(DISTINCT id), COUNT(*) FROM d.copy") == [(90_000, 90_000)]
    queries = [
        "SELECT COUNT(s.a), COUNTIF(s IS NULL) FROM {t}",
        "SELECT SUM(k) FROM {t}, UNNEST(items) WHERE s.a = 1",
        "SELECT COUNT(*) FROM {t} x JOIN {t} y ON x.id = y.id + 1 WHERE y.id < 9",
        "SELECT COUNT(*) FROM (SELECT id FROM {t} LIMIT 5)",
        "SELECT (SELECT MAX(id) FROM {t} WHERE id < n) FROM UNNEST([5]) n",
    ]
    for op in ["<", "<=", "=", ">", ">=", "!=", "BETWEEN 3999 AND"]:
        edge = rng.randrange(1, 8) * 4000 + rng.choice([-1, 0])
        queries.append(f"SELECT COUNT(*), SUM(id) FROM {{t}} WHERE id {op} {edge}")
    for sql in queries:
        assert server.rows(sql.format(t="d.t")) == server.rows(sql.format(t="d.copy")), sql

    assert run(server, "SELECT SUM(id) FROM d.t").total_bytes_processed == 8 * 90_000
    assert run(server, "SELECT SUM(id) FROM d.t WHERE id < 9").total_bytes_processed == 8 * 4000
    assert run(server, "SELECT id FROM d.t LIMIT 1").total_bytes_processed < 8 * 90_000
    assert run(server, "SELECT id FROM d.t", dry_run=True).total_bytes_processed == 0
    with pytest.raises(GoogleAPICallError, match="exceeded limit for bytes billed"):
        run(server, "SELECT id FROM d.t", maximum_bytes_billed=1000)


@pytest.mark.parametrize("source_format", ["AVRO", "ORC", "PARQUET"])
def test_a_table_may_name_some_columns_of_files_with_a_schema(server, put, source_format):
    put("f", encoded(source_format, PEOPLE))
    define(server, "(name STRING)", f"format = '{source_format}', uris = ['gs://b/f']")
    assert server.rows("SELECT * FROM d.t") == [("Ann",), (None,), ("Zoë",)]


def test_only_the_named_nested_fields_of_parquet_are_read(server, put):
    rng = random.Random(3)

    def maybe(value):
        return rng.choice([None, value, value])

    def item():
        return {"text": "x" * 50, "k": maybe(rng.randrange(9)), "in": [{"p": 1, "q": 2}] * 2}

    rows = [
        {
            "s": maybe({"text": "x" * 50, "a": n, "t": maybe({"u": maybe(n), "v": -n})}),
            "items": [item() for _ in range(rng.randrange(3))],
            "m": [("k", n)] * rng.randrange(2),
        }
        for n in range(200)
    ]
    schema = pa.Table.from_pylist([row | {"m": None} for row in rows]).schema
    schema = schema.set(2, pa.field("m", pa.map_(pa.string(), pa.int64())))
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows, schema), out)
    put("f", out.getvalue())
    # In another order and case than the file's, and with fields that it lacks.
    columns = """(
        items ARRAY<STRUCT<fresh INT64, `in` ARRAY<STRUCT<q INT64 NOT NULL, p INT64>>, K INT64,
            text STRING NOT NULL>>,
        s STRUCT<t STRUCT<v INT64 NOT NULL, u INT64, fresh INT64>, a INT64, text STRING NOT NULL>,
        m STRUCT<key_value ARRAY<STRUCT<key STRING NOT NULL, value INT64>>>)"""
    options = "format = 'PARQUET', uris = ['gs://b/f'], enable_list_inference = TRUE"
    define(server, columns, options)
    run(server, "CREATE TABLE d.copy AS SELECT * FROM d.t")
    for sql in [
        "SELECT s.a, s.t.u FROM {t}",
        "SELECT s.t, s.t.u FROM {t}",
        "SELECT s, s.a FROM {t}",
        "SELECT s.t.fresh, s IS NULL, s.t IS NULL FROM {t}",
        "SELECT ARRAY_LENGTH(items) FROM {t}",
        "SELECT 1 FROM {t}, UNNEST(items)",
        "SELECT fresh FROM {t}, UNNEST(items)",
        "SELECT k, p, s.a FROM {t}, UNNEST(items) AS item, UNNEST(item.`in`)",
        "SELECT items[SAFE_OFFSET(1)].k FROM {t}",
        "SELECT value FROM {t}, UNNEST(m.key_value)",
    ]:
        found, stored = (sorted(server.rows(sql.format(t=t)), key=repr) for t in ("d.t", "d.copy"))
        assert found == stored != [], sql
    for sql in "SELECT COUNT(s.a) FROM d.t", "SELECT COUNT(k) FROM d.t, UNNEST(items)":
        job = run(server, sql)
        assert job.total_bytes_processed == 8 * next(iter(job.result()))[0] > 0


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc to see open files")
@pytest.mark.parametrize("source_format", FORMATS)
def test_cancelling_stops_a_scan_that_has_found_no_row(server, put, source_format):
    first = put("p/0", encoded(source_format, PEOPLE * 50_000))
    for name in range(1, 5000):
        os.link(first, first.with_name(str(name)))
    options = f"format = '{source_format}', uris = ['gs://b/p/*']"
    header = ", skip_leading_rows = 1" * (source_format == "CSV")
    define(server, "(id INT64, name STRING)", options + header)

    def await_reading(expected):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            held = map(os.path.realpath, Path(f"/proc/{server.process.pid}/fd").iterdir())
            try:
                if any(Path(path).parent == first.parent for path in held) == expected:
                    return
            except FileNotFoundError:  # It was closed just now.
                pass
            assert time.monotonic() < deadline
            time.sleep(0.01)

    job = server.client.query("SELECT * FROM d.t WHERE LENGTH(name) > id + 9", job_retry=None)
    await_reading(True)
    job.cancel()
    with pytest.raises(GoogleAPICallError, match="cancel"):
        job.result(timeout=PATIENCE_S, job_retry=None)
    await_reading(False)
    assert server.rows("SELECT COUNT(*) FROM (SELECT id FROM d.t LIMIT 2)") == [(2,)]


def test_skipping_row_groups_loses_no_row_of_any_type(server, put):
    rng = random.Random(11)
    numbers = sorted(rng.randrange(-3000, 3000) for _ in range(60))
    words = sorted("".join(rng.choices("aBé😀", k=2)) for _ in numbers)
    columns = {
        "unsigned": pa.array([2**31 + n for n in numbers], pa.uint32()),
        "small": pa.array(numbers, pa.int16()),
        "cents": pa.array([Decimal(n) / 100 for n in numbers], pa.decimal128(20, 2)),
        "nanos": pa.array(numbers, pa.timestamp("ns")),
        "day": pa.array(numbers, pa.date32()),
        "clock": pa.array([n + 3000 for n in numbers], pa.time32("ms")),
        "word": words,
        "long": ["x" * 100 + word for word in words],
        "bytes": [word.encode() for word in words],
        "real": [rng.choice([float("nan"), -0.0, 0.0, n]) for n in numbers],
        "flag": [n > 0 for n in numbers],
        "sparse": [n if n > 0 and n % 2 else None for n in numbers],
    }
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, row_group_size=4)
    put("f", out.getvalue())
    define(server, "", "format = 'PARQUET', uris = ['gs://b/f']")
    run(server, "CREATE TABLE d.copy AS SELECT * FROM d.t")
    tests = ["{} < {}", "{} <= {}", "{} = {}", "{1} <= {0}", "{} IS NOT DISTINCT FROM {}"]
    for name in columns:
        values = server.rows(f"SELECT FORMAT('%T', {name}) FROM d.copy WHERE {name} IS NOT NULL")
        conditions = [test.format(name, rng.choice(values)[0]) for test in tests]
        found, stored = (
            server.rows(
                "SELECT " + ", ".join(f"(SELECT COUNT(*) FROM {t} WHERE {c})" for c in conditions)
            )
            for t in ("d.t", "d.copy")
        )
        assert found == stored, conditions


def test_values_obey_their_columns(server, put):
    put("j", b'{"price": 1.239}\n')
    define(
        server, "(price NUMERIC(5, 2), tags ARRAY<INT64>)", "format = 'JSON', uris = ['gs://b/j']"
    )
    assert server.rows("SELECT CAST(price AS STRING), ARRAY_LENGTH(tags) FROM d.t") == [("1.24", 0)]


def test_statements_can_read_it_into_stored_tables(server, put):
    put("p", encoded("CSV", PEOPLE))
    define(server, "WITH CONNECTION DEFAULT", "format = 'CSV', uris = ['gs://b/p']")
    script = """
        DECLARE most DEFAULT (SELECT MAX(id) FROM d.t);
        CREATE TABLE d.s AS SELECT id, 'old' AS name FROM d.t WHERE id < most;
        MERGE d.s s USING d.t t ON s.id = t.id WHEN NOT MATCHED THEN INSERT ROW;
        DELETE d.s WHERE id IN (SELECT id FROM d.t WHERE name IS NULL);
        SELECT * FROM d.s ORDER BY id"""
    assert server.rows(script) == [(1, "old"), (3, "Zoë")]
    climb = "SELECT 0 AS n UNION ALL SELECT id FROM r JOIN d.t ON id = n + 1"
    assert server.rows(f"WITH RECURSIVE r AS ({climb}) SELECT MAX(n) FROM r") == [(3,)]


def test_bad_records_are_counted_over_all_files(server, put):
    put("c/1", b"1\nx\n")
    put("c/2", b"y\n2\n")
    define(server, "(n INT64)", "format = 'CSV', uris = ['gs://b/c/*'], max_bad_records = 2")
    assert server.rows("SELECT n FROM d.t") == [(1,), (2,)]
    assert server.rows("SELECT COUNT(*) FROM d.t") == [(2,)]
    define(server, "(n INT64)", "format = 'CSV', uris = ['gs://b/c/*'], max_bad_records = 1")
    with pytest.raises(BadRequest, match="more than 1 bad records"):
        server.rows("SELECT n FROM d.t")


def test_it_is_read_only(server, put):
    put("f", b"1\n")
    define(server, "(n INT64)", "format = 'CSV', uris = ['gs://b/f']")
    client = server.client
    for sql in [
        "INSERT d.t VALUES (1)",
        "UPDATE d.t SET n = 1 WHERE TRUE",
        "DELETE d.t WHERE TRUE",
        "TRUNCATE TABLE d.t",
        "ALTER TABLE d.t ADD COLUMN m INT64",
        "ALTER TABLE d.t SET OPTIONS (uris = ['gs://b/g'])",
        "CREATE TABLE d.c CLONE d.t",
        "CREATE SNAPSHOT TABLE d.c CLONE d.t",
        "CREATE OR REPLACE TABLE d.t (n INT64)",
        "CREATE MATERIALIZED VIEW d.m AS SELECT SUM(n) AS n FROM d.t",
        "SELECT * FROM d.t FOR SYSTEM_TIME AS OF CURRENT_TIMESTAMP()",
        "SELECT * FROM APPENDS(TABLE d.t, NULL, NULL)",
        "SELECT * FROM `d.t*`",
    ]:
        with pytest.raises(BadRequest, match="(?i)external"):
            run(server, sql)
    for call in [
        lambda: list(client.list_rows("d.t")),
        lambda: client.copy_table("d.t", "d.c").result(),
        lambda: client.extract_table("d.t", "gs://b/out").result(),
        lambda: client.insert_rows_json("d.t", [{"n": 1}]),
        lambda: server.load(io.BytesIO(b"1\n"), "d.t").result(),
        lambda: run(
            server, "SELECT 1 n", destination="test.d.t", write_disposition="WRITE_TRUNCATE"
        ),
    ]:
        with pytest.raises(BadRequest, match="EXTERNAL"):
            call()
    assert server.rows("SELECT * FROM d.t") == [(1,)]


def test_mistakes_name_their_cause(server):
    csv = "format = 'CSV', uris = ['gs://b/*']"
    for head, options, cause in [
        ("", "uris = ['gs://b/f']", "'format' is missing"),
        ("", "format = 'CSV'", "'uris' is missing"),
        ("", csv, "no file with data matches"),
        ("(n INT64)", f"{csv}, colour = 1", "Unknown option: colour"),
        ("(n INT64)", f"{csv}, skip_leading_rows = 'a'", "expected type INT64"),
        ("(n INT64)", f"{csv}, object_metadata = 'SIMPLE'", "Not implemented"),
        ("(n INT64) WITH PARTITION COLUMNS", csv, "hive_partition_uri_prefix"),
    ]:
        with pytest.raises(GoogleAPICallError, match=cause):
            define(server, head, options)
    define(server, "(n INT64)", csv)
    assert server.rows("SELECT * FROM d.t") == []
    define(server, "(n INT64)", "format = 'CSV', uris = ['gs://b/gone']")
    with pytest.raises(NotFound, match="gs://b/gone"):
        server.rows("SELECT * FROM d.t")


def test_a_location_must_be_allowed_when_the_table_is_read(server, put, start):
    put("f", b"1\n")
    define(server, "(n INT64)", "format = 'CSV', uris = ['gs://b/f']")
    run(server, "CREATE VIEW d.v AS SELECT * FROM d.t")
    assert server.rows("SELECT * FROM d.v") == [(1,)]
    server.kill()
    server = start()
    assert server.client.get_table("d.t").table_type == "EXTERNAL"
    with pytest.raises(GoogleAPICallError, match="--allow-location"):
        server.rows("SELECT * FROM d.v")
    with pytest.raises(GoogleAPICallError, match="--allow-location"):
        define(server, "(n INT64)", "format = 'CSV', uris = ['gs://b/f']")
