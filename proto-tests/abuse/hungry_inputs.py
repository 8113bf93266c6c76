"""Inputs that ask a full server for far more memory or time than they take to send.

Each runs alone, and then all run at once. It prints the server's peak resident memory
and what became of the requests, and fails if the server dies, passes the allowed
memory, overruns a time limit, or cannot answer ordinary requests afterwards.

    hungry_inputs.py target/release/tallyd [--only NAME...]
    hungry_inputs.py --ports 11211 8093 [--pid PID] [--allowed MIB]

The second form is for a server or container of your own on this machine, with no
users. It deletes everything in the default bucket.
"""

import argparse
import contextlib
import http.client
import json
import random
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
PATIENCE = 300
EVENTS = 400_000
DENSE = b'{"a":[' + b",".join([b"[0]"] * (MIB // 2)) + b"]}"
SLOW_PATTERN = "a[ab]{1000}[ab]{1000}[ab]{1000}c"
AB = "".join(random.Random(1).choices("ab", k=100_000))


@dataclass
class Server:
    port: int
    http_port: int
    pid: int | None

    def connect(self, port: int) -> socket.socket:
        return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)

    def text(self, request: bytes) -> list[str]:
        """Sends memcached commands, and returns the lines of their replies."""
        with self.connect(self.port) as client, client.makefile("rb") as replies:
            client.sendall(request + b"mn\r\n")
            lines = []
            while (line := replies.readline()) != b"MN\r\n":
                if not line:
                    raise ConnectionResetError
                lines.append(line.decode().strip())
            return lines

    def store(self, key: str, value: bytes, verb: str = "set") -> str:
        head = f"{verb} {key} 0 0 {len(value)}\r\n".encode()
        return self.text(head + value + b"\r\n")[0]

    def http(self, path: str, body: bytes | None = None) -> bytes:
        client = http.client.HTTPConnection("127.0.0.1", self.http_port, PATIENCE)
        with contextlib.closing(client):
            client.request("GET" if body is None else "POST", path, body)
            return client.getresponse().read()

    def post(self, body: bytes) -> str:
        reply = json.loads(self.http("/query/service", body))
        return str(reply["errors"][0]["msg"] if "errors" in reply else reply["status"])

    def query(self, statement: str, **fields: object) -> str:
        return self.post(json.dumps({"statement": statement, **fields}).encode())

    def peak(self) -> int:
        """In MiB since the last call, or 0 if the process is not known."""
        if self.pid is None:
            return 0
        status = Path(f"/proc/{self.pid}/status").read_text()
        with contextlib.suppress(OSError):
            Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def attempt(action: Callable[[], str]) -> str:
    try:
        return action()
    except (ConnectionError, http.client.IncompleteRead):
        return "the connection was closed"


def at_once(count: int, action: Callable[[], str]) -> list[str]:
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(attempt, [action] * count))


def write_events(server: Server, numbers: range, version: int = 0) -> bool:
    """Returns whether all were stored."""
    values = [
        (n, b'{"id":%d,"v":%d,"pad":"%b"}' % (n, n + version, b"x" * 150))
        for n in numbers
    ]
    sets = (b"ms e%d %d q\r\n%b\r\n" % (n, len(value), value) for n, value in values)
    return not server.text(b"".join(sets))


def prepare(server: Server) -> None:
    """Stores more than the memory of a default server in a 256 MiB container."""
    server.text(b"flush_all\r\n")
    server.query("CREATE INDEX by_v ON default (v) WHERE v >= 0")
    server.query("CREATE INDEX by_a ON default (a) WHERE a IS VALUED")
    server.query(
        f"CREATE INDEX by_s ON default (REGEXP_CONTAINS(s, '{SLOW_PATTERN}')) "
        "WHERE s IS VALUED"
    )
    for number in range(8):
        server.query(
            f"CREATE INDEX tags{number} ON default (a, DISTINCT tags) "
            "WHERE tags IS VALUED"
        )
    large = b'{"text":"' + b"x" * (20 * MIB - 11) + b'"}'
    for key, value in [("dense", DENSE), ("large", large), ("eight", bytes(8 * MIB))]:
        assert server.store(key, value) == "STORED", key
    for first in range(0, EVENTS, 500):
        assert write_events(server, range(first, first + 500))


def group_by(server: Server) -> list[str]:
    statement = "SELECT COUNT(*) FROM (SELECT id FROM default GROUP BY id) g"
    return at_once(1, lambda: server.query(statement))


def long_args(server: Server) -> list[str]:
    body = b'{"statement":"SELECT 1","args":[' + b"0," * (2 * MIB) + b"0]}"
    return at_once(4, lambda: server.post(body))


def in_lists(server: Server) -> list[str]:
    return at_once(16, lambda: server.query(f"SELECT 1 IN [{'0,' * 500_000}0]"))


def unnest(server: Server) -> list[str]:
    statement = "SELECT COUNT(*) FROM default d USE KEYS 'dense' UNNEST d.a x"
    return at_once(16, lambda: server.query(statement))


def dense_set(server: Server) -> list[str]:
    return at_once(1, lambda: server.store("dense", DENSE))


def repeat(server: Server) -> list[str]:
    return at_once(1, lambda: server.query("SELECT LENGTH(REPEAT('x', 200000000))"))


def whole_lookups(server: Server) -> list[str]:
    def look_up() -> str:
        body = b"large" + bytes(4) * 16
        header = struct.pack(">BBHBBHIIQ", 0x80, 0xD0, 5, 0, 0, 0, len(body), 0, 0)
        with server.connect(server.port) as client, client.makefile("rb") as reply:
            client.sendall(header + body)
            if len(head := reply.read(24)) < 24:
                raise ConnectionResetError
            status, left = struct.unpack(">6xHI12x", head)
            while left and (piece := reply.read(min(left, MIB))):
                left -= len(piece)
            return f"status {status:#x}"

    return at_once(1, look_up)


def many_tags(server: Server) -> list[str]:
    document = {"a": "x" * 4000, "tags": list(range(10_000))}
    return at_once(1, lambda: server.store("tagged", json.dumps(document).encode()))


def unread_scans(server: Server) -> list[str]:
    body = b"statement=SELECT d, REPEAT('x', 2000) r FROM default d WHERE v >= 0"
    head = b"POST /query/service HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body)
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(server.connect(server.http_port)).sendall(head + body)

        def rewrite(done: int) -> str:
            stored = write_events(server, range(done, done + 500), 1 + done)
            return "rewritten" if stored else "refused"

        batches = range(0, EVENTS, 500)
        return [attempt(lambda: rewrite(done)) for done in batches]  # noqa: B023


def slow_pattern(server: Server) -> list[str]:
    def search() -> str:
        statement = f"SELECT REGEXP_CONTAINS($1, '{SLOW_PATTERN}')"
        reply = json.loads(
            server.http(
                "/query/service",
                json.dumps(
                    {"statement": statement, "args": [AB], "timeout": "100ms"}
                ).encode(),
            )
        )
        took = reply["metrics"]["executionTime"]
        is_late = took[-2].isdigit() and float(took[:-1]) > 1.1
        return f"LATE: {took}" if is_late else str(reply["status"])

    document = json.dumps({"s": AB}).encode()
    return [attempt(search), attempt(lambda: server.store("pattern", document))]


def touch_and_append(server: Server) -> list[str]:
    actions = [
        lambda: server.text(b"touch eight 0\r\n")[0],
        lambda: server.store("eight", b"x", "append"),
    ]
    return [attempt(action) for action in actions * 10]


def idle_http(server: Server) -> list[str]:
    def check_health() -> str:
        start = time.monotonic()
        server.http("/health")
        took = time.monotonic() - start
        return f"LATE: {took:.1f}s" if took > 5 else "healthy"

    with contextlib.ExitStack() as stack:
        for _ in range(520):
            stack.enter_context(server.connect(server.http_port))
        return [attempt(check_health)]


INPUTS = [
    group_by,
    long_args,
    in_lists,
    unnest,
    dense_set,
    repeat,
    whole_lookups,
    many_tags,
    unread_scans,
    slow_pattern,
    touch_and_append,
    idle_http,
]


def ordinary_work(server: Server) -> list[str]:
    """All of it must succeed."""
    small = "SELECT v % 10 AS digit, COUNT(*) FROM default USE KEYS $1 GROUP BY v % 10"
    keys = [f"e{n}" for n in range(1000)]
    return [
        *at_once(16, lambda: server.query(small, args=[keys])),
        server.query("SELECT LENGTH(text) FROM default USE KEYS 'large'"),
        server.query("SELECT * FROM default USE KEYS 'large'"),
    ]


@contextlib.contextmanager
def started(binary: Path, limit: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = [str(binary.resolve()), "-l", "127.0.0.1:0", "-m", str(limit)]
        with log.open("w") as stderr:
            process = subprocess.Popen(command, cwd=folder, stderr=stderr)
        try:
            while not (data := re.search(r"listening on \S+:(\d+)", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            web = re.search(r"serving HTTP on \S+:(\d+)", log.read_text())
            assert web, log.read_text()
            yield Server(int(data[1]), int(web[1]), process.pid)
        finally:
            process.kill()
            process.wait()


def run(server: Server, only: list[str] | None, allowed: int) -> int:
    """Returns how many runs failed."""

    def measure(name: str, action: Callable[[], list[str]]) -> bool:
        start = time.monotonic()
        outcomes = Counter(action())
        peak = server.peak()
        print(f"{name}: {peak or '?'} MiB, {time.monotonic() - start:.1f} s")
        for outcome, count in outcomes.most_common():
            print(f"    {count} x {outcome:.150}", flush=True)
        if name == "ordinary_work" and set(outcomes) != {"success"}:
            return False
        return peak <= allowed and not any(o.startswith("LATE") for o in outcomes)

    def all_at_once() -> list[str]:
        with ThreadPoolExecutor(len(inputs)) as pool:
            results = pool.map(lambda send: send(server), inputs)
            return [outcome for outcomes in results for outcome in outcomes]

    inputs = [send for send in INPUTS if not only or send.__name__ in only]
    prepare(server)
    print(f"filling, with {EVENTS} small documents: {server.peak() or '?'} MiB")
    passed = [
        measure(send.__name__, lambda: send(server))  # noqa: B023
        for send in inputs
    ]
    passed.append(measure("all_at_once", all_at_once))
    time.sleep(1)
    passed.append(measure("ordinary_work", lambda: ordinary_work(server)))
    return passed.count(False)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("binary", nargs="?", type=Path)
    target.add_argument("--ports", nargs=2, type=int, metavar=("DATA", "HTTP"))
    parser.add_argument("--pid", type=int, help="of the server at --ports")
    parser.add_argument("-m", type=int, default=64, help="for the binary")
    parser.add_argument("--allowed", type=int, default=170, help="peak resident MiB")
    parser.add_argument("--only", nargs="+", choices=[f.__name__ for f in INPUTS])
    options = parser.parse_args()
    if options.ports:
        server = Server(options.ports[0], options.ports[1], options.pid)
        return run(server, options.only, options.allowed)
    with started(options.binary, options.m) as server:
        return run(server, options.only, options.allowed)


if __name__ == "__main__":
    sys.exit(main())
