"""Set operations, WITH and WITH RECURSIVE."""

from __future__ import annotations

from . import scalars, selects, sources
from .model import FLOAT, INT, NUMERIC, Query, Scope, Value, Writer, named, scope_of

OPERATORS = ("UNION ALL", "UNION ALL", "UNION DISTINCT", "INTERSECT DISTINCT", "EXCEPT DISTINCT")
# A mode, and the two ways to write it.
MODES = {
    "strict": ("{} BY NAME", "{} STRICT CORRESPONDING"),
    "inner": ("INNER {} BY NAME", "{} CORRESPONDING"),
    "left": ("LEFT {} BY NAME", "LEFT OUTER {} CORRESPONDING"),
    "full": ("FULL OUTER {} BY NAME", "FULL {} CORRESPONDING"),
}


def narrower(w: Writer, columns: list[Value]) -> list[str]:
    """Types that coerce to those of `columns`."""
    return [INT if c.type in (FLOAT, NUMERIC) and w.chance(0.4) else c.type for c in columns]


def set_operation(w: Writer, outer: Scope, types: list[str] | None) -> Query:
    first, operator = selects.query(w, outer, types), w.pick(*OPERATORS)
    if w.chance(0.35):
        return selects.sorted_maybe(w, _by_name(w, outer, first, operator, types is None))
    others = [selects.query(w, outer, narrower(w, first.columns)) for _ in range(w.pick(1, 1, 2))]
    rest = "".join(w.optional(f" {operator} ({other.sql})") for other in others)
    nulls = w.maybe(0.1, f" {operator} SELECT {', '.join('NULL' for _ in first.columns)}")
    return selects.sorted_maybe(w, Query(f"({first.sql}){rest}{nulls}", first.columns))


def over_arrays(w: Writer, outer: Scope, types: list[str] | None) -> Query:
    """A subquery that reads no table, which Collet runs inside the batch of its outer rows."""
    first = selects.select(w, outer, types, of_array=True)
    if w.chance(0.5):
        return first
    operator = w.pick(*OPERATORS[1:], *OPERATORS[3:])
    others = [selects.select(w, outer, narrower(w, first.columns), True) for _ in w.times(1, 2)]
    rest = "".join(w.optional(f" {operator} ({other.sql})") for other in others)
    return selects.sorted_maybe(w, Query(f"({first.sql}){rest}", first.columns))


def _by_name(w: Writer, outer: Scope, first: Query, operator: str, is_free: bool) -> Query:
    mode = w.pick(*MODES) if is_free else w.pick("strict", "left")
    count = len(first.columns)
    shared = w.rng.sample(first.columns, count) if mode == "strict" else w.some(first.columns, 3)
    added = [] if mode == "strict" else [w.column(w.type()) for _ in w.times(0, 1)]
    second = selects.query(w, outer, narrower(w, shared) + [column.type for column in added])
    items = named([column.sql for column in second.columns], shared + added)
    operator, columns = w.pick(*MODES[mode]).format(operator), first.columns
    if mode == "inner":
        columns = [column for column in columns if column in shared]
    if mode == "full":
        columns = columns + added
    if is_free and w.chance(0.3):
        columns = shared if mode == "strict" else w.some(columns, 3)
        names = ", ".join(column.sql for column in columns)
        operator += f" {'ON' if 'BY NAME' in operator else 'BY'} ({names})"
    return Query(f"({first.sql}) {operator} SELECT {items} FROM ({second.sql})", columns)


def with_clause(w: Writer, outer: Scope, types: list[str] | None, recursive: bool = False) -> Query:
    known, definitions = len(w.definitions), []
    for index in w.times(1, 2):
        name = w.name("w")
        rows = _recursion(w, name) if recursive and index == 0 else selects.query(w, Scope())
        definitions.append(f"{name} AS ({rows.sql})")
        w.definitions.append((name, rows.columns))
    if recursive:
        w.rng.shuffle(definitions)
    body = selects.query(w, outer, types)
    del w.definitions[known:]
    sql = f"WITH {'RECURSIVE ' * recursive}{', '.join(definitions)} ({body.sql})"
    return Query(sql, body.columns, body.is_ordered)


def _recursion(w: Writer, name: str) -> Query:
    """Its first column counts the rounds, which end after three."""
    base, depth = selects.query(w, Scope()), w.column(INT)
    columns = [depth, *base.columns]
    source = sources.aliased(w, name, columns)
    counter = source.paths[0].sql
    if w.chance(0.6):
        source = sources.joined(w, source, Scope(), ("JOIN", "LEFT JOIN"))
    scope = scope_of(source.paths, Scope())
    values = [f"{counter} + 1", *(scalars.value(w, c.type, scope) for c in base.columns)]
    test = w.maybe(0.3, f" AND {scalars.condition(w, scope)}")
    step = f"SELECT {', '.join(values)} FROM {source.sql} WHERE {counter} < 2{test}"
    return Query(f"SELECT 0 AS {depth.sql}, * FROM ({base.sql}) UNION ALL {step}", columns)
