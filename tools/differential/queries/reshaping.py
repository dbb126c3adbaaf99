"""PIVOT, UNPIVOT and MATCH_RECOGNIZE."""

from __future__ import annotations

from . import calls, selects
from .model import BOOL, DATE, INT, NUMERIC, STRING, Scope, Value, Writer, listed, named, scope_of

# Each value of PIVOT, with the name that it gives a column.
PIVOT_VALUES = {
    INT: {"0": "_0", "1": "_1", "2": "_2", "-1": "minus_1", "NULL": "NULL"},
    STRING: {"'a'": "a", "'b'": "b", "NULL": "NULL"},
    BOOL: {"TRUE": "TRUE", "FALSE": "FALSE", "NULL": "NULL"},
    DATE: {"DATE '2024-02-29'": "_2024_02_29", "NULL": "NULL"},
}
QUANTIFIERS = ("", "", "", "+", "+", "*", "?", "{2}", "{1,2}", "{,2}", "+?", "*?", "??")
# Against the manual, the reference numbers a match's rows from the start of the partition.
LENGTH = "MAX(MATCH_ROW_NUMBER()) - MIN(MATCH_ROW_NUMBER())"


def operator(w: Writer, outer: Scope) -> tuple[str, list[Value]]:
    """An item of FROM without its alias, and its columns."""
    return w.pick(_pivot, _unpivot, _match_recognize)(w, outer)


def _pivot(w: Writer, outer: Scope) -> tuple[str, list[Value]]:
    types = [w.pick(*PIVOT_VALUES, INT, INT), w.pick(INT, INT, STRING, NUMERIC)]
    query = selects.query(w, outer, types + [w.type() for _ in w.times(0, 2)])
    subject, measure, *columns = query.columns
    choices = PIVOT_VALUES[subject.type]
    values = {value: w.maybe(0.3, w.name("v")) for value in w.some(list(choices), 3)}
    results = [w.column(measure.type) for _ in w.times(1, 2)]
    functions = [f"{w.pick('MIN', 'MAX')}({measure.sql})"]
    functions += [calls.plain_aggregate(w, measure.type, Scope([measure])) for _ in results[1:]]
    for value, alias in values.items():
        label = (alias or choices[value]).removeprefix("_")
        columns += [Value(f"{result.sql}_{label}", result.type) for result in results]
    among = ", ".join(f"{value} {alias}".strip() for value, alias in values.items())
    clause = f"PIVOT({named(functions, results)} FOR {subject.sql} IN ({among}))"
    return f"({query.sql}) {clause}", columns


def _unpivot(w: Writer, outer: Scope) -> tuple[str, list[Value]]:
    results = [w.column(w.type()) for _ in range(w.pick(1, 1, 2))]
    width, count = len(results), w.pick(1, 2, 2, 3)
    types = [result.type for result in results] * count
    query = selects.query(w, outer, types + [w.type() for _ in w.times(0, 1)])
    label, spelling = w.pick((STRING, ""), (STRING, " AS 'g{}'"), (INT, " AS {}"))
    form, name = "{}" if width == 1 else "({})", w.column(label)
    groups = ", ".join(
        form.format(listed(query.columns[n * width : (n + 1) * width])) + spelling.format(n)
        for n in range(count)
    )
    nulls = w.pick("", " INCLUDE NULLS", " EXCLUDE NULLS")
    clause = f"UNPIVOT{nulls}({form.format(listed(results))} FOR {name.sql} IN ({groups}))"
    return f"({query.sql}) {clause}", [*query.columns[len(types) :], *results, name]


def _match_recognize(w: Writer, outer: Scope) -> tuple[str, list[Value]]:
    query = selects.query(w, outer, [INT, INT, w.type()])
    partition = query.columns[: w.pick(0, 1)]
    scope, subject = scope_of(query.columns, Scope()), query.columns[1].sql
    variables = ["u", "v", "z"][: w.pick(1, 2, 2, 3)]
    pattern = _pattern(w, variables)
    neighbours = [f"{subject} {w.pick('>', '<=')} {way}({subject})" for way in ("PREV", "NEXT")]
    tests = [w.pick(*neighbours, "TRUE", f"{subject} > 0", f"{subject} <> 1") for _ in variables]
    measures = [
        calls.plain_aggregate(w, INT, scope),
        f"{w.pick('SUM', 'COUNT', 'FIRST', 'LAST')}({w.pick(*variables)}.{subject})",
        w.pick("MATCH_NUMBER()", LENGTH, "COUNT(*)"),
        "STRING_AGG(CLASSIFIER() ORDER BY MATCH_ROW_NUMBER())",
    ]
    results = [w.column(type_) for type_ in (INT, INT, INT, STRING)]
    clauses = [
        f"PARTITION BY {listed(partition)}" if partition else "",
        w.order(scope.identity),
        f"MEASURES {named(measures, results)}",
        w.pick("", "AFTER MATCH SKIP TO NEXT ROW", "AFTER MATCH SKIP PAST LAST ROW"),
        f"PATTERN ({w.maybe(0.1, '^ ')}{pattern}{w.maybe(0.1, ' $')})",
        "DEFINE " + ", ".join(f"{v} AS {test}" for v, test in zip(variables, tests, strict=True)),
        w.maybe(0.2, "OPTIONS (use_longest_match = TRUE)"),
    ]
    return f"({query.sql}) MATCH_RECOGNIZE({' '.join(filter(None, clauses))})", partition + results


def _pattern(w: Writer, variables: list[str]) -> str:
    if len(variables) == 1:
        return variables[0] + w.pick(*QUANTIFIERS)
    cut = w.rng.randrange(1, len(variables))
    pair = _pattern(w, variables[:cut]) + w.pick(" ", " ", " | ") + _pattern(w, variables[cut:])
    return f"({pair}){w.pick(*QUANTIFIERS)}" if w.chance(0.4) else pair
