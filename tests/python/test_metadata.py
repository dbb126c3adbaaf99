"""Query plans, and what INFORMATION_SCHEMA says about jobs of every type."""

import io

from google.cloud import bigquery


def test_a_plan_counts_the_rows_of_each_stage(server):
    server.rows("CREATE TABLE d.t AS SELECT x FROM UNNEST(GENERATE_ARRAY(1, 1000)) x")
    job = server.client.query(
        "SELECT MOD(x, 7) k, COUNT(*) FROM d.t WHERE MOD(x, 2) = 0 GROUP BY k"
    )
    job.result()
    job.reload()
    plan = job.query_plan
    assert [(s.name, s.input_stages, s.records_read, s.records_written) for s in plan] == [
        ("S00: Input", [], 1000, 500),
        ("S01: Aggregate", [0], 500, 7),
        ("S02: Output", [1], 7, 7),
    ]
    assert plan[0].steps[0].kind == "READ"
    for stage in plan:
        assert stage.status == "COMPLETE"
        assert job.started <= stage.start <= stage.end <= job.ended
        assert stage.compute_ms_avg <= stage.compute_ms_max <= stage.slot_ms <= job.slot_millis
    (sample,) = job.timeline
    assert sample.slot_millis == job.slot_millis
    assert sample.completed_units == sum(stage.parallel_inputs for stage in plan)


def test_a_dry_run_has_no_plan(server):
    job = server.client.query("SELECT 1", bigquery.QueryJobConfig(dry_run=True))
    assert (job.query_plan, job.timeline) == ([], [])


def test_jobs_show_the_tables_that_loads_and_copies_write(server):
    config = bigquery.LoadJobConfig(schema=[bigquery.SchemaField("x", "INTEGER")])
    server.client.load_table_from_file(io.BytesIO(b"1\n"), "d.loaded", job_config=config).result()
    server.client.copy_table("d.loaded", "d.copied").result()
    rows = server.client.query_and_wait(
        """SELECT job_type, destination_table.table_id FROM `region-us`.INFORMATION_SCHEMA.JOBS
        WHERE job_type != 'QUERY' ORDER BY job_type"""
    )
    assert [tuple(row) for row in rows] == [("COPY", "copied"), ("LOAD", "loaded")]
