"""Moves money between accounts until it is killed. Usage: teller.py ADDRESS SEED

Each transfer also swaps the teller's receipt for one that adds the transfer to it, so a
transaction replaces, inserts and removes. It prints the key of each receipt that it commits.
After SIGTERM it dies at some point of its next commit, which a plain kill seldom hits.
"""

import itertools
import random
import signal
import sys
import threading
import time
from collections import Counter
from datetime import timedelta
from functools import partial

from couchbase import exceptions as errors
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.collection import Collection
from couchbase.options import ClusterOptions, TransactionConfig
from couchbase.transactions import AttemptContext

ACCOUNTS = [f"account::{number}" for number in range(12)]


def connect(address: str, **config: object) -> Cluster:
    # Others may undo or finish a transaction once its time is up.
    transactions = TransactionConfig(timeout=timedelta(seconds=3), **config)
    options = ClusterOptions(
        PasswordAuthenticator("anyone", "anything"),
        transaction_config=transactions,
        bootstrap_timeout=timedelta(minutes=1),
    )
    return Cluster(f"couchbase://{address}", options)


def transfer(
    bank: Collection,
    changes: dict[str, int],
    receipts: tuple[str | None, str],
    context: AttemptContext,
) -> None:
    for key, change in sorted(changes.items()):
        account = context.get(bank, key)
        balance = account.content_as[dict]["balance"]
        context.replace(account, {"balance": balance + change})
    (old_key, new_key), total = receipts, Counter(changes)
    if old_key:
        old = context.get(bank, old_key)
        total.update(old.content_as[dict])
        context.remove(old)
    context.insert(bank, new_key, dict(total))


def main(address: str, seed: str) -> None:
    # A dead client's share of the cleaning would wait until the others had missed it.
    cluster = connect(address, cleanup_lost_attempts=False)
    bank, chance = cluster.bucket("default").default_collection(), random.Random(seed)
    is_doomed = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_doomed.set())

    def attempt(*arguments) -> None:
        began = time.monotonic()
        transfer(bank, *arguments)
        if is_doomed.is_set():
            # Committing takes about as long as staging did. The alarm ends the process.
            staging = time.monotonic() - began
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.1, 0.8) * staging)

    # After a failure it cannot know which receipt it has, so it starts a new book.
    for book in itertools.count():
        last = None
        for number in itertools.count():
            key, amount = f"receipt::{seed}-{book}::{number}", chance.randint(1, 99)
            changes = dict(zip(chance.sample(ACCOUNTS, 2), [-amount, amount]))
            try:
                cluster.transactions.run(partial(attempt, changes, (last, key)))
            except errors.CouchbaseException:
                break
            print(last := key, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
