"""The queries that the reference rejects though the manual allows them."""

from case import Difference
from explained import Rule

# Text that does not pass the alias of a list's item.
IN_ITEM = r"(?:(?! AS \w+\d\b).)*"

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
    Rule("a literal may be written in chunks", "lexical", "accepted", r"'\s+'",
         "Concatenation of subsequent string literals"),
]
# fmt: on


def query_explanation(difference: Difference) -> Rule | None:
    return next((rule for rule in QUERY_RULES if rule.explains(difference)), None)
