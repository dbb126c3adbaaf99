"""Generates queries of one scalar expression."""

from random import Random

from case import Case


def generate(rng: Random) -> Case:
    operator = rng.choice("+-*/")
    return Case(f"SELECT {rng.randint(-9, 9)} {operator} {rng.randint(-9, 9)}", operator)
