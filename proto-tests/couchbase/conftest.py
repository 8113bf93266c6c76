"""Servers for Couchbase's own SDK to talk to. TALLYD_BINARY names the program to run.

Each data store is given TALLYD_MEMORY_LIMIT, if that is set.
"""

import http.client
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import pytest
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.options import ClusterOptions

HOST = "127.0.0.1"


class Server:
    """A tallyd with a folder of its own. Leaving it closes its clients and kills it."""

    def __init__(self, folder, *flags, env=None):
        self.folder, self.flags = folder, [str(flag) for flag in flags]
        self.binary = os.path.abspath(os.environ["TALLYD_BINARY"])
        self.env = env or {}
        self.clients = ExitStack()
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, port=0, *flags):
        log = self.folder / "log"
        with log.open("w") as stderr:
            command = [self.binary, "-l", f"{HOST}:{port}", *self.flags, *flags]
            limit = os.environ.get("TALLYD_MEMORY_LIMIT")
            if limit and "--cache" not in self.flags:
                command += ["-m", limit]
            self.process = subprocess.Popen(
                command, cwd=self.folder, stderr=stderr, env=self.env
            )
        while not (
            data := re.search(r"listening on \S+:(\d+)\s", text := log.read_text())
        ):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.01)
        web = re.search(r"serving HTTP on \S+:(\d+)", text)
        self.port, self.http_port = int(data[1]), web and int(web[1])

    def restart(self):
        """On the same ports, under its clients."""
        self.process.kill()
        self.process.wait()
        self.start(self.port, "--http-address", f"{HOST}:{self.http_port}")

    def kill(self):
        # First, or they would go on dialling a port that is no longer this server's.
        self.clients.close()
        self.process.kill()
        self.process.wait()

    def cluster(
        self,
        user="anyone",
        password="anything",
        *,
        scheme="couchbase",
        port=None,
        **auth,
    ):
        options = ClusterOptions(PasswordAuthenticator(user, password, **auth))
        cluster = Cluster(f"{scheme}://{HOST}:{port or self.port}", options)
        self.clients.callback(cluster.close)
        return cluster

    def collection(self, bucket="default", **login):
        return self.cluster(**login).bucket(bucket).default_collection()

    def request(self, method, path):
        """The status and body of an HTTP reply."""
        with closing(
            http.client.HTTPConnection(HOST, self.http_port, timeout=30)
        ) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def ask(self, *lines):
        """The reply to some lines of the text protocol, on a connection of their own."""
        with socket.create_connection((HOST, self.port), timeout=30) as connection:
            connection.sendall(
                "".join(f"{line}\r\n" for line in (*lines, "quit")).encode()
            )
            with connection.makefile() as replies:
                return replies.read().splitlines()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, with default settings and no users."""
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(server):
    return server.cluster()


@pytest.fixture
def collection(server, cluster):
    """The shared server's default bucket, emptied."""
    assert server.ask("flush_all") == ["OK"]
    return cluster.bucket("default").default_collection()


@pytest.fixture
def start(tmp_path_factory):
    """Starts a server with the given flags, for this test alone."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(
            Server(tmp_path_factory.mktemp("server"), *flags)
        )
