"""The server under test, and its two ports."""

import http.client
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
PATIENCE = 60
KEYS_PER_GET = 500
# Well below the data, so that most reads go to the cold files.
MEMORY_MIB = 2


class Failure(Exception):
    """The server broke a promise."""


def expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise Failure(complaint)


class Server:
    """tallyd in its default mode, with its data and its log under `scratch`."""

    def __init__(self, binary: Path, scratch: Path) -> None:
        self.folder = scratch / "data"
        self.log = scratch / "log"
        flags = ["-l", f"{HOST}:0", "-m", str(MEMORY_MIB)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [binary, *flags, "--data-dir", self.folder], stderr=log
            )
        self.port = self._logged_port("listening on")
        self.http_port = self._logged_port("serving HTTP on")

    def _logged_port(self, announcement: str) -> int:
        pattern = re.compile(rf"{announcement} {HOST}:(\d+)\s")
        while not (found := pattern.search(self.log.read_text())):
            expect(self.process.poll() is None, f"no start: {self.log.read_text()}")
            time.sleep(0.02)
        return int(found[1])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def resident_bytes(self) -> int:
        command = ["ps", "-o", "rss=", "-p", str(self.process.pid)]
        return int(subprocess.check_output(command)) * 1024

    def folder_bytes(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                # A checkpoint or a merge may have just deleted it.
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def checkpoints(self) -> int:
        oldest = min(self.folder.glob("segment-*.log"))
        return int(oldest.stem.removeprefix("segment-")) - 1

    def fetch(self, path: str, body: str | None = None) -> bytes:
        web = http.client.HTTPConnection(HOST, self.http_port, timeout=PATIENCE)
        with closing(web):
            if body is None:
                web.request("GET", path)
            else:
                web.request("POST", path, body, {"Content-Type": "application/json"})
            response = web.getresponse()
            content = response.read()
        expect(response.status == 200, f"{path}: {response.status} {content[:300]!r}")
        return content

    def query(self, statement: str, *args: object) -> list[Any]:
        request = json.dumps({"statement": statement, "args": args})
        reply = json.loads(self.fetch("/query/service", request))
        expect(reply["status"] == "success", f"{statement}: {reply.get('errors')}")
        return list(reply["results"])


class Connection:
    """A pipelining client of the text protocol."""

    def __init__(self, server: Server) -> None:
        self.socket = socket.create_connection((HOST, server.port), PATIENCE)
        self.replies = self.socket.makefile("rb")

    def send(self, requests: Sequence[str]) -> None:
        self.socket.sendall("".join(f"{line}\r\n" for line in requests).encode())

    def line(self) -> str:
        line = self.replies.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        return line[:-2].decode()

    def expect(self, start: str) -> None:
        line = self.line()
        expect(line.startswith(start), f"expected {start}, got {line}")

    def get(self, keys: Sequence[str]) -> Iterator[tuple[str, str | None]]:
        """Each key with its value, which must be one line."""
        for start in range(0, len(keys), KEYS_PER_GET):
            batch = keys[start : start + KEYS_PER_GET]
            self.send(["get " + " ".join(batch)])
            found = {head.split()[1]: self.line() for head in iter(self.line, "END")}
            yield from ((key, found.get(key)) for key in batch)

    def stats(self) -> dict[str, str]:
        self.send(["stats"])
        return dict(line.split()[1:] for line in iter(self.line, "END"))
