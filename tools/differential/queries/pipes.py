"""Pipe syntax. Each operator takes the columns so far, and gives its text and the new ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from . import calls, compounds, grouping, scalars, selects, sources
from .model import Query, Scope, Value, Writer, apart, listed, named, scope_of

Step = tuple[str, list[Value]]


def pipeline(w: Writer, outer: Scope, types: list[str] | None) -> Query:
    if w.chance(0.3):
        start = selects.query(w, outer)
        sql, columns = f"({start.sql})", start.columns
    else:
        name, columns = sources.table(w)
        sql = f"FROM {name}"
    for _ in w.times(1, 4):
        text, after = w.pick(*OPERATORS)(w, columns, scope_of(columns, outer))
        sql += w.optional(f" |> {text}") if after == columns else f" |> {text}"
        columns = after
    if types:
        text, columns = _select(w, columns, scope_of(columns, outer), types)
        sql += f" |> {text}"
    return Query(sql, columns)


def _computed(w: Writer, columns: list[Value], scope: Scope) -> str:
    """Values for `columns`, and the WINDOW clause that they need."""
    windows: list[str] = []
    scope = replace(scope, windows=windows) if w.chance(0.3) else scope
    items = named(apart((scalars.value(w, c.type, scope) for c in columns), scope.own), columns)
    return f"{items} WINDOW {', '.join(windows)}" if windows else items


def _where(w: Writer, columns: list[Value], scope: Scope) -> Step:
    if w.chance(0.2):
        return w.pick("DISTINCT", f"AS {w.name('t')}"), columns
    return f"WHERE {scalars.condition(w, scope)}", columns


def _select(w: Writer, _: list[Value], scope: Scope, types: list[str] | None = None) -> Step:
    types = types or [scalars.available_type(w, scope) for _ in w.times(1, 3)]
    columns = [w.column(type_) for type_ in types]
    return f"SELECT {w.maybe(0.15, 'DISTINCT ')}{_computed(w, columns, scope)}", columns


def _extend(w: Writer, columns: list[Value], scope: Scope) -> Step:
    added = [w.column(scalars.available_type(w, scope)) for _ in w.times(1, 2)]
    return f"EXTEND {_computed(w, added, scope)}", columns + added


def _set(w: Writer, columns: list[Value], scope: Scope) -> Step:
    changed = w.some(columns, 2)
    values = apart((scalars.value(w, column.type, scope) for column in changed), columns)
    items = (f"{column.sql} = {value}" for column, value in zip(changed, values, strict=True))
    return f"SET {', '.join(items)}", columns


def _drop(w: Writer, columns: list[Value], scope: Scope) -> Step:
    if len(columns) == 1:
        return _extend(w, columns, scope)
    dropped = w.some(columns, len(columns) - 1)
    return f"DROP {listed(dropped)}", [column for column in columns if column not in dropped]


def _rename(w: Writer, columns: list[Value], _: Scope) -> Step:
    old = w.pick(*columns)
    new = w.column(old.type)
    return f"RENAME {old.sql} AS {new.sql}", [new if c == old else c for c in columns]


def _aggregate(w: Writer, columns: list[Value], scope: Scope) -> Step:
    keys = w.some(columns, 2) if w.chance(0.8) else []
    results = [w.column(w.type()) for _ in w.times(0 if keys else 1, 2)]
    items = named([calls.aggregate(w, result.type, scope) for result in results], results)
    if not keys:
        return f"AGGREGATE {items}", results
    if w.chance(0.75):
        return f"AGGREGATE {items} GROUP BY {listed(keys)}", keys + results
    # The total of no rows is dropped, as in `grouping.having`.
    items = ", ".join(filter(None, (items, "COUNT(*) AS size")))
    sets = grouping.sets(w, [key.sql for key in keys])
    return f"AGGREGATE {items} GROUP BY {sets} |> WHERE size > 0 |> DROP size", keys + results


def _top(w: Writer, columns: list[Value], scope: Scope) -> Step:
    return f"{w.order(scope.identity)} |> LIMIT {w.pick(1, 2, 3, '2 OFFSET 1')}", columns


def _join(w: Writer, columns: list[Value], scope: Scope) -> Step:
    left = sources.Source("", columns, columns, [])
    both = sources.joined(w, left, Scope(outer=scope.outer), sources.JOINS)
    kept = both.unambiguous()
    if kept == both.columns:
        return both.sql.strip(), kept
    added = w.column(w.type())
    [value] = apart([scalars.leaf(w, added.type, Scope(both.paths[len(columns) :]))], kept)
    items = ", ".join([*(column.sql for column in kept), f"{value} AS {added.sql}"])
    return f"{both.sql.strip()} |> SELECT {items}", [*kept, added]


def _combine(w: Writer, columns: list[Value], scope: Scope) -> Step:
    other = selects.select(w, Scope(outer=scope.outer), compounds.narrower(w, columns))
    return f"{w.pick(*compounds.OPERATORS)} ({other.sql})", columns


OPERATORS: list[Callable[[Writer, list[Value], Scope], Step]] = [
    *(_where, _select, _extend, _set, _drop, _rename),
    *(_aggregate, _top, _join, _combine),
]
