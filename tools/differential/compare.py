"""Runs a case on Collet and on the reference implementation, and says how they differ."""

from __future__ import annotations

import re
import uuid

from client import Client, Rejected, RequestFailed
from values import Type, same

from case import Case, Difference, Outcome
from reference import Reference

TIMEOUT_SECONDS = 60
BROKEN = re.compile(r"internal[ _]?error|backend[ _]?error|panic", re.IGNORECASE)


class Sides:
    def __init__(self, endpoint: str) -> None:
        self._reference = Reference()
        self._client = Client(endpoint, "differential", TIMEOUT_SECONDS)
        self._dataset = f"differential_{uuid.uuid4().hex[:8]}"
        self._client.create_dataset(self._dataset)
        self._tables: set[str] = set()

    def close(self) -> None:
        self._reference.close()
        self._client.delete_dataset(self._dataset)

    def compare(self, case: Case, twin: Case | None = None) -> tuple[Outcome, Difference | None]:
        """The reference's outcome, on `twin` if there is one, and how Collet's differs from it."""
        self._create_tables(case)
        collet, is_broken = self._ask_collet(case)
        if is_broken:
            return Outcome(), Difference("broken", case, Outcome(), collet)
        case = twin or case
        reference, row_type = self._reference.ask(case)
        kind = _kind_of_difference(case, reference, collet, row_type)
        return reference, Difference(kind, case, reference, collet) if kind else None

    def _create_tables(self, case: Case) -> None:
        for name, sql in case.tables:
            if name not in self._tables:
                self._client.query(self._dataset, f"CREATE TABLE {name} AS {sql}")
                self._tables.add(name)

    def _ask_collet(self, case: Case) -> tuple[Outcome, bool]:
        try:
            result = self._client.query(self._dataset, case.sql, None, case.time_zone)
        except Rejected as error:
            return Outcome(error.message), error.status >= 500 or bool(BROKEN.search(str(error)))
        except RequestFailed as error:
            return Outcome(str(error)), True
        return Outcome(None, result.type.describe_fields(), result.rows), False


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
