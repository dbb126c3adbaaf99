"""Calls of aggregate and window functions whose results do not depend on the order of rows."""

from __future__ import annotations

from . import scalars
from .model import (
    BOOL,
    ELEMENTS,
    FLOAT,
    INT,
    INTS,
    NUMBERS,
    NUMERIC,
    ORDERABLE,
    POINT,
    PREFIXES,
    STRING,
    Scope,
    Value,
    Writer,
    listed,
)

STATISTICS = ("AVG", "AVG", "VAR_POP", "VAR_SAMP", "STDDEV_POP", "STDDEV")
PARTITIONABLE = tuple(type_ for type_ in PREFIXES if type_ != FLOAT)


def _unordered(w: Writer, type_: str, scope: Scope) -> tuple[str, str]:
    """A function of `type_` that ignores order, and its argument."""
    options = [("MIN", type_), ("MAX", type_)]
    if type_ in NUMBERS:
        options += [("SUM", type_)] * 2
    if type_ == INT:
        options += [("COUNT", scalars.available_type(w, scope))] * 2 + [("COUNT", "*")] * 2
        options += [("COUNTIF", BOOL), (w.pick("BIT_AND", "BIT_OR", "BIT_XOR"), INT)]
    if type_ == NUMERIC:
        options += [("AVG", NUMERIC)]
    if type_ == FLOAT:
        options += [(w.pick(*STATISTICS), w.pick(INT, FLOAT))] * 2
    if type_ == BOOL:
        options += [("LOGICAL_AND", BOOL), ("LOGICAL_OR", BOOL)]
    name, argument = w.pick(*options)
    return name, "*" if argument == "*" else scalars.value(w, argument, scope)


def _settled(name: str, call: str) -> str:
    """Rounds away the last digits, which depend on the method."""
    return f"ROUND({call}, 4)" if name in STATISTICS else call


def aggregate(w: Writer, type_: str, rows: Scope) -> str:
    if rows.own and not w.calls_grouping and w.chance(0.2):
        return _multi_level(w, type_, rows)
    having = f" HAVING {w.pick('MAX', 'MIN')} {scalars.key(w, rows, ORDERABLE).sql}"
    return plain_aggregate(w, type_, rows, w.optional(w.maybe(0.12, having)))


def _multi_level(w: Writer, type_: str, rows: Scope) -> str:
    keys = w.some(rows.own, 2)
    modifier = f" GROUP BY {listed(keys)}"
    if type_ == INTS:
        inner = plain_aggregate(w, INT, rows)
        return f"ARRAY_AGG({inner}{modifier} {w.order([inner])}{w.maybe(0.3, ' LIMIT 2')})"
    if type_ not in ORDERABLE:
        return plain_aggregate(w, type_, rows)
    name, argument = _unordered(w, type_, Scope(keys, rows.outer, rows))
    return _settled(name, f"{name}({argument}{modifier})")


def plain_aggregate(w: Writer, type_: str, rows: Scope, modifier: str = "") -> str:
    distinct = w.maybe(0.2, "DISTINCT ")
    if type_ in ELEMENTS or (type_ == STRING and w.chance(0.6)):
        return _ordered(w, type_, rows, modifier, distinct)
    if type_ == POINT or w.chance(0.06):
        chosen = Value(scalars.leaf(w, type_, rows), type_)
        return f"ANY_VALUE({chosen.sql} HAVING {w.pick('MAX', 'MIN')} {chosen.sort_key()})"
    name, argument = _unordered(w, type_, rows)
    return _settled(name, f"{name}({'' if argument == '*' else distinct}{argument}{modifier})")


def _ordered(w: Writer, type_: str, rows: Scope, modifier: str, distinct: str) -> str:
    name, read, extra = "STRING_AGG", STRING, w.maybe(0.5, ", '|'")
    if type_ in ELEMENTS and w.chance(0.25):
        name, read, extra = "ARRAY_CONCAT_AGG", type_, ""
    elif type_ in ELEMENTS:
        name, read = "ARRAY_AGG", ELEMENTS[type_]
        extra = w.pick("", " IGNORE NULLS", " IGNORE NULLS", " RESPECT NULLS")
    argument = Value(scalars.leaf(w, read, rows), read)
    if argument not in rows.own:
        argument = Value(f"COALESCE({scalars.value(w, read, rows)})", read)
    keys = [argument.sort_key()]
    if argument not in rows.own or read not in ORDERABLE:
        distinct = ""
    if not distinct and w.chance(0.5):
        keys.insert(0, scalars.key(w, rows, ORDERABLE).sql)
    limit = w.optional(w.maybe(0.3, f" LIMIT {w.pick(0, 1, 2, 2)}"))
    return f"{name}({distinct}{argument.sql}{extra}{modifier} {w.order(keys)}{limit})"


def window(w: Writer, type_: str, scope: Scope) -> str:
    inner = scope.without_windows()
    partition = [scalars.key(w, inner, PARTITIONABLE).sql for _ in range(w.pick(0, 0, 1, 1, 2))]
    keys = [scalars.key(w, inner, ORDERABLE).sql for _ in w.times(1, 2)]
    name = ""
    if scope.identity and w.chance(0.6):
        order = w.order([*keys[1:], *scope.identity])
        scope.identity.clear()
        name, call, frame = _positional(w, type_, inner)
    elif type_ in (INT, FLOAT) and w.chance(0.3):
        ranks = ("RANK()", "DENSE_RANK()") if type_ == INT else ("PERCENT_RANK()", "CUME_DIST()")
        call, order, frame = w.pick(*ranks), w.order(keys), ""
    elif type_ not in ORDERABLE:
        return scalars.leaf(w, type_, scope)
    elif w.chance(0.15):
        call, order, frame = _whole_partition(w, type_, inner), "", ""
    else:
        name, argument = _unordered(w, type_, inner)
        call, (order, frame) = f"{name}({argument})", _range(w, keys, inner)
    start = f"PARTITION BY {', '.join(partition)}" if partition else ""
    if scope.windows is not None and w.chance(0.2):
        base = w.name("win")
        scope.windows.append(f"{base} AS ({start})")
        start = base
    return _settled(name, f"{call} OVER ({' '.join(filter(None, (start, order, frame)))})")


def _whole_partition(w: Writer, type_: str, scope: Scope) -> str:
    argument = scalars.value(w, type_, scope)
    if w.chance(0.4):
        return f"{w.pick('SUM', 'MAX') if type_ in NUMBERS else 'MIN'}(DISTINCT {argument})"
    name = "PERCENTILE_CONT" if type_ == FLOAT and w.chance(0.5) else "PERCENTILE_DISC"
    return f"{name}({argument}, {w.pick(0, 0.25, 0.5, 1)}{w.maybe(0.3, ' RESPECT NULLS')})"


def _range(w: Writer, keys: list[str], scope: Scope) -> tuple[str, str]:
    """An order that may have ties, and a frame that keeps ties together."""
    match w.pick("whole", "default", "peers", "offsets", "offsets"):
        case "whole":
            return "", ""
        case "default":
            return w.order(keys), ""
        case "peers":
            return w.order(keys), _frame(w, "RANGE", ())
    return w.order([scalars.key(w, scope, NUMBERS).sql]), _frame(w, "RANGE", (0, 1, 2))


def _positional(w: Writer, type_: str, scope: Scope) -> tuple[str, str, str]:
    """A function that needs a total order, its call and its frame."""
    argument, frame = scalars.value(w, type_, scope), _frame(w, "ROWS", (0, 1, 2, 9))
    kind = w.pick("number", "shift", "pick", "aggregate")
    if kind == "number" and type_ == INT:
        return "", w.pick("ROW_NUMBER()", "ROW_NUMBER()", "NTILE(2)", "NTILE(3)"), ""
    if kind == "shift":
        rest = w.pick("", ", 0", ", 2", f", 1, {w.pick(*scalars.LITERALS[type_])}")
        return "", f"{w.pick('LAG', 'LEAD')}({argument}{rest})", ""
    if kind == "aggregate" and type_ == INTS:
        return "", f"ARRAY_AGG({scalars.value(w, INT, scope)})", frame
    if kind == "aggregate" and type_ in ORDERABLE:
        name, argument = _unordered(w, type_, scope)
        return name, f"{name}({argument})", frame
    call = w.pick("FIRST_VALUE({}", "LAST_VALUE({}", "NTH_VALUE({}, 2").format(argument)
    return "", f"{call}{w.maybe(0.4, ' IGNORE NULLS')})", w.maybe(0.8, frame)


def _frame(w: Writer, unit: str, offsets: tuple[int, ...]) -> str:
    before = [f"{offset} PRECEDING" for offset in reversed(offsets)]
    after = [f"{offset} FOLLOWING" for offset in offsets]
    bounds = ["UNBOUNDED PRECEDING", *before, "CURRENT ROW", *after, "UNBOUNDED FOLLOWING"]
    start = w.rng.randrange(len(bounds) - 1)
    if start <= len(before) + 1 and w.chance(0.2):
        return f"{unit} {bounds[start]}"
    return f"{unit} BETWEEN {bounds[start]} AND {w.pick(*bounds[max(start, 1) :])}"
