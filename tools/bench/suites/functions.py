"""Times the calls in sql/functions.txt on the events table, in Collet and in DuckDB."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from bench.suites.queries import add_options, conclude, measure, summary
from bench.texts import SQL, Query


def read_calls() -> Iterator[Query]:
    family = ""
    for line in (SQL / "functions.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            family = line.strip("[]")
        elif line and not line.startswith("#"):
            name, calls = line.split(": ", 1)
            texts = [
                call if call.startswith("SELECT ") else f"SELECT MAX({call}) FROM events"
                for call in calls.split(" <=> ")
            ]
            yield Query(f"{family}-{name}", texts[0], texts[-1])


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    add_options(parser, "0.1")
    outcomes = measure("events", list(read_calls()), parser.parse_args(), scratch)
    for family, calls in itertools.groupby(outcomes, lambda it: it.name.partition("-")[0]):
        print(f"{family:<14}{summary(list(calls))}")
    conclude(outcomes)
