"""Tellers move money between accounts while they and the servers are killed.

Rounds go on for TRANSFER_SECONDS, and there is always one. TRANSFER_SEED chooses the transfers
and the kills, though not how they interleave.
"""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import couchbase.subdocument as SD
import pytest
import teller
from conftest import HOST, Server
from couchbase.collection import Collection
from couchbase.options import TransactionOptions
from test_cluster import PATIENCE, Nodes, eventually

SECONDS = float(os.environ.get("TRANSFER_SECONDS", "0"))
SEED = os.environ.get("TRANSFER_SEED", "1")
# The seconds before each kill.
LONGEST_CALM = 8 if SECONDS else 0.5
TELLERS = 3
OPENING_BALANCE = 1000


class Teller:
    def __init__(self, address: str, seed: str, folder: Path) -> None:
        self.output = folder / f"teller-{seed}"
        with self.output.open("w") as stdout:
            command = [sys.executable, teller.__file__, address, seed]
            self.process = subprocess.Popen(command, stdout=stdout)

    def committed(self) -> list[str]:
        return self.output.read_text().split("\n")[:-1]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def await_progress(tellers: list[Teller]) -> None:
    def count() -> int:
        return sum(len(it.committed()) for it in tellers)

    goal = count() + 5
    eventually(lambda: count() >= goal)


def end_in_a_commit(tellers: list[Teller]) -> None:
    for it in tellers:
        it.process.terminate()
    eventually(lambda: any(it.process.poll() is not None for it in tellers))


def keys(server: Server, prefix: str) -> list[str]:
    """A scan would ask each of 1024 partitions."""
    *lines, end = server.ask(f"keys {prefix} 100000")
    assert end == "END"
    return [line.removeprefix("KEY ") for line in lines]


def await_cleaning(bank: Collection, records: list[str]) -> list[str]:
    """Until each transaction of the dead has been finished or undone.

    Returns the receipts of those that it found committed but unfinished.
    """

    def attempts(record: str) -> list[dict]:
        specs = [SD.get("attempts", xattr=True)]
        found = bank.lookup_in(record, specs, timeout=PATIENCE)
        return list(found.content_as[dict](0).values())

    left = {record: found for record in records if (found := attempts(record))}
    eventually(lambda: not any(map(attempts, left)))
    unfinished = [it for found in left.values() for it in found]
    return [it["ins"][0]["id"] for it in unfinished if it["st"] == "COMMITTED"]


def audit(bank: Collection, receipts: list[str], committed: list[str]) -> None:
    gains = {
        key: bank.get(key).content_as[dict]["balance"] - OPENING_BALANCE
        for key in teller.ACCOUNTS
    }
    assert sum(gains.values()) == 0
    recorded: Counter[str] = Counter()
    books: dict[str, int] = {}
    for receipt in receipts:
        book, number = receipt.rsplit("::", 1)
        assert book not in books, "a receipt outlived its successor's commit"
        books[book] = int(number)
        recorded.update(bank.get(receipt).content_as[dict])
    assert gains == {key: recorded[key] for key in gains}
    for key in committed:
        book, number = key.rsplit("::", 1)
        assert books[book] >= int(number), "a commit was lost"


def run(servers: list[Server], settle: Callable[[], None], folder: Path) -> None:
    address = ",".join(f"{HOST}:{server.port}" for server in servers)
    chance, end = random.Random(SEED), time.monotonic() + SECONDS
    cleaner = teller.connect(address, cleanup_window=timedelta(seconds=2))
    servers[0].clients.callback(cleaner.close)
    bank = cleaner.bucket("default").default_collection()
    # A client cleans the collections that it has used in a transaction.
    for key in teller.ACCOUNTS:
        bank.upsert(key, {"balance": OPENING_BALANCE}, timeout=PATIENCE)
    cleaner.transactions.run(
        lambda context: teller.transfer(bank, {}, (None, "receipt::first::0"), context),
        TransactionOptions(timeout=PATIENCE),
    )
    committed: list[str] = []
    rescued: list[str] = []
    rounds = 0
    while rounds == 0 or time.monotonic() < end:
        rounds += 1
        with ExitStack() as round_:
            tellers = []
            for number in range(TELLERS):
                tellers.append(Teller(address, f"{SEED}-{rounds}-{number}", folder))
                round_.callback(tellers[-1].kill)
            await_progress(tellers)
            for kill in chance.sample(
                [tellers[0].kill, chance.choice(servers).restart], 2
            ):
                time.sleep(chance.uniform(0, LONGEST_CALM))
                kill()
            await_progress(tellers)
            end_in_a_commit(tellers[1:])
        committed += [key for it in tellers for key in it.committed()]
        settle()
        rescued += await_cleaning(bank, keys(servers[0], "_txn:atr-"))
        audit(bank, keys(servers[0], "receipt::"), committed + rescued)
    print(f"seed {SEED}: {len(committed)} transfers in {rounds} rounds")
    print(f"{len(rescued)} were committed by the dead, and finished by the cleaner")


def test_on_one_node(start: Callable[[], Server], tmp_path: Path) -> None:
    run([start()], lambda: None, tmp_path)


def test_on_three_nodes(
    tmp_path_factory: pytest.TempPathFactory, tmp_path: Path
) -> None:
    with Nodes(tmp_path_factory) as nodes:
        nodes.found()
        run(nodes.running, nodes.settle, tmp_path)
