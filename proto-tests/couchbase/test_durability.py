"""Durability levels, and the key patterns read back after kill -9."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from couchbase import exceptions as errors
from couchbase.durability import (
    ClientDurability,
    DurabilityLevel,
    PersistToExtended,
    ReplicateTo,
    ServerDurability,
)
from couchbase.options import SignedInt64

LEVELS = [
    DurabilityLevel.MAJORITY,
    DurabilityLevel.MAJORITY_AND_PERSIST_TO_ACTIVE,
    DurabilityLevel.PERSIST_TO_MAJORITY,
]
HOUR = "RouterError::2015062216"


def count_syncs(server):
    metrics = server.request("GET", "/metrics")[1]
    return int(re.search(r"sync_duration_seconds_count (\d+)", metrics)[1])


@pytest.mark.parametrize("fsync", ["always", "everysec"])
def test_every_level_is_honoured(start, fsync):
    server = start("--fsync", fsync)
    collection = server.collection()
    for level in LEVELS:
        durably = {"durability": ServerDurability(level)}
        collection.insert("k", 1, **durably)
        collection.upsert("k", 2, preserve_expiry=True, **durably)
        collection.replace("k", 3, **durably)
        collection.binary().append("k", b"0", **durably)
        assert collection.binary().increment("k", **durably).content == 31
        collection.remove("k", **durably)
    assert count_syncs(server) >= 6 * len(LEVELS)


def test_persisting_to_the_active_copy_waits_for_a_sync(start):
    server = start("--fsync", "everysec")
    collection = server.collection()
    durability = ClientDurability(ReplicateTo.NONE, PersistToExtended.ACTIVE)
    for number in range(20):
        collection.upsert("k", number, durability=durability)
    assert count_syncs(server) >= 20


@pytest.mark.parametrize("level", LEVELS)
def test_a_cache_refuses_a_level_and_writes_nothing(start, level):
    collection = start("--cache").collection()
    with pytest.raises(errors.DurabilityImpossibleException):
        collection.upsert("k", 1, durability=ServerDurability(level))
    assert not collection.exists("k").exists


def record(events, event):
    number = (
        events.binary().increment(f"{HOUR}::counter", initial=SignedInt64(1)).content
    )
    events.insert(f"{HOUR}::{number}", event)
    return number


def register(users, login):
    number = (
        users.binary().increment("user::counter", initial=SignedInt64(1001)).content
    )
    users.insert(str(number), {"login": login})
    users.insert(f"login::{login}", number)
    return number


@pytest.mark.parametrize("fsync", ["always", "everysec"])
def test_the_patterns_survive_a_kill(start, fsync):
    server = start("--fsync", fsync, "--bucket", "events")
    assert server.ask("bucket create users") == ["OK"]
    events, users = server.collection("events"), server.collection("users")
    logins = [f"user{n}" for n in range(50)]
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda n: record(events, {"n": n}), range(293)))
        ids = list(pool.map(lambda login: register(users, login), logins))
    assert sorted(numbers) == list(range(1, 294))
    assert sorted(ids) == list(range(1001, 1051))
    cas = users.get("1001").cas
    assert server.ask("set plain 0 0 1", "7") == ["STORED"]

    server.kill()
    server.start()
    events, users = server.collection("events"), server.collection("users")
    found = events.get_multi([f"{HOUR}::{number}" for number in numbers]).results
    assert [found[f"{HOUR}::{number}"].value["n"] for number in numbers] == list(
        range(293)
    )
    for login in logins:
        assert users.get(str(users.get(f"login::{login}").value)).value == {
            "login": login
        }
    assert users.get("1001").cas == cas
    assert (record(events, {}), register(users, "new")) == (294, 1051)
    assert server.collection().get("plain").value == 7
