"""What a load with schema detection makes of a file, and what it says about that."""

import datetime
import io
import random

import pytest
from google.api_core.exceptions import BadRequest

DAY_FIRST = "name,day\nAna,31/01/2024\nBo,01/02/2024\n"


def load(server, text, table="d.t", **options):
    return server.load(io.BytesIO(text.encode()), table, autodetect=True, **options).result()


def contents(server, table="d.t"):
    names = [field.name for field in server.client.get_table(table).schema]
    return names, server.rows(f"SELECT * FROM {table} ORDER BY 1")


def notes(job):
    return job._properties["statistics"]["load"].get("notes", [])


def test_dates_that_need_a_guess_stay_text_with_a_warning(server):
    job = load(server, DAY_FIRST)
    assert contents(server) == (["name", "day"], [("Ana", "31/01/2024"), ("Bo", "01/02/2024")])
    [warning] = job.errors
    assert job.error_result is None
    assert all(part in warning["message"] for part in ["Column day", "31/01/2024", "dateFormat"])
    assert load(server, DAY_FIRST).errors is None, "the table has settled the type"

    job = load(server, DAY_FIRST, date_format="DD/MM/YYYY", write_disposition="WRITE_TRUNCATE")
    assert job.errors is None
    assert contents(server)[1][1] == ("Bo", datetime.date(2024, 2, 1))


def test_load_data_warns_of_any_file_in_its_own_words(start, tmp_path):
    (folder := tmp_path / "gcs/b").mkdir(parents=True)
    (folder / "1").write_text("name,day\nCy,2024-03-04\n")
    (folder / "2").write_text(DAY_FIRST)
    (folder / "3").write_text(DAY_FIRST)
    server = start("--gcs-dir", tmp_path / "gcs")
    server.client.create_dataset("d")
    source = "FROM FILES(format='CSV', uris=['gs://b/*'])"
    (job := server.client.query(f"LOAD DATA INTO d.t {source}")).result()
    [warning] = server.client.get_job(job.job_id).errors
    assert "Column day" in warning["message"] and "set date_format" in warning["message"]
    with pytest.raises(BadRequest, match="set skip_leading_rows"):
        server.rows(f"LOAD DATA INTO d.u (name STRING, day DATE) {source}")


def test_other_notes_are_no_errors(server):
    job = load(server, "People\n\nid,zip\n1,00123\n,\n2,04567\n")
    assert contents(server) == (["id", "zip"], [(1, "00123"), (2, "04567")])
    assert job.errors is None
    assert [note.split()[0] for note in notes(job)] == ["The", "Column", "Rows"]


def test_a_header_is_found_above_figures_that_stay_text_and_no_row_is_taken_for_one(server):
    chance = random.Random(5)
    for number, form in enumerate(["{}/01/2024", "{} Jan 2024", "{},5", "00{}", "${}", "+49 {}"]):
        rows = [(f"p{n}", form.format(chance.randint(1, 28))) for n in range(chance.randint(2, 9))]
        text = "".join(f"{name};{value}\n" for name, value in rows)
        load(server, "who;what\n" + text, f"d.with{number}")
        assert contents(server, f"d.with{number}") == (["who", "what"], rows)
        load(server, text, f"d.without{number}", field_delimiter=";")
        assert contents(server, f"d.without{number}")[1] == rows


def test_ranges_and_dates_may_name_columns_of_numbers(server):
    load(server, "land,0-17,65+,31/01/2024\nDE,1,2,3\n")
    assert contents(server) == (["land", "_0_17", "_65_", "_31_01_2024"], [("DE", 1, 2, 3)])


def test_a_large_file_warns_as_a_small_one_does(server):
    text = DAY_FIRST + f"{'x' * 5000},02/02/2024\n" * 500
    assert "dateFormat" in load(server, text).errors[0]["message"]
    assert load(server, text, schema_update_options=["ALLOW_FIELD_ADDITION"]).errors is None


def test_a_delimiter_may_end_each_row_but_the_header(server):
    for table, options in [("d.found", {}), ("d.stated", {"skip_leading_rows": 1})]:
        load(server, "id,name\n1,a,\n2,b,\n", table, **options)
        assert contents(server, table) == (["id", "name"], [(1, "a"), (2, "b")])


def test_points_beside_decimal_commas_are_not_decimal(server):
    load(server, "id;price;sold\n1;1,5;1.234\n2;2,25;999\n")
    assert contents(server)[1] == [(1, "1,5", "1.234"), (2, "2,25", "999")]
    [warning] = load(server, "id;sold\n1;1.234\n", "d.alone").errors
    assert "decimal point" in warning["message"]


def test_what_is_unclear_names_its_cause(server):
    for text, message in [
        ("Sales, Q1\nid,name\n1,a\n2,b\n", "Line 1 may be the header.*skipLeadingRows"),
        ("Report,2024\nid,name\n1,a\n", "Line 1 may be the header.*skipLeadingRows"),
        ("Sales\nid\n1\n2\n", "Line 1 may be the header.*skipLeadingRows"),
        ("land,2023,2024\nDE,1.5,2.5\n", "Line 1 may be a header or data.*skipLeadingRows"),
        ("Ana,00123\nBo,45678\n", "Line 1 may be a header or data.*skipLeadingRows"),
        ("id,name\n1,a\n\ufeffid,name\n2,b\n", "also a value of column 1.*repeated header"),
        ("a b,a-b\n1,2\n", "Column 2 of the header gives the name a_b"),
        ('{"a":1,"b":2}\n', "Line 1.* is JSON.*sourceFormat"),
        ('{"a":1}\n', "Line 1.* is JSON.*sourceFormat"),
        ('"a"b,c\n', "Line 1.*close quote"),
    ]:
        with pytest.raises(BadRequest, match=message):
            load(server, text)
    load(server, "land,2023,2024\nDE,1.5,2.5\n", skip_leading_rows=1)
    assert contents(server) == (["land", "_2023", "_2024"], [("DE", 1.5, 2.5)])


def test_a_load_that_may_change_the_schema_knows_the_columns_of_its_table(server):
    server.rows("CREATE TABLE d.t (a STRING, b STRING)")
    adding = {"schema_update_options": ["ALLOW_FIELD_ADDITION"]}
    load(server, "b,a,c\nq,p,r\n", **adding)
    load(server, "s,7,u,8\n", **adding)
    rows = [("p", "q", "r", None), ("s", "7", "u", 8)]
    assert contents(server) == (["a", "b", "c", "int64_field_3"], rows)
    load(server, "a,b\nv,w\n", write_disposition="WRITE_TRUNCATE")
    assert contents(server) == (["a", "b"], [("v", "w")])
