"""Small mistakes, which the two sides must both reject or both accept."""

from __future__ import annotations

import re
from dataclasses import replace

from . import calls, scalars
from .model import Scope, Writer

# Marks for shrinking are matched so that they are left alone.
TOKEN = re.compile(r"«(\d+):.*?¦\1:|»\d+:|('[^']*'|\d+\.\d+|\w+|[<>|]+=?|[^\s«»])")
INSERTIONS = (
    *("DISTINCT", "ALL", "NOT", "NULL", "AS STRUCT", "AS VALUE", "IGNORE NULLS", "OVER ()", "DESC"),
    *("LIMIT 1", "ORDER BY 1", "GROUP BY 1", "GROUP BY ALL", "HAVING TRUE", "QUALIFY TRUE", ".*"),
    *("WITH OFFSET", "LEFT", "OUTER", "RECURSIVE", "*", ",", "1", "ON TRUE", "USING (k)", "SAFE."),
)


def misplaced_value(w: Writer, type_: str, scope: Scope) -> str:
    """A value of another type, of another scope, or one that its clause may not allow."""
    w.mistakes -= 1
    match w.pick("name", "name", "type", "type", "aggregate", "window", "untyped"):
        case "name" if w.seen:
            name = w.pick(*([value for value in w.seen if value.type == type_] or w.seen)).sql
            return w.pick(name, name, name.split(".")[0], name.split(".")[-1])
        case "aggregate":
            return calls.aggregate(w, type_, Scope(scope.own, scope.outer))
        case "window":
            return calls.window(w, type_, replace(scope, windows=None))
        case "untyped":
            return w.pick("NULL", "[]", "(NULL, NULL)", "[NULL]", "(SELECT NULL)", "'2024-01-01'")
    return w.pick(scalars.leaf(w, w.type(), scope), "JSON '1'", "INTERVAL 1 DAY", "b'a'")


def mistyped(w: Writer, sql: str) -> str:
    """With a token dropped, added, replaced by another or swapped with the next."""
    tokens = [token for token in TOKEN.finditer(sql) if token[2]]
    index = w.rng.randrange(len(tokens) - 1)
    token, following = tokens[index : index + 2]
    start, end = sql[: token.start()], sql[token.end() :]
    match w.pick("drop", "add", "add", "replace", "replace", "replace", "swap"):
        case "drop":
            return f"{start} {end}"
        case "add":
            return f"{start} {w.pick(*INSERTIONS)} {token[0]}{end}"
        case "replace":
            alike = [other[0] for other in tokens if _kind(other[0]) == _kind(token[0])]
            return f"{start}{w.pick(*alike)}{end}"
    between = sql[token.end() : following.start()]
    return f"{start}{following[0]} {between} {token[0]}{sql[following.end() :]}"


def _kind(token: str) -> tuple[bool, bool, bool]:
    return token.islower(), token.isupper(), token.isdigit()
