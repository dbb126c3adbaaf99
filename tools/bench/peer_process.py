"""Runs statements in DuckDB, and prints the seconds that they took and the last one's rows.

It is a process of its own so that its peak memory can be told from that of everything else.
"""

import json
import sys

from bench.peer import Peer

database, *statements = sys.argv[1:]
with Peer(database) as peer:
    answers = [peer.query(statement) for statement in statements]
    cells = [str(cell) for row in answers[-1].rows for cell in row]
    print(json.dumps([sum(answer.seconds for answer in answers), cells]))
