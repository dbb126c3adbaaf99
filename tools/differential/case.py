"""A generated query, and what the two sides make of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    """`topic` groups differences in the report. Rows are compared in order only if `ordered`."""

    sql: str
    topic: str
    ordered: bool = True
    time_zone: str | None = None
    # Queries made of this one's parts. If one of them differs too, it is reported instead.
    simpler: Iterable[Case] = ()
    # The name and the query of each table that it reads.
    tables: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Outcome:
    """An error's text, or else columns such as `x INT64` and rows in the corpus's notation."""

    error: str | None = None
    columns: list[str] = field(default_factory=list)
    rows: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Difference:
    """`kind` is `value`, `columns`, `accepted` or `rejected` (by Collet alone), or `broken`."""

    kind: str
    case: Case
    reference: Outcome
    collet: Outcome
