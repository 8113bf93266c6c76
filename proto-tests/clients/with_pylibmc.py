"""pylibmc, on libmemcached, in both protocols."""

import unittest

import pylibmc
from event_pattern import HOST, PORT, TTL, EventPattern


class Text(EventPattern, unittest.TestCase):
    binary = False

    def connect(self):
        behaviors = {"cas": True, "tcp_nodelay": True}
        return pylibmc.Client([f"{HOST}:{PORT}"], behaviors, self.binary)

    def next_number(self, client, counter):
        client.add(counter, 0, TTL)
        return client.incr(counter)

    def test_incr_does_not_create(self):
        with self.assertRaises(pylibmc.NotFound):
            self.client.incr("absent")

    def test_cas(self):
        self.client.set("cart", "empty")
        _, cas = self.client.gets("cart")
        self.assertTrue(self.client.cas("cart", "one", cas))
        self.assertFalse(self.client.cas("cart", "two", cas))
        self.assertEqual(self.client.get("cart"), "one")

    def test_touch(self):
        self.client.set("k", "v")
        self.assertTrue(self.client.touch("k", TTL))
        self.assertFalse(self.client.touch("absent", TTL))
        self.assertEqual(self.client.get("k"), "v")

    def test_append_and_prepend(self):
        self.client.set("k", "b")
        self.client.append("k", "c")
        self.client.prepend("k", "a")
        self.assertEqual(self.client.get("k"), "abc")

    def test_stats(self):
        [(_, before)] = self.client.get_stats()
        self.client.get("absent")
        [(_, after)] = self.client.get_stats()
        self.assertEqual(int(after["get_misses"]) - int(before["get_misses"]), 1)
        self.assertRegex(after["version"], rb"^1\.6\.\d+$")


class Binary(Text):
    binary = True


if __name__ == "__main__":
    unittest.main()
