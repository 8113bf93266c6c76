"""Writes a fixed set of items, or checks that all are there: round_trip.py write|read PORT."""

import random
import sys

from pymemcache.client.base import Client

step, port = sys.argv[1:]
client = Client(("127.0.0.1", int(port)), default_noreply=False, timeout=30)
source = random.Random(1)
events = {f"Boot::2015062216::{n}": source.randbytes(n) for n in range(1, 2001)}
counter = "Boot::2015062216::counter"

if step == "write":
    assert client.add(counter, 0)
    for number, (key, value) in enumerate(events.items(), 1):
        assert client.incr(counter, 1) == number
        assert client.add(key, value)
else:
    assert client.get(counter) == b"2000"
    assert client.get_many(events) == events
