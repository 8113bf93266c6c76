"""The SDK's transactions over keys."""

import pytest
from couchbase import exceptions as errors
from couchbase.kv_range_scan import PrefixScan
from couchbase.options import TransactionGetOptions, TransactionInsertOptions
from couchbase.transcoder import RawBinaryTranscoder


def visible(collection):
    return {it.id: it.content_as[dict] for it in collection.scan(PrefixScan("k"))}


@pytest.fixture
def change_three(collection):
    collection.upsert_multi({"k1": {"n": 1}, "k2": {"n": 2}})

    def change(context):
        context.replace(context.get(collection, "k1"), {"n": 10})
        context.remove(context.get(collection, "k2"))
        context.insert(collection, "k3", {"n": 3})
        assert context.get(collection, "k3").content_as[dict] == {"n": 3}
        assert visible(collection) == {"k1": {"n": 1}, "k2": {"n": 2}}

    return change


def test_changes_show_once_they_are_committed(cluster, collection, change_three):
    assert cluster.transactions.run(change_three).unstaging_complete
    assert visible(collection) == {"k1": {"n": 10}, "k3": {"n": 3}}


def test_an_error_undoes_all(cluster, collection, change_three):
    def fail(context):
        change_three(context)
        raise ValueError("out of stock")

    with pytest.raises(errors.TransactionFailed, match="out of stock"):
        cluster.transactions.run(fail)
    assert visible(collection) == {"k1": {"n": 1}, "k2": {"n": 2}}
    # Nothing is left in the way.
    cluster.transactions.run(change_three)


def test_binary_values(cluster, collection):
    raw = RawBinaryTranscoder()

    def insert(context):
        options = TransactionInsertOptions(transcoder=raw)
        context.insert(collection, "k", b"\xff\0", options)
        staged = context.get(collection, "k", TransactionGetOptions(transcoder=raw))
        assert staged.content_as[bytes] == b"\xff\0"

    cluster.transactions.run(insert)
    assert collection.get("k", transcoder=raw).value == b"\xff\0"


def test_a_query_is_refused_and_nothing_is_committed(cluster, collection, change_three):
    def query(context):
        change_three(context)
        context.query("DELETE FROM default")

    with pytest.raises(errors.TransactionFailed, match="cannot run SQL"):
        cluster.transactions.run(query)
    assert visible(collection) == {"k1": {"n": 1}, "k2": {"n": 2}}
