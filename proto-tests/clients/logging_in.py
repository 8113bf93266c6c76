"""Python clients against a server that has a user and, for OverTls, a certificate."""

import os
import ssl
import unittest

import bmemcached
import pylibmc
import pymemcache
from event_pattern import HOST, PORT, TTL, EventPattern

SERVER = f"{HOST}:{PORT}"
USER, PASSWORD = os.environ["TALLYD_USER"], os.environ["TALLYD_PASSWORD"]


class Pylibmc(EventPattern, unittest.TestCase):
    def connect(self, password=PASSWORD):
        return pylibmc.Client([SERVER], binary=True, username=USER, password=password)

    def next_number(self, client, counter):
        client.add(counter, 0, TTL)
        return client.incr(counter)

    def test_a_wrong_password_is_refused(self):
        with self.assertRaises(pylibmc.Error):
            self.connect("wrong").get("k")


class BinaryMemcached(EventPattern, unittest.TestCase):
    def tls(self):
        return None

    def connect(self, password=PASSWORD):
        client = bmemcached.Client([SERVER], USER, password, tls_context=self.tls())
        self.addCleanup(client.disconnect_all)
        return client

    def next_number(self, client, counter):
        return client.incr(counter, 1, default=1, time=TTL)

    def test_a_wrong_password_is_refused(self):
        with self.assertRaises(bmemcached.exceptions.MemcachedException):
            self.connect("wrong").get("k")


class OverTls(BinaryMemcached):
    def tls(self):
        return ssl.create_default_context(cafile=os.environ["TALLYD_TLS_CA"])

    def test_pymemcache_logs_in_with_a_set(self):
        client = pymemcache.Client((HOST, PORT), tls_context=self.tls())
        self.addCleanup(client.close)
        with self.assertRaisesRegex(pymemcache.MemcacheClientError, "unauthenticated"):
            client.get("k")
        self.assertTrue(client.set("login", f"{USER} {PASSWORD}", noreply=False))
        value = os.urandom(3 << 20)
        self.assertTrue(client.set("k", value, noreply=False))
        self.assertEqual(client.get("k"), value)

    def test_an_unknown_authority_is_refused(self):
        client = pymemcache.Client(
            (HOST, PORT), tls_context=ssl.create_default_context()
        )
        with self.assertRaises(ssl.SSLCertVerificationError):
            client.version()


if __name__ == "__main__":
    unittest.main()
