"""The event pattern, as tests that each Python client inherits."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

HOST, PORT = "127.0.0.1", int(os.environ["SERVER_PORT"])
TTL = 3600


class EventPattern:
    """A subclass supplies `connect()` and `next_number(client, counter)`."""

    def setUp(self):
        self.client = self.connect()
        self.client.flush_all()

    def record(self, client, hour, event):
        number = self.next_number(client, f"RouterError::{hour}::counter")
        key = f"RouterError::{hour}::{number}"
        self.assertTrue(client.add(key, json.dumps(event), TTL))
        return number

    def test_the_last_ten_events_come_back_around_a_gap(self):
        numbers = [self.record(self.client, 2015062216, n) for n in range(1, 294)]
        self.assertEqual(numbers, list(range(1, 294)))
        self.assertEqual(int(self.client.get("RouterError::2015062216::counter")), 293)
        self.client.delete("RouterError::2015062216::290")

        keys = {n: f"RouterError::2015062216::{n}" for n in range(284, 294)}
        found = self.client.get_multi(list(keys.values()))
        self.assertEqual(found, {keys[n]: str(n) for n in keys if n != 290})

    def test_a_day_is_one_multiget(self):
        for hour in (2015062200, 2015062216, 2015062216):
            self.record(self.client, hour, {"router": "zürich-1"})

        keys = [f"RouterError::20150622{hour:02}::counter" for hour in range(24)]
        counts = {key: int(n) for key, n in self.client.get_multi(keys).items()}
        self.assertEqual(counts, {keys[0]: 1, keys[16]: 2})

    def test_an_event_is_never_overwritten(self):
        self.record(self.client, 2015062216, "first")
        self.assertFalse(self.client.add("RouterError::2015062216::1", "second", TTL))
        self.assertEqual(self.client.get("RouterError::2015062216::1"), '"first"')

    def test_racing_writers_get_each_number_once(self):
        def write(writer):
            client = self.connect()
            numbers = [self.record(client, 2015062216, writer) for _ in range(50)]
            client.disconnect_all()
            return numbers

        # memcached can refuse one of two requests that race to create a counter.
        self.record(self.client, 2015062216, "first")
        with ThreadPoolExecutor(4) as pool:
            numbers = [n for batch in pool.map(write, range(4)) for n in batch]
        self.assertEqual(sorted(numbers), list(range(2, 202)))
