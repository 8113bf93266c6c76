"""Ill-behaved clients against a server with a memory limit.

Each scenario reports the server's peak resident memory, and the slowest reply that a
well-behaved client got meanwhile. It fails if memory strays far from the limit or that client
is not served.

    python3 proto-tests/abuse/memory_cap.py target/release/tallyd [SCENARIO...]
"""

import contextlib
import re
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MIB = 1 << 20
LIMIT_MIB = 256
ALLOWED_MIB = LIMIT_MIB * 3 // 2
CROWD = 10_000


class Server:
    def __init__(
        self, binary: str, folder: str, flags: list[str], files: int | None
    ) -> None:
        log = Path(folder, "log")
        command = [
            binary,
            "-l",
            "127.0.0.1:0",
            "-m",
            str(LIMIT_MIB),
            "-c",
            "12000",
            *flags,
        ]
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, cwd=folder, stderr=stderr)
        while not (found := re.search(r"listening on \S+:(\d+)", log.read_text())):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)
        if files:
            resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE, (files, files))
        self.port = int(found[1])
        self.sockets: list[socket.socket] = []

    def connect(self) -> socket.socket:
        self.sockets.append(
            socket.create_connection(("127.0.0.1", self.port), timeout=30)
        )
        return self.sockets[-1]

    def mebibytes(self, field: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) // 1024


def ask(client: socket.socket, request: bytes, ending: bytes) -> bytes:
    client.sendall(request)
    reply = b""
    while not reply.endswith(ending):
        piece = client.recv(MIB)
        assert piece, "the server closed the connection"
        reply += piece
    return reply


def fill(client: socket.socket, size: int, mebibytes: int, ttl: int = 0) -> None:
    """Also keeps reading a few keys of each size, so that they pin their pages."""
    value, count = b"x" * size, mebibytes * MIB // (size + 50)
    step = max(1, MIB // (size + 50))
    for start in range(0, count, step):
        keys = [b"%d:%d" % (size, n) for n in range(start, start + step)]
        sets = [
            b"set %b 0 %d %d noreply\r\n%b\r\n" % (key, ttl, size, value)
            for key in keys
        ]
        reads = [b"mg %b q\r\n" % key for key in keys[::50]] * 3
        ask(client, b"".join(sets + reads) + b"mn\r\n", b"MN\r\n")


def send_what_fits(client: socket.socket, request: bytes) -> None:
    client.setblocking(False)
    with contextlib.suppress(OSError):
        client.send(request)


def idle_crowd(server: Server) -> None:
    fill(server.connect(), 1000, LIMIT_MIB)
    for _ in range(CROWD):
        ask(server.connect(), b"version\r\n", b"\r\n")


def never_reading(server: Server) -> None:
    client = server.connect()
    fill(client, 1000, LIMIT_MIB)
    ask(client, b"set large 0 0 1000000\r\n%b\r\n" % bytes(1_000_000), b"\r\n")
    for number in range(CROWD // 10):
        key = b" large" if number % 2 else b" 1000:%d" % (LIMIT_MIB * 900)
        send_what_fits(server.connect(), b"get%b\r\n" % (key * 4000))
    time.sleep(5)


def trickling(server: Server) -> None:
    fill(server.connect(), 1000, LIMIT_MIB)
    crowd = [server.connect() for _ in range(CROWD)]
    for number, client in enumerate(crowd):
        head = 900_000 if number % 10 == 0 else 10
        send_what_fits(client, b"set slow 0 0 1000000\r\n" + bytes(head))
    for _ in range(5):
        time.sleep(1)
        for client in crowd:
            send_what_fits(client, b"x")


def out_of_files(server: Server) -> None:
    writer = server.connect()
    crowd = [server.connect() for _ in range(500)]
    for _ in range(4):
        fill(writer, 1000, LIMIT_MIB // 8)
    for client in crowd:
        client.close()
    assert ask(server.connect(), b"set after 0 0 1\r\n1\r\n", b"\r\n") == b"STORED\r\n"


def mass_expiry(server: Server) -> None:
    client = server.connect()
    fill(client, 150, LIMIT_MIB * 3 // 4, ttl=int(time.time()) + 20)
    deadline = time.time() + 40
    while server.mebibytes("VmRSS") > LIMIT_MIB // 6:
        assert time.time() < deadline, "the memory did not come back"
        time.sleep(0.2)


def shifting_sizes(server: Server) -> None:
    client = server.connect()
    for size in [100, 3000, 40_000, 700_000, 400, 100_000]:
        fill(client, size, LIMIT_MIB * 5 // 4)


SCENARIOS: list[tuple[Callable[[Server], None], list[str], int | None]] = [
    (idle_crowd, ["--cache"], None),
    (never_reading, ["--cache"], None),
    (trickling, ["--cache"], None),
    (out_of_files, [], 128),
    (mass_expiry, [], None),
    (shifting_sizes, ["--cache"], None),
]


@contextlib.contextmanager
def well_behaved(client: socket.socket) -> Iterator[list[float]]:
    """Yields the times that its requests take. A failure counts as an endless one."""
    times: list[float] = []
    done = threading.Event()

    def run() -> None:
        while not done.wait(0.02):
            start = time.monotonic()
            times.append(float("inf"))
            assert b"hello" in ask(
                client, b"set mine 0 0 5\r\nhello\r\nget mine\r\n", b"END\r\n"
            )
            times[-1] = time.monotonic() - start

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield times
    finally:
        done.set()
        thread.join()


def main() -> int:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2 * CROWD), most))
    failures = 0
    for scenario, flags, files in SCENARIOS:
        if sys.argv[2:] and scenario.__name__ not in sys.argv[2:]:
            continue
        with tempfile.TemporaryDirectory() as folder:
            server = Server(str(Path(sys.argv[1]).resolve()), folder, flags, files)
            try:
                with well_behaved(server.connect()) as times:
                    scenario(server)
                peak = server.mebibytes("VmHWM")
            finally:
                server.process.kill()
                server.process.wait()
                for client in server.sockets:
                    client.close()
        failures += peak > ALLOWED_MIB or max(times) == float("inf")
        slowest = f"slowest reply {max(times) * 1000:.0f} ms"
        print(
            f"{scenario.__name__}: {peak} MiB at -m {LIMIT_MIB}, {slowest}", flush=True
        )
    return failures


if __name__ == "__main__":
    sys.exit(main())
