"""Expressions of a given type, with subqueries. None can fail on a row that reaches it."""

from __future__ import annotations

from . import calls, mistakes, selects
from .model import (
    BOOL,
    DATE,
    ELEMENTS,
    FLOAT,
    INT,
    INTS,
    NUMBERS,
    NUMERIC,
    ORDERABLE,
    POINT,
    POINTS,
    STRING,
    Scope,
    Value,
    Writer,
)

LITERALS = {
    INT: ["0", "1", "2", "3", "(-1)"],
    FLOAT: ["1.5", "0.0", "2.0"],
    NUMERIC: ["NUMERIC '1.5'", "NUMERIC '2'"],
    STRING: ["'a'", "'b'", "''"],
    BOOL: ["TRUE", "FALSE"],
    DATE: ["DATE '2024-02-29'", "DATE '2024-03-01'"],
    POINT: ["STRUCT(1 AS x, 'a' AS y)", f"{POINT}(2, NULL)"],
    INTS: ["[1, 2]", f"{INTS}[]", "[2, NULL, 0, 2]"],
    POINTS: [f"{POINTS}[(1, 'a'), (2, NULL)]", f"{POINTS}[NULL, (3, 'b')]"],
}
# Each @TYPE is an operand.
FORMS = {
    INT: [
        "(@INT + @INT)",
        "(@INT - 1)",
        "MOD(@INT, 2)",
        "ARRAY_LENGTH(@INTS)",
        "(@INTS)[SAFE_OFFSET(@INT)]",
        "(@POINT).x",
        "LENGTH(@STRING)",
        "CAST(@BOOL AS INT64)",
        "IFERROR(DIV(6, @INT), -1)",
        "GREATEST(@INT, @INT)",
    ],
    FLOAT: ["(@FLOAT * 2)", "(@INT / 2)", "(-(@FLOAT))"],
    NUMERIC: ["(@NUMERIC + @INT)", "CAST(@INT AS NUMERIC)"],
    STRING: ["(@STRING || @STRING)", "CAST(@INT AS STRING)", "(@POINT).y", "UPPER(@STRING)"],
    DATE: ["DATE_ADD(@DATE, INTERVAL 1 DAY)"],
    POINT: ["STRUCT(@INT AS x, @STRING AS y)", "(@POINTS)[SAFE_ORDINAL(@INT)]"],
    INTS: ["[@INT, @INT]", "ARRAY_CONCAT(@INTS, @INTS)", "GENERATE_ARRAY(1, LEAST(@INT, 3))"],
    POINTS: ["[@POINT]", "ARRAY_REVERSE(@POINTS)"],
}
OPERANDS = {"INTS": INTS, "INT": INT, "POINTS": POINTS, "POINT": POINT}
OPERANDS |= {name: name for name in (STRING, BOOL, NUMERIC, DATE)} | {"FLOAT": FLOAT}


def leaf(w: Writer, type_: str, scope: Scope) -> str:
    """A column if there is one, else a literal."""
    own, outer = ([v.sql for v in vs if v.type == type_] for vs in (scope.own, scope.outer))
    columns = outer if outer and (not own or w.chance(0.2)) else own
    if columns and w.chance(0.93):
        return w.pick(*columns)
    return f"CAST(NULL AS {type_})" if w.chance(0.1) else w.pick(*LITERALS[type_])


def available_type(w: Writer, scope: Scope) -> str:
    return w.pick(*scope.own).type if scope.own and w.chance(0.75) else w.type()


def key(w: Writer, scope: Scope, types: tuple[str, ...] = tuple(LITERALS)) -> Value:
    """An expression of one of `types` that is no bare literal, to group or sort by."""
    columns = [value for value in scope.own if value.type in types]
    column = w.pick(*columns) if columns else Value("ABS(1)", INT)
    if w.chance(0.75):
        return column
    other = value(w, column.type, scope)
    return Value(w.optional(f"IFNULL({other}, {column.sql})", column.sql), column.type)


def value(w: Writer, type_: str, scope: Scope) -> str:
    if w.mistakes and w.chance(0.12):
        return mistakes.misplaced_value(w, type_, scope)
    simple = leaf(w, type_, scope)
    if scope.windows is not None and w.chance(0.5):
        return w.optional(calls.window(w, type_, scope), simple)
    if scope.rows and w.chance(0.55):
        return w.optional(calls.aggregate(w, type_, scope.rows), simple)
    if w.nests(0.12):
        return w.optional(_subquery(w, type_, scope), simple)
    return w.optional(_operation(w, type_, scope), simple) if w.chance(0.24) else simple


def _operation(w: Writer, type_: str, scope: Scope) -> str:
    if type_ == BOOL and w.chance(0.8):
        return condition(w, scope)
    if type_ != BOOL and w.chance(0.6):
        text, *rest = w.pick(*FORMS[type_]).split("@")
        for part in rest:
            name = next(name for name in OPERANDS if part.startswith(name))
            text += value(w, OPERANDS[name], scope) + part.removeprefix(name)
        return text
    first, second = value(w, type_, scope), value(w, type_, scope)
    match w.pick("if", "case", "coalesce", "with"):
        case "if":
            return f"IF({condition(w, scope)}, {first}, {second})"
        case "case":
            return f"CASE {value(w, INT, scope)} WHEN 1 THEN {first} WHEN 2 THEN {second} END"
        case "coalesce":
            return f"COALESCE({first}, {second})"
    name = w.name("v")
    return f"WITH({name} AS {first}, IF({name} IS NULL, {second}, {name}))"


def _subquery(w: Writer, type_: str, scope: Scope) -> str:
    inner = scope.nested()
    if type_ == BOOL:
        return _subquery_test(w, scope)
    if type_ in ELEMENTS and w.chance(0.8):
        return f"ARRAY({selects.sorted_values(w, ELEMENTS[type_], inner)}{w.maybe(0.3, w.limit())})"
    if w.chance(0.4):
        return f"({selects.sorted_values(w, type_, inner)} LIMIT 1{w.maybe(0.2, ' OFFSET 1')})"
    if w.chance(0.15):
        return f"(SELECT {value(w, type_, inner)})"
    if w.chance(0.3):
        # Several rows are an error, which is caught.
        rows = selects.query(w, inner, [type_])
        return f"IFERROR(({rows.sql}), {leaf(w, type_, scope)})"
    return f"({selects.one_row(w, type_, inner)})"


def _subquery_test(w: Writer, scope: Scope) -> str:
    negation, inner = w.maybe(0.4, "NOT "), scope.nested()
    if w.chance(0.45):
        return f"({negation}EXISTS({selects.query(w, inner).sql}))"
    if w.chance(0.15):
        pair = f"({value(w, INT, scope)}, {value(w, STRING, scope)})"
        return f"({pair} {negation}IN ({selects.query(w, inner, [POINT]).sql}))"
    needle = key(w, scope, (*ORDERABLE, POINT))
    type_ = _comparable(w, needle.type)
    return f"({needle.sql} {negation}IN ({selects.query(w, inner, [type_]).sql}))"


def _comparable(w: Writer, type_: str) -> str:
    return w.pick(*NUMBERS) if type_ in NUMBERS and w.chance(0.15) else type_


def equality(w: Writer, left: Scope, right: Scope) -> str:
    """A condition that a join can hash."""
    shared = [v for v in right.own if v.type not in ELEMENTS]
    shared = [v for v in shared if any(v.type == other.type for other in left.own)]
    column = w.pick(*shared) if shared else Value(leaf(w, INT, right), INT)
    other = leaf(w, _comparable(w, column.type), left)
    return f"{other} {w.pick('=', '=', '=', '=', 'IS NOT DISTINCT FROM')} {column.sql}"


def condition(w: Writer, scope: Scope) -> str:
    return w.optional(_subquery_test(w, scope) if w.nests(0.25) else _test(w, scope), "TRUE")


def _test(w: Writer, scope: Scope) -> str:
    type_, negation = available_type(w, scope), w.maybe(0.4, "NOT ")
    kind = w.pick("null", "logic", "logic", "list", "array", "guard", "between", *["compare"] * 5)
    if kind == "logic":
        first, second = condition(w, scope), condition(w, scope)
        return f"({negation}({first} {w.pick('AND', 'OR', 'OR')} {second}))"
    if kind == "array":
        return f"({value(w, INT, scope)} {negation}IN UNNEST({value(w, INTS, scope)}))"
    if kind == "guard":
        divisor = leaf(w, INT, scope)
        return f"IF({divisor} <> 0, DIV({value(w, INT, scope)}, {divisor}) < 2, TRUE)"
    subject = value(w, type_, scope)
    if kind == "null" or type_ in ELEMENTS:
        return f"({subject} IS {negation or w.maybe(0.5, 'NOT ')}NULL)"
    other, literal = value(w, _comparable(w, type_), scope), w.pick(*LITERALS[type_])
    if kind == "list":
        return f"({subject} {negation}IN ({other}, {literal}))"
    if kind == "between" and type_ != POINT:
        return f"({subject} {negation}BETWEEN {literal} AND {other})"
    operators = ["=", "<>", f"IS {negation}DISTINCT FROM"]
    operators += ["<", "<=", ">", ">="] if type_ != POINT else []
    return f"({subject} {w.pick(*operators)} {w.pick(other, other, literal)})"
