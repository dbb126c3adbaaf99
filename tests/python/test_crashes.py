"""Writers, clones and repartitionings race until the server is killed, again and again.

`CRASHES=20` runs more rounds than the usual two.
"""

import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from google.api_core.exceptions import BadRequest
from requests.exceptions import RequestException

ACCOUNTS = 3000
LAYOUTS = ["NULL", *(f"'RANGE_BUCKET(id, GENERATE_ARRAY(0, 3000, {n}))'" for n in (700, 1500))]
BOOKS = "SELECT COUNT(*), COUNT(DISTINCT id), SUM(balance) FROM {}"
BALANCED = [(ACCOUNTS, ACCOUNTS, 0)]
STATEMENTS_PER_ROUND = 40


class Bank:
    """Money only moves between accounts, and each transaction journals what it takes."""

    def __init__(self):
        self.serials = itertools.count()
        self.journalled = set()
        self.clones = set()

    def insert(self, server, rng):
        serial = next(self.serials)
        run(server, f"INSERT d.journal VALUES ({serial}, 0)")
        self.journalled.add(serial)

    def update(self, server, rng):
        sign = f"IF(MOD(id, 2) = {rng.randrange(2)}, 1, -1)"
        pairs = f"DIV(id, 2) < {rng.choice([3, 1200])}"
        run(server, f"UPDATE d.accounts SET balance = balance + {sign} WHERE {pairs}")

    def merge(self, server, rng):
        giver, taker = rng.sample(range(ACCOUNTS), 2)
        moves = f"(SELECT {giver} AS account, -5 AS amount UNION ALL SELECT {taker}, 5)"
        change = "WHEN MATCHED THEN UPDATE SET balance = balance + amount"
        run(server, f"MERGE d.accounts USING {moves} ON id = account {change}")

    def transact(self, server, rng):
        serial, account = next(self.serials), rng.randrange(ACCOUNTS)
        script = f"""BEGIN TRANSACTION;
            UPDATE d.accounts SET fees = fees + 1 WHERE id = {account};
            INSERT d.journal VALUES ({serial}, 1);
            COMMIT"""
        try:
            run(server, script)
            self.journalled.add(serial)
        except BadRequest as error:
            assert "aborted due to concurrent update" in error.message

    def clone(self, server, rng):
        name = f"d.clone{next(self.serials)}"
        run(server, f"CREATE TABLE {name} CLONE d.accounts")
        self.clones.add(name)

    def repartition(self, server, rng):
        run(server, f"CALL COLLET.REPARTITION('d.accounts', {rng.choice(LAYOUTS)}, 'balance')")

    def audit(self, server, rng):
        assert run(server, BOOKS.format("d.accounts")) == BALANCED
        fees = "SELECT SUM(fees) - (SELECT IFNULL(SUM(fee), 0) FROM d.journal) FROM d.accounts"
        assert run(server, fees) == [(0,)]


def run(server, sql):
    """With no retry, which would wait for a server that has been killed."""
    request = {"query": sql, "useLegacySql": False, "timeoutMs": 60_000}
    path = "/projects/test/queries"
    answer = server.client._connection.api_request("POST", path, data=request)
    assert answer["jobComplete"]
    return [tuple(int(cell["v"]) for cell in row["f"]) for row in answer.get("rows", [])]


def race_until_killed(server, bank, seed):
    steps = [bank.insert, bank.update, bank.merge, bank.clone, bank.repartition, bank.audit]
    steps += [bank.transact] * 2
    count, over = itertools.count(), threading.Event()

    def work(worker):
        rng = random.Random(f"{seed} {worker}")
        try:
            while True:
                rng.choice(steps)(server, rng)
                if next(count) == STATEMENTS_PER_ROUND:
                    over.set()
        except RequestException:
            assert over.is_set()
        finally:
            over.set()

    with ThreadPoolExecutor(5) as pool:
        workers = pool.map(work, range(5))
        over.wait()
        server.kill()
        list(workers)


def test_no_crash_loses_or_doubles_a_row(server, start):
    columns = "id, 0 AS balance, 0 AS fees, REPEAT('x', 100) AS note"
    ids = f"UNNEST(GENERATE_ARRAY(0, {ACCOUNTS - 1})) id"
    run(server, f"CREATE TABLE d.accounts AS SELECT {columns} FROM {ids}")
    run(server, "CREATE TABLE d.journal (serial INT64, fee INT64)")
    bank, balances = Bank(), "SELECT id, balance, fees FROM d.accounts {} ORDER BY id"
    for seed in range(int(os.environ.get("CRASHES", 2))):
        before = run(server, balances.format(""))
        [(time,)] = run(server, "SELECT UNIX_MICROS(CURRENT_TIMESTAMP())")
        race_until_killed(server, bank, seed)
        server = start()
        bank.audit(server, None)
        serials = [serial for (serial,) in run(server, "SELECT serial FROM d.journal")]
        assert len(set(serials)) == len(serials) and bank.journalled <= set(serials)
        past = balances.format(f"FOR SYSTEM_TIME AS OF TIMESTAMP_MICROS({time})")
        assert run(server, past) == before
    for clone in bank.clones:
        assert run(server, BOOKS.format(clone)) == BALANCED
