"""Times the planning of long generated queries over a wide table that has no rows."""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench.rest import Client, query_request
from bench.server import Server

TYPES = ["INT64", "STRING", "FLOAT64", "DATE", "NUMERIC"]
JOINED_TABLES = 8

# The body of a CTE, from its number, the name of the one before it, and the table's columns.
Step = Callable[[int, str, list[str]], str]


def lines(items: list[str]) -> str:
    return ",\n".join(", ".join(items[at : at + 25]) for at in range(0, len(items), 25))


def added_column(step: int, source: str, columns: list[str]) -> str:
    return f"SELECT *, c0 + {step} AS added{step} FROM {source}"


def explicit_list(step: int, source: str, columns: list[str]) -> str:
    return f"SELECT {lines(columns)} FROM {source}"


def renames(step: int, source: str, columns: list[str]) -> str:
    old, new = ("", "_new") if step % 2 == 0 else ("_new", "")
    return f"SELECT {lines([f's.{c}{old} AS {c}{new}' for c in columns])} FROM {source} AS s"


def replaced_columns(step: int, source: str, columns: list[str]) -> str:
    number, text = columns[step * 5 % len(columns) :][:2]
    cleaned = f"COALESCE({number}, 0) + 1 AS {number}, NULLIF(TRIM({text}), '') AS {text}"
    return f"SELECT * REPLACE ({cleaned}) FROM {source}"


def filters(step: int, source: str, columns: list[str]) -> str:
    number, text = columns[step * 5 % len(columns) :][:2]
    return f"SELECT * FROM {source} WHERE {number} > {step} AND {text} != 'void'"


def joins(step: int, source: str, columns: list[str]) -> str:
    join = "LEFT JOIN" if step % 4 else "JOIN"
    key = columns[step * 5 % len(columns)]
    return (
        f"SELECT s.*, l.label AS label{step} FROM {source} AS s"
        f" {join} bench.labels AS l ON l.id = s.{key}"
    )


def aggregates(step: int, source: str, columns: list[str]) -> str:
    items = columns[:2] + [f"MAX({column}) AS {column}" for column in columns[2:]]
    return f"SELECT {lines(items)} FROM {source} GROUP BY 1, 2"


def distinct_rows(step: int, source: str, columns: list[str]) -> str:
    keys = "ALL" if step % 2 else ", ".join(columns)
    return f"SELECT * FROM {source} GROUP BY {keys}"


def latest_rows(step: int, source: str, columns: list[str]) -> str:
    key = columns[step * 5 % len(columns)]
    window = f"ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY c3 DESC)"
    return f"SELECT * FROM {source} WHERE TRUE QUALIFY {window} = 1"


def read_twice(step: int, source: str, columns: list[str]) -> str:
    totals = f"(SELECT c0, COUNT(*) AS total{step} FROM {source} GROUP BY c0)"
    return f"SELECT * FROM {source} LEFT JOIN {totals} USING (c0)"


def mixed(step: int, source: str, columns: list[str]) -> str:
    kinds = [explicit_list, added_column, filters, replaced_columns, joins]
    kinds += [added_column, latest_rows, filters, read_twice, aggregates]
    return kinds[step % len(kinds)](step, source, columns)


SHAPES: list[Step] = [added_column, explicit_list, renames, replaced_columns, filters]
SHAPES += [joins, aggregates, distinct_rows, latest_rows, read_twice, mixed]


def chain(shape: Step, steps: int, columns: list[str]) -> str:
    sources = ["bench.wide"] + [f"step{step}" for step in range(steps)]
    bodies = [f"step{at} AS (\n{shape(at, sources[at], columns)})" for at in range(steps)]
    return "WITH " + ",\n".join(bodies) + f"\nSELECT * FROM {sources[-1]}"


def star_join() -> str:
    others = range(1, JOINED_TABLES)
    joined = "".join(f" JOIN bench.labels t{at} ON t{at}.id = t0.c{at * 5}" for at in others)
    return (
        f"SELECT t1.label, SUM(t0.c4) AS total FROM bench.wide t0{joined}"
        " WHERE t2.label = 'a' AND t0.c3 >= '2024-01-01' GROUP BY 1 ORDER BY total DESC LIMIT 10"
    )


def milliseconds(client: Client, sql: str, is_dry: bool) -> float:
    if not is_dry:
        return client.query(sql).seconds * 1000
    start = client.seconds
    client.send("POST", "/queries", query_request(sql) | {"dryRun": True})
    return (client.seconds - start) * 1000


def create_tables(client: Client, columns: list[str]) -> None:
    typed = ", ".join(f"{name} {TYPES[at % len(TYPES)]}" for at, name in enumerate(columns))
    script = (
        f"CREATE SCHEMA bench; CREATE TABLE bench.wide ({typed});"
        " CREATE TABLE bench.labels (id INT64, label STRING)"
    )
    client.run_job({"query": {"query": script, "useLegacySql": False}})


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    parser.add_argument("--steps", type=int, default=100, help="CTEs in a chain")
    parser.add_argument("--columns", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5, help="the best counts")
    parser.add_argument("--only", nargs="+", help="the names of the shapes to time")
    arguments = parser.parse_args()
    if arguments.steps < 1 or arguments.runs < 1 or arguments.columns < 50:
        parser.error("it takes at least 1 step, 1 run and 50 columns")
    if arguments.columns % len(TYPES):
        parser.error(f"the columns must be a multiple of {len(TYPES)}")

    columns = [f"c{at}" for at in range(arguments.columns)]
    queries = {shape.__name__: chain(shape, arguments.steps, columns) for shape in SHAPES}
    queries["star_join"] = star_join()
    if unknown := set(arguments.only or []) - set(queries):
        parser.error(f"there is no shape {min(unknown)}")
    with Server(scratch) as server:
        client = Client(server.address)
        create_tables(client, columns)
        print(f"{'Shape':<18}{'lines':>7}{'KB':>7}{'dry run, ms':>14}{'run, ms':>10}")
        for name in arguments.only or queries:
            sql = queries[name]
            dry, whole = (
                min(milliseconds(client, sql, is_dry) for _ in range(arguments.runs))
                for is_dry in (True, False)
            )
            size = f"{len(sql.splitlines()):>7}{len(sql) / 1000:>7.0f}"
            print(f"{name:<18}{size}{dry:>14.2f}{whole:>10.2f}", flush=True)
