"""Times a suite's queries in Collet and in DuckDB, and checks every answer."""

import argparse
import os
import statistics
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.answers import Answer, difference
from bench.peer import VERSION, Peer
from bench.rest import Client
from bench.server import Failed, Server, limit_flags
from bench.tables import Tables, scale
from bench.texts import SQL, Query, read_queries

Engine = Callable[[str], Answer]


@dataclass(frozen=True)
class Outcome:
    name: str
    speedup: float
    is_correct: bool


def add_options(parser: argparse.ArgumentParser, default_scale: str) -> None:
    add = parser.add_argument
    add("--scale", type=scale, default=default_scale)
    add("--only", nargs="+", default=[""], metavar="PREFIX", help="of the queries' names")
    add("--runs", type=int, default=4, choices=range(1, 101), metavar="N", help="of each query")
    add("--cold", action="store_true", help="start both engines anew for every run")
    add("--memory-limit", metavar="SIZE", help="of both engines, such as 2GB")
    add("--timeout", type=int, default=300, metavar="SECONDS", help="of one run in Collet")


def time_query(query: Query, ours: Engine, theirs: Engine, options: argparse.Namespace) -> Outcome:
    """The engines take turns. A query that is wrong or fails is charged the whole timeout."""
    our_times, their_times, error = list[float](), list[float](), None
    while len(their_times) < options.runs and not error:
        expected = theirs(query.peer_sql)
        their_times.append(expected.seconds)
        try:
            answer = ours(query.sql)
            our_times.append(answer.seconds)
            error = difference(answer.rows, expected.rows)
        except Failed as failure:
            error = str(failure)
    start = f"{query.name:<32}{len(expected.rows):>7}"
    if error:
        print(f"{start}  {textwrap.shorten(error, 400)}", flush=True)
        return Outcome(query.name, min(their_times) / options.timeout, is_correct=False)
    our_best, their_best = (min(times[1:] or times) for times in (our_times, their_times))
    times = (our_times[0], their_times[0], our_best, their_best)
    cells = "".join(f"{seconds * 1000:>14.1f}" for seconds in times)
    print(f"{start}{cells}{their_best / our_best:>9.2f}", flush=True)
    return Outcome(query.name, their_best / our_best, is_correct=True)


def measure(
    suite: str, queries: list[Query], options: argparse.Namespace, scratch: Path
) -> list[Outcome]:
    queries = [query for query in queries if query.name.startswith(tuple(options.only))]
    if not queries:
        raise Failed("there are no such queries")
    tables = Tables.generate(suite, options.scale, options.cache)
    limit = limit_flags(options.memory_limit)
    print(f"{suite} at scale {options.scale} beside {VERSION}, on {os.cpu_count()} cores")

    def ask(server: Server, sql: str) -> Answer:
        return Client(server.address).query(sql, jobTimeoutMs=options.timeout * 1000)

    def time_all(ours: Engine, theirs: Engine) -> list[Outcome]:
        titles = ["Collet, first", "DuckDB, first", "Collet, best", "DuckDB, best"]
        print(f"{'Times in ms':<32}{'rows':>7} {' '.join(f'{it:>13}' for it in titles)}  speedup")
        return [time_query(query, ours, theirs, options) for query in queries]

    def after_restart(sql: str) -> Answer:
        with Server(scratch, *limit) as server:
            return ask(server, sql)

    def from_files(sql: str) -> Answer:
        """Timestamps with their zone prune row groups, and without it compute faster."""
        answers = []
        for keeps_zones in {False, tables.has_time_zones()}:
            with Peer(scratch / f"views-{time.time_ns()}.duckdb", options.memory_limit) as peer:
                tables.define(peer, "VIEW", keeps_zones)
                answers.append(peer.query(sql))
        return Answer(answers[0].rows, min(answer.seconds for answer in answers))

    with Server(scratch, *tables.server_flags(), *limit) as server:
        start = time.perf_counter()
        tables.load(Client(server.address))
        print(f"Collet loaded the files in {time.perf_counter() - start:.1f} s", flush=True)
        if not options.cold:
            with Peer(scratch / "peer.duckdb", options.memory_limit) as peer:
                start = time.perf_counter()
                tables.define(peer, "TABLE")
                print(f"DuckDB loaded the files in {time.perf_counter() - start:.1f} s")
                outcomes = time_all(lambda sql: ask(server, sql), peer.query)
    if options.cold:
        return time_all(after_restart, from_files)
    print(f"Collet's memory stayed within {server.peak_megabytes:,.0f} MB")
    return outcomes


def summary(outcomes: list[Outcome]) -> str:
    mean = statistics.geometric_mean(outcome.speedup for outcome in outcomes)
    worst = min(outcomes, key=lambda outcome: outcome.speedup)
    correct = sum(outcome.is_correct for outcome in outcomes)
    return (
        f"{correct} of {len(outcomes)} correct, speedup {mean:.2f},"
        f" slowest {worst.name} {worst.speedup:.2f}"
    )


def conclude(outcomes: list[Outcome]) -> None:
    print(summary(outcomes))
    if not all(outcome.is_correct for outcome in outcomes):
        raise Failed("some queries were wrong or failed")


def run(parser: argparse.ArgumentParser, scratch: Path) -> None:
    add_options(parser, "1")
    parser.add_argument("--queries", type=Path, metavar="DIR", help="others, on the same tables")
    options = parser.parse_args()
    queries = read_queries(options.queries or SQL / options.suite, options.scale)
    conclude(measure(options.suite, queries, options, scratch))
