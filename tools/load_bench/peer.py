"""Runs statements in DuckDB, and prints the seconds that they took and the last one's rows.

It is a process of its own so that its peak memory can be told from that of everything else.
"""

import json
import sys
import time

import duckdb

database, *statements = sys.argv[1:]
with duckdb.connect(database) as connection:
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    start = time.perf_counter()
    rows = [connection.execute(statement).fetchall() for statement in statements][-1]
    print(json.dumps([time.perf_counter() - start, [str(cell) for row in rows for cell in row]]))
