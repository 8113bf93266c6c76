"""Every key/value operation, alone and beside memcached's clients."""

import time
from datetime import timedelta

import bmemcached
import pymemcache
import pytest
from couchbase import exceptions as errors
from couchbase.options import (
    AppendOptions,
    DecrementOptions,
    DeltaValue,
    GetOptions,
    IncrementOptions,
    RemoveOptions,
    ReplaceOptions,
    SignedInt64,
    UpsertOptions,
)
from couchbase.transcoder import RawBinaryTranscoder, RawStringTranscoder

HOUR, LOCK = timedelta(hours=1), timedelta(seconds=20)
# The SDK retries a locked item until its timeout.
BRIEFLY = timedelta(milliseconds=500)
# It has no exception of its own for this.
TOO_LARGE = "'status_code': 3,"


def seconds_left(server, key):
    return int(server.ask(f"mg {key} t")[0].removeprefix("HD t"))


def test_a_documents_life(collection):
    inserted = collection.insert("Zürich", {"n": 1})
    found = collection.get("Zürich")
    assert (found.value, found.cas) == ({"n": 1}, inserted.cas)
    assert collection.exists("Zürich").cas == inserted.cas
    with pytest.raises(errors.DocumentExistsException):
        collection.insert("Zürich", 2)
    replaced = collection.replace("Zürich", 3, ReplaceOptions(cas=inserted.cas))
    with pytest.raises(errors.CasMismatchException):
        collection.replace("Zürich", 4, ReplaceOptions(cas=inserted.cas))
    with pytest.raises(errors.CasMismatchException):
        collection.remove("Zürich", RemoveOptions(cas=inserted.cas))
    assert collection.get("Zürich").value == 3
    assert (
        collection.remove("Zürich", RemoveOptions(cas=replaced.cas)).cas > replaced.cas
    )
    assert not collection.exists("Zürich").exists


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.get("k"),
        lambda c: c.replace("k", 1),
        lambda c: c.remove("k"),
        lambda c: c.touch("k", HOUR),
        lambda c: c.get_and_touch("k", HOUR),
        lambda c: c.get_and_lock("k", LOCK),
        lambda c: c.unlock("k", 1),
        lambda c: c.binary().append("k", b"x"),
        lambda c: c.binary().prepend("k", b"x"),
        lambda c: c.binary().increment("k", IncrementOptions(initial=SignedInt64(-1))),
    ],
)
def test_a_missing_document(collection, call):
    with pytest.raises(errors.DocumentNotFoundException):
        call(collection)


def test_multi_operations(collection):
    documents = {f"k{n}": {"n": n} for n in range(200)}
    keys = list(documents)
    for write in [
        collection.insert_multi,
        collection.upsert_multi,
        collection.replace_multi,
    ]:
        assert write(documents).all_ok
    found = collection.get_multi([*keys, "absent"])
    assert {key: result.value for key, result in found.results.items()} == documents
    assert list(found.exceptions) == ["absent"]
    assert all(
        result.exists for result in collection.exists_multi(keys).results.values()
    )
    assert collection.touch_multi(keys, HOUR).all_ok
    locked = collection.get_and_lock_multi(keys, LOCK)
    assert locked.all_ok
    assert collection.unlock_multi(locked, return_exceptions=False).keys() == set(keys)
    assert collection.remove_multi(keys).all_ok
    assert not collection.get_multi(keys).results

    binary = collection.binary()
    assert binary.increment_multi(keys, initial=SignedInt64(5)).all_ok
    assert binary.decrement_multi(keys).all_ok
    assert binary.append_multi(dict.fromkeys(keys, b"2")).all_ok
    assert binary.prepend_multi(dict.fromkeys(keys, b"1")).all_ok
    assert [result.value for result in collection.get_multi(keys).results.values()] == [
        142
    ] * 200


def test_an_insert_on_next_numbers_an_event(collection):
    hour = "SdkEvent::2015062216::"
    for port in (7, 8):
        stored = collection.insert(f"{hour}next", {"port": port})
    found = collection.get(f"{hour}2")
    assert (found.content_as[dict], found.cas) == ({"port": 8}, stored.cas)
    assert collection.binary().increment(f"{hour}counter").content == 3


def test_counters(server, collection):
    binary, by_ten = collection.binary(), {"delta": DeltaValue(10)}
    assert (
        binary.increment(
            "n", IncrementOptions(initial=SignedInt64(7), expiry=HOUR)
        ).content
        == 7
    )
    assert binary.increment("n", IncrementOptions(**by_ten)).content == 17
    assert binary.decrement("n", DecrementOptions(**by_ten)).content == 7
    assert binary.decrement("n", DecrementOptions(**by_ten)).content == 0
    assert 3500 < seconds_left(server, "n") <= 3600
    collection.upsert("word", "seven")
    with pytest.raises(errors.DeltaInvalidException):
        binary.increment("word")


@pytest.mark.parametrize(
    ("transcoder", "value", "expected"),
    [
        (RawBinaryTranscoder(), b"\0\xff", b"<\0\xff>"),
        (RawStringTranscoder(), "é", "<é>"),
    ],
)
def test_raw_values_grow_at_both_ends(collection, transcoder, value, expected):
    cas = collection.upsert("k", value, UpsertOptions(transcoder=transcoder)).cas
    collection.binary().append("k", b">", AppendOptions(cas=cas))
    collection.binary().prepend("k", b"<")
    assert collection.get("k", GetOptions(transcoder=transcoder)).value == expected


@pytest.mark.parametrize("life", [HOUR, timedelta(days=30), timedelta(days=400)])
def test_expiry_is_set_kept_and_cleared(server, collection, life):
    about_life = pytest.approx(life.total_seconds(), abs=60)
    collection.upsert("k", 1, UpsertOptions(expiry=life, preserve_expiry=True))
    collection.upsert("k", 2, UpsertOptions(preserve_expiry=True))
    collection.replace("k", 3, ReplaceOptions(preserve_expiry=True))
    assert seconds_left(server, "k") == about_life
    collection.upsert("k", 4)
    assert seconds_left(server, "k") == -1
    assert collection.get_and_touch("k", life).value == 4
    assert seconds_left(server, "k") == about_life
    collection.touch("k", timedelta(0))
    assert seconds_left(server, "k") == -1


def test_a_bad_request_spares_the_connection(start):
    collection = start("-I", "1m").collection()
    with pytest.raises(errors.InvalidArgumentException):
        collection.upsert("k" * 251, 1)
    with pytest.raises(errors.CouchbaseException, match=TOO_LARGE):
        collection.upsert("k", "x" * (1 << 20))
    collection.upsert("k" * 250, 1)
    assert collection.get("k" * 250).value == 1


def test_an_append_past_the_limit_is_too_large_and_not_a_miss(start):
    collection = start("-I", "1m").collection()
    collection.upsert("k", "x" * 600_000)
    with pytest.raises(errors.CouchbaseException, match=TOO_LARGE):
        collection.binary().append("k", b"x" * 600_000)


def test_a_lock_admits_only_its_cas(collection):
    before = collection.upsert("k", 1).cas
    lock = collection.get_and_lock("k", LOCK)
    assert lock.value == 1
    assert collection.get("k").cas == 2**64 - 1
    for call in [
        lambda: collection.upsert("k", 2, timeout=BRIEFLY),
        lambda: collection.replace("k", 2, cas=before, timeout=BRIEFLY),
        lambda: collection.remove("k", timeout=BRIEFLY),
        lambda: collection.touch("k", HOUR, timeout=BRIEFLY),
        lambda: collection.binary().increment("k", timeout=BRIEFLY),
        lambda: collection.get_and_lock("k", LOCK, timeout=BRIEFLY),
    ]:
        with pytest.raises(errors.DocumentLockedException):
            call()
    with pytest.raises(errors.CasMismatchException):
        collection.unlock("k", before)
    collection.unlock("k", lock.cas)
    with pytest.raises(errors.DocumentNotLockedException):
        collection.unlock("k", lock.cas)
    collection.replace("k", 2, cas=collection.get_and_lock("k", LOCK).cas)
    collection.upsert("k", 3)


def test_a_lock_runs_out(collection):
    collection.upsert("k", 1)
    started = time.monotonic()
    collection.get_and_lock("k", timedelta(seconds=1))
    collection.upsert("k", 2, timeout=LOCK)
    assert time.monotonic() - started >= 1


def test_a_lock_binds_plain_clients(server, collection):
    collection.upsert("k", 1)
    collection.get_and_lock("k", LOCK)
    text = pymemcache.Client(("127.0.0.1", server.port))
    with pytest.raises(pymemcache.MemcacheServerError, match="locked"):
        text.set("k", "2", noreply=False)
    binary = bmemcached.Client([f"127.0.0.1:{server.port}"])
    assert not binary.set("k", "2")
    binary.disconnect_all()
    assert collection.get("k").value == 1


def test_mutation_tokens_name_the_partition_and_grow(collection):
    results = [
        collection.insert("hello", 1),
        collection.upsert("hello", 2),
        collection.binary().increment("hello"),
        collection.binary().append("hello", b"0"),
        collection.remove("hello"),
    ]
    tokens = [result.mutation_token() for result in results]
    assert {(token.bucket_name, token.partition_id) for token in tokens} == {
        ("default", 528)
    }
    assert len({token.partition_uuid for token in tokens} - {0}) == 1
    numbers = [token.sequence_number for token in tokens]
    assert numbers == sorted(set(numbers))


def test_data_is_shared_with_a_memcached_client(server, collection):
    plain = pymemcache.Client(("127.0.0.1", server.port), default_noreply=False)
    plain.set("theirs", '{"a": [1]}')
    assert collection.get("theirs").value == {"a": [1]}
    cas = collection.upsert("ours", [1]).cas
    assert plain.gets("ours") == (b"[1]", str(cas).encode())
    collection.binary().increment("n", initial=SignedInt64(1))
    assert plain.incr("n", 1) == 2
    assert collection.binary().increment("n").content == 3
    plain.close()


def test_a_write_past_the_quota_is_refused_as_such(start):
    server = start()
    assert server.ask("bucket quota default 100") == ["OK"]
    collection = server.collection()
    collection.upsert("small", 1)
    with pytest.raises(errors.QuotaLimitedException):
        collection.upsert("large", "x" * 100)
