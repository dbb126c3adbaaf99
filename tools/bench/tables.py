"""The query suites' tables: generated as Parquet files, and loaded into both engines."""

import argparse
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Self

import pyarrow
import pyarrow.parquet

from bench.peer import Peer
from bench.rest import DATASET, Client, Json
from bench.texts import SQL, literal

SCALARS = {
    "STRING": lambda kind: kind in (pyarrow.string(), pyarrow.string_view()),
    "INTEGER": pyarrow.types.is_integer,
    "FLOAT": pyarrow.types.is_floating,
    "NUMERIC": pyarrow.types.is_decimal,
    "BOOLEAN": pyarrow.types.is_boolean,
    "DATE": pyarrow.types.is_date,
    "TIMESTAMP": pyarrow.types.is_timestamp,
}


def scale(text: str) -> str:
    """One spelling for each number, since it names a folder."""
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("a scale must be positive")
    return f"{Decimal(text).normalize():f}"


@dataclass(frozen=True)
class Tables:
    folder: Path

    @classmethod
    def generate(cls, suite: str, scale: str, cache: Path) -> Self:
        """The same every time. A folder gets its name only once it is complete."""
        folder = cache.resolve() / f"{suite}-{scale}"
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            if suite == "tpch":
                program = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
                subprocess.run(
                    [program, "parquet", "--quiet", "-s", scale, "-o", partial], check=True
                )
            else:
                run_recipes(suite, scale, partial)
            partial.rename(folder)
        return cls(folder)

    def schemas(self) -> dict[Path, pyarrow.Schema]:
        files = sorted(self.folder.glob("*.parquet"))
        return {file: pyarrow.parquet.read_schema(file) for file in files}

    def server_flags(self) -> list[str]:
        return ["--allow-location", f"file://{self.folder}"]

    def load(self, client: Client) -> None:
        """With plain types and no constraints, as DuckDB gets."""
        client.query("CREATE SCHEMA bench")
        for file, schema in self.schemas().items():
            load = {
                "sourceUris": [f"file://{file}"],
                "sourceFormat": "PARQUET",
                "parquetOptions": {"enableListInference": True},
                "destinationTable": DATASET | {"tableId": file.stem},
                "schema": {"fields": [field(column.name, column.type) for column in schema]},
            }
            client.run_job({"load": load})

    def has_time_zones(self) -> bool:
        return any(is_zoned(column) for schema in self.schemas().values() for column in schema)

    def define(self, peer: Peer, kind: str, keeps_zones: bool = False) -> None:
        """Makes a TABLE or a VIEW of each file. DuckDB's date functions are faster with no zone."""
        for file, schema in self.schemas().items():
            columns = ", ".join(
                f"make_timestamp(epoch_us({column.name})) AS {column.name}"
                if is_zoned(column) and not keeps_zones
                else column.name
                for column in schema
            )
            peer.query(f"CREATE {kind} {file.stem} AS SELECT {columns} FROM {literal(file)}")
        peer.query("CHECKPOINT")


def run_recipes(suite: str, scale: str, folder: Path) -> None:
    statements = [(SQL / "generate/macros.sql").read_text("utf-8")]
    for recipe in sorted((SQL / "generate" / suite).glob("*.sql")):
        select = recipe.read_text("utf-8").replace("${scale}", f"{scale}::DOUBLE")
        target = literal(folder / f"{recipe.stem}.parquet")
        statements.append(f"COPY ({select}) TO {target} (FORMAT parquet, COMPRESSION snappy)")
    command = [sys.executable, "-B", "-m", "bench.peer_process", ":memory:", *statements]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def is_zoned(column: pyarrow.Field) -> bool:
    return bool(pyarrow.types.is_timestamp(column.type) and column.type.tz)


def field(name: str, kind: pyarrow.DataType) -> dict[str, Json]:
    if pyarrow.types.is_list(kind):
        return field(name, kind.value_type) | {"mode": "REPEATED"}
    if pyarrow.types.is_struct(kind):
        return {"name": name, "type": "RECORD", "fields": [field(it.name, it.type) for it in kind]}
    return {"name": name, "type": next(name for name, fits in SCALARS.items() if fits(kind))}
