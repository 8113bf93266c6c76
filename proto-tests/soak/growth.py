"""Samples each node's memory, disk and data, and judges whether they level off."""

import csv
import time
from contextlib import suppress
from typing import NamedTuple

from confinement import MIB
from faults import Faults
from nodes import Node, Nodes
from verdicts import NO_ANSWER, Verdicts, say

TOLERATED_GROWTH = 1.1
LEAST_DATA_OVER_MEMORY = 10


class Sample(NamedTuple):
    second: int
    node: str
    life: int
    is_calm: bool
    memory: int
    highest_memory: int
    disk: int
    data: int
    cpu: float


class Growth:
    def __init__(self, nodes: Nodes, faults: Faults, seconds: int) -> None:
        self.nodes = nodes
        self.faults = faults
        self.seconds = seconds
        self.start = time.monotonic()
        self.samples: list[Sample] = []
        self.record(Sample._fields)

    def record(self, row: tuple[object, ...]) -> None:
        with (self.nodes.setup.scratch / "samples.csv").open("a") as file:
            csv.writer(file).writerow(row)

    def sample(self) -> None:
        for node in self.nodes.up():
            node.expect_alive()
            with suppress(*NO_ANSWER):
                self.samples.append(self.measure(node))
                self.record(self.samples[-1])

    def measure(self, node: Node) -> Sample:
        now, life, stats = time.monotonic(), node.starts, node.stats()
        return Sample(
            second=int(now - self.start),
            node=node.name,
            life=life,
            is_calm=self.faults.was_calm_since(now),
            memory=node.memory_bytes("VmRSS"),
            highest_memory=node.memory_bytes("VmHWM"),
            disk=node.folder_bytes(),
            data=int(stats["data_bytes"]),
            cpu=float(stats["rusage_user"]) + float(stats["rusage_system"]),
        )

    def latest(self) -> str:
        last = {sample.node: sample for sample in self.samples}
        return "; ".join(
            f"{s.node} {s.memory // MIB}, {s.disk // MIB}, {s.data // MIB}"
            for node in self.nodes.members
            if (s := last.get(node.name))
        )

    def summarize(self) -> None:
        cpu = sum({(s.node, s.life): s.cpu for s in self.samples}.values())
        highest = max(sample.highest_memory for sample in self.samples)
        say(
            f"the nodes used {cpu:.0f} s of CPU, and at most {highest / MIB:.1f} MiB each"
        )

    def judge(self, verdicts: Verdicts) -> None:
        """The last quarter's peaks against the second's, by when the data is all there."""
        quarters: list[list[Sample]] = [[], [], [], []]
        for sample in self.samples:
            quarters[min(3, 4 * sample.second // self.seconds)].append(sample)
        first = self.nodes.members[0].name
        for subject, field, only in (
            ("memory", "memory", None),
            (f"memory of {first}", "memory", first),
            ("disk", "disk", None),
        ):
            peaks = [
                max(getattr(s, field) for s in quarter if only in (None, s.node)) / MIB
                for quarter in quarters
            ]
            say(f"{subject} peaked at {', '.join(f'{p:.1f}' for p in peaks)} MiB")
            if peaks[3] > peaks[1] * TOLERATED_GROWTH:
                verdicts.fail(f"{subject} did not level off")
        memory = self.nodes.setup.memory_mib * MIB
        ratios = [s.data / memory for q in quarters[1:] for s in q if s.is_calm]
        say(f"a node's data was {min(ratios):.1f} to {max(ratios):.1f} times -m")
        if min(ratios) < LEAST_DATA_OVER_MEMORY:
            verdicts.fail(f"the data was under {LEAST_DATA_OVER_MEMORY} times -m")
