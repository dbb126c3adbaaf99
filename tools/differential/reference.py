"""Asks the reference implementation, in a process that can be ended if a query takes too long."""

from __future__ import annotations

import multiprocessing
from functools import cache
from itertools import count
from typing import Any

from oracle import Answer, Oracle, OracleError
from values import Type

from case import Case, Outcome

TIMEOUT_SECONDS = 15


class NoVerdict(Exception):
    """The reference implementation gave up on a query."""


class Reference:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        # A forked process keeps the path to the conformance runner's modules.
        self._pool = multiprocessing.get_context("fork").Pool(1)
        self._pool.apply(_load)

    def close(self) -> None:
        self._pool.terminate()

    def ask(self, case: Case) -> tuple[Outcome, Type]:
        answer = self._pool.apply_async(_evaluate, (case.sql, case.time_zone, case.tables))
        try:
            return answer.get(TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError as error:
            self.close()
            self._start()
            raise NoVerdict("too slow") from error


@cache
def _oracle() -> Oracle:
    return Oracle()


def _load() -> None:
    """Can take longer than a query may."""
    _oracle()


@cache
def _table(sql: str) -> Answer:
    return _oracle().evaluate(sql)


def _evaluate(
    sql: str, time_zone: str | None, tables: tuple[tuple[str, str], ...]
) -> tuple[Outcome, Type]:
    stored = {name: _table(query) for name, query in tables}
    try:
        answer = _oracle().evaluate(sql, time_zone or "UTC", stored)
    except OracleError as error:
        if not error.is_verdict:
            raise NoVerdict(str(error)) from None
        return Outcome(f"{error.code}: {error}"), None
    row_type = _named_row(answer.type)
    try:
        rows = [_as_output(row, row_type) for row in answer.rows]
    except ValueError as error:
        return Outcome(str(error)), None
    return Outcome(None, row_type.describe_fields(), rows), row_type


def _named_row(row_type: Type) -> Type:
    """Names columns as BigQuery does: `f0_` if anonymous, and `a_1` for a second `a`."""
    taken = {name.lower() for name, _ in row_type.fields}
    seen: set[str] = set()
    fields = []
    for name, type_ in row_type.fields:
        if not name or name.lower() in seen:
            spellings = (f"{name}_{n + 1}" if name else f"f{n}_" for n in count())
            name = next(spelling for spelling in spellings if spelling.lower() not in taken)
        taken.add(name.lower())
        seen.add(name.lower())
        fields.append((name, _named_fields(type_)))
    return Type("STRUCT", tuple(fields))


def _named_fields(type_: Type) -> Type:
    if type_.kind == "ARRAY":
        return Type.of("ARRAY", _named_fields(type_.element))
    if type_.kind != "STRUCT":
        return type_
    fields = enumerate(type_.fields, start=1)
    return Type("STRUCT", tuple((n or f"_field_{i}", _named_fields(t)) for i, (n, t) in fields))


def _as_output(value: Any, type_: Type) -> Any:
    """In BigQuery's results a NULL array is empty, and a NULL element is an error."""
    if type_.kind == "ARRAY":
        if value is not None and None in value:
            raise ValueError("a result array cannot hold NULL")
        return [_as_output(item, type_.element) for item in value or []]
    if type_.kind == "STRUCT" and value is not None:
        return [_as_output(item, t) for item, (_, t) in zip(value, type_.fields, strict=True)]
    return value
