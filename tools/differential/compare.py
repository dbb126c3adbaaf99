"""Runs a case on Collet and on the reference implementation, and says how they differ."""

from __future__ import annotations

import re
import uuid
from itertools import count
from typing import Any

from client import Client, Rejected, RequestFailed
from oracle import Answer, Oracle, OracleError
from values import Type, same

from case import Case, Difference, Outcome

TIMEOUT_SECONDS = 60
BROKEN = re.compile(r"internal[ _]?error|backend[ _]?error|panic", re.IGNORECASE)


class NoVerdict(Exception):
    """The reference implementation gave up on a query."""


class Sides:
    def __init__(self, endpoint: str) -> None:
        self._oracle = Oracle()
        self._client = Client(endpoint, "differential", TIMEOUT_SECONDS)
        self._dataset = f"differential_{uuid.uuid4().hex[:8]}"
        self._client.create_dataset(self._dataset)
        self._tables: dict[str, Answer] = {}

    def close(self) -> None:
        self._client.delete_dataset(self._dataset)

    def compare(self, case: Case, twin: Case | None = None) -> tuple[Outcome, Difference | None]:
        """The reference's outcome, on `twin` if there is one, and how Collet's differs from it."""
        self._create_tables(case)
        collet, is_broken = self._ask_collet(case)
        if is_broken:
            return Outcome(), Difference("broken", case, Outcome(), collet)
        case = twin or case
        reference, row_type = self._ask_reference(case)
        kind = _kind_of_difference(case, reference, collet, row_type)
        return reference, Difference(kind, case, reference, collet) if kind else None

    def _create_tables(self, case: Case) -> None:
        for name, sql in case.tables:
            if name not in self._tables:
                self._client.query(self._dataset, f"CREATE TABLE {name} AS {sql}")
                self._tables[name] = self._oracle.evaluate(sql)

    def _ask_collet(self, case: Case) -> tuple[Outcome, bool]:
        try:
            result = self._client.query(self._dataset, case.sql, None, case.time_zone)
        except Rejected as error:
            return Outcome(error.message), error.status >= 500 or bool(BROKEN.search(str(error)))
        except RequestFailed as error:
            return Outcome(str(error)), True
        return Outcome(None, result.type.describe_fields(), result.rows), False

    def _ask_reference(self, case: Case) -> tuple[Outcome, Type]:
        try:
            answer = self._oracle.evaluate(case.sql, case.time_zone or "UTC", self._tables)
        except OracleError as error:
            if not error.is_verdict:
                raise NoVerdict(str(error)) from error
            return Outcome(f"{error.code}: {error}"), None
        row_type = _named_row(answer.type)
        try:
            rows = [_as_output(row, row_type) for row in answer.rows]
        except ValueError as error:
            return Outcome(str(error)), None
        return Outcome(None, row_type.describe_fields(), rows), row_type


def _kind_of_difference(
    case: Case, reference: Outcome, collet: Outcome, row_type: Type
) -> str | None:
    if reference.error is not None:
        return "accepted" if collet.error is None else None
    if collet.error is not None:
        return "rejected"
    if reference.columns != collet.columns:
        return "columns"
    expected = reference.rows if case.ordered else {"unordered": reference.rows}
    return None if same(expected, collet.rows, Type.of("ARRAY", row_type)) else "value"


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
