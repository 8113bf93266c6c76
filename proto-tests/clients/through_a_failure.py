"""Plain memcached clients store events on a cluster while a command makes one of its nodes fail.

through_a_failure.py write PORT,... COMMAND...  prints how many events were stored
through_a_failure.py read PORT,... COUNT        checks that each node has exactly those
"""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from pymemcache.client.base import Client

SERIES = "Failover::2015062216"
COUNTER = f"{SERIES}::counter"
WRITERS_PER_NODE = 3
# Stored before the failure, and again after it.
EVENTS = 500


def connect(port: int) -> Client:
    return Client(("127.0.0.1", port), default_noreply=False, timeout=60)


def write(ports: list[int], command: list[str]) -> int:
    numbers: list[int] = []
    stop = threading.Event()

    def store(port: int) -> None:
        """Nothing is tried twice, so any error fails the check."""
        client = connect(port)
        while not stop.is_set():
            number = client.incr(COUNTER, 1)
            assert client.add(f"{SERIES}::{number}", number), f"{number} came twice"
            numbers.append(number)

    assert connect(ports[0]).add(COUNTER, 0)
    with ThreadPoolExecutor(len(ports) * WRITERS_PER_NODE) as pool:
        writers = [pool.submit(store, port) for port in ports * WRITERS_PER_NODE]

        def await_more() -> None:
            goal = len(numbers) + EVENTS
            while len(numbers) < goal and not any(it.done() for it in writers):
                time.sleep(0.05)

        try:
            await_more()
            subprocess.run(command, check=True, stdout=sys.stderr)
            await_more()
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    assert sorted(numbers) == list(range(1, len(numbers) + 1)), "a number was skipped"
    return len(numbers)


def read(port: int, count: int) -> None:
    client = connect(port)
    events = {f"{SERIES}::{n}": b"%d" % n for n in range(1, count + 1)}
    assert int(client.get(COUNTER)) == count
    assert client.get_many(events) == events


if __name__ == "__main__":
    step, listed, *rest = sys.argv[1:]
    nodes = [int(port) for port in listed.split(",")]
    if step == "write":
        print(write(nodes, rest))
    else:
        for node in nodes:
            read(node, int(rest[0]))
