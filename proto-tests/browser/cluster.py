"""The cluster page in Chromium, while nodes come and go: cluster.py TALLYD."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import unittest

from browser import InBrowser
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.ui import WebDriverWait

GROUPS = 4
SECRET = secrets.token_hex(16)


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [it.getsockname()[1] for it in sockets]
    for it in sockets:
        it.close()
    return ports


class ClusterPage(InBrowser, unittest.TestCase):
    def start(self, port: int, peers: list[int], http_port: int) -> subprocess.Popen:
        options = {
            "--listen": "127.0.0.1:0",
            "--http-port": http_port,
            "--data-dir": self.enterContext(tempfile.TemporaryDirectory()),
            "--groups": GROUPS,
            "--cluster-port": port,
            "--peers": ",".join(f"127.0.0.1:{peer}" for peer in peers),
        }
        node = subprocess.Popen(
            [sys.argv[1], *(f"{flag}={value}" for flag, value in options.items())],
            env={**os.environ, "TALLYD_CLUSTER_SECRET": SECRET},
            stderr=subprocess.PIPE,
        )
        self.enterContext(node)
        self.addCleanup(node.kill)
        self.assertTrue(any(b"listening on" in line for line in node.stderr))
        return node

    def expect(self, selector: str, text: str, count: int = 1) -> None:
        """Waits until the page, which refreshes itself, has this many such elements."""
        stale = [StaleElementReferenceException]
        WebDriverWait(self.browser, 60, ignored_exceptions=stale).until(
            lambda _: sum(text in it.text for it in self.all(selector)) == count,
            f"{count} of {selector} with {text!r}",
        )

    def test_it_follows_a_founding_and_two_failures(self) -> None:
        http_port, *peers = free_ports(4)
        self.start(peers[0], peers, http_port)
        self.browser.get(f"http://127.0.0.1:{http_port}/status")
        self.follow("Cluster")
        self.expect("#summary", "waiting for")

        second, third = (self.start(port, peers, 0) for port in peers[1:])
        self.expect(".heading", "balanced")
        self.expect("#copies td", "★", GROUPS + 1)
        self.expect("#copies td", "●", 2 * (GROUPS + 1))

        second.kill()
        self.expect("#summary", f"Not settled: 127.0.0.1:{peers[1]} is down")
        self.expect("#copies td", "×", GROUPS + 1)
        self.expect("#copies td", "★", GROUPS + 1)

        third.kill()
        self.expect("#summary", "Not serving: no majority")
        self.expect("#tiles strong", "1 of 3")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
