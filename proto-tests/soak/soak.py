"""Runs events, overwrites, expiry, retention, views and queries together, under faults.

Fails unless every answered write reads back, no number is given twice, the copies
agree, and memory and disk level off. After a failure it keeps the logs and the data.
"""

import argparse
import random
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from audit import Auditor
from confinement import MIB, MemoryCap
from crash_tests import run_crash_tests
from documents import MEAN_EVENT_BYTES
from faults import Faults
from growth import Growth
from ledger import KEPT_HOURS, Ledger
from nodes import Nodes, Setup
from verdicts import NO_ANSWER, Verdicts, expect, say
from workload import Events, Heartbeats, Overwrites, Readers, create_schema

STEPS_PER_SECOND = 4
PROGRESS_LINES = 30
# A fourth node leaves each with three quarters, which is still over ten times.
KEPT_OVER_MEMORY = 14
# Until then merges have not settled.
SHORTEST_JUDGED_RUN = 480
# Seconds. On a slow machine, faults can take up most of a short run.
GRACE_FOR_A_LAPSE = 30


class Soak:
    def __init__(
        self, options: argparse.Namespace, nodes: Nodes, verdicts: Verdicts
    ) -> None:
        self.options = options
        self.nodes = nodes
        self.verdicts = verdicts
        self.stop = threading.Event()
        self.setbacks: Counter[tuple[str, str]] = Counter()
        per_step = options.rate // STEPS_PER_SECOND
        self.kept_events = int(options.keep * MIB / MEAN_EVENT_BYTES)
        self.ledger = Ledger(self.kept_events // KEPT_HOURS)
        self.events = Events(nodes, self.ledger, max(1, per_step // 2))
        ttl = max(2, options.seconds // 60)
        self.heartbeats = Heartbeats(nodes, max(1, options.rate // 10), ttl)
        self.overwrites = Overwrites(nodes, max(1, options.rate // 20))
        self.readers = Readers(nodes, self.ledger)
        self.auditor = Auditor(nodes, self.ledger, verdicts)
        self.faults = Faults(nodes, options.seed, options.seconds)
        self.growth = Growth(nodes, self.faults, options.seconds)

    def repeat(self, step: Callable[[], None], rate: float) -> None:
        due = time.monotonic()
        while not self.stop.wait(due - time.monotonic()):
            began = time.monotonic()
            # No catching up after a stall: a burst would pass for growth.
            due = max(due + 1 / rate, began)
            with self.verdicts.on(step.__qualname__):
                try:
                    step()
                except NO_ANSWER as error:
                    is_calm = self.faults.was_calm_since(began)
                    when = "between faults" if is_calm else "during a fault"
                    self.setbacks[when, f"{error!s:.70}"] += 1
                    # On a busy machine, a cluster can lose its leaders with no fault.
                    expect(self.nodes.is_cluster or not is_calm, repr(error))

    def start(self, work: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        return thread

    def run(self) -> None:
        options, seconds = self.options, self.options.seconds
        steps = (
            (self.events.one_step, STEPS_PER_SECOND),
            (self.events.two_steps, STEPS_PER_SECOND),
            (self.heartbeats.step, 1),
            (self.overwrites.step, 2),
            (self.readers.query, 1),
            (self.readers.browse, 0.5),
            (self.auditor.lapse_an_hour, 4),
            (self.growth.sample, 0.5),
            (self.show_progress, min(0.2, PROGRESS_LINES / seconds)),
        )
        threads = [self.start(partial(self.repeat, *step)) for step in steps]
        if options.crash_tests:
            tests = (options.crash_tests, options.seed, seconds, self.verdicts)
            threads.append(self.start(partial(run_crash_tests, *tests, self.stop)))
        is_due = threading.Event()
        faults = self.start(partial(self.faults.run, self.verdicts, is_due))
        time.sleep(seconds)
        is_due.set()
        faults.join()
        for _ in range(GRACE_FOR_A_LAPSE):
            if not self.auditor.done["hours lapsed"]:
                time.sleep(1)
        say("kill -9 of every node, and the last audit")
        self.faults.is_calm = False
        self.nodes.kill_all()
        self.stop.set()
        self.nodes.start_and_settle()
        for thread in threads:
            thread.join()

    def show_progress(self) -> None:
        if sizes := self.growth.latest():
            events = self.ledger.totals["answered"]
            say(f"{events} events. MiB resident, on disk and of data: {sizes}")

    def audit(self) -> None:
        self.auditor.audit_the_rest(self.overwrites, self.heartbeats)
        done = self.ledger.totals["answered"], self.overwrites.answered
        if not all((*done, self.readers.queries, self.auditor.done["hours lapsed"])):
            self.verdicts.fail("too little was done: run for longer, or --keep less")
        for node in self.nodes.members:
            with self.verdicts.on(f"the folder of {node.name}"):
                node.expect_alive()
                node.kill()
                self.nodes.run("check", "--data-dir", node.folder)
        for node in self.nodes.ever:
            for panic in re.findall(r".*panicked.*\n.*", node.log.read_text()):
                self.verdicts.fail(f"{node.name}: {panic}")

    def summarize(self) -> None:
        totals = self.ledger.totals
        unknown = totals["sent"] - totals["answered"] - totals["refused"]
        say(
            f"{totals['answered']} events answered, {totals['refused']} refused and "
            f"{unknown} in doubt; {self.heartbeats.answered} that expire, "
            f"{self.overwrites.answered} overwrites, {self.readers.queries} queries "
            f"and {self.readers.pages} pages"
        )
        say(", ".join(f"{n} {what}" for what, n in self.auditor.done.items()))
        say(", ".join(f"{what}: {n}" for what, n in self.faults.done.items()))
        for (when, cause), steps in sorted(self.setbacks.items()):
            say(f"{steps} steps were cut short {when}: {cause}")
        self.growth.summarize()
        shortest = max(SHORTEST_JUDGED_RUN, 4 * self.kept_events // self.options.rate)
        if self.options.seconds < shortest:
            say(f"growth is judged only in a run of {shortest} s or more")
        else:
            self.growth.judge(self.verdicts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    size = partial(option, type=int, metavar="MIB")
    option("binary", type=Path, help="tallyd, best a release build")
    option("--seconds", type=int, default=3600, help="how long to run")
    option("--rate", type=int, default=500, help="events a second")
    option("--nodes", type=int, default=1, help="1, or 3 or more for a cluster")
    option("--groups", type=int, default=12, help="of a cluster")
    option("--seed", type=int, help="of the faults and crash tests; by default, fresh")
    option("--crash-tests", type=Path, metavar="PATH", help="the built proto_tests")
    size("--memory", default=16, help="each node's -m")
    size("--keep", type=float, help=f"of events; by default {KEPT_OVER_MEMORY} x -m")
    size("--memory-cap", help="put each node in a cgroup; needs root and Docker")
    size("--disk", help="give each node a disk, and fill it at times; needs root")
    options = parser.parse_args()
    options.keep = options.keep or KEPT_OVER_MEMORY * options.memory
    if options.seed is None:
        options.seed = random.randrange(1 << 32)
    return options


def main() -> None:
    options, verdicts = parse_options(), Verdicts()
    scratch = Path(tempfile.mkdtemp(prefix="tallyd-soak-"))
    say(f"--seed {options.seed}, in {scratch}")
    # So that the nodes are stopped and their disks unmounted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with verdicts.on("the soak"), ExitStack() as cleanup:
        if cap := MemoryCap(options.memory_cap) if options.memory_cap else None:
            cleanup.callback(cap.remove)
        setup = Setup(
            binary=options.binary.resolve(),
            scratch=scratch,
            memory_mib=options.memory,
            groups=options.groups,
            disk_mib=options.disk,
            cap=cap,
            cleanup=cleanup,
        )
        nodes = Nodes(setup, options.nodes)
        nodes.start_and_settle()
        create_schema(nodes)
        soak = Soak(options, nodes, verdicts)
        cleanup.callback(soak.summarize)
        soak.run()
        soak.audit()
    if failures := len(verdicts.failures):
        sys.exit(f"FAILED {failures} times with --seed {options.seed}; see {scratch}")
    shutil.rmtree(scratch)
    say("passed")


if __name__ == "__main__":
    main()
