"""pymemcache: the text protocol, with `noreply` on writes unless told otherwise."""

import unittest

from event_pattern import HOST, PORT, TTL, EventPattern
from pymemcache import serde
from pymemcache.client.base import Client


class Pymemcache(EventPattern, unittest.TestCase):
    def connect(self, default_noreply=False):
        client = Client(
            (HOST, PORT),
            serde=serde.pickle_serde,
            default_noreply=default_noreply,
            no_delay=True,
            timeout=30,
        )
        self.addCleanup(client.close)
        return client

    def next_number(self, client, counter):
        client.add(counter, 0, TTL, noreply=True)
        return client.incr(counter, 1)

    def test_noreply_writes_leave_the_replies_in_step(self):
        client = self.connect(default_noreply=True)
        client.set_many({"a": 1, "b": 2})
        client.add("a", 3)
        client.delete("b")
        client.touch("absent", TTL)
        self.assertEqual(client.get_many(["a", "b"]), {"a": 1})

    def test_cas(self):
        self.client.set("cart", "empty")
        _, cas = self.client.gets("cart")
        self.assertIs(self.client.cas("cart", "one", cas), True)
        self.assertIs(self.client.cas("cart", "two", cas), False)
        self.assertIsNone(self.client.cas("absent", "two", cas))
        self.assertEqual(self.client.get("cart"), "one")

    def test_touch(self):
        self.client.set("k", "v")
        self.assertTrue(self.client.touch("k", -1))
        self.assertIsNone(self.client.get("k"))
        self.assertFalse(self.client.touch("k", TTL))

    def test_stats_and_version(self):
        before = self.client.stats()
        self.next_number(self.client, "n")
        self.assertEqual(self.client.stats()[b"incr_hits"], before[b"incr_hits"] + 1)
        self.assertEqual(self.client.stats("settings")[b"maxconns"], 1024)
        self.assertRegex(self.client.version(), rb"^1\.6\.\d+$")


if __name__ == "__main__":
    unittest.main()
