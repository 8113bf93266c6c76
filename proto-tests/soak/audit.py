"""Reads everything back, from every copy: an hour before it lapses, the rest at the end."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from documents import HEARTBEAT, ONE_STEP, document
from ledger import Hour, Ledger, Series
from nodes import Node, Nodes
from tallyd import Item
from verdicts import Unavailable, Verdicts, expect, patiently
from workload import IN_SERIES, TOTALS, Heartbeats, Overwrites

K = TypeVar("K")
V = TypeVar("V")

COPIES = 3
Items = dict[str, Item]
# The count, sum and maximum of `ms`, by group.
Totals = dict[tuple[object, ...], tuple[int, int, int]]


def differences(found: dict[K, V], right: dict[K, V]) -> str:
    """Empty if there are none."""
    keys = [key for key in found.keys() | right if found.get(key) != right.get(key)]
    shown = (f"{k}: {found.get(k)!s:.200}, not {right.get(k)!s:.200}" for k in keys[:3])
    return f"{len(keys)} differ, such as {'; '.join(shown)}" if keys else ""


def totals_by_router(items: Iterable[Item]) -> Totals:
    times = defaultdict(list)
    for item in items:
        if isinstance(fields := json.loads(item.value), dict):
            times[fields["type"], fields["router"]].append(fields["ms"])
    return {group: (len(ms), sum(ms), max(ms)) for group, ms in times.items()}


def totals_of_series(hour: Hour, kind: str, items: Items) -> Totals:
    if not (parts := totals_by_router(items.values()).values()):
        return {}
    counts, sums, maxima = zip(*parts)
    return {(kind, hour.name): (sum(counts), sum(sums), max(maxima))}


def check_series(series: Series, found: Items) -> None:
    counter = found.get(series.key("counter"))
    last = int(counter.value) if counter else 0
    expect(last >= max(series.given, default=0), f"{series.prefix} is back at {last}")
    lost = [number for number in series.answered if series.key(number) not in found]
    expect(not lost, f"{series.prefix} has lost {len(lost)}, such as {lost[:20]}")
    unclaimed = series.in_doubt.copy()
    for number in range(1, last + 1):
        if item := found.get(key := series.key(number)):
            if not (id := series.answered.get(number)):
                id = json.loads(item.value)["id"]
                expect(id in unclaimed, f"{key} has {id}: refused, or stored twice")
                unclaimed.remove(id)
            expect(item.value == document(series.kind, id), f"{key} has changed")
        elif series.kind == ONE_STEP:
            # One whose outcome was unknown can still be on its way.
            raise Unavailable(f"{key} is a gap")


class Auditor:
    def __init__(self, nodes: Nodes, ledger: Ledger, verdicts: Verdicts) -> None:
        self.nodes = nodes
        self.ledger = ledger
        self.verdicts = verdicts
        self.hourly: Totals = {}
        self.done: Counter[str] = Counter()

    def lapse_an_hour(self) -> None:
        if not (hour := self.ledger.due_to_lapse()):
            return
        keys = []
        for series in hour.series.values():
            with self.verdicts.on(f"before {series.prefix} lapsed"):
                found = self.audit_series(hour, series)
                keys += list(found)[::50]
                for node in self.nodes.up():
                    self.compare_copy(node, self.keys_of(series, found), found)
        hour.may_have_lapsed = True
        patiently(partial(self.keep_from, hour.start + 3600))
        self.ledger.forget(hour)
        self.done["hours lapsed"] += 1
        left = patiently(partial(self.get, keys))
        expect(not left, f"{list(left)[:5]} have outlived the retention")

    def keep_from(self, start: int) -> None:
        # The clock then takes half an hour to move the horizon any further.
        period = int(time.time()) - start - 1800
        with self.nodes.any().connect() as connection:
            connection.send([f"bucket retention default {period}"])
            connection.expect("OK")

    def get(self, keys: list[str]) -> Items:
        with self.nodes.any().connect() as connection:
            return connection.get(keys)

    def keys_of(self, series: Series, found: Items) -> list[str]:
        """The counter and all that it has numbered."""
        counter = series.key("counter")
        last = int(found[counter].value) if counter in found else 0
        return [counter, *map(series.key, range(1, last + 1))]

    def audit_series(self, hour: Hour, series: Series) -> Items:
        def read() -> Items:
            found = self.get(self.keys_of(series, self.get([series.key("counter")])))
            check_series(series, found)
            return found

        found = patiently(read)
        totals = totals_of_series(hour, series.kind, found)
        self.hourly |= totals
        self.done["events read back"] += len(series.answered)
        for statement in (
            "SELECT v.* FROM hourly v WHERE type = $1 AND hour = $2",
            f"SELECT type, $2 AS hour, {TOTALS} {IN_SERIES} GROUP BY type",
        ):
            self.check_totals(totals, "hour", statement, series.kind, hour.name)
        return found

    def check_totals(self, right: Totals, by: str, statement: str, *args: str) -> None:
        rows = self.nodes.ask(statement, *args)
        found = {(r["type"], r[by]): (r["n"], r["total"], r["worst"]) for r in rows}
        wrong = differences(found, right)
        expect(not wrong, f"{statement}: {wrong}")

    def compare_copy(
        self, node: Node, keys: list[str], right: Items, alone: bool = False
    ) -> None:
        """Values and CAS must be the leaders'. A copy is given time to catch up."""

        def compare() -> None:
            if not node.is_up:
                return
            others_frozen = self.nodes.alone(node) if alone else nullcontext()
            with others_frozen, node.connect() as connection:
                found = connection.get_replicas(keys)
            if wrong := differences(found, right):
                raise Unavailable(f"on {node.name}, {wrong}")
            self.done["items compared on a copy"] += len(found)

        if self.nodes.is_cluster:
            patiently(compare)

    def audit_the_rest(self, overwrites: Overwrites, heartbeats: Heartbeats) -> None:
        """Once nothing is being written."""
        keys = list(overwrites.KEYS)
        items: Items = {}
        with self.verdicts.on("the heartbeats"):
            heartbeats.see_out()
            statement = "SELECT RAW n FROM hourly WHERE type = $1"
            kept = sum(self.nodes.ask(statement, HEARTBEAT))
            least, most = heartbeats.answered, heartbeats.unrefused
            expect(least <= kept <= most, f"{kept} were kept, not {least} to {most}")
        with self.verdicts.on("the overwritten documents"):
            items |= patiently(partial(overwrites.read_back, keys))
        for hour in self.ledger.hours:
            for series in hour.series.values():
                with self.verdicts.on(series.prefix):
                    items |= self.audit_series(hour, series)
                    keys += self.keys_of(series, items)
        self.check_all_totals(totals_by_router(items.values()))
        with self.verdicts.on("the number of items"):
            patiently(partial(self.count_items, len(items)))
        for node in self.nodes.members:
            with self.verdicts.on(f"the copies on {node.name}"):
                alone = len(self.nodes.members) == COPIES
                self.compare_copy(node, keys, items, alone)

    def check_all_totals(self, by_router: Totals) -> None:
        with self.verdicts.on("the view that keeps what has lapsed"):
            statement = "SELECT v.* FROM hourly v WHERE type != $1"
            self.check_totals(self.hourly, "hour", statement, HEARTBEAT)
        grouped = f"SELECT type, router, {TOTALS} FROM default WHERE {{}} GROUP BY type, router"
        for subject, statement in (
            ("the view", "SELECT v.* FROM by_router v"),
            ("the index", grouped.format('type > ""')),
            ("a full scan", grouped.format("ms >= 0")),
        ):
            with self.verdicts.on(subject):
                self.check_totals(by_router, "router", statement)

    def count_items(self, items: int) -> None:
        """No copy has more than was read: what has lapsed goes in the background."""
        copies = COPIES if self.nodes.is_cluster else 1
        held = [int(node.stats()["curr_items"]) for node in self.nodes.members]
        if sum(held) != copies * items:
            raise Unavailable(f"the nodes hold {held} items, and {items} were read")
