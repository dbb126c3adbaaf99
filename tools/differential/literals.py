"""Literals of every SQL type, with many edge values."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

import texts
from texts import pick, quote

Maker = Callable[[Random], str]


def _int64(rng: Random) -> str:
    if rng.random() < 0.6:
        return str(rng.randint(-4, 12))
    if rng.random() < 0.3:
        return str(rng.choice([1, -1]) * rng.getrandbits(rng.randint(1, 63)))
    return pick(
        rng,
        """9223372036854775807 -9223372036854775808 -9223372036854775807 2147483647 2147483648
        -2147483649 4294967296 9007199254740993 63 64 65 255 256 1000 -1000 0x1F 86400 3652058""",
    )


def _float64(rng: Random) -> str:
    match rng.randrange(6):
        case 0:
            return f"CAST('{pick(rng, 'nan inf -inf')}' AS FLOAT64)"
        case 1:
            return repr(rng.uniform(-10, 10) * 10.0 ** rng.randint(-25, 25))
        case 2:
            return repr(round(rng.uniform(-200, 200), rng.randint(0, 4)))
        case 3:
            return pick(
                rng,
                """1.7976931348623157e308 -1e308 5e-324 2.2250738585072014e-308 1e15 1e16 1e-5 1e29
                9223372036854775808.0 -9223372036854775808.0 0.49999999999999994 1e-10 709.9 1e39
                123456789012345.6 9007199254740992.0 0.0001 999999.5 1e100""",
            )
    return pick(rng, "0.0 -0.0 1.0 -1.0 0.5 -0.5 1.5 2.5 -2.5 2.0 0.1 10.0 3.14159 .25 1e2")


def _decimal(name: str, whole: int, fraction: int, limit: str) -> Maker:
    def make(rng: Random) -> str:
        match rng.randrange(6):
            case 0:
                tiny = f"1e-{fraction}"
                text = pick(rng, f"{limit} -{limit} {tiny} -{tiny} 5e-{fraction} 1e{whole - 1}")
            case 1:
                text = f"{pick(rng, '+ -')}{texts.digits(rng, whole)}.{texts.digits(rng, fraction)}"
            case 2:
                text = str(round(rng.uniform(-200, 200), rng.randint(0, 5)))
            case _:
                text = pick(rng, "0 1 -1 2 10 0.5 -0.5 1.5 2.5 -2.5 0.125 1.05 3 9007199254740993")
        return f"{name} '{text}'"

    return make


def _bytes(rng: Random) -> str:
    pieces = r"a a b ab A B , \x20 \x00 \xff \x80 \xc3\xa9 \xe2\x82 \x27 \x22 \\ \n % _ 1"
    return "b'" + "".join(pick(rng, pieces) for _ in range(texts.length(rng))) + "'"


def _interval(rng: Random) -> str:
    if rng.random() < 0.5:
        return f"INTERVAL {rng.randint(-40, 40)} {pick(rng, texts.INTERVAL_PARTS)}"
    months = pick(rng, "0-0 0-0 0-0 0-1 -0-1 1-2 -3-11 10000-0 -10000-0")
    days = pick(rng, "0 0 1 -1 30 -31 45 365 3660000 -3660000")
    clock = pick(rng, "0:0:0 0:0:0 24:0:0 -25:1:2 1:2:3.456 0:0:0.000001 -0:0:0.5 87840000:0:0")
    return f"INTERVAL '{months} {days} {clock}' YEAR TO SECOND"


def _range(element: str, moment: Maker) -> Maker:
    def make(rng: Random) -> str:
        ends = sorted([moment(rng), moment(rng)])
        start, end = (pick(rng, "UNBOUNDED NULL") if rng.random() < 0.2 else e for e in ends)
        return f"RANGE<{element}> '[{start}, {end})'"

    return make


def _typed(name: str, text: Maker) -> Maker:
    return lambda rng: f"{name} {quote(text(rng))}"


SCALARS: dict[str, Maker] = {
    "BOOL": lambda rng: pick(rng, "TRUE FALSE"),
    "INT64": _int64,
    "FLOAT64": _float64,
    "NUMERIC": _decimal("NUMERIC", 29, 9, f"{'9' * 29}.{'9' * 9}"),
    "BIGNUMERIC": _decimal("BIGNUMERIC", 38, 38, "578960446186580977117854925043439539266.634"),
    "STRING": lambda rng: quote(texts.text(rng)),
    "BYTES": _bytes,
    "DATE": _typed("DATE", texts.date),
    "TIME": _typed("TIME", texts.time),
    "DATETIME": _typed("DATETIME", texts.datetime),
    "TIMESTAMP": _typed("TIMESTAMP", lambda rng: f"{texts.datetime(rng)}+00"),
    "INTERVAL": _interval,
    "JSON": _typed("JSON", texts.json),
    "RANGE<DATE>": _range("DATE", texts.date),
    "RANGE<DATETIME>": _range("DATETIME", texts.datetime),
    "RANGE<TIMESTAMP>": _range("TIMESTAMP", texts.datetime),
}
STRUCTS = {
    "STRUCT<a INT64, b STRING>": ["INT64", "STRING"],
    "STRUCT<a FLOAT64, b DATE>": ["FLOAT64", "DATE"],
    "STRUCT<INT64, FLOAT64>": ["INT64", "FLOAT64"],
    "STRUCT<a ARRAY<INT64>, b STRUCT<a INT64, b STRING>>": [
        "ARRAY<INT64>",
        "STRUCT<a INT64, b STRING>",
    ],
}
ELEMENT_TYPES = [*SCALARS, *STRUCTS]
TYPES = [*SCALARS, *ELEMENT_TYPES, "ARRAY<INT64>", "ARRAY<STRING>", "ARRAY<FLOAT64>"]


def literal(rng: Random, type_: str) -> str:
    if rng.random() < 0.05:
        return f"CAST(NULL AS {type_})"
    if type_ in SCALARS:
        return SCALARS[type_](rng)
    if type_ in STRUCTS:
        return f"{type_}({', '.join(literal(rng, field) for field in STRUCTS[type_])})"
    element = type_.removeprefix("ARRAY<").removesuffix(">")
    return f"{type_}[{', '.join(literal(rng, element) for _ in range(rng.randint(0, 3)))}]"
