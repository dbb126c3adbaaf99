"""Generates the cases of a seed, compares each, and reports the differences by topic."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from random import Random

import expressions
import queries
from case import Case, Difference, Outcome
from compare import Sides
from explained import explanation, spelled_out
from explained_queries import query_explanation
from reference import NoVerdict

GENERATORS: dict[str, Callable[[Random], Case]] = {
    "expressions": expressions.generate,
    "queries": queries.generate,
}
SHOWN_CHARACTERS = 400


def generate(kind: str, seed: int, index: int) -> Case:
    return GENERATORS[kind](Random(f"{kind}/{seed}/{index}"))


class Run:
    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._tally: Counter[str] = Counter()
        self._explained: Counter[str] = Counter()
        self.unexplained: defaultdict[str, list[tuple[str, Difference]]] = defaultdict(list)

    def check(self, kind: str, seed: int, indexes: Iterable[int], only: str) -> None:
        for index in indexes:
            case = generate(kind, seed, index)
            if only.lower() in case.topic.lower():
                self._check(case, f"--kind {kind} --seed {seed} --first {index} --count 1")

    def _check(self, case: Case, replay: str) -> None:
        try:
            reference, difference = self._sides.compare(case)
        except NoVerdict:
            self._tally["without a verdict from the reference"] += 1
            return
        if difference is None:
            self._tally["equal" if reference.error is None else "rejected by both"] += 1
            return
        difference = self._simplest(difference)
        if reason := self._reason(difference):
            self._tally["explained"] += 1
            self._explained[reason] += 1
        else:
            self._tally["unexplained"] += 1
            self.unexplained[difference.case.topic].append((replay, difference))

    def _reason(self, difference: Difference) -> str | None:
        if twin := spelled_out(difference.case):
            _, remaining = self._sides.compare(difference.case, twin)
            if remaining is None:
                return "reading %F, which agrees with %Y-%m-%d (format-elements)"
            difference = remaining
        rule = explanation(difference) or query_explanation(difference)
        return f"{rule.reason} ({rule.page})" if rule else None

    def _simplest(self, difference: Difference) -> Difference:
        for case in difference.case.simpler:
            try:
                _, simpler = self._sides.compare(case)
            except NoVerdict:
                continue
            # A wrong result must not shrink to a query that the reference wrongly rejects.
            if simpler and (simpler.kind == difference.kind or not query_explanation(simpler)):
                return self._simplest(simpler)
        return difference

    def report(self, shown: int) -> None:
        for topic, differences in sorted(self.unexplained.items()):
            print(f"== {topic}: {len(differences)}")
            for replay, difference in sorted(differences, key=lambda d: len(d[1].case.sql))[:shown]:
                zone = difference.case.time_zone
                print(f"{difference.kind}: {replay}{f' (in {zone})' if zone else ''}")
                print(f"  {difference.case.sql}")
                print(f"  reference: {_describe(difference.reference, difference.kind)}")
                print(f"  Collet:    {_describe(difference.collet, difference.kind)}")
        for reason, times in self._explained.most_common():
            print(f"{times:6} explained: {reason}")
        parts = ", ".join(f"{times} {verdict}" for verdict, times in self._tally.most_common())
        print(f"{self._tally.total()} cases: {parts}")


def _describe(outcome: Outcome, kind: str) -> str:
    if outcome.error is not None:
        return outcome.error.splitlines()[0][:SHOWN_CHARACTERS]
    shown = outcome.columns if kind == "columns" else outcome.rows
    return json.dumps(shown, ensure_ascii=False, default=repr)[:SHOWN_CHARACTERS]
