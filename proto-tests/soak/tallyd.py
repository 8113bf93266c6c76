"""Clients of a server's two ports."""

import http.client
import json
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self

from verdicts import Unavailable, expect

HOST = "127.0.0.1"
PATIENCE = 60
KEYS_PER_GET = 500
HEADER = struct.Struct(">BBHBxHIxxxxQ")
REQUEST, GET_REPLICA, SUCCESS, NOT_FOUND = 0x80, 0x83, 0, 1
PASSING_QUERY_ERRORS = (
    "no majority",
    "a node failed or a copy moved",
    # While a new copy is building its part of the view.
    "documents kept expiring while the view",
)


class Item(NamedTuple):
    value: str
    cas: int


class Refused(Unavailable):
    """Nothing was done."""


def batches(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(keys), KEYS_PER_GET):
        yield keys[start : start + KEYS_PER_GET]


class Web:
    def __init__(self, port: int) -> None:
        self.port = port

    def fetch(self, path: str, body: str | None = None) -> bytes:
        web = http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE)
        with closing(web):
            if body is None:
                web.request("GET", path)
            else:
                web.request("POST", path, body, {"Content-Type": "application/json"})
            response = web.getresponse()
            content = response.read()
        if response.status == 503:
            raise Unavailable("HTTP 503")
        expect(response.status == 200, f"{path}: {response.status} {content[:600]!r}")
        return content

    def query(self, statement: str, *args: object) -> list[Any]:
        request = json.dumps({"statement": statement, "args": args})
        reply = json.loads(self.fetch("/query/service", request))
        for error in reply.get("errors", []):
            if error["msg"].startswith(PASSING_QUERY_ERRORS):
                raise Unavailable(error["msg"])
        expect(reply["status"] == "success", f"{statement}: {reply.get('errors')}")
        return list(reply["results"])


class Connection:
    """A pipelining client. Its first request settles whether it is text or binary."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), PATIENCE)
        self.replies = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.replies.close()
        self.socket.close()

    def send(self, requests: Sequence[str]) -> None:
        self.socket.sendall("".join(f"{line}\r\n" for line in requests).encode())

    def line(self) -> str:
        line = self.replies.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        if line.startswith(b"SERVER_ERROR"):
            error = Unavailable if b"the outcome is unknown" in line else Refused
            raise error(line[:-2].decode())
        return line[:-2].decode()

    def expect(self, *starts: str) -> str:
        line = self.line()
        expect(line.startswith(starts), f"expected {' or '.join(starts)}, got {line}")
        return line

    def get(self, keys: Sequence[str]) -> dict[str, Item]:
        """Each value must be one line."""
        found = {}
        for batch in batches(keys):
            self.send(["gets " + " ".join(batch)])
            while (head := self.expect("VALUE", "END")) != "END":
                _, key, _, _, cas = head.split()
                found[key] = Item(self.line(), int(cas))
        return found

    def get_replicas(self, keys: Sequence[str]) -> dict[str, Item]:
        """Reads the node's own copies, in the binary protocol."""
        found = {}
        for batch in batches(keys):
            requests = (
                HEADER.pack(REQUEST, GET_REPLICA, len(key), 0, 0, len(key), 0) + key
                for key in map(str.encode, batch)
            )
            self.socket.sendall(b"".join(requests))
            for key in batch:
                *_, extras, status, length, cas = HEADER.unpack(self.read(HEADER.size))
                value = self.read(length)[extras:].decode()
                if status == SUCCESS:
                    found[key] = Item(value, cas)
                elif status != NOT_FOUND:
                    raise Unavailable(f"a replica's {key}: {status:#x} {value}")
        return found

    def read(self, length: int) -> bytes:
        content = self.replies.read(length)
        if len(content) < length:
            raise ConnectionError("the server closed the connection")
        return content

    def stats(self) -> dict[str, str]:
        self.send(["stats"])
        return dict(line.split(maxsplit=2)[1:] for line in iter(self.line, "END"))
