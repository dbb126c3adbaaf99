"""Generates a query of one expression, whose leaves are constants or the columns of a few rows."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from random import Random

import texts
from case import Case
from forms import FORMS, VARIABLES
from holes import ARGUMENTS, WORDS
from literals import TYPES, Maker, literal

HOLE = re.compile(r"\{(=?)([^{}]+)\}")
VARIABLE = re.compile(r"\b[A-Z]\b")
CHOICE = re.compile(r"(?:[\w.]+|[-+*/&|^<>]+)(?:¦(?:\w+(?:\.\w+)?|[-+*/&|^<>]+))+")
# What `SAFE.` can precede: a call, other than those with a syntax of their own.
CALL = re.compile(r"(?!(?:SAFE_)?CAST|EXTRACT|STRUCT|WITH|IF|COALESCE|NULLIF|ISERROR)[\w.]+\(.*\)$")
ILL_TYPED_SHARE = 0.03
UNTYPED_NULL_SHARE = 0.02


@dataclass(frozen=True)
class Form:
    type: str
    sql: str

    def bound(self, variable: str, type_: str) -> Form:
        def bind(text: str) -> str:
            return VARIABLE.sub(lambda found: type_ if found[0] == variable else found[0], text)

        return Form(bind(self.type), HOLE.sub(lambda hole: bind(hole[0]), self.sql))

    def variables(self) -> list[str]:
        return VARIABLE.findall(" ".join([self.type, *(h[2] for h in HOLE.finditer(self.sql))]))


@dataclass(frozen=True)
class Expression:
    sql: str
    topic: str
    operands: tuple[Expression, ...]

    def parts(self) -> list[Expression]:
        """The operands, then theirs: one that fails on both sides can hide one that differs."""
        return [*self.operands, *(part for operand in self.operands for part in operand.parts())]


def _by_type(forms: list[Form]) -> dict[str, list[Form]]:
    index = defaultdict(list)
    for form in forms:
        variable = VARIABLE.search(form.type)
        types = dict.fromkeys(VARIABLES[variable[0]]) if variable else {}
        for bound in [form.bound(variable[0], type_) for type_ in types] if variable else [form]:
            index[bound.type].append(bound)
    return index


ALL_FORMS = [Form(*line.split(": ", 1)) for line in FORMS.splitlines() if line]
FORMS_BY_TYPE = _by_type(ALL_FORMS)


class Builder:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._rows = rng.choice([0, 0, 1, 2, 4])
        # The type of each column, and its value in each row.
        self._columns: list[tuple[str, list[str]]] = []

    def expression(self, form: Form, depth: int) -> Expression:
        rng = self._rng
        while variables := form.variables():
            form = form.bound(variables[0], rng.choice(VARIABLES[variables[0]]))
        sql = CHOICE.sub(self._choose, form.sql)
        sql = HOLE.sub(lambda hole: hole[2] if hole[1] else hole[0], sql)
        operands: list[Expression] = []
        seed = rng.random()
        filled = HOLE.sub(lambda hole: self._fill(hole[2], seed, depth, operands), sql)
        # One row's error would hide the other rows' values.
        if CALL.match(sql) and rng.random() < 0.1 + 0.15 * self._rows:
            filled = f"SAFE.{filled}"
        topic = sql.split("(")[0] if CALL.match(sql) else HOLE.sub("_", sql)
        return Expression(filled, topic, tuple(operands))

    def _choose(self, words: re.Match[str]) -> str:
        return self._rng.choice(words[0].split("¦"))

    def _fill(self, hole: str, seed: float, depth: int, operands: list[Expression]) -> str:
        rng = self._rng
        if hole in WORDS:
            return WORDS[hole](rng)
        if rng.random() < UNTYPED_NULL_SHARE:
            return "NULL"
        if hole in ARGUMENTS:
            if f"{hole.removesuffix('_text')}_text" in ARGUMENTS:
                return self._leaf(*ARGUMENTS[hole], paired=seed)
            return self._leaf(*ARGUMENTS[hole])
        type_ = rng.choice(TYPES) if rng.random() < ILL_TYPED_SHARE else hole
        if depth and type_ in FORMS_BY_TYPE and rng.random() < 0.5:
            operands.append(self.expression(rng.choice(FORMS_BY_TYPE[type_]), depth - 1))
            return operands[-1].sql
        return self._leaf(type_, partial(literal, type_=type_))

    def _leaf(self, type_: str, make: Maker, paired: float | None = None) -> str:
        """Leaves that are `paired` by one seed make the same random choices."""
        rng = self._rng if paired is None else Random(paired)
        if not self._rows or rng.random() < 0.3:
            return make(rng)
        self._columns.append((type_, [make(rng) for _ in range(self._rows)]))
        return f"c{len(self._columns) - 1}"

    def case(self, expression: Expression, zone: str | None, rows: range | None = None) -> Case:
        rows = range(self._rows) if rows is None else rows
        names = set(re.findall(r"\bc\d+\b", expression.sql))
        columns = {f"c{i}": column for i, column in enumerate(self._columns) if f"c{i}" in names}
        sql = f"SELECT {expression.sql}"
        if columns:
            fields = ", ".join(f"{name} {type_}" for name, (type_, _) in columns.items())
            cells = (", ".join(values[row] for _, values in columns.values()) for row in rows)
            structs = ", ".join(f"STRUCT({row})" for row in cells)
            sql += f" FROM UNNEST(ARRAY<STRUCT<{fields}>>[{structs}])"
        if columns and len(rows) > 1:
            sql += " WITH OFFSET o ORDER BY o"
            simpler = [self.case(expression, zone, range(row, row + 1)) for row in rows]
        else:
            simpler = [self.case(part, zone, rows) for part in expression.parts()]
        return Case(sql, expression.topic, time_zone=zone, simpler=tuple(simpler))


def generate(rng: Random) -> Case:
    builder = Builder(rng)
    form = rng.choice(ALL_FORMS)
    expression = builder.expression(form, rng.choice([0, 0, 0, 1, 1, 2, 3]))
    # Text shows what a result hides: NULL arrays and elements, -0.0 and the spelling of JSON.
    if form.type != "?" and rng.random() < (0.6 if "ARRAY" in form.type else 0.15):
        expression = Expression(f"FORMAT('%T', {expression.sql})", expression.topic, (expression,))
    zone = texts.pick(rng, "America/Los_Angeles Asia/Kathmandu") if rng.random() < 0.1 else None
    return builder.case(expression, zone)
