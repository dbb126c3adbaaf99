"""Copy jobs, time decorators and undeleting, through Google's client."""

import time

import pytest
from google.api_core.exceptions import BadRequest, Conflict, NotFound
from google.cloud import bigquery


def copy(server, sources, destination, **options):
    config = bigquery.CopyJobConfig(**options)
    return server.client.copy_table(sources, destination, job_config=config).result()


def moment():
    """A millisecond in which nothing changes."""
    now = int(time.time() * 1000) + 1
    time.sleep(0.005)
    return now


def partitions(server, table):
    return server.rows(
        "SELECT partition_id, total_rows FROM d.INFORMATION_SCHEMA.PARTITIONS"
        f" WHERE table_name = '{table}' ORDER BY 1"
    )


def test_dispositions_and_several_sources(server):
    server.rows("CREATE TABLE d.a AS SELECT x, 'a' AS s FROM UNNEST([1, 9]) x")
    server.rows("DELETE d.a WHERE x = 9")
    server.rows("CREATE TABLE d.b AS SELECT 'b' AS s, 2 AS x")
    server.rows("CREATE TABLE d.other AS SELECT 'text' AS x")
    with pytest.raises(NotFound):
        copy(server, "d.a", "d.t", create_disposition="CREATE_NEVER")
    job = copy(server, ["d.a", "d.b"], "d.t")
    assert job._properties["statistics"]["copy"] == {"copiedRows": "2", "copiedLogicalBytes": "22"}
    with pytest.raises(Conflict):
        copy(server, "d.a", "d.t")
    copy(server, "d.b", "d.t", write_disposition="WRITE_APPEND")
    with pytest.raises(BadRequest, match="Field x has changed type from STRING to INTEGER"):
        copy(server, ["d.a", "d.other"], "d.t", write_disposition="WRITE_TRUNCATE")
    assert server.rows("SELECT * FROM d.t ORDER BY x") == [(1, "a"), (2, "b"), (2, "b")]
    copy(server, "d.other", "d.t", write_disposition="WRITE_TRUNCATE")
    assert server.rows("SELECT * FROM d.t") == [("text",)]


def test_a_query_result_can_be_copied(server):
    job = server.client.query("SELECT 1 AS x")
    job.result()
    copy(server, job.destination, "d.kept")
    assert server.rows("SELECT x FROM d.kept") == [(1,)]
    assert server.client.get_table("d.kept").expires is None


def test_snapshots_clones_and_restoring(server):
    client = server.client
    server.rows("CREATE TABLE d.t AS SELECT 1 AS x")
    until = "2100-01-01T00:00:00Z"
    copy(server, "d.t", "d.s", operation_type="SNAPSHOT", destination_expiration_time=until)
    copy(server, "d.t", "d.c", operation_type="CLONE")
    snapshot, clone = client.get_table("d.s"), client.get_table("d.c")
    assert (snapshot.table_type, snapshot.expires.year, snapshot.num_rows) == ("SNAPSHOT", 2100, 1)
    assert snapshot.snapshot_definition.base_table_reference.table_id == "t"
    assert clone.clone_definition.base_table_reference.table_id == "t"

    server.rows("UPDATE d.t SET x = 2 WHERE TRUE")
    overwrite = {"write_disposition": "WRITE_TRUNCATE"}
    with pytest.raises(Conflict):
        copy(server, "d.t", "d.s", operation_type="SNAPSHOT", **overwrite)
    with pytest.raises(BadRequest, match="type SNAPSHOT"):
        copy(server, "d.t", "d.s", **overwrite)
    with pytest.raises(BadRequest, match="type TABLE"):
        copy(server, "d.c", "d.t", operation_type="RESTORE", **overwrite)
    with pytest.raises(Conflict):
        copy(server, "d.s", "d.t", operation_type="RESTORE")
    copy(server, "d.s", "d.t", operation_type="RESTORE", **overwrite)
    assert server.rows("SELECT x FROM d.t") == [(1,)]
    assert client.get_table("d.t").expires is None


def test_a_partition_is_replaced_alone(server):
    days = "SELECT DATE '2024-01-01' + n AS day FROM UNNEST({}) n"
    server.rows("CREATE TABLE d.t PARTITION BY day AS " + days.format([0, 1]))
    server.rows("CREATE TABLE d.new PARTITION BY day AS " + days.format([0, 0, 1, 1, 1]))
    overwrite = {"write_disposition": "WRITE_TRUNCATE"}
    between = moment()
    copy(server, "d.new$20240102", "d.t$20240102", **overwrite)
    with pytest.raises(BadRequest, match="different partitions"):
        copy(server, "d.new$20240102", "d.t$20240101", **overwrite)
    assert partitions(server, "t") == [("20240101", 1), ("20240102", 3)]
    assert server.rows(
        f"SELECT UNIX_MILLIS(last_modified_time) > {between} FROM d.INFORMATION_SCHEMA.PARTITIONS"
        " WHERE table_name = 't' ORDER BY partition_id"
    ) == [(False,), (True,)]


def test_shards_become_partitions(server):
    for day in ["20240101", "20240102"]:
        server.rows(f"CREATE TABLE d.log_{day} AS SELECT {day} AS x")
        copy(server, f"d.log_{day}", f"d.log${day}")
    with pytest.raises(Conflict):
        copy(server, "d.log_20240101", "d.log$20240101")
    assert server.rows("SELECT x FROM d.log WHERE _PARTITIONDATE = '2024-01-02'") == [(20240102,)]


def test_a_deleted_table_is_restored_after_a_restart(start):
    server = start()
    server.client.create_dataset("d")
    server.rows("CREATE TABLE d.t AS SELECT x FROM UNNEST(GENERATE_ARRAY(1, 50000)) x")
    whole = moment()
    server.rows("DELETE d.t WHERE x > 10")
    assert server.client.get_table(f"d.t@{whole}").num_rows == 50000
    assert server.rows("SELECT COUNT(*) FROM `d.t@0`") == [(50000,)]
    server.client.delete_table("d.t")
    server.kill()

    server = start()
    with pytest.raises(BadRequest, match="Invalid time travel timestamp .* Cannot read before"):
        copy(server, "d.t@-3600000", "d.t")
    copy(server, f"d.t@{whole}", "d.t")
    assert server.rows("SELECT SUM(x) FROM d.t") == [(1250025000,)]
    assert len(list((server.data_dir / "segments").iterdir())) == 1


def test_a_dataset_is_undeleted(server):
    def undelete(**body):
        path = "/projects/test/datasets/d:undelete"
        return server.client._connection.api_request("POST", path, data=body)

    server.rows("CREATE TABLE d.t AS SELECT 1 AS x")
    with pytest.raises(Conflict):
        undelete()
    server.client.delete_dataset("d", delete_contents=True)
    with pytest.raises(NotFound):
        undelete(deletionTime="2020-01-01T00:00:00Z")
    assert undelete()["datasetReference"]["datasetId"] == "d"
    assert server.rows("SELECT x FROM d.t") == [(1,)]
