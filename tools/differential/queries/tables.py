"""The stored tables. Their floats are binary fractions, so sums do not depend on order."""

from __future__ import annotations

from .model import BOOL, DATE, FLOAT, INT, INTS, NUMERIC, POINT, POINTS, STRING, Value

NAN, INFINITY = "CAST('nan' AS FLOAT64)", "CAST('inf' AS FLOAT64)"
TYPES = {"k": INT, "i": INT, "f": FLOAT, "n": NUMERIC, "s": STRING, "b": BOOL, "d": DATE}
TYPES |= {"p": POINT, "a": INTS, "q": POINTS}
ROWS = {
    ("plain", "kisb"): (
        "(0, 1, 'a', TRUE), (1, 1, 'b', FALSE), (1, 1, 'b', FALSE), (2, NULL, '', NULL), "
        "(NULL, 0, NULL, TRUE), (3, 2, 'a', TRUE)"
    ),
    ("numbers", "kfnd"): (
        f"(1, 0.0, 1, '2024-02-29'), (2, -0.0, 1.5, NULL), (NULL, {NAN}, NULL, '2024-03-01'), "
        f"(2, NULL, -2, '2024-02-29'), (0, {NAN}, 0, '1999-12-31'), (3, 1.5, 1.5, NULL), "
        f"(1, 2.0, 2, '2024-03-01'), (4, {INFINITY}, 3, NULL)"
    ),
    ("nested", "kpaq"): (
        "(0, (1, 'a'), [1, 2, 2], [(1, 'a'), (2, NULL)]), (1, NULL, [], [(NULL, 'b')]), "
        "(1, (NULL, NULL), [0], []), (NULL, (1, 'a'), [1, 2, 2], [(3, 'b'), (3, 'b'), (0, '')]), "
        "(2, (2, NULL), [3, 1], [(1, 'a')])"
    ),
    ("small", "kisa"): "(1, 2, 'a', [2]), (2, 3, 'B', [1, 3]), (3, 0, 'b', [])",
    ("vacant", "kis"): "",
}
COLUMNS = {table: [Value(name, TYPES[name]) for name in names] for table, names in ROWS}


def _definition(table: str, rows: str) -> str:
    fields = ", ".join(f"{column.sql} {column.type}" for column in COLUMNS[table])
    return f"SELECT * FROM UNNEST(ARRAY<STRUCT<{fields}>>[{rows}])"


DEFINITIONS = tuple((table, _definition(table, rows)) for (table, _), rows in ROWS.items())
