"""The processes under test: a single node, or the nodes of a cluster."""

import os
import random
import re
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confinement import MemoryCap, SmallDisk
from tallyd import HOST, Connection, Web
from verdicts import RECOVERY_SECONDS, Failure, Unavailable, expect, patiently

SECRET = secrets.token_hex(16)
# Below those that the system hands out, so none is taken while its node is down.
PORTS = iter(random.sample(range(20000, 32000), 1000))


@dataclass
class Setup:
    binary: Path
    scratch: Path
    memory_mib: int
    groups: int
    disk_mib: int | None
    cap: MemoryCap | None
    cleanup: ExitStack


def free_port() -> int:
    while True:
        port = next(PORTS)
        with suppress(OSError), socket.create_server((HOST, port)):
            return port


class Node:
    """tallyd in its default mode, with its data and its log under the scratch folder."""

    def __init__(self, setup: Setup, name: str) -> None:
        self.setup = setup
        self.name = name
        self.port, self.cluster_port = free_port(), free_port()
        self.web = Web(free_port())
        self.address = f"{HOST}:{self.cluster_port}"
        self.peers: list[str] = []
        self.home = setup.scratch / name
        self.folder = self.home / "data"
        self.log = self.home.with_suffix(".log")
        self.process: subprocess.Popen[bytes] | None = None
        self.pid = self.starts = 0
        self.is_up = False
        self.home.mkdir()
        self.disk = SmallDisk(self.home, setup.disk_mib) if setup.disk_mib else None
        if self.disk:
            setup.cleanup.callback(self.disk.unmount)
        setup.cleanup.callback(self.kill)

    def flags(self) -> list[str]:
        flags = [
            *("-l", f"{HOST}:{self.port}", "--http-port", str(self.web.port)),
            *("-m", str(self.setup.memory_mib), "--data-dir", str(self.folder)),
        ]
        if self.peers:
            flags += ["--cluster-port", str(self.cluster_port)]
            flags += ["--peers", ",".join(self.peers)]
            flags += ["--groups", str(self.setup.groups)]
        return flags

    def start(self) -> None:
        self.starts += 1
        cap, binary = self.setup.cap, self.setup.binary
        container = f"{self.setup.scratch.name}-{self.name}-{self.starts}"
        command = cap.command(container, binary, self.home) if cap else [binary]
        environment = os.environ | {"TALLYD_CLUSTER_SECRET": SECRET}
        with self.log.open("ab") as log:
            start = log.tell()
            self.process = subprocess.Popen(
                [*command, *self.flags()],
                stderr=log,
                env=environment if self.peers else None,
            )
        self.pid = self.process.pid
        deadline = time.monotonic() + RECOVERY_SECONDS
        while b"serving HTTP on" not in (said := self.log.read_bytes()[start:]):
            is_starting = self.process.poll() is None and time.monotonic() < deadline
            expect(is_starting, f"{self.name} did not start: {said.decode()}")
            time.sleep(0.05)
        if cap:
            self.pid = cap.pid(container)
        self.is_up = True

    def kill(self) -> None:
        self.is_up = False
        if self.process:
            self.signal(signal.SIGKILL)
            self.process.wait()

    def signal(self, number: int) -> None:
        if self.process and self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def expect_alive(self) -> None:
        status = self.process.poll() if self.process else None
        if self.is_up and status is not None:
            self.is_up = False
            expect(False, f"{self.name} ended by itself, with status {status}")

    def connect(self) -> Connection:
        return Connection(self.port)

    def stats(self) -> dict[str, str]:
        with self.connect() as connection:
            return connection.stats()

    def memory_bytes(self, field: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        if not (found := re.search(rf"{field}:\s+(\d+) kB", status)):
            raise Unavailable(f"{self.name} is ending")
        return int(found[1]) * 1024

    def folder_bytes(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                # A checkpoint or a merge may have just deleted it.
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total


class Nodes:
    def __init__(self, setup: Setup, count: int) -> None:
        self.setup = setup
        self.is_cluster = count > 1
        self.ever: list[Node] = []
        self.members = [self.new_node() for _ in range(count)]
        if self.is_cluster:
            for node in self.members:
                node.peers = [founder.address for founder in self.members]

    def new_node(self) -> Node:
        self.ever.append(Node(self.setup, f"node{len(self.ever) + 1}"))
        return self.ever[-1]

    def up(self) -> list[Node]:
        return [node for node in self.members if node.is_up]

    def any(self) -> Node:
        if not (up := self.up()):
            raise Unavailable("no node is up")
        return random.choice(up)

    def ask(self, statement: str, *args: object) -> list[Any]:
        """Tries until some node answers."""
        return patiently(lambda: self.any().web.query(statement, *args))

    def kill_all(self) -> None:
        for node in self.members:
            node.is_up = False
            node.signal(signal.SIGKILL)
        for node in self.members:
            node.kill()

    def start_those_down(self) -> None:
        for node in self.members:
            if not node.is_up:
                node.start()

    def start_and_settle(self) -> None:
        def settle() -> None:
            # Again at each try, in case one has ended by itself meanwhile.
            self.start_those_down()
            if self.is_cluster:
                count = str(len(self.members))
                try:
                    self.command("cluster", "wait", "--nodes", count, "--within", "20s")
                except Failure as failure:
                    raise Unavailable(failure) from None

        patiently(settle)

    def command(self, *words: str) -> None:
        """Runs a subcommand against the first node."""
        self.run(*words, "--server", f"{HOST}:{self.members[0].port}")

    def run(self, *words: str | Path) -> None:
        done = subprocess.run(
            [self.setup.binary, *words], capture_output=True, text=True, check=False
        )
        expect(done.returncode == 0, f"{words}: {(done.stdout + done.stderr)[-2000:]}")

    @contextmanager
    def alone(self, node: Node) -> Iterator[None]:
        """Freezes the others, so that whatever `node` answers is its own."""
        others = [other for other in self.members if other is not node]
        for other in others:
            other.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for other in others:
                other.signal(signal.SIGCONT)
