"""The clients. Each does a step at a time through any node, and checks the answers."""

import itertools
import json
import math
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from documents import (
    EITHER_WAY,
    EVENT_TYPES,
    HEARTBEAT,
    ONE_STEP,
    PROFILE,
    ROUTERS,
    TWO_STEPS,
    document,
    router_of,
)
from ledger import Hour, Ledger
from nodes import Nodes
from tallyd import Connection, Item, Refused
from verdicts import Failure, Unavailable, expect, patiently

T = TypeVar("T")

PROFILES = 2000
INDEX = "by_type_and_router"
TOTALS = "COUNT(*) AS n, SUM(ms) AS total, MAX(ms) AS worst"
SCHEMA = (
    f"CREATE INDEX IF NOT EXISTS {INDEX} ON default(type, router)",
    (
        f"CREATE MATERIALIZED VIEW IF NOT EXISTS by_router AS SELECT type, router,"
        f" {TOTALS} FROM default WHERE ms >= 0 GROUP BY type, router"
    ),
    (
        'CREATE MATERIALIZED VIEW IF NOT EXISTS hourly WITH {"keep_expired": true} AS'
        f" SELECT META().event.type, META().event.hour, {TOTALS} FROM default"
        " WHERE META().event IS VALUED GROUP BY META().event.type, META().event.hour"
    ),
)
COUNT = "SELECT RAW COUNT(*) FROM default WHERE type = $1 AND router = $2"
IN_SERIES = "FROM default WHERE META().event.type = $1 AND META().event.hour = $2"


def create_schema(nodes: Nodes) -> None:
    for statement in SCHEMA:
        nodes.ask(statement)
    plan = nodes.ask(f"EXPLAIN {COUNT}", "", 0)
    expect(INDEX in json.dumps(plan), "the index is not used")


def storing(verb: str, key: str, value: str, expiry: int = 0) -> str:
    return f"{verb} {key} 0 {expiry} {len(value)}\r\n{value}"


def replies(
    connection: Connection, sent: Sequence[T], *starts: str
) -> Iterator[tuple[T, str | None]]:
    """Each write with its reply, or with None if it was refused."""
    refusal = None
    for write in sent:
        try:
            reply = connection.expect(*starts)
        except Refused as error:
            reply, refusal = None, error
        yield write, reply
    if refusal:
        raise refusal


class Events:
    """Stores events in one step and in two. One type gets both kinds of writer."""

    def __init__(self, nodes: Nodes, ledger: Ledger, per_step: int) -> None:
        self.nodes = nodes
        self.ledger = ledger
        self.per_step = per_step

    def one_step(self) -> None:
        self.write(self.add_next, ONE_STEP)

    def two_steps(self) -> None:
        self.write(self.count_and_add, TWO_STEPS)

    def write(
        self, way: Callable[[Connection, Hour, list[str]], None], kind: str
    ) -> None:
        kinds = random.choices([kind, EITHER_WAY], [2, 1], k=self.per_step)
        hour = self.ledger.begin_writing()
        try:
            with self.nodes.any().connect() as connection:
                way(connection, hour, kinds)
        finally:
            self.ledger.end_writing(hour)

    def add_next(self, connection: Connection, hour: Hour, kinds: list[str]) -> None:
        events = [(kind, self.ledger.send(hour, kind)) for kind in kinds]
        values = [(hour.series[k].key("next"), document(k, id)) for k, id in events]
        connection.send([f"ms {k} {len(v)} ME k\r\n{v}" for k, v in values])
        for (kind, id), reply in replies(connection, events, "HD k"):
            if reply:
                number = int(reply.rpartition("::")[2])
                self.ledger.give(hour.series[kind], number)
                self.ledger.answer(hour, kind, id, number)
            else:
                self.ledger.refuse(hour, kind, id)

    def count_and_add(
        self, connection: Connection, hour: Hour, kinds: list[str]
    ) -> None:
        connection.send([f"ma {hour.series[k].key('counter')} N0 J1 v" for k in kinds])
        numbered = []
        for kind, reply in replies(connection, kinds, "VA"):
            if reply:
                numbered.append((kind, int(connection.line())))
                self.ledger.give(hour.series[kind], numbered[-1][1])
        events = [(kind, self.ledger.send(hour, kind), n) for kind, n in numbered]
        values = [(hour.series[k].key(n), document(k, id)) for k, id, n in events]
        connection.send([storing("add", key, value) for key, value in values])
        for (kind, id, number), reply in replies(connection, events, "STORED"):
            if reply:
                self.ledger.answer(hour, kind, id, number)
            else:
                self.ledger.refuse(hour, kind, id)


@dataclass
class Beats:
    expiry: int
    sent: dict[str, str]
    answered: list[str] = field(default_factory=list)


class Heartbeats:
    """Events that expire. Each is read half-way through its life, and again after it."""

    def __init__(self, nodes: Nodes, per_step: int, ttl: int) -> None:
        self.nodes = nodes
        self.per_step = per_step
        self.ttl = ttl
        self.ids = itertools.count(1)
        self.young: deque[Beats] = deque()
        self.old: deque[Beats] = deque()
        self.answered = self.unrefused = 0

    def step(self) -> None:
        self.read_back()
        hour = time.strftime("%Y%m%d%H", time.gmtime())
        ids = itertools.islice(self.ids, self.per_step)
        sent = {f"{HEARTBEAT}::{hour}::{id}": document(HEARTBEAT, id) for id in ids}
        beats = Beats(math.ceil(time.time()) + self.ttl, sent)
        with self.nodes.any().connect() as connection:
            self.young.append(beats)
            self.unrefused += len(sent)
            connection.send([storing("add", *it, beats.expiry) for it in sent.items()])
            for key, reply in replies(connection, list(sent), "STORED"):
                if reply:
                    beats.answered.append(key)
                    self.answered += 1
                else:
                    self.unrefused -= 1

    def read_back(self) -> None:
        for queue, lead in (self.young, self.ttl / 2), (self.old, 0):
            while queue and queue[0].expiry - lead <= time.time():
                asked = time.time()
                with self.nodes.any().connect() as connection:
                    found = connection.get(list(queue[0].sent))
                beats = queue.popleft()
                if queue is self.young:
                    self.old.append(beats)
                for key, item in found.items():
                    expect(asked < beats.expiry, f"{key} has outlived its expiry")
                    expect(item.value == beats.sent[key], f"{key} has changed")
                lost = [key for key in beats.answered if key not in found]
                expect(not lost or time.time() >= beats.expiry, f"lost: {lost}")

    def see_out(self) -> None:
        while self.young or self.old:
            time.sleep(0.2)
            patiently(self.read_back)


class Overwrites:
    """Rewrites and deletes a fixed set of documents, which keeps merges going."""

    KEYS = tuple(f"user::{number}" for number in range(PROFILES))

    def __init__(self, nodes: Nodes, per_step: int) -> None:
        self.nodes = nodes
        self.per_step = min(per_step, PROFILES)
        self.ids = itertools.count(1)
        self.answered = 0
        # The id of a key's document, or None for none.
        self.current: dict[str, int | None] = dict.fromkeys(self.KEYS)
        # A write that got no answer may take effect at any later time.
        self.in_doubt: defaultdict[str, list[int | None]] = defaultdict(list)

    def step(self) -> None:
        keys = random.sample(self.KEYS, self.per_step)
        self.read_back(keys)
        writes = [(k, next(self.ids) if random.random() < 0.9 else None) for k in keys]
        requests = [
            storing("set", key, document(PROFILE, id)) if id else f"delete {key}"
            for key, id in writes
        ]
        with self.nodes.any().connect() as connection:
            for key, id in writes:
                self.in_doubt[key].append(id)
            connection.send(requests)
            answers = replies(connection, writes, "STORED", "DELETED", "NOT_FOUND")
            for (key, id), reply in answers:
                self.in_doubt[key].pop()
                if reply:
                    self.current[key] = id
                    self.answered += 1

    def read_back(self, keys: Sequence[str]) -> dict[str, Item]:
        with self.nodes.any().connect() as connection:
            found = connection.get(keys)
        for key in keys:
            id = json.loads(found[key].value)["id"] if key in found else None
            if id != (last := self.current[key]):
                self.current[key] = id
                expect(id in self.in_doubt[key], f"{key} has {id} and not {last}")
                self.in_doubt[key].remove(id)
            if id:
                expect(found[key].value == document(PROFILE, id), f"{key} has changed")
        return found


class Readers:
    """SQL++ through the index, the views and scans, and the console's pages in turn."""

    STEPS_PER_RANGE = 10
    STEPS_PER_FULL_SCAN = 120
    PAGES = (
        "/",
        f"/events?type={ONE_STEP}",
        f"/events?type={TWO_STEPS}",
        "/keys?prefix=user::",
        "/status",
        "/api/counts",
        f"/api/events?type={EITHER_WAY}",
        "/metrics",
    )

    def __init__(self, nodes: Nodes, ledger: Ledger) -> None:
        self.nodes = nodes
        self.ledger = ledger
        self.steps = itertools.count()
        self.paths = itertools.cycle(self.PAGES)
        self.queries = self.pages = 0

    def query(self) -> None:
        step, kind = next(self.steps), random.choice(EVENT_TYPES)
        router, hour = random.randrange(ROUTERS), random.choice(self.ledger.hours[:])
        view = "SELECT RAW n FROM {} WHERE type = $1 AND {} = $2"
        self.count(view.format("by_router", "router"), kind, router=router)
        try:
            self.count(view.format("hourly", "hour"), kind, hour=hour)
        except Failure as failure:
            # With `keep_expired`, it needs room to remove what has lapsed.
            if "the disk is full" not in str(failure):
                raise
            raise Unavailable("a view's disk is full") from failure
        if step % 2:
            self.count(COUNT, kind, router=router)
        else:
            self.newest(kind, router)
        if step % self.STEPS_PER_RANGE == 0:
            self.count(f"SELECT RAW COUNT(detail) {IN_SERIES}", kind, hour=hour)
        if step % self.STEPS_PER_FULL_SCAN == 1:
            self.count("SELECT RAW COUNT(*) FROM default WHERE TRIM(type) = $1", kind)

    def count(
        self,
        statement: str,
        kind: str,
        router: int | None = None,
        hour: Hour | None = None,
    ) -> None:
        node = self.nodes.any()
        args = (kind, hour.name if hour else router)
        self.ledger.check_count(
            f"{statement} with {args} on {node.name}",
            (kind, router),
            lambda: sum(node.web.query(statement, *args)),
            hour,
        )
        self.queries += 1

    def newest(self, kind: str, router: int) -> None:
        statement = (
            "SELECT RAW d FROM default d WHERE type = $1 AND router = $2"
            " ORDER BY id DESC LIMIT 10"
        )
        rows = self.nodes.any().web.query(statement, kind, router)
        ids = sorted({row["id"] for row in rows}, reverse=True)
        right = [json.loads(document(kind, i)) for i in ids if router_of(i) == router]
        expect(rows == right, f"the newest of {kind} at router {router} are {rows}")
        self.queries += 1

    def browse(self) -> None:
        self.nodes.any().web.fetch(next(self.paths))
        self.pages += 1
