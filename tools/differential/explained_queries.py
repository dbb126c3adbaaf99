"""The queries in which the manual contradicts the reference or leaves the result open."""

import re

from case import Difference
from explained import Rule

# Text that does not pass the alias of a list's item.
IN_ITEM = r"(?:(?! AS \w+\d\b).)*"


def _misses_a_copy(difference: Difference) -> bool:
    """Whether the name that the reference misses is one of two aliases of a column."""
    sql, error = difference.case.sql, difference.reference.error or ""
    missed = re.search(r"(?:Name|name:) (\w+)", error)
    sources = re.findall(rf"(\w+) AS {missed[1]}\b", sql) if missed else []
    return any(len(re.findall(rf"\b{source} AS \w+", sql)) > 1 for source in sources)


def _structs_differ_in_numbers(difference: Difference) -> bool:
    """Whether the structs in the reference's error are alike but for their types of number."""
    error = re.sub(r"\b(INT64|NUMERIC|FLOAT64)\b", "NUMBER", difference.reference.error or "")
    found = re.search(r"types STRUCT<(.*)> and STRUCT<(.*)>", error)
    return found is not None and re.findall("[A-Z]+", found[1]) == re.findall("[A-Z]+", found[2])


def _respells_replaced_columns(difference: Difference) -> bool:
    """Whether the columns differ only where the reference takes the letter case of an alias."""
    theirs, ours = difference.reference.columns, difference.collet.columns
    aliases = re.findall(r" AS (\w+)[,)]", difference.case.sql)
    return len(theirs) == len(ours) and all(
        a == b or (a.lower() == b.lower() and a.split()[0] in aliases)
        for a, b in zip(theirs, ours, strict=True)
    )


def _has_nan_for_infinity(difference: Difference) -> bool:
    """Whether the rows are the same but that the reference has NaN for some infinities."""
    sides = (difference.reference.rows, difference.collet.rows)
    theirs, ours = (sorted(re.sub("-?Infinity", "NaN", repr(r)) for r in rows) for rows in sides)
    return theirs == ours and repr(sides[0]).count("NaN") > repr(sides[1]).count("NaN")


# fmt: off
QUERY_RULES = [
    Rule("a grouped field stays grouped when an aggregate sorts by it", "query-syntax", "accepted",
         "|".join(rf"^(?=.*_AGG\({IN_ITEM}ORDER BY{IN_ITEM}\b{field}\b).*GROUP BY .*\b{field}\b"
                  for field in "xy"),
         r"references (column |[\w.]+\.)[xy] which is neither grouped"),
    Rule("the pipe JOIN reads the arrays that the standard one reads", "pipe-syntax", "accepted",
         r"\|> (RIGHT|FULL) JOIN \w+\.", "Correlated array references are not allowed"),
    Rule("UNNEST of NULL has no rows", "query-syntax", "accepted", r"UNNEST\( *NULL *\)",
         "UNNEST contains expression of type INT64"),
    Rule("LIMIT takes a constant expression", "query-syntax", "accepted",
         reference="(LIMIT|OFFSET) expects an integer literal or parameter"),
    Rule("a grouped struct has its fields", "query-syntax", "accepted",
         r"\b(p\d*)\.\*.* GROUP BY .*\b\1\b(?!\.)", "Star expansion expression references"),
    Rule("PIVOT keeps the copy of a column that it reads", "query-syntax", "accepted",
         r"\bPIVOT\(", "not found inside|Unrecognized name", holds=_misses_a_copy),
    Rule("UNPIVOT takes copies of a column, and sets that share one", "query-syntax", "accepted",
         reference="Column names in UNPIVOT IN clause cannot be repeated",
         # No set, and no list of single columns, repeats a name.
         sql=r"^(?!.* FOR \w+ IN \((?:\([^()]*\)[^()]*)*\(?[^()]*\b([a-z]\d*)\b[^()]*\b\1\b)"),
    Rule("IN compares structs field by field, as = does", "operators", "accepted",
         reference="IN subquery with uncomparable types", holds=_structs_differ_in_numbers),
    Rule("REPLACE does not change a column's name", "query-syntax", "columns", r"\bREPLACE \(",
         holds=_respells_replaced_columns),
    Rule("the average of infinities is one of them or NaN", "aggregate_functions", "value",
         r"\bAVG\(", "NaN", "Infinity", holds=_has_nan_for_infinity),
    Rule("a literal may be written in chunks", "lexical", "accepted", r"'\s+'",
         "Concatenation of subsequent string literals"),
]
# fmt: on


def query_explanation(difference: Difference) -> Rule | None:
    return next((rule for rule in QUERY_RULES if rule.explains(difference)), None)
