"""The differences in which Collet is right, or either answer is."""

from __future__ import annotations

import re
from dataclasses import dataclass

from case import Difference


@dataclass(frozen=True)
class Rule:
    """Explains a difference of one of `kinds` if every pattern is found.

    `page` lies under cloud.google.com/bigquery/docs/reference/standard-sql. `reference` and
    `collet` are searched for in that side's error, or else in its rows.
    """

    reason: str
    page: str
    kinds: str
    sql: str = ""
    reference: str = ""
    collet: str = ""

    def explains(self, difference: Difference) -> bool:
        sides = ((self.reference, difference.reference), (self.collet, difference.collet))
        return (
            difference.kind in self.kinds.split()
            and re.search(self.sql, difference.case.sql, re.DOTALL) is not None
            and all(re.search(pattern, side.error or repr(side.rows)) for pattern, side in sides)
        )


RULES: list[Rule] = []


def explanation(difference: Difference) -> Rule | None:
    return next((rule for rule in RULES if rule.explains(difference)), None)
