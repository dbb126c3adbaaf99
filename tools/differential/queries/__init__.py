"""Generates queries over a few stored tables. A valid one has exactly one right result."""

from __future__ import annotations

from random import Random

from case import Case

from . import compounds, mistakes, selects, shrink, tables
from .model import Scope, Writer


def generate(rng: Random) -> Case:
    topic = rng.choices(["query", "misplaced value", "mistyped query"], [7, 2, 1])[0]
    w = Writer(rng, mistakes=int(topic == "misplaced value"))
    if w.chance(0.06):
        rows = compounds.with_clause(w, Scope(), None, recursive=True)
    else:
        rows = selects.query(w, Scope())
        rows = selects.printable(rows) if w.chance(0.7) else rows
    sql = mistakes.mistyped(w, rows.sql) if topic == "mistyped query" else rows.sql
    if topic != "query":
        # A mistake can leave the result open or endless, so the query is checked but not run.
        sql = f"WITH unread AS ({sql}) SELECT 1"
    return shrink.shrinkable(Case(sql, topic, rows.is_ordered, tables=tables.DEFINITIONS))
