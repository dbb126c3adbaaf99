"""What the parts of the query generator share: types, scopes and the source of choices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import TypeVar

from . import shrink

T = TypeVar("T")

INT, FLOAT, NUMERIC, STRING, BOOL, DATE = "INT64", "FLOAT64", "NUMERIC", "STRING", "BOOL", "DATE"
POINT = "STRUCT<x INT64, y STRING>"
INTS, POINTS = "ARRAY<INT64>", f"ARRAY<{POINT}>"
ELEMENTS = {INTS: INT, POINTS: POINT}
NUMBERS = (INT, FLOAT, NUMERIC)
ORDERABLE = (*NUMBERS, STRING, BOOL, DATE)
# A name tells its type, so a name that another one hides keeps the query well typed.
PREFIXES = dict(zip((*ORDERABLE, POINT, INTS, POINTS), "ifnsbdpaq", strict=True))
COMMON_TYPES = (*[INT] * 7, STRING, STRING, FLOAT, *PREFIXES)


@dataclass(frozen=True)
class Value:
    """An expression, or the name of a column."""

    sql: str
    type: str

    def sort_key(self) -> str:
        """Ties only for equal values."""
        return self.sql if self.type in ORDERABLE else f"TO_JSON_STRING({self.sql})"

    def with_fields(self) -> list[Value]:
        fields = [Value(f"{self.sql}.x", INT), Value(f"{self.sql}.y", STRING)]
        return [self, *fields] if self.type == POINT else [self]


@dataclass(frozen=True)
class Query:
    sql: str
    columns: list[Value]
    is_ordered: bool = False


@dataclass(frozen=True)
class Scope:
    own: Sequence[Value] = ()
    outer: Sequence[Value] = ()
    # Where aggregates may be called: the rows that they read.
    rows: Scope | None = None
    # Where windows may be called: their definitions so far, for the WINDOW clause.
    windows: list[str] | None = None
    # Keys that tie only for equal rows. One window may use them up: two could pair ties either way.
    identity: list[str] = field(default_factory=list)

    def nested(self) -> Scope:
        """What a subquery sees."""
        return Scope(outer=[*self.outer, *self.own])

    def sees_outer_array(self) -> bool:
        return any(value.type in ELEMENTS for value in self.outer)

    def without_windows(self) -> Scope:
        return replace(self, windows=None)


class Writer:
    """The state of one query's generation."""

    def __init__(self, rng: Random, mistakes: int) -> None:
        self.rng = rng
        self.mistakes = mistakes
        self.budget = rng.choice([1, 2, 3, 4, 6])
        # Some queries are dense with subqueries.
        self._eagerness = rng.choice([1, 1, 3])
        # The reference loses the argument of a GROUPING that stands beside a multi-level aggregate.
        self.calls_grouping = rng.random() < 0.5
        self.definitions: list[tuple[str, list[Value]]] = []
        self.seen: list[Value] = []
        self._names = 0

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def times(self, least: int, most: int) -> range:
        return range(self.rng.randint(least, most))

    def some(self, options: Sequence[T], most: int) -> list[T]:
        return self.rng.sample(options, self.rng.randint(1, min(most, len(options))))

    def nests(self, probability: float) -> bool:
        """Whether to spend one of the nested queries that are left."""
        nests = self.budget > 0 and self.chance(probability * self._eagerness)
        self.budget -= nests
        return nests

    def type(self) -> str:
        return self.pick(*COMMON_TYPES)

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def column(self, type_: str) -> Value:
        return Value(self.name(PREFIXES[type_]), type_)

    def optional(self, sql: str, simpler: str = "") -> str:
        """`sql`, which `simpler` may replace when a difference is cut down."""
        return shrink.marked(self.name(""), sql, simpler)

    def maybe(self, probability: float, sql: str) -> str:
        return sql if self.chance(probability) else ""

    def order(self, keys: Iterable[str]) -> str:
        ways = ("", "", "", " DESC", " DESC", " NULLS LAST", " DESC NULLS FIRST")
        return "ORDER BY " + ", ".join(key + self.pick(*ways) for key in keys)

    def limit(self) -> str:
        return self.optional(
            f" LIMIT {self.pick(0, 1, 1, 2, 2, 3, 3, 5)}{self.maybe(0.3, ' OFFSET 1')}"
        )


def listed(values: Iterable[Value]) -> str:
    return ", ".join(value.sql for value in values)


def named(values: Iterable[str], columns: Iterable[Value]) -> str:
    return ", ".join(f"{v} AS {column.sql}" for v, column in zip(values, columns, strict=True))


def apart(values: Iterable[str], present: Iterable[Value] = ()) -> list[str]:
    """Wraps a column's copies, which the reference takes for one key of ROLLUP or UNPIVOT."""
    seen, result = {column.sql for column in present}, []
    for value in values:
        name = shrink.plain(value).split(".")[-1]
        result.append(f"COALESCE({value})" if name in seen and name.isidentifier() else value)
        seen.add(name)
    return result


def scope_of(columns: Sequence[Value], outer: Scope) -> Scope:
    """The scope of unqualified `columns`."""
    own = [value for column in columns for value in column.with_fields()]
    return Scope(own, outer.outer, identity=[column.sort_key() for column in columns])
