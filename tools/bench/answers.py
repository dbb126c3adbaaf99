"""What either engine answers, and whether two answers agree."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

# Arrays and structs are lists too.
Row = list[Any]

# Sums of floats depend on their order, and a NUMERIC quotient has nine places.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Answer:
    rows: list[Row]
    # Until the whole result has arrived, without the time to make Python objects of it.
    seconds: float


def difference(ours: list[Row], theirs: list[Row]) -> str | None:
    """Rows are compared in order."""
    if len(ours) != len(theirs):
        return f"{len(ours)} rows, but DuckDB has {len(theirs)}"
    for number, (our_row, their_row) in enumerate(zip(ours, theirs, strict=True), 1):
        if not is_same(our_row, their_row):
            return f"row {number} is {our_row}, but DuckDB has {their_row}"
    return None


def is_same(ours: object, theirs: object) -> bool:
    """Only DuckDB's floats have a tolerance; its integers and decimals must match exactly."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if isinstance(ours, float | Decimal) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return ours == theirs
