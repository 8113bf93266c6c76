"""python-binary-memcached, whose multiget ends in getk rather than noop."""

import unittest

import bmemcached
from event_pattern import HOST, PORT, TTL, EventPattern

SERVER = f"{HOST}:{PORT}"


class BinaryMemcached(EventPattern, unittest.TestCase):
    def connect(self, **login):
        client = bmemcached.Client([SERVER], **login)
        self.addCleanup(client.disconnect_all)
        return client

    def next_number(self, client, counter):
        return client.incr(counter, 1, default=1, time=TTL)

    def test_a_counter_starts_at_zero_by_default(self):
        self.assertEqual([self.client.incr("n", 1) for _ in range(3)], [0, 1, 2])
        self.assertEqual(self.client.decr("n", 50), 0)

    def test_cas(self):
        self.client.set("cart", "empty")
        _, cas = self.client.gets("cart")
        self.assertTrue(self.client.cas("cart", "one", cas))
        self.assertFalse(self.client.cas("cart", "two", cas))
        self.assertEqual(self.client.get("cart"), "one")

    def test_quiet_sets_keep_types_and_odd_keys(self):
        values = {"Link Down": 7, "a\r\nb": b"\x00\xff", "text": "é" * 5000}
        self.assertEqual(self.client.set_multi(values), [])
        self.assertEqual(self.client.get_multi(list(values)), values)

    def test_credentials_are_harmless_when_none_are_needed(self):
        client = self.connect(username="app", password="unused")
        self.assertTrue(client.set("k", "v"))
        self.assertEqual(self.client.get("k"), "v")

    def test_stats(self):
        before = self.client.stats()[SERVER]
        self.client.set("k", "v")
        self.client.get("k")
        self.client.get("absent")
        after = self.client.stats()[SERVER]
        for name, rise in {"cmd_set": 1, "cmd_get": 2, "get_hits": 1}.items():
            self.assertEqual(int(after[name]) - int(before[name]), rise, name)
        self.assertRegex(after["version"], rb"^1\.6\.\d+$")


if __name__ == "__main__":
    unittest.main()
