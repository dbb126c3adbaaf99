"""GROUP BY in each of its forms."""

from __future__ import annotations

from . import scalars
from .model import INT, POINT, Scope, Value, Writer


def group_by(w: Writer, rows: Scope) -> tuple[str, Scope]:
    """The clause, and the scope of the groups."""
    if w.chance(0.2):
        return " GROUP BY ()", Scope((), rows.outer, rows)
    has_sets = w.chance(0.35)
    keys = [scalars.key(w, rows) for _ in w.times(1, 3)]
    keys = _unconfusable(keys) if has_sets else keys
    # A repeated subquery is another expression, so only columns can be named again.
    known = [key for key in keys if key in rows.own]
    own = [value for key in known for value in key.with_fields()]
    names = [key.sql for key in keys]
    if not has_sets:
        identity = [key.sort_key() for key in keys] if known == keys else []
        return f" GROUP BY {', '.join(names)}", Scope(own, rows.outer, rows, identity=identity)
    own += [Value(f"GROUPING({key.sql})", INT) for key in known if w.calls_grouping]
    return f" GROUP BY {sets(w, names)}", Scope(own, rows.outer, rows)


def _unconfusable(keys: list[Value]) -> list[Value]:
    """In sets the reference mixes up two keys of one name, and a struct with its field."""
    by_name = {key.sql.split(".")[-1]: key for key in keys}
    has_field = "x" in by_name or "y" in by_name
    return [key for key in by_name.values() if not (has_field and key.type == POINT)]


def having(w: Writer, group_by: str, groups: Scope) -> str:
    tests = [scalars.condition(w, groups)] if w.chance(0.2) else []
    if any(word in group_by for word in ("ROLLUP", "CUBE", "SETS")):
        # Against the manual, the reference has no grand total for no rows.
        tests.append("COUNT(*) > 0")
    return f" HAVING {' AND '.join(tests)}" if tests else ""


def sets(w: Writer, keys: list[str]) -> str:
    """Grouping sets that name each of `keys`."""
    units = [f"({keys[0]}, {keys[1]})", *keys[2:]] if len(keys) > 1 and w.chance(0.2) else keys
    if w.chance(0.55):
        return f"{w.pick('ROLLUP', 'CUBE')}({', '.join(units)})"
    extra = w.pick("()", f"({', '.join(w.some(keys, 3))})", f"ROLLUP({', '.join(w.some(keys, 2))})")
    return f"GROUPING SETS ({', '.join([*units, extra])})"
