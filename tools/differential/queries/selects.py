"""Whole queries, and SELECT with its clauses. The columns of a query have different names."""

from __future__ import annotations

from dataclasses import replace

from . import calls, compounds, grouping, pipes, scalars, sources
from .model import (
    ELEMENTS,
    INT,
    ORDERABLE,
    POINT,
    PREFIXES,
    STRING,
    Query,
    Scope,
    Value,
    Writer,
    apart,
    named,
    scope_of,
)


def query(w: Writer, outer: Scope, types: list[str] | None = None) -> Query:
    """Its columns have `types`, if given."""
    if outer.sees_outer_array() and w.chance(0.35):
        return compounds.over_arrays(w, outer, types)
    if w.nests(0.1):
        return compounds.set_operation(w, outer, types)
    if w.nests(0.08):
        return compounds.with_clause(w, outer, types)
    if w.nests(0.1):
        return pipes.pipeline(w, outer, types)
    if types is None and w.chance(0.12):
        return _star(w, outer)
    if w.chance(0.1):
        return sorted_maybe(w, _by_items(w, outer, types))
    return select(w, outer, types)


def sorted_maybe(w: Writer, rows: Query, source: Scope | None = None) -> Query:
    """The order is total. Its first key may come from `source`, whether or not it is selected."""
    if w.chance(0.75):
        return rows
    keys = [
        str(position) if column.sort_key() == column.sql and w.chance(0.3) else column.sort_key()
        for position, column in enumerate(rows.columns, start=1)
    ]
    w.rng.shuffle(keys)
    if source and w.chance(0.5):
        keys.insert(0, f"COALESCE({scalars.value(w, w.pick(*ORDERABLE, INT, INT), source)})")
    return Query(f"{rows.sql} {w.order(keys)}{w.maybe(0.6, w.limit())}", rows.columns, True)


def _columns(w: Writer, scope: Scope, types: list[str] | None) -> list[Value]:
    """New names, of which the first may hide a stored column."""
    types = types or [scalars.available_type(w, scope) for _ in w.times(1, 3)]
    columns = [w.column(type_) for type_ in types]
    if w.chance(0.15):
        columns[0] = Value(PREFIXES[types[0]], types[0])
    return columns


def select(w: Writer, outer: Scope, types: list[str] | None, of_array: bool = False) -> Query:
    clauses, _, scope = sources.rows(w, outer, of_array)
    columns, is_grouped = _columns(w, scope, types), w.chance(0.3)
    if is_grouped:
        group_by, scope = grouping.group_by(w, scope)
        clauses += group_by
    windows: list[str] = []
    windowed = replace(scope, windows=windows) if w.chance(0.6 if of_array else 0.25) else scope
    items = named(apart(scalars.value(w, column.type, windowed) for column in columns), columns)
    if is_grouped:
        aliases = columns if windowed is scope else []
        clauses += grouping.having(w, group_by, replace(scope, own=[*scope.own, *aliases]))
    if w.chance(0.04 if windowed is scope else 0.3):
        test = f"{calls.window(w, INT, replace(scope, windows=windows))} {w.pick('<=', '>', '=')} 1"
        other = w.maybe(0.3, f" OR {scalars.condition(w, scope_of(columns, outer))}")
        clauses += w.optional(f" QUALIFY {test}{other}")
    if windows:
        clauses += f" WINDOW {', '.join(windows)}"
    if w.chance(0.12):
        return sorted_maybe(w, Query(f"SELECT DISTINCT {items} {clauses}", columns))
    return sorted_maybe(w, Query(f"SELECT {items} {clauses}", columns), scope)


def _by_items(w: Writer, outer: Scope, types: list[str] | None) -> Query:
    """Groups by the items of the list: by ALL, aliases, ordinals or their text."""
    clauses, _, rows = sources.rows(w, outer)
    columns = _columns(w, rows, types)
    count = w.rng.randint(1, len(columns))
    items = apart(scalars.value(w, column.type, rows) for column in columns[:count])
    keys = [w.pick(str(n), column.sql) for n, column in enumerate(columns[:count], start=1)]
    items += [calls.aggregate(w, column.type, rows) for column in columns[count:]]
    group_by = w.pick("ALL", ", ".join(keys), ", ".join(keys), grouping.sets(w, keys))
    having = grouping.having(w, group_by, replace(scope_of(columns, outer), rows=rows))
    return Query(f"SELECT {named(items, columns)} {clauses} GROUP BY {group_by}{having}", columns)


def _star(w: Writer, outer: Scope) -> Query:
    clauses, source, scope = sources.rows(w, outer)
    star, columns = w.pick(
        ("*", source.columns), *((f"{alias}.*", own) for alias, own in source.stars.items())
    )
    dropped = {column.sql for column in columns if columns.count(column) > 1}
    if w.chance(0.3):
        dropped.add(w.pick(*columns).sql)
    columns = [column for column in columns if column.sql not in dropped]
    if not columns:
        return select(w, outer, None)
    if dropped:
        star += f" EXCEPT ({', '.join(sorted(dropped))})"
    if w.chance(0.4):
        replaced = w.some(columns, 2)
        values = apart((scalars.value(w, column.type, scope) for column in replaced), columns)
        star += f" REPLACE ({named(values, replaced)})"
    return sorted_maybe(w, Query(f"SELECT {w.maybe(0.2, 'DISTINCT ')}{star} {clauses}", columns))


def one_row(w: Writer, type_: str, outer: Scope) -> str:
    """An aggregation that gives at most one row."""
    clauses, _, rows = sources.rows(w, outer)
    having = grouping.having(w, "", Scope((), rows.outer, rows))
    return f"SELECT {calls.aggregate(w, type_, rows)} {clauses}{having}"


def sorted_values(w: Writer, type_: str, outer: Scope) -> str:
    """A query of one column, or a value table, in a total order."""
    if type_ == POINT and w.chance(0.6):
        rows = query(w, outer, [INT, STRING])
        x, y = (column.sql for column in rows.columns)
        return f"SELECT AS STRUCT {x} AS x, {y} AS y FROM ({rows.sql}) {w.order(['y', 'x'])}"
    rows = query(w, outer, [type_, w.type()]) if w.chance(0.5) else select(w, outer, [type_])
    keys = [column.sort_key() for column in reversed(rows.columns)]
    return f"SELECT AS VALUE {rows.columns[0].sql} FROM ({rows.sql}) {w.order(keys)}"


def printable(rows: Query) -> Query:
    """With arrays as text, because a result's arrays cannot be NULL or hold NULL."""
    arrays = [column for column in rows.columns if column.type in ELEMENTS]
    if not arrays:
        return rows
    texts = named([column.sort_key() for column in arrays], arrays)
    return Query(f"SELECT * REPLACE ({texts}) FROM ({rows.sql})", rows.columns)
