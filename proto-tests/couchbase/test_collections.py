"""Named scopes and collections, and their manager, on one node and on three."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import count
from time import time

import couchbase.subdocument as SD
import pytest
from couchbase import exceptions as errors
from couchbase.bucket import Bucket
from couchbase.cluster import Cluster
from couchbase.kv_range_scan import PrefixScan, SamplingScan
from couchbase.management.collections import (
    CreateCollectionSettings,
    UpdateCollectionSettings,
)
from couchbase.scope import Scope
from couchbase.transactions import AttemptContext
from test_cluster import Nodes

NUMBERS = count()


@pytest.fixture(scope="module", params=["one_node", "test_cluster"])
def database(request, cluster, tmp_path_factory) -> Iterator[Cluster]:
    if request.param == "one_node":
        yield cluster
        return
    with Nodes(tmp_path_factory) as nodes:
        nodes.found()
        yield nodes.connect()


@pytest.fixture
def bucket(database: Cluster) -> Bucket:
    return database.bucket("default")


@pytest.fixture
def shop(bucket: Bucket) -> Iterator[Scope]:
    """A new scope, with the collections carts and orders."""
    manager, name = bucket.collections(), f"shop-{next(NUMBERS)}"
    manager.create_scope(name)
    for collection in ["carts", "orders"]:
        manager.create_collection(name, collection)
    yield bucket.scope(name)
    manager.drop_scope(name)


def test_each_has_its_own_keys(bucket: Bucket, shop: Scope) -> None:
    carts, orders = shop.collection("carts"), shop.collection("orders")
    keys = [f"own::{number}" for number in range(12)]
    carts.upsert_multi({key: {"in": "carts"} for key in keys})
    orders.insert(keys[0], {"in": "orders"})
    orders.mutate_in(keys[0], [SD.upsert("paid", True)])
    assert carts.get(keys[0]).value == {"in": "carts"}
    assert orders.get(keys[0]).value == {"in": "orders", "paid": True}
    assert not bucket.default_collection().exists(keys[0]).exists
    found = orders.scan(PrefixScan("own::"), concurrency=64)
    assert [(it.id, it.value["in"]) for it in found] == [(keys[0], "orders")]


@pytest.mark.parametrize("database", ["one_node"], indirect=True)
def test_a_sample_is_of_one_collection(shop: Scope) -> None:
    shop.collection("carts").upsert_multi({"a": 1, "b": 1})
    shop.collection("orders").upsert("c", 1)
    found = shop.collection("carts").scan(SamplingScan(3), concurrency=64)
    assert sorted(it.id for it in found) == ["a", "b"]


def test_a_transaction_spans_collections(database: Cluster, shop: Scope) -> None:
    carts, orders = shop.collection("carts"), shop.collection("orders")
    carts.upsert("k", {"total": 5})

    def check_out(context: AttemptContext) -> None:
        cart = context.get(carts, "k")
        context.insert(orders, "k", cart.content_as[dict])
        context.remove(cart)
        assert carts.exists("k").exists and not orders.exists("k").exists

    database.transactions.run(check_out)
    assert not carts.exists("k").exists
    assert orders.get("k").value == {"total": 5}


def test_queries_and_indexes(shop: Scope) -> None:
    carts = shop.collection("carts")
    carts.upsert("c", {"total": 5})
    carts.query_indexes().create_index("by_total", ["total"])
    [index] = carts.query_indexes().get_all_indexes()
    assert (index.scope_name, index.collection_name) == (shop.name, "carts")
    assert list(shop.collection("orders").query_indexes().get_all_indexes()) == []
    assert list(shop.query("SELECT RAW total FROM carts WHERE total > 1")) == [5]
    carts.query_indexes().drop_index("by_total")
    with pytest.raises(errors.KeyspaceNotFoundException):
        list(shop.query("SELECT * FROM absent"))


def test_a_client_finds_one_that_is_made_again(bucket: Bucket, shop: Scope) -> None:
    carts, manager = shop.collection("carts"), bucket.collections()
    carts.upsert("k", 1)
    manager.drop_collection(shop.name, "carts")
    manager.create_collection(shop.name, "carts")
    assert not carts.exists("k").exists
    manager.drop_collection(shop.name, "carts")
    with pytest.raises(errors.CouchbaseException, match="collection_outdated"):
        carts.upsert("k", 1, timeout=timedelta(milliseconds=300))


def test_max_expiry(bucket: Bucket, shop: Scope) -> None:
    manager, hour = bucket.collections(), timedelta(hours=1)
    manager.create_collection(shop.name, "brief", CreateCollectionSettings(hour))
    manager.update_collection(shop.name, "carts", UpdateCollectionSettings(2 * hour))
    [scope] = [it for it in manager.get_all_scopes() if it.name == shop.name]
    limits = {it.name: it.max_expiry for it in scope.collections}
    assert limits == {"brief": hour, "carts": 2 * hour, "orders": timedelta(0)}
    brief = shop.collection("brief")
    brief.upsert("k", {})
    brief.mutate_in("k", [SD.upsert("a", 1)], expiry=5 * hour)
    expiry = brief.get("k", with_expiry=True).expiry_time
    assert expiry.timestamp() == pytest.approx(time() + 3600, abs=30)


def test_the_managers_errors(bucket: Bucket, shop: Scope) -> None:
    manager = bucket.collections()
    with pytest.raises(errors.ScopeAlreadyExistsException):
        manager.create_scope(shop.name)
    with pytest.raises(errors.ScopeNotFoundException):
        manager.drop_scope("absent")
    with pytest.raises(errors.ScopeNotFoundException):
        manager.create_collection("absent", "carts")
    with pytest.raises(errors.CollectionAlreadyExistsException):
        manager.create_collection(shop.name, "carts")
    with pytest.raises(errors.CollectionNotFoundException):
        manager.drop_collection(shop.name, "absent")
    with pytest.raises(errors.InvalidArgumentException):
        manager.create_scope("a:b")
