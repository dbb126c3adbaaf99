"""FROM and WHERE: tables, arrays, subqueries and their joins."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from . import reshaping, scalars, selects, tables
from .model import ELEMENTS, INT, INTS, POINT, POINTS, STRING, Scope, Value, Writer, listed


@dataclass(frozen=True)
class Source:
    sql: str
    # What `*` gives.
    columns: list[Value]
    # Paths that start with an alias.
    paths: list[Value]
    identity: list[str]
    # The columns of each `alias.*`.
    stars: dict[str, list[Value]] = field(default_factory=dict)

    def unambiguous(self) -> list[Value]:
        counts = Counter(column.sql for column in self.columns)
        return [column for column in self.columns if counts[column.sql] == 1]

    def scope(self, w: Writer, outer: Scope) -> Scope:
        names = [*self.paths, *(column for column in self.unambiguous() if w.chance(0.4))]
        own = [value for name in names for value in name.with_fields()]
        w.seen += own
        return Scope(own, outer.outer, identity=list(self.identity))


def aliased(w: Writer, sql: str, columns: list[Value]) -> Source:
    alias = w.name("t")
    paths = [Value(f"{alias}.{column.sql}", column.type) for column in columns]
    identity = [path.sort_key() for path in paths]
    return Source(f"{sql} AS {alias}", columns, paths, identity, {alias: columns})


def table(w: Writer) -> tuple[str, list[Value]]:
    if w.definitions and w.chance(0.6):
        return w.pick(*w.definitions)
    name = "vacant" if w.chance(0.03) else w.pick("plain", "plain", "numbers", "nested", "small")
    return name, tables.COLUMNS[name]


def item(w: Writer, outer: Scope) -> Source:
    if w.nests(0.2):
        query = selects.query(w, outer)
        return aliased(w, f"({query.sql})", query.columns)
    if w.nests(0.04):
        type_ = w.pick(INT, POINT, POINT)
        return _value_table(w, f"({selects.sorted_values(w, type_, outer)})", type_)
    if w.nests(0.08):
        return aliased(w, *reshaping.operator(w, outer))
    if w.chance(0.45 if outer.sees_outer_array() else 0.06):
        return _array(w, outer)
    return aliased(w, *table(w))


def _value_table(w: Writer, sql: str, type_: str) -> Source:
    row = w.column(type_)
    if type_ != POINT:
        return Source(f"{sql} AS {row.sql}", [row], [row], [row.sort_key()])
    fields = [Value("x", INT), Value("y", STRING)]
    return Source(f"{sql} AS {row.sql}", fields, [row], [row.sort_key()], {row.sql: fields})


def _array(w: Writer, outer: Scope) -> Source:
    type_ = w.pick(INTS, INTS, POINTS)
    array = scalars.value(w, type_, outer)
    is_path = Value(array, type_) in outer.outer and "." in array and w.chance(0.4)
    source = _value_table(w, array if is_path else f"UNNEST({array})", ELEMENTS[type_])
    if w.chance(0.6):
        return source
    offset = w.column(INT)
    return Source(
        f"{source.sql} WITH OFFSET AS {offset.sql}",
        [*source.columns, offset],
        [*source.paths, offset],
        [*source.identity, offset.sql],
        source.stars,
    )


def joined(w: Writer, left: Source, outer: Scope, kinds: tuple[str, ...]) -> Source:
    kind, left_scope = w.pick(*kinds), left.scope(w, outer)
    is_array = kind not in ("RIGHT JOIN", "FULL JOIN") and w.chance(0.3)
    if is_array:
        right = _array(w, left_scope.nested())
    elif w.chance(0.06):
        pair = joined(w, item(w, outer), outer, ("JOIN", "LEFT JOIN", "FULL JOIN"))
        right = Source(f"({pair.sql})", pair.columns, pair.paths, pair.identity, pair.stars)
    else:
        right = item(w, outer)
    columns, paths = left.columns + right.columns, left.paths + right.paths
    shared = [c for c in left.unambiguous() if c in right.unambiguous() and c.type not in ELEMENTS]
    if kind in (",", "CROSS JOIN") or (is_array and w.chance(0.5)):
        on = ""
    elif shared and w.chance(0.3):
        keys = w.some(shared, 2)
        on, columns = f" USING ({listed(keys)})", keys + [c for c in columns if c not in keys]
    else:
        sides = Scope(left.paths), Scope(right.paths)
        tests = [scalars.equality(w, *sides) for _ in range(w.pick(0, 1, 1, 1))]
        if not tests or w.chance(0.3):
            tests.append(scalars.condition(w, Scope(paths, outer.outer)))
        on = " ON " + " AND ".join(tests)
    sql = f"{left.sql} {kind} {right.sql}{on}"
    return Source(sql, columns, paths, left.identity + right.identity, left.stars | right.stars)


JOINS = ("JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "CROSS JOIN")


def rows(w: Writer, outer: Scope, of_array: bool = False) -> tuple[str, Source, Scope]:
    """The FROM and WHERE clauses, their source and the scope after them."""
    source = _array(w, outer) if of_array else item(w, outer)
    joins = w.pick(0, 0, 0, 1) if outer.outer else w.pick(0, 0, 0, 1, 1, 2)
    for remaining in reversed(range(0 if of_array else joins)):
        source = joined(w, source, outer, JOINS if remaining else (*JOINS, ","))
    scope = source.scope(w, outer)
    tests = [scalars.condition(w, scope) for _ in range(w.pick(0, 0, 0, 0, 0, 1, 1, 1, 2))]
    if outer.outer and w.chance(0.15 if of_array else 0.5):
        tests.append(w.optional(scalars.equality(w, Scope(outer.outer), scope), "TRUE"))
    w.rng.shuffle(tests)
    where = w.optional(" WHERE " + " AND ".join(tests)) if tests else ""
    return f"FROM {source.sql}{where}", source, scope
