"""The faults, one at a time, in an order that a seed chooses."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable

from nodes import Node, Nodes
from verdicts import Unavailable, Verdicts, patiently, say

SECONDS_PER_FAULT = 75
FEWEST_FAULTS = 4
LONGEST_SECONDS = 30
# Moving copies would take longer than a shorter run.
SHORTEST_RUN_WITH_MOVES = 30

Fault = Callable[[random.Random], None]


class Faults:
    """The first node is killed only in the first quarter, so that a leak has time to show.

    The members change in the third, which is left out when growth is judged.
    """

    def __init__(self, nodes: Nodes, seed: int, seconds: int) -> None:
        self.nodes = nodes
        self.random = random.Random(seed)
        self.seconds = seconds
        self.longest = min(LONGEST_SECONDS, seconds / 20)
        self.done: Counter[str] = Counter()
        self.is_calm = True
        self.calm_since = time.monotonic()

    def plan(self) -> list[tuple[float, Fault]]:
        """Each fault, with the share of the run after which it is due."""
        anytime: list[Fault] = []
        if self.nodes.is_cluster:
            anytime += [self.kill_one] * 3
        if self.nodes.setup.disk_mib:
            anytime += [self.fill_one_disk, self.fill_one_disk, self.fill_all_disks]
        plan: list[tuple[float, Fault]] = []
        count = max(FEWEST_FAULTS, self.seconds // SECONDS_PER_FAULT)
        for slot in range(count):
            share = (slot + self.random.uniform(0.2, 0.8)) / count
            if share < 0.25 and slot % 3 == 0:
                plan.append((share, self.kill_all))
            elif anytime:
                plan.append((share, self.random.choice(anytime)))
        if self.nodes.is_cluster and self.seconds >= SHORTEST_RUN_WITH_MOVES:
            plan += [(0.51, self.add_a_node), (0.62, self.remove_a_node)]
        return sorted(plan, key=lambda due: due[0])

    def run(self, verdicts: Verdicts, stop: threading.Event) -> None:
        start = time.monotonic()
        for share, fault in self.plan():
            choices = random.Random(self.random.random())
            pause = start + share * self.seconds - time.monotonic()
            # Even when faults are overdue, the nodes are sampled between them.
            is_over = stop.wait(max(pause, self.longest / 6))
            if is_over and fault not in (self.add_a_node, self.remove_a_node):
                continue
            name = fault.__name__.replace("_", " ")
            self.is_calm = False
            with verdicts.on(name):
                fault(choices)
            mended = time.monotonic()
            with verdicts.on(f"after '{name}'"):
                self.nodes.start_and_settle()
                say(f"settled {time.monotonic() - mended:.0f} s after '{name}'")
            self.done[name] += 1
            self.is_calm, self.calm_since = True, time.monotonic()

    def was_calm_since(self, moment: float) -> bool:
        return self.is_calm and self.calm_since < moment

    def kill_one(self, choices: random.Random) -> None:
        node = choices.choice(self.nodes.members[1:])
        pause = choices.uniform(0, self.longest)
        say(f"kill -9 of {node.name}, for {pause:.0f} s")
        node.kill()
        time.sleep(pause)

    def kill_all(self, choices: random.Random) -> None:
        say("kill -9 of every node")
        self.nodes.kill_all()
        time.sleep(choices.uniform(0, self.longest / 10))

    def fill_one_disk(self, choices: random.Random) -> None:
        self.fill([choices.choice(self.nodes.members)], choices)

    def fill_all_disks(self, choices: random.Random) -> None:
        self.fill(self.nodes.members, choices)

    def fill(self, nodes: list[Node], choices: random.Random) -> None:
        seconds = choices.uniform(self.longest / 2, self.longest * 1.5)
        say(f"a full disk on {', '.join(n.name for n in nodes)}, for {seconds:.0f} s")
        disks = [node.disk for node in nodes if node.disk]
        end = time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                for disk in disks:
                    disk.fill()
                time.sleep(0.5)
        finally:
            for disk in disks:
                disk.free()

    def add_a_node(self, choices: random.Random) -> None:
        node = self.nodes.new_node()
        node.peers = [member.address for member in self.nodes.members]
        say(f"adding {node.name}")
        node.start()
        patiently(lambda: node.web.fetch("/health"))
        self.nodes.members.append(node)
        self.kill_among_moves(choices)

    def remove_a_node(self, choices: random.Random) -> None:
        node = choices.choice(self.nodes.members[1:-1])
        say(f"removing {node.name}")
        self.nodes.command("cluster", "remove", "--no-wait", node.address)
        self.nodes.members.remove(node)
        self.kill_among_moves(choices)

        def await_removal() -> None:
            self.nodes.start_those_down()
            status = json.loads(self.nodes.members[0].web.fetch("/api/cluster"))
            if any(known["address"] == node.address for known in status["nodes"]):
                raise Unavailable(f"{node.name} is still a member")

        patiently(await_removal)
        node.kill()

    def kill_among_moves(self, choices: random.Random) -> None:
        time.sleep(choices.uniform(0, self.longest / 10))
        self.kill_one(choices)
