"""Loads and external tables whose URIs name lists of files."""

import pytest
from google.api_core.exceptions import BadRequest, Forbidden, NotFound
from google.cloud import bigquery

OPTIONS = "format='CSV', uris=['gs://b/lists/*'], file_set_spec_type='NEW_LINE_DELIMITED_MANIFEST'"


@pytest.fixture
def bucket(tmp_path):
    for key in (1, 2, 3):
        (folder := tmp_path / f"gcs/b/t/k={key}").mkdir(parents=True)
        (folder / "part").write_text(f"n\n{key}0\n")
    (tmp_path / "gcs/b/lists").mkdir()
    return tmp_path / "gcs/b"


@pytest.fixture
def server(start, bucket):
    server = start("--gcs-dir", bucket.parent)
    server.client.create_dataset("d")
    return server


def load(server):
    settings = {
        "autodetect": True,
        "fileSetSpecType": "FILE_SET_SPEC_TYPE_NEW_LINE_DELIMITED_MANIFEST",
    }
    config = bigquery.LoadJobConfig.from_api_repr({"load": settings})
    return server.client.load_table_from_uri("gs://b/lists/a", "d.t", job_config=config).result()


def test_just_the_listed_files_are_read_each_once(server, bucket):
    (bucket / "lists/a").write_bytes(b"\xef\xbb\xbfgs://b/t/k=1/part\r\n\r\ngs://b/t/k=3/part ")
    (bucket / "lists/b").write_text("gs://b/t/k=3/part\n")
    assert load(server).input_files == 2
    assert server.rows("SELECT * FROM d.t ORDER BY n") == [(10,), (30,)]

    options = f"{OPTIONS}, hive_partition_uri_prefix='gs://b/t'"
    server.rows(f"LOAD DATA INTO d.loaded FROM FILES({options}) WITH PARTITION COLUMNS")
    server.rows(f"CREATE EXTERNAL TABLE d.outside WITH PARTITION COLUMNS OPTIONS({options})")
    for table in ("loaded", "outside"):
        assert server.rows(f"SELECT * FROM d.{table} ORDER BY n") == [(10, 1), (30, 3)]
    (bucket / "lists/a").write_text("")
    assert server.rows("SELECT _FILE_NAME AS f FROM d.outside") == [("gs://b/t/k=3/part",)]


def test_a_bad_manifest_loads_nothing(server, bucket, tmp_path):
    (tmp_path / "other.csv").write_text("n\n1\n")
    for text, fault, message in [
        ("\n", BadRequest, "list no files"),
        ("gs://b/t/k=1/part\ngs://b/t/*", BadRequest, "Line 2 .*wildcard.*gs://b/lists/a"),
        ("n\n10\n", BadRequest, "Line 1 of the manifest"),
        ("gs://b/t/k=1/part\ngs://b/gone", NotFound, "gs://b/gone.*gs://b/lists/a"),
        (f"file://{tmp_path}/other.csv", Forbidden, "--allow-location"),
    ]:
        (bucket / "lists/a").write_text(text)
        with pytest.raises(fault, match=message):
            load(server)
    assert list(server.client.list_tables("d")) == []
