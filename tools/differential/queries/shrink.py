"""Marks the parts of a query that have a simpler form, and tries those forms one by one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from case import Case


def marked(number: str, sql: str, simpler: str) -> str:
    """Copies of a part share its number, and are replaced together."""
    return f"«{number}:{simpler}¦{number}:{sql}»{number}:"


def plain(text: str) -> str:
    return re.sub(r"«(\d+):.*?¦\1:|»\d+:", "", text)


def shrinkable(case: Case) -> Case:
    """`case`, whose text has marks, without them and with its simpler cases."""
    return replace(case, sql=plain(case.sql), simpler=_simpler(case))


def _simpler(case: Case) -> Iterator[Case]:
    text = case.sql
    while found := re.search(r"«(\d+):", text):
        number = found[1]
        part = f"«{number}:(.*?)¦{number}:(.*?)»{number}:"
        yield shrinkable(replace(case, sql=re.sub(part, r"\1", text)))
        text = re.sub(part, r"\2", text)
