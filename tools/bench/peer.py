"""DuckDB, in this process."""

import time
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import duckdb

from bench.answers import Answer
from bench.server import Failed

VERSION = f"DuckDB {duckdb.__version__}"

# The call that this warning recommends binds each query twice, which costs more than it saves.
warnings.filterwarnings("ignore", "Arrow output on a DB-API result")


class Peer:
    def __init__(self, database: str | Path = ":memory:", memory_limit: str | None = None) -> None:
        self.connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
        self.connection.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;"
            " SET GLOBAL default_null_order = 'nulls_first_on_asc_last_on_desc'"
        )
        if memory_limit:
            self.connection.execute("SET memory_limit = ?", [memory_limit])

    def query(self, sql: str) -> Answer:
        start = time.perf_counter()
        try:
            table = self.connection.execute(sql).to_arrow_table()
        except duckdb.Error as error:
            raise Failed(f"DuckDB: {error}") from error
        seconds = time.perf_counter() - start
        columns = [column.to_pylist() for column in table.columns] if table else []
        return Answer([plain(list(row)) for row in zip(*columns, strict=True)], seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return [plain(item) for item in value] if isinstance(value, list) else value
