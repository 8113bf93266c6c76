"""Prefix, range and sampling scans."""

import time
from datetime import timedelta

import pytest
from couchbase.kv_range_scan import PrefixScan, RangeScan, SamplingScan, ScanTerm
from couchbase.mutation_state import MutationState
from couchbase.options import ScanOptions, UpsertMultiOptions

# A server with little memory slows a burst of writes.
PATIENT = UpsertMultiOptions(timeout=timedelta(minutes=1))


def ids(collection, scan, **options):
    return sorted(
        item.id for item in collection.scan(scan, ScanOptions(ids_only=True, **options))
    )


def test_a_prefix_scan_returns_each_document_once(collection):
    wanted = {f"user::{n}": {"n": n, "pad": "x" * (n % 300)} for n in range(3000)}
    wanted["user::Zoë"] = {}
    written = collection.upsert_multi({**wanted, "user:": 0, "users": 0}, PATIENT)
    assert written.all_ok
    items = list(collection.scan(PrefixScan("user::"), ScanOptions(batch_item_limit=1)))
    assert len(items) == len(wanted)
    assert {item.id: item.content_as[dict] for item in items} == wanted
    assert all(item.cas == written.results[item.id].cas for item in items)
    assert ids(collection, PrefixScan("user::"), concurrency=16) == sorted(wanted)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (ScanTerm("b"), ScanTerm("d"), "bcd"),
        (ScanTerm("b", exclusive=True), ScanTerm("d", exclusive=True), "c"),
        (None, ScanTerm("b"), "ab"),
        (ScanTerm("d"), None, "de"),
        (None, None, "abcde"),
        (ScanTerm("d"), ScanTerm("b"), ""),
    ],
)
def test_a_range_scans_bounds(collection, start, end, expected):
    assert collection.upsert_multi(dict.fromkeys("abcde", 1)).all_ok
    assert ids(collection, RangeScan(start, end)) == list(expected)


def test_a_sample_has_its_size_and_follows_its_seed(collection):
    keys = [f"k{n}" for n in range(3000)]
    assert collection.upsert_multi(dict.fromkeys(keys, 1), PATIENT).all_ok
    samples = [ids(collection, SamplingScan(7, seed)) for seed in [1, *range(1, 9)]]
    assert all(len(set(sample) & set(keys)) == len(sample) == 7 for sample in samples)
    assert samples[0] == samples[1]
    assert any(sample != samples[0] for sample in samples)
    assert ids(collection, SamplingScan(5000)) == sorted(keys)


def test_a_scan_gives_the_expiry(collection):
    collection.upsert("k", 1, expiry=timedelta(hours=1))
    [item] = collection.scan(PrefixScan("k"))
    assert item.expiry_time.timestamp() == pytest.approx(time.time() + 3600, abs=60)


def test_a_scan_consistent_with_a_write(collection):
    state = MutationState(collection.upsert("k", 1))
    assert ids(collection, PrefixScan("k"), consistent_with=state) == ["k"]


def test_a_cancelled_scan_leaves_the_connection_usable(collection):
    assert collection.upsert_multi({f"k{n}": n for n in range(2000)}, PATIENT).all_ok
    scan = collection.scan(PrefixScan("k"))
    next(iter(scan))
    scan.cancel_scan()
    assert collection.get("k7").value == 7
