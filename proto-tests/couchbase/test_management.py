"""The bucket and index managers, and the Rust SDK. test_cluster.py runs these on a cluster."""

import os
import subprocess
from datetime import timedelta

import pytest
from conftest import HOST
from couchbase import exceptions as errors
from couchbase.cluster import Cluster
from couchbase.management.buckets import BucketSettings, CreateBucketSettings

DAY = timedelta(days=1)


def manage_a_bucket(cluster: Cluster, replicas: int) -> None:
    buckets = cluster.buckets()
    with pytest.raises(errors.InvalidArgumentException, match="replicas"):
        buckets.create_bucket(
            CreateBucketSettings(name="made", num_replicas=replicas + 1)
        )
    settings = CreateBucketSettings(name="made", num_replicas=replicas, max_expiry=DAY)
    buckets.create_bucket(settings)
    with pytest.raises(errors.BucketAlreadyExistsException):
        buckets.create_bucket(settings)
    assert {"default", "made"} <= {it.name for it in buckets.get_all_buckets()}
    shown = buckets.get_bucket("made")
    assert (shown.num_replicas, shown.max_expiry) == (replicas, DAY)
    assert not shown.flush_enabled

    bucket = cluster.bucket("made")
    bucket.collections().create_collection("_default", "named")
    items = bucket.collection("named")
    items.upsert("k", {"n": 1})
    assert items.get("k", with_expiry=True).expiry_time
    indexes = items.query_indexes()
    indexes.create_index("by_n", ["n"], deferred=True)
    assert [it.state for it in indexes.get_all_indexes()] == ["deferred"]
    indexes.build_deferred_indexes()
    indexes.watch_indexes(["by_n"], timeout=timedelta(seconds=60))

    with pytest.raises(errors.BucketNotFlushableException):
        buckets.flush_bucket("made")
    assert items.exists("k").exists
    buckets.update_bucket(BucketSettings(name="made", flush_enabled=True))
    assert buckets.get_bucket("made").max_expiry == DAY
    buckets.flush_bucket("made")
    assert not items.exists("k").exists
    buckets.drop_bucket("made")
    with pytest.raises(errors.BucketDoesNotExistException):
        buckets.get_bucket("made")


def run_the_rust_sdk(port: int, user: str, password: str) -> None:
    """RUST_SDK_BINARY names the program in the folder `rust`, once it is built."""
    program = os.environ.get("RUST_SDK_BINARY") or pytest.skip("it is not built")
    command = [program, f"couchbase://{HOST}:{port}", user, password]
    subprocess.run(command, check=True, timeout=120)


def test_managing_a_bucket(start) -> None:
    manage_a_bucket(start().cluster(), replicas=0)


def test_cluster_info(cluster: Cluster) -> None:
    info = cluster.cluster_info()
    assert (len(info.nodes), info.server_version_short) == (1, 7.6)


def test_the_rust_sdk(start, tmp_path) -> None:
    (tmp_path / "users").write_text("app:secret\n")
    run_the_rust_sdk(start("-Y", tmp_path / "users").port, "app", "secret")
