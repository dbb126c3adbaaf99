"""What fills the lower-case holes of a form: arguments of a special kind, and bare words."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from random import Random

import texts
from literals import Maker
from texts import join, mistyped, pick, quote


def _one_of(words: str) -> Maker:
    return partial(pick, words=words)


def _string(text: Maker) -> tuple[str, Maker]:
    return "STRING", lambda rng: quote(text(rng))


def _bytes(text: Maker) -> tuple[str, Maker]:
    return "BYTES", lambda rng: "b" + quote(text(rng).encode("ascii", "ignore").decode())


def _array(element: str, item: Maker, size: Callable[[Random], int]) -> tuple[str, Maker]:
    type_ = f"ARRAY<{element}>"
    return type_, lambda rng: f"{type_}[{', '.join(item(rng) for _ in range(size(rng)))}]"


def _printf(conversions: str) -> tuple[str, Maker]:
    return _string(lambda rng: texts.printf(rng, conversions))


def _half(elements: str, index: int) -> tuple[str, Maker]:
    return _string(lambda rng: texts.format_and_text(rng, elements)[index])


def _like(rng: Random) -> str:
    return join(rng, r"% % % _ _ a a b A é \% \_ \\ \a \ ∅ . ␣", 4)


def _rewrite(rng: Random) -> str:
    return join(rng, r"∅ x - \0 \0 \1 \2 \\ \a \ $1 é", 2)


def _address(rng: Random) -> str:
    addresses = """1.2.3.4 255.255.255.255 0.0.0.0 256.1.1.1 1.2.3 :: ::1 ::ffff:1.2.3.4 ::1.2.3.4
        2001:DB8:0:0:1:0:0:1 1:2:3:4:5:6:7:: 1:0:2:3:4:5:6:7 fe80::1%eth0 1.2.3.4/8"""
    return mistyped(rng, pick(rng, addresses))


def _range_text(rng: Random) -> str:
    ends = sorted(rng.choice([texts.date, texts.datetime])(rng) for _ in range(2))
    return mistyped(rng, f"[{ends[0]}, {rng.choice([ends[1], 'unbounded', 'NULL'])})")


_CODE_POINT = _one_of(
    "0 65 97 127 128 233 255 256 55296 57344 65533 128512 1114111 1114112 -1 NULL"
)
_COORDINATE = _one_of("0.0 1.0 -2.5 3.0 0.125 7.0 1e3 -1.0 2.0 NULL")

# Each has a SQL type, so it can be a column. Holes named `x` and `x_text` agree with each other.
ARGUMENTS: dict[str, tuple[str, Maker]] = {
    "small": ("INT64", lambda rng: str(rng.randint(-2, 7))),
    "count": ("INT64", _one_of("1 1 1 2 2 3 5 0 -1")),
    "digits": ("INT64", _one_of("0 1 2 3 -1 -2 8 9 10 15 37 38 -28 -29 -38 -39 308 -308 400 -400")),
    "year": ("INT64", _one_of("1 1970 2000 2023 2024 9999 0 10000")),
    "field": ("INT64", _one_of("0 1 1 2 2 5 12 12 13 23 24 29 31 59 60 -1")),
    "epoch": ("INT64", _one_of("0 -1 253402300799 253402300800 -62135596800 -62135596801 2932896")),
    "code_point": ("INT64", _CODE_POINT),
    "code_points": _array("INT64", _CODE_POINT, lambda rng: rng.randint(0, 2)),
    "vector": _array("FLOAT64", _COORDINATE, lambda rng: rng.choice([2, 2, 2, 2, 2, 0, 1])),
    "sparse": _array(
        "STRUCT<INT64, FLOAT64>",
        lambda rng: f"({rng.randint(1, 5)}, {_COORDINATE(rng)})",
        lambda rng: rng.randint(0, 2),
    ),
    "step": ("FLOAT64", _one_of("0.0 0.1 0.5 1.0 -0.5 2.5 -3.0 CAST('nan'␣AS␣FLOAT64)")),
    "near_date": ("DATE", lambda rng: f"DATE '2024-0{pick(rng, '1-01 1-31 2-29 3-10 5-31')}'"),
    "near_timestamp": ("TIMESTAMP", lambda rng: f"TIMESTAMP '2024-03-10 {texts.time(rng)}'"),
    "width": ("INTERVAL", lambda rng: f"INTERVAL {rng.randint(-1, 9)} {WORDS['unit'](rng)}"),
    "ip": ("BYTES", lambda rng: "b'" + join(rng, r"\x00\x00\x00\x00 \xff\x80\x01\x02", 4) + "'"),
    "zone": _string(texts.zone),
    "moment": _string(texts.moment),
    "number": _string(texts.number),
    "interval": _string(texts.interval),
    "range": _string(_range_text),
    "document": _string(texts.json_text),
    "path": _string(texts.json_path),
    "key": _string(_one_of("a a b c a.b é ∅ A")),
    "regexp": _string(texts.regexp),
    "bytes_regexp": _bytes(texts.regexp),
    "rewrite": _string(_rewrite),
    "bytes_rewrite": _bytes(_rewrite),
    "like": _string(_like),
    "bytes_like": _bytes(_like),
    "address": _string(_address),
    "encoded": _string(
        lambda rng: join(rng, "YQ YWI YWJj = == ME MFRA 61 f F 0 01 + / - _ ␣ é", 4)
    ),
    "encoding": _string(
        _one_of("HEX hex BASE2 BASE8 BASE16 BASE32 BASE64 BASE64M ASCII UTF-8 UTF8")
    ),
    "wide": _string(_one_of("exact exact round round EXACT x")),
    "printf_integer": _printf("d d i o x X u"),
    "printf_real": _printf("f F e E g G"),
    "printf_any": _printf("t T t T t T s p P d"),
    "number_model": _string(texts.number_model),
    "strftime": _half(texts.STRFTIME, 0),
    "strftime_text": _half(texts.STRFTIME, 1),
    "model": _half(texts.MODEL, 0),
    "model_text": _half(texts.MODEL, 1),
}

WORDS: dict[str, Maker] = {
    "part": _one_of(
        f"""{texts.INTERVAL_PARTS} WEEK(MONDAY) WEEK(SATURDAY) ISOWEEK ISOYEAR DAYOFWEEK DAYOFYEAR
        YEAR MONTH WEEK"""
    ),
    "unit": _one_of(texts.INTERVAL_PARTS),
    "long_unit": _one_of("DAY DAY WEEK MONTH QUARTER YEAR HOUR"),
    "units": _one_of(
        """YEAR␣TO␣MONTH YEAR␣TO␣DAY YEAR␣TO␣HOUR YEAR␣TO␣MINUTE YEAR␣TO␣SECOND MONTH␣TO␣DAY DAY
        MONTH␣TO␣HOUR MONTH␣TO␣SECOND DAY␣TO␣HOUR DAY␣TO␣MINUTE DAY␣TO␣SECOND HOUR␣TO␣MINUTE SECOND
        HOUR␣TO␣SECOND MINUTE␣TO␣SECOND"""
    ),
    "interval_literal": lambda rng: quote(texts.interval(rng)),
    "moment_literal": lambda rng: quote(texts.moment(rng)),
    "number_literal": lambda rng: quote(texts.number(rng)),
    "json_literal": lambda rng: quote(texts.json_text(rng)),
    "range_literal": lambda rng: quote(_range_text(rng)),
    "path_literal": lambda rng: quote(texts.json_path(rng)),
    "normal_form": _one_of("NFC NFKC NFD NFKD"),
    "keys_mode": _one_of("'strict' 'lax' 'lax␣recursive' 'LAX' 'x' NULL"),
    "rounding": _one_of("'ROUND_HALF_EVEN' 'ROUND_HALF_AWAY_FROM_ZERO' 'round_half_even' NULL"),
    "flag": _one_of("TRUE FALSE TRUE FALSE NULL"),
    "not": _one_of("∅ NOT"),
    "compare": _one_of("= != <> < <= > >= IS␣DISTINCT␣FROM IS␣NOT␣DISTINCT␣FROM"),
    "quantifier": _one_of("ANY SOME ALL"),
    "subscript": _one_of("OFFSET ORDINAL SAFE_OFFSET SAFE_ORDINAL"),
}
