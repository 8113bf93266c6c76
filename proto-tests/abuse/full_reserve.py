"""Fills a server, then uses up its memory reserve from every side at once.

It fails if the server dies, or if a largest value does not get through meanwhile.

    python3 proto-tests/abuse/full_reserve.py DATA_PORT HTTP_PORT
"""

import contextlib
import json
import socket
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from memory_cap import MIB, ask

DATA_PORT, HTTP_PORT = map(int, sys.argv[1:])
LARGE = bytes(20 * MIB)
SET_LARGE = b"set large 0 0 %d\r\n%b\r\n" % (len(LARGE), LARGE)


def connect(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), timeout=120)


def fill() -> None:
    """With twice the memory of a default server in 256 MiB."""
    with connect(DATA_PORT) as client:
        assert ask(client, SET_LARGE, b"\r\n") == b"STORED\r\n"
        for start in range(0, 100_000, 500):
            values = [b'{"id":"%02000d"}' % n for n in range(start, start + 500)]
            sets = [
                b"ms k%d %d q\r\n%b\r\n" % (n, len(value), value)
                for n, value in enumerate(values, start)
            ]
            assert ask(client, b"".join(sets) + b"mn\r\n", b"MN\r\n") == b"MN\r\n"


def transfer() -> None:
    expected = b"VALUE large 0 %d\r\n%b\r\nEND\r\n" % (len(LARGE), LARGE)
    with connect(DATA_PORT) as client, client.makefile("rb") as replies:
        for _ in range(3):
            assert ask(client, SET_LARGE, b"\r\n") == b"STORED\r\n"
            client.sendall(b"get large\r\n")
            assert replies.read(len(expected)) == expected


def query() -> None:
    statement = "SELECT id, COUNT(*) FROM default GROUP BY id"
    body = json.dumps({"statement": statement}).encode()
    for _ in range(5):
        with contextlib.suppress(urllib.error.HTTPError):
            url = f"http://127.0.0.1:{HTTP_PORT}/query/service"
            urllib.request.urlopen(url, body, timeout=120).read()


def main() -> None:
    fill()
    unread = [
        (DATA_PORT, b"get large\r\n"),
        (HTTP_PORT, b"GET /api/value?key=large HTTP/1.0\r\n\r\n"),
    ]
    with contextlib.ExitStack() as sockets, ThreadPoolExecutor(8) as threads:
        jobs = [threads.submit(job) for job in [transfer, query] * 4]
        for port, request in unread * 4:
            sockets.enter_context(connect(port)).sendall(request)
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main()
