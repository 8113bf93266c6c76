"""The clients. Each does a step at a time, and remembers what it was promised."""

import json
import random
import threading
import time
import zlib
from collections import Counter, deque

from tallyd import Connection, Server, expect

STEPS_PER_SECOND = 20
PERMANENT, FLEETING = "Fault", "Heartbeat"
PERMANENT_SHARE = 0.02
ROUTERS = 200
PROFILES = 2000
OVERWRITES_PER_STEP = 20
INDEX = "by_type_and_router"
COUNT = "SELECT RAW COUNT(*) FROM default WHERE type = $1 AND router = $2"


def router_of(key: str) -> int:
    return zlib.crc32(key.encode()) % ROUTERS


def event(key: str) -> str:
    kind, _, number = key.split("::")
    detail = "x" * (int(number) % 97)
    return (
        f'{{"type":"{kind}","router":{router_of(key)},"n":{number},'
        f'"key":"{key}","detail":"{detail}"}}'
    )


def profile(key: str, version: int) -> str:
    """Its size changes with each version, so it cannot be overwritten in place."""
    notes = key * (zlib.crc32(f"{key}{version}".encode()) % 600)
    return f'{{"version":{version},"notes":"{notes}"}}'


class Events:
    """Takes numbers from the hour's counters, and adds an event under each."""

    def __init__(self, server: Server, rate: int, ttl: int) -> None:
        self.connection = Connection(server)
        self.random = random.Random(1)
        self.per_step = max(1, rate // STEPS_PER_SECOND)
        self.ttl = ttl
        self.lock = threading.Lock()
        self.answered = 0
        self.counters: dict[str, int] = {}
        self.permanent: list[str] = []
        # The expiry of each step's events, kept until a `ttl` after it.
        self.fleeting: deque[tuple[int, list[str]]] = deque()
        # Permanent events by router.
        self.sent_to: Counter[int] = Counter()
        self.stored_at: Counter[int] = Counter()

    def step(self) -> None:
        shares = [PERMANENT_SHARE, 1 - PERMANENT_SHARE]
        kinds = self.random.choices([PERMANENT, FLEETING], shares, k=self.per_step)
        keys = self.take_numbers(kinds)
        permanent = [key for key in keys if key.startswith(PERMANENT)]
        fleeting = [key for key in keys if key.startswith(FLEETING)]
        now = int(time.time())
        self.sent_to.update(map(router_of, permanent))
        self.add(permanent, 0)
        self.add(fleeting, now + self.ttl)
        with self.lock:
            self.answered += len(keys)
            self.stored_at.update(map(router_of, permanent))
            self.permanent += permanent
            self.fleeting.append((now + self.ttl, fleeting))
            while self.fleeting[0][0] < now - self.ttl:
                self.fleeting.popleft()

    def take_numbers(self, kinds: list[str]) -> list[str]:
        hour = time.strftime("%Y%m%d%H", time.gmtime())
        counters = [f"{kind}::{hour}::counter" for kind in kinds]
        self.connection.send([f"ma {counter} N0 J1 v" for counter in counters])
        keys = []
        for counter in counters:
            self.connection.expect("VA")
            number = int(self.connection.line())
            expect(number == self.counters.get(counter, 0) + 1, f"{counter} jumped")
            self.counters[counter] = number
            keys.append(counter.replace("counter", str(number)))
        return keys

    def add(self, keys: list[str], expiry: int) -> None:
        pairs = zip(keys, map(event, keys))
        self.connection.send([f"add {k} 0 {expiry} {len(v)}\r\n{v}" for k, v in pairs])
        for _ in keys:
            self.connection.expect("STORED")

    def check_count(self, server: Server, router: int) -> None:
        least = self.stored_at[router]
        [count] = server.query(COUNT, PERMANENT, router)
        most = self.sent_to[router]
        expect(least <= count <= most, f"counted {count}, not {least} to {most}")

    def audit(self, server: Server) -> str:
        with self.lock:
            groups = [*self.fleeting, (2**32, self.permanent.copy())]
            counters = self.counters.copy()
        connection = Connection(server)
        present = gone = 0
        for expiry, keys in groups:
            asked = time.time()
            for key, value in connection.get(keys):
                if value is None:
                    expect(time.time() >= expiry, f"{key} is lost")
                    gone += 1
                else:
                    expect(asked < expiry, f"{key} has outlived its expiry")
                    expect(value == event(key), f"{key} has changed")
                    present += 1
        for key, value in connection.get(list(counters)):
            expect(int(value or 0) >= counters[key], f"{key} has gone back")
        expect(INDEX in json.dumps(server.query(f"EXPLAIN {COUNT}", "", 0)), "no index")
        for router in range(ROUTERS):
            self.check_count(server, router)
        return f"all {present} unexpired events are there, and {gone} expired are not"


class Overwrites:
    """Rewrites a fixed set of documents, which keeps compaction going."""

    def __init__(self, server: Server) -> None:
        self.connection = Connection(server)
        self.random = random.Random(2)
        self.steps = 0
        self.versions: dict[str, int] = {}

    def step(self) -> None:
        self.steps += 1
        numbers = self.random.sample(range(PROFILES), OVERWRITES_PER_STEP)
        values = {f"user::{n}": profile(f"user::{n}", self.steps) for n in numbers}
        self.connection.send(
            [f"set {k} 0 0 {len(v)}\r\n{v}" for k, v in values.items()]
        )
        for key in values:
            self.connection.expect("STORED")
            self.versions[key] = self.steps

    def audit(self, server: Server) -> str:
        versions = self.versions.copy()
        for key, value in Connection(server).get(list(versions)):
            version = json.loads(value)["version"] if value else 0
            expect(version >= versions[key], f"{key} is lost or has gone back")
            expect(value == profile(key, version), f"{key} has changed")
        return f"all {len(versions)} overwritten documents are current"


class Readers:
    """SQL++ through the index and without it, and the console's pages in turn."""

    REPORTS = (
        (
            f"SELECT n, detail FROM default WHERE type = '{FLEETING}' AND router = $1"
            " ORDER BY n DESC LIMIT 10"
        ),
        (
            f"SELECT router, COUNT(*) AS events FROM default WHERE type = '{FLEETING}'"
            " AND router BETWEEN $1 AND $1 + 5 GROUP BY router"
        ),
    )
    FULL_SCAN = "SELECT type, COUNT(*) AS items, MAX(n) AS n FROM default GROUP BY type"
    STEPS_PER_FULL_SCAN = 40
    PAGES = (
        "/",
        f"/events?type={FLEETING}",
        f"/events?type={PERMANENT}",
        "/keys?prefix=user::",
        "/status",
        "/api/counts",
        f"/api/events?type={FLEETING}",
        "/metrics",
    )

    def __init__(self, server: Server, events: Events) -> None:
        self.server = server
        self.events = events
        self.steps = self.queries = self.pages = 0
        server.query(f"CREATE INDEX {INDEX} ON default(type, router)")

    def query(self) -> None:
        router = self.steps % ROUTERS
        self.events.check_count(self.server, router)
        self.server.query(self.REPORTS[self.steps % len(self.REPORTS)], router)
        self.queries += 2
        if self.steps % self.STEPS_PER_FULL_SCAN == 0:
            self.server.query(self.FULL_SCAN)
            self.queries += 1
        self.steps += 1

    def browse(self) -> None:
        self.server.fetch(self.PAGES[self.pages % len(self.PAGES)])
        self.pages += 1
