"""`gs://` at `STORAGE_EMULATOR_HOST`, and the reads of Azure, which are alike."""

import pytest
from fake_gcs import FakeGcs
from google.api_core.exceptions import BadRequest, Forbidden, NotFound


@pytest.fixture
def gcs():
    with FakeGcs() as gcs:
        yield gcs
        gcs.shutdown()


@pytest.fixture
def server(start, gcs):
    server = start("--allow-location", "gs://b/in", STORAGE_EMULATOR_HOST=gcs.url)
    server.client.create_dataset("d")
    return server


def load(server, uri, more=""):
    files = f"FILES(format='CSV', uris=['{uri}']{more})"
    server.rows(f"LOAD DATA INTO d.t (n INT64, s STRING) FROM {files}")


def test_a_wildcard_takes_every_page_and_no_folder_marker(server, gcs):
    names = ["in/a b.csv", "in/é%2F#?.csv", "in/sub/c.csv", "in/sub/d.csv", "in/z&.csv"]
    gcs.objects = {name: f"{n},x\n".encode() for n, name in enumerate(names)}
    gcs.objects |= {"in/": b"", "in/sub/": b"", "in2/a.csv": b"99,x\n"}
    load(server, "gs://b/in/*")
    assert server.rows("SELECT n FROM d.t ORDER BY n") == [(n,) for n in range(5)]
    assert not any("Authorization" in headers for headers in gcs.requests)


def test_a_large_object_is_read_in_a_few_ranges(server, gcs):
    gcs.objects["in/a"] = b"".join(b"%d,%s\n" % (n, b"x" * 1000) for n in range(7000))
    load(server, "gs://b/in/a")
    assert server.rows("SELECT COUNT(DISTINCT n), SUM(LENGTH(s)) FROM d.t") == [(7000, 7_000_000)]
    assert len([headers for headers in gcs.requests if "Range" in headers]) == 4


def test_an_object_that_is_replaced_fails_the_load(server, gcs):
    gcs.objects["in/a"] = b"1,old\n"
    gcs.before_read = lambda: gcs.objects.update({"in/a": b"2,new\n"})
    with pytest.raises(BadRequest, match=r"changed while it was read.*gs://b/in/a"):
        load(server, "gs://b/in/a", ", max_bad_records=10")


def test_failures_are_not_for_clients_to_retry(server, gcs):
    with pytest.raises(Forbidden, match="--allow-location gs://b/in2"):
        load(server, "gs://b/in2/a")
    assert not gcs.requests
    with pytest.raises(NotFound, match="Not found: URI gs://b/in/a"):
        load(server, "gs://b/in/a")
    gcs.objects["in/a"] = b"1,x\n"
    gcs.before_read = lambda: 503
    with pytest.raises(BadRequest, match="503"):
        load(server, "gs://b/in/a")


def test_a_listing_fails_as_a_read_does(server, gcs):
    for status, error in [(401, Forbidden), (403, Forbidden), (404, NotFound)]:
        gcs.listing_failure = status
        with pytest.raises(error, match=r"gs://b/in/\*"):
            load(server, "gs://b/in/*")


def test_an_export_arrives(server, gcs):
    server.rows("EXPORT DATA OPTIONS(uri='gs://b/in/*.csv', format='CSV') AS SELECT 1 AS n")
    assert gcs.objects == {"in/000000000000.csv": b"1\n"}


def test_azure_requests_are_signed_for_the_account_of_the_uri(start, gcs):
    container = "azure://shop.blob.core.windows.net/b"
    variables = {"AZURE_STORAGE_ENDPOINT": gcs.url, "AZURE_STORAGE_ACCOUNT_KEY": "a2V5"}
    server = start("--allow-location", container, **variables)
    server.client.create_dataset("d")
    gcs.objects["in/a"] = b"1,x\n"
    load(server, f"{container}/in/a")
    assert server.rows("SELECT * FROM d.t") == [(1, "x")]
    assert {headers["Authorization"].split(":")[0] for headers in gcs.requests} == {
        "SharedKey shop"
    }
