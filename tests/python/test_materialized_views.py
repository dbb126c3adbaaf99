"""Materialized views and the result cache, through Google's client."""

import datetime

import pytest
from google.api_core.exceptions import BadRequest, NotFound
from google.cloud import bigquery

TOTALS = "SELECT k, AVG(x) AS mean FROM d.t GROUP BY k"


@pytest.fixture
def client(server):
    server.client.query(
        "CREATE TABLE d.t AS SELECT MOD(x, 2) AS k, x FROM UNNEST(GENERATE_ARRAY(1, 100)) x"
    ).result()
    return server.client


def run(client, sql, **settings):
    job = client.query(sql, bigquery.QueryJobConfig(**settings))
    return job, sorted(tuple(row) for row in job.result())


def test_a_view_is_created_changed_and_deleted_by_rest(client):
    view = bigquery.Table(f"{client.project}.d.v")
    view.mview_query = TOTALS
    view.clustering_fields = ["k"]
    view = client.create_table(view)
    assert view.table_type == "MATERIALIZED_VIEW"
    assert [field.name for field in view.schema] == ["k", "mean"]
    assert view.mview_enable_refresh
    assert view.mview_refresh_interval == datetime.timedelta(minutes=30)
    assert view.mview_last_refresh_time is not None

    refreshed = view.mview_last_refresh_time
    view.mview_enable_refresh = False
    view.mview_refresh_interval = datetime.timedelta(hours=1)
    view = client.update_table(view, ["mview_enable_refresh", "mview_refresh_interval"])
    assert (view.mview_enable_refresh, view.mview_last_refresh_time) == (False, refreshed)
    assert view.mview_refresh_interval == datetime.timedelta(hours=1)

    run(client, "INSERT d.t VALUES (2, 7)")
    assert run(client, "SELECT * FROM d.v")[1] == [(0, 51.0), (1, 50.0), (2, 7.0)]
    with pytest.raises(BadRequest, match="Cannot list a table of type MATERIALIZED_VIEW"):
        list(client.list_rows(view))
    view.mview_query = "SELECT k FROM d.t"
    with pytest.raises(BadRequest, match="cannot be updated"):
        client.update_table(view, ["mview_query"])
    client.delete_table(view)
    assert [table.table_id for table in client.list_tables("d")] == ["t"]


def test_a_query_of_the_table_reports_the_view_that_answered_it(client):
    sql = "SELECT AVG(x) FROM d.t WHERE k = 1"
    plain, expected = run(client, sql)
    run(client, f"CREATE MATERIALIZED VIEW d.v AS {TOTALS}")
    tuned, rows = run(client, sql, use_query_cache=False)
    assert rows == expected == [(50.0,)]
    saved = plain.total_bytes_processed - tuned.total_bytes_processed
    assert saved > 0
    assert tuned._properties["statistics"]["query"]["materializedViewStatistics"] == {
        "materializedView": [
            {
                "tableReference": {"projectId": client.project, "datasetId": "d", "tableId": "v"},
                "chosen": True,
                "estimatedBytesSaved": str(saved),
            }
        ]
    }


def test_a_hit_is_free_and_reuses_the_earlier_table_while_that_lasts(client):
    first, rows = run(client, TOTALS)
    second, same = run(client, TOTALS, maximum_bytes_billed=1)
    assert (first.cache_hit, second.cache_hit, same) == (False, True, rows)
    assert (second.total_bytes_processed, second.total_bytes_billed) == (0, 0)
    assert second.destination == first.destination
    assert sorted(tuple(row) for row in client.query_and_wait(TOTALS)) == rows

    client.delete_table(first.destination)
    third, same = run(client, TOTALS)
    assert (third.cache_hit, same) == (False, rows)


def test_a_job_can_refuse_the_cache_or_demand_it(client):
    with pytest.raises(NotFound):
        run(client, TOTALS, create_disposition="CREATE_NEVER")
    run(client, TOTALS)
    refused, _ = run(client, TOTALS, use_query_cache=False)
    demanded, _ = run(client, TOTALS, create_disposition="CREATE_NEVER")
    assert (refused.cache_hit, demanded.cache_hit) == (False, True)
    assert demanded.destination == refused.destination
    assert not run(client, TOTALS, destination=f"{client.project}.d.out")[0].cache_hit
