"""Texts in the small languages that functions read: dates, numbers, patterns, formats, paths."""

from __future__ import annotations

from random import Random

INTERVAL_PARTS = "YEAR QUARTER MONTH WEEK DAY DAY HOUR MINUTE SECOND MILLISECOND MICROSECOND"
ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\x00"}


def pick(rng: Random, words: str) -> str:
    """One of the words, in which `␣` is a space and `∅` is nothing."""
    return rng.choice(words.split()).replace("␣", " ").replace("∅", "")


def join(rng: Random, words: str, most: int) -> str:
    return "".join(pick(rng, words) for _ in range(rng.randint(1, most)))


def quote(text: str) -> str:
    return "'" + "".join(ESCAPES.get(character, character) for character in text) + "'"


def length(rng: Random) -> int:
    return rng.choice([0, 1, 1, 1, 2, 2, 3, 4, 4, 6, 9, 16])


def digits(rng: Random, most: int) -> str:
    return join(rng, "0 1 2 3 4 5 5 6 7 8 9 9", most)


def mistyped(rng: Random, text: str) -> str:
    """Often the text itself, and otherwise with a character more, less or other."""
    if rng.random() < 0.55:
        return text
    at = rng.choice([0, len(text), rng.randint(0, len(text)), rng.randint(0, len(text))])
    return text[:at] + pick(rng, "∅ ∅ ␣ ␣ 0 0 1 9 - + : . , T a é") + text[at + rng.randint(0, 1) :]


def text(rng: Random) -> str:
    plain = ["a", "a", "b", "ab", "A", "B", " ", ",", "1"]
    odd = "éÉßİıǆΣς世😀ﬁÅ%_\\'\"\n\t\0-.<\u0301\u00a0\u2003\u2028\x7f"
    alphabet = plain if rng.random() < 0.5 else [*plain, *plain, *odd]
    return "".join(rng.choices(alphabet, k=length(rng)))


def date(rng: Random) -> str:
    if rng.random() < 0.4:
        year = rng.choice([rng.randint(1, 9999), rng.randint(1900, 2100), rng.randint(2015, 2025)])
        return f"{year:04}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
    return pick(
        rng,
        """0001-01-01 0001-01-07 9999-12-31 9999-12-27 1970-01-01 1969-12-31 2000-02-29 2024-02-29
        2024-01-31 2023-03-31 2021-01-03 2020-12-31 2018-12-31 2024-03-10 2024-11-03 2024-03-31
        2018-11-04 2011-12-30 1883-11-18 1582-10-10 1900-02-28 0099-06-15 2017-01-01""",
    )


def time(rng: Random) -> str:
    if rng.random() < 0.4:
        clock = ":".join(f"{rng.randrange(limit):02}" for limit in (24, 60, 60))
        return clock + pick(rng, f"∅ .{digits(rng, 6)}")
    return pick(
        rng,
        """00:00:00 00:00:00 23:59:59.999999 12:00:00 02:30:00 01:30:00 10:00:00 08:59:59.5
        00:00:00.000001 13:05:09.120""",
    )


def datetime(rng: Random) -> str:
    return f"{date(rng)} {time(rng)}"


def zone(rng: Random) -> str:
    if rng.random() < 0.15:
        return pick(
            rng,
            """∅ utc Z z GMT EST PST8PDT america/new_york Mars/Base +15 +14:01 -14:00 +1:5 +0530 08
            UTC+3 UTC-03:30 GMT+3 Etc/GMT+5 +05:60 ␣UTC +530 -0 +05: UTC+0530 US/Pacific""",
        )
    return pick(
        rng,
        """UTC America/Los_Angeles America/New_York America/Sao_Paulo Europe/London Asia/Kolkata
        Asia/Kathmandu Australia/Lord_Howe Pacific/Apia Pacific/Kiritimati +05:30 -08 +14 -00:45""",
    )


def moment(rng: Random) -> str:
    """What may be a DATE, TIME, DATETIME or TIMESTAMP."""
    day = pick(rng, f"{date(rng)} {date(rng)} {date(rng)} 2024-1-2 2023-02-29 24-01-02 10000-01-01")
    clock = pick(rng, f"{time(rng)} {time(rng)} 1:2:3 23:59:60 12:30:60.5 24:00:00 12:30 12")
    suffix = pick(rng, f"∅ ∅ ∅ Z z +01 -08:00 +0530 ␣+01 ␣{zone(rng)} ␣{zone(rng)} ␣Z UTC")
    whole = day + pick(rng, "␣ ␣ ␣ T t") + clock + suffix
    return mistyped(rng, rng.choice([day, clock, whole, whole, whole]))


def number(rng: Random) -> str:
    if rng.random() < 0.3:
        return pick(
            rng,
            """∅ ␣ 0x10 -0x1f 0X1P3 0x.8 0x 0x1p inf -Infinity +inf NaN -nan nan(1) infinit 1e400
            1e-400 9223372036854775807 9223372036854775808 -9223372036854775808 0x8000000000000000
            true FALSE ␣true t 1_000 1,234.5 1e . .e1 1.e1 ٣ 0.0000000005 1e29 1e38 -0 12- -␣1""",
        )
    fraction = pick(rng, f"∅ ∅ . .{digits(rng, 3)} .{digits(rng, 42)}")
    exponent = pick(rng, "∅ ∅ ∅ ∅ e2 E-3 e+10 e-40 e0")
    whole = digits(rng, rng.choice([1, 3, 20]))
    return mistyped(rng, pick(rng, "∅ ∅ - +") + whole + fraction + exponent)


def interval(rng: Random) -> str:
    if rng.random() < 0.3:
        days = join(rng, "∅ 1Y -2M 3W 4D 1.5D 10001Y", 3)
        return mistyped(rng, f"P{days}{pick(rng, '∅ T T1H T-2M3S T1.5S T1,5S T1H1H T0.0000001S')}")
    parts = ["1-2 -0-13 +10000-0 3", "3 -40 +0 3660001", "4:5:6 -4:5:6.789 100:70:80 4:5 4 0:0:.5"]
    return mistyped(rng, " ".join(pick(rng, part) for part in parts if rng.random() < 0.65))


def json(rng: Random, depth: int = 2) -> str:
    shape = rng.randrange(4) if depth else 0
    items = [json(rng, depth - 1) for _ in range(rng.randint(0, 3) if shape > 1 else 0)]
    if shape == 2:
        return f"[{pick(rng, ', ,␣').join(items)}]"
    if shape == 3:
        keys = r"a a a b b c a.b é ∅ a␣b \"q 0"
        return "{" + ",".join(f'"{pick(rng, keys)}":{item}' for item in items) + "}"
    return pick(
        rng,
        r"""null null true false 0 1 -1 1.0 1.5 2.5 -0.0 1e2 1E-7 1e20 1.10 9007199254740993 1e308
        9223372036854775807 9223372036854775808 18446744073709551615 -9223372036854775808 "" "a"
        "true" "TRUE" "1" "1.5" "␣1" "1e2" "0x10" "nan" "é😀" "\u00e9\n\"\\\/" "\u0001\u2028" """,
    )


def json_text(rng: Random) -> str:
    odd = r"""∅ 1e400 18446744073709551616 0.1234567890123456789012 {'a':1} [1,] {"a":1}x 01
        "\ud800" {"a":1,"a":2} ␣[␣1␣,␣{␣"a"␣:␣2␣}␣]␣ {"a":[1,2 NaN "\ud83d\ude00" -0"""
    return pick(rng, odd) if rng.random() < 0.15 else json(rng)


def json_path(rng: Random) -> str:
    odd = r""". .. [*] .* [-1] ['a'] ['a.b'] ."a.b" ."a" ["a"] [a] .0 [␣0␣] [01] .é ."" .a␣b ␣
        [ .a-b ."\"q" [99]"""
    steps = ".a .a .b [0] [0] [1] [2]"
    path = "".join(pick(rng, odd if rng.random() < 0.12 else steps) for _ in range(length(rng) % 4))
    return (pick(rng, "∅ a lax␣$ lax␣recursive␣$ LAX␣$") if rng.random() < 0.1 else "$") + path


def regexp(rng: Random) -> str:
    plain = r"a a b . a* b+ a? (a) (b*) (?:ab) [ab] [^a] | ^ $ \w \s \b .*? , \d ∅"
    odd = r"""(?i) (?s) (?m) (?U) (?i:É) \B \A \z \Z \C \pL \p{Greek} \PL \p{^Lu} [[:alpha:]] \W \S
        [[:^space:]] \Qa.\E \Q \x41 \x{e9} \101 \0 \1 (?=a) (?P<n>a) (?<n>a) a{2} a{,2} a{1,} { }
        a{1001} a{2,1} ** *+ ?? ( ) [ ] []a] [a-] [b-a] [\d-x] [a&&b] [a[b] \ \_ \e \n \␣ é (?x)
        (|a) (a|b)* \< \- (?-i) (?#a) [^\x00-\x7f] \xff ß"""
    return "".join(
        pick(rng, odd if rng.random() < 0.2 else plain) for _ in range(rng.randint(1, 3))
    )


def printf(rng: Random, conversions: str) -> str:
    flags = join(rng, "∅ ∅ ∅ ∅ - + ␣ # 0 '", 2)
    size = pick(rng, "∅ ∅ 1 8 25") + pick(rng, "∅ ∅ ∅ . .0 .1 .3 .12 .40")
    return f"{pick(rng, '∅ ∅ é %%')}%{flags}{size}{pick(rng, conversions)}{pick(rng, '∅ ∅ |')}"


def number_model(rng: Random) -> str:
    whole = pick(rng, "∅ ∅ ∅ S $ FM B L") + join(rng, "9 9 99 0 000 , G", 4)
    tail = pick(rng, "∅ ∅ . .9 .00 D999 V9") + pick(rng, "∅ ∅ ∅ MI PR S EEEE")
    return pick(rng, "XX 0xxx TM TM9 TME RN") if rng.random() < 0.1 else whole + tail


# Format elements, each with texts that it may read.
STRFTIME = """%Y 2024 1 0 99999 -1|%y 68 69 5|%C 20 0|%m 02 2 12 13|%d 29 1 31 00|%e ␣5 15
    |%b Feb feb February|%B March MAR|%h Dec|%a Mon monday|%A Friday|%F 2024-02-29 1-1-1|%D 02/29/24
    |%x 12/31/69|%G 2020 2021|%g 20|%V 01 53|%U 00 10 53|%W 00 52|%u 1 7|%w 0 6|%Q 1 4|%J 001 371
    |%E4Y 2024 0001 24|%H 00 23 24 7|%I 12 01 13|%k ␣7|%l ␣7|%M 59 5 60|%S 00 59 60 61|%p AM pm
    |%P am PM|%T 12:34:56|%R 23:59|%X 01:02:03|%r 01:02:03␣PM|%E3S 05.123 05 05.1234|%E*S 05.1234567
    |%E0S 05|%E6S 59.999999|%E9S 01.5|%c Thu␣Feb␣29␣12:00:00␣2024|%s 0 -1 1700000000|%z +0530 -08 Z
    |%Ez +05:30 -8 Z|%Z UTC America/New_York PST|%% %|%n ␣|%t ␣|%EY 2024|%Od 05|%Ey 24|%OH 05
    |%j 060 366|é é"""
MODEL = """YYYY 2024 1 0 12345|YYY 024|YY 24|Y 4|RRRR 2024|RR 49 50|Y,YYY 2,024|MM 02 2 13
    |Mon mar|MONTH February|month may|DD 29 1 31|DDD 060|D 1|DAY Monday|Dy Mon|HH 12 01|HH12 11 13
    |HH24 00 23 24|MI 59 5|SS 00 59 60|SSSSS 86399 5|FF1 1|FF3 123 12|FF6 123456|FF9 123456789
    |AM AM pm|p.m. P.M.|TZH +05 -08 ␣05|TZM 30|"at" at|"a\\"b" a"b|Q 1|WW 01|IYYY 2020
    |MON Feb FEB|CC 21|FM ∅|x x"""


def format_and_text(rng: Random, elements: str) -> tuple[str, str]:
    """A date format, and a text that more or less follows it."""
    format_, text = "", ""
    for element in rng.sample(elements.split("|"), rng.choice([1, 1, 2, 2, 3, 4])):
        name, samples = element.split(maxsplit=1)
        separator = pick(rng, "∅ ␣ ␣ - / : , .") if format_ else ""
        format_, text = format_ + separator + name, text + separator + pick(rng, samples)
    return format_, mistyped(rng, text) if rng.random() < 0.4 else text
