"""The text of queries."""

from dataclasses import dataclass
from pathlib import Path

SQL = Path(__file__).with_name("sql")
TWIN = ".duckdb.sql"


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    peer_sql: str


def read_queries(folder: Path, scale: str) -> list[Query]:
    """NAME.sql is GoogleSQL. DuckDB runs the same, unless there is a NAME.duckdb.sql."""

    def text(file: Path) -> str:
        return file.read_text("utf-8").replace("${scale}", scale)

    queries = []
    for file in sorted(folder.glob("*.sql")):
        if not file.name.endswith(TWIN):
            twin = file.with_suffix(TWIN)
            queries.append(Query(file.stem, text(file), text(twin if twin.exists() else file)))
    return queries


def literal(file: Path) -> str:
    return "'" + str(file).replace("'", "''") + "'"
