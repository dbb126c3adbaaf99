"""A table with a column of every type but GEOGRAPHY."""

WIDEST = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"

# For each column: its type, a usual value, and one at the edge.
COLUMNS = {
    "b": ("BOOL", "TRUE", "FALSE"),
    "i": ("INT64", "42", "-9223372036854775808"),
    "f": ("FLOAT64", "1.5", "CAST('-inf' AS FLOAT64)"),
    "n": ("NUMERIC", "NUMERIC '-1.25'", "NUMERIC '99999999999999999999999999999.999999999'"),
    "p": ("NUMERIC(5, 2)", "NUMERIC '123.45'", "NUMERIC '-999.99'"),
    "bn": ("BIGNUMERIC", "BIGNUMERIC '1e-38'", f"BIGNUMERIC '{WIDEST}'"),
    "bp": ("BIGNUMERIC(40, 3)", "BIGNUMERIC '0.001'", "BIGNUMERIC '-1e36'"),
    "s": ("STRING", r"""'a,"b"\n<é&>'""", "''"),
    "y": ("BYTES", r"b'\x00\xff'", "b''"),
    "d": ("DATE", "DATE '2024-02-29'", "DATE '0001-01-01'"),
    "t": ("TIME", "TIME '01:02:03'", "TIME '23:59:59.999999'"),
    "dt": ("DATETIME", "DATETIME '2024-02-29 01:02:03'", "DATETIME '9999-12-31 23:59:59.999999'"),
    "ts": ("TIMESTAMP", "TIMESTAMP '2024-02-29 01:02:30.1'", "TIMESTAMP '0001-01-01'"),
    "j": ("JSON", """JSON '{"k":[1,"<"]}'""", "JSON 'null'"),
    "iv": ("INTERVAL", "INTERVAL '1-2 3 4:5:6' YEAR TO SECOND", "INTERVAL -87840000 HOUR"),
    "r": ("RANGE<DATE>", "RANGE(DATE '2024-01-01', NULL)", "RANGE(NULL, DATE '2024-01-01')"),
    "rt": (
        "RANGE<TIMESTAMP>",
        "RANGE(TIMESTAMP '2024-01-01', TIMESTAMP '2025-01-01')",
        "RANGE<TIMESTAMP> '[UNBOUNDED, UNBOUNDED)'",
    ),
}
# BigQuery exports no RANGE to Avro.
NOT_IN_AVRO = ("r", "rt")


def create_table(server, without=(), nested=False):
    """`d.t`: a usual row, one at the edges, and one of NULLs."""
    columns = {name: column for name, column in COLUMNS.items() if name not in without}
    if nested:
        fields = ", ".join(f"{name} {column[0]}" for name, column in columns.items())
        usual, edge = (
            f"({', '.join(column[place] for column in columns.values())})" for place in (1, 2)
        )
        for name, (kind, one, other) in list(columns.items()):
            columns[f"{name}_list"] = (f"ARRAY<{kind}>", f"[{one}, {other}]", "[]")
        columns["record"] = (f"STRUCT<{fields}>", usual, edge)
        columns["records"] = (f"ARRAY<STRUCT<{fields}>>", f"[{usual}, {edge}]", "[]")
        deep = "STRUCT<k INT64 NOT NULL, l ARRAY<STRUCT<m ARRAY<INT64>>>>"
        columns["deep"] = (deep, "(1, [STRUCT([1, 2]), STRUCT([])])", "(2, [])")
    definitions = ", ".join(f"{name} {column[0]}" for name, column in columns.items())
    server.rows(f"CREATE TABLE d.t (id INT64 NOT NULL, {definitions})")
    usual, edge = (", ".join(column[place] for column in columns.values()) for place in (1, 2))
    server.rows(f"INSERT d.t VALUES (1, {usual}), (2, {edge}), (3{', NULL' * len(columns)})")


def literals(server, table):
    """The rows as SQL, which tells apart all values of a type."""
    return server.rows(f"SELECT FORMAT('%T', whole) FROM {table} AS whole ORDER BY id")
