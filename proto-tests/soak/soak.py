"""Runs ingest, expiry, checkpoints, queries and the console together on a new server.

Fails unless memory and disk level off and every answered write is there, also after
a kill -9 under load.
"""

import argparse
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from tallyd import Connection, Failure, Server, expect
from workload import STEPS_PER_SECOND, Events, Overwrites, Readers

MIB = 1 << 20
PROGRESS_LINES = 20
# Until then the first events have not expired, or merges have not settled.
SHORTEST_JUDGED_RUN = 480
TOLERATED_GROWTH = 1.1
# An item with its index entry, or its record twice over.
BYTES_PER_PERMANENT_EVENT = 450


@dataclass
class Sample:
    memory: int
    disk: int
    permanent: int


def repeat(step: Callable[[], None], rate: float, stop: threading.Event) -> None:
    due = time.monotonic()
    while not stop.wait(due - time.monotonic()):
        # No catching up after a stall: a burst would pass for growth.
        due = max(due + 1 / rate, time.monotonic())
        try:
            step()
        except (OSError, HTTPException):
            if not stop.is_set():
                raise


def check_level(samples: list[Sample]) -> None:
    """Compares the last quarter's peaks with the second's."""
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    added = (late[-1].permanent - early[-1].permanent) * BYTES_PER_PERMANENT_EVENT
    grown = []
    for name in ("memory", "disk"):
        before, after = (max(getattr(s, name) for s in part) for part in (early, late))
        allowed = before * TOLERATED_GROWTH + added
        print(
            f"{name} peaked at {before / MIB:.1f} MiB in the second quarter and "
            f"{after / MIB:.1f} in the last; {allowed / MIB:.1f} is allowed"
        )
        if after > allowed:
            grown.append(name)
    expect(not grown, f"{' and '.join(grown)} did not level off")


class Soak:
    def __init__(self, server: Server, rate: int, ttl: int) -> None:
        self.server = server
        self.events = Events(server, rate, ttl)
        self.overwrites = Overwrites(server)
        self.readers = Readers(server, self.events)
        self.samples: list[Sample] = []

    def run_and_kill(self, seconds: int) -> None:
        stop = threading.Event()
        clients = [
            (self.events.step, STEPS_PER_SECOND),
            (self.overwrites.step, STEPS_PER_SECOND),
            (self.readers.query, 4),
            (self.readers.browse, 2),
        ]
        with ThreadPoolExecutor(len(clients)) as pool:
            running = [pool.submit(repeat, *client, stop) for client in clients]
            try:
                start = time.monotonic()
                for second in range(1, seconds + 1):
                    pause = start + second - time.monotonic()
                    for failed in wait(running, pause, FIRST_EXCEPTION).done:
                        failed.result()
                    self.sample()
                    if second % max(1, seconds // PROGRESS_LINES) == 0:
                        self.show_progress(second)
                self.summarize()
                self.audit(self.server, "under load")
            finally:
                stop.set()
                self.server.kill()
        for client in running:
            client.result()

    def sample(self) -> None:
        memory, disk = self.server.resident_bytes(), self.server.folder_bytes()
        self.samples.append(Sample(memory, disk, len(self.events.permanent)))

    def show_progress(self, second: int) -> None:
        sample, stats = self.samples[-1], Connection(self.server).stats()
        print(
            f"{second:5} s {sample.memory / MIB:7.1f} MiB resident "
            f"{sample.disk / MIB:7.1f} MiB on disk {stats['curr_items']:>8} items",
            flush=True,
        )

    def summarize(self) -> None:
        stats = Connection(self.server).stats()
        cpu = float(stats["rusage_user"]) + float(stats["rusage_system"])
        print(
            f"{self.events.answered} events ({len(self.events.permanent)} permanent), "
            f"{self.overwrites.steps} batches of overwrites, "
            f"{self.readers.queries} queries, {self.readers.pages} pages, "
            f"{self.server.checkpoints()} checkpoints, "
            f"{cpu:.0f} s of the server's CPU"
        )

    def audit(self, server: Server, when: str) -> None:
        print(f"{when}: {self.events.audit(server)}; {self.overwrites.audit(server)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="tallyd, best a release build")
    parser.add_argument("--seconds", type=int, default=1200, help="how long to run")
    parser.add_argument("--rate", type=int, default=3000, help="events a second")
    options = parser.parse_args()
    binary, ttl = options.binary.resolve(), max(2, options.seconds // 20)

    with tempfile.TemporaryDirectory(prefix="tallyd-soak-") as scratch:
        server = Server(binary, Path(scratch))
        try:
            soak = Soak(server, options.rate, ttl)
            soak.run_and_kill(options.seconds)
            print(server.log.read_text(), end="")
            server = Server(binary, Path(scratch))
            soak.audit(server, "after kill -9")
        finally:
            server.kill()
            print(server.log.read_text(), end="")
    if options.seconds < SHORTEST_JUDGED_RUN:
        print(f"Growth is judged only in a run of {SHORTEST_JUDGED_RUN} s or more.")
    else:
        check_level(soak.samples)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
