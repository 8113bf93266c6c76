"""The SDK on several nodes. Its timeouts are long here, so that only a stuck request fails."""

import json
import random
import signal
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

import couchbase.subdocument as SD
import pytest
from conftest import HOST, Server
from couchbase import exceptions as errors
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.collection import Collection
from couchbase.diagnostics import ServiceType
from couchbase.durability import (
    ClientDurability,
    DurabilityLevel,
    PersistTo,
    ReplicateTo,
    ServerDurability,
)
from couchbase.kv_range_scan import PrefixScan
from couchbase.options import ClusterOptions, ClusterTimeoutOptions, SignedInt64
from test_management import manage_a_bucket, run_the_rust_sdk

PATIENCE = timedelta(seconds=60)
# Enough to fall into every group.
KEYS = [f"key::{number}" for number in range(60)]


def eventually(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 2 * PATIENCE.total_seconds()
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port() -> int:
    """Below the ports that the system gives out by itself."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, random.randrange(10_000, 30_000)))
            return probe.getsockname()[1]


class Nodes(ExitStack):
    """Three founders, and any that join. Leaving it closes its clients and kills them."""

    def __init__(self, folders: pytest.TempPathFactory) -> None:
        super().__init__()
        self.folders = folders
        self.founders = [free_port() for _ in range(3)]
        self.running: list[Server] = []

    def start(self, port: int) -> Server:
        peers = ",".join(f"localhost:{founder}" for founder in self.founders)
        flags = ["--cluster-port", port, "--peers", peers, "--groups", 6]
        server = Server(
            self.folders.mktemp("node"),
            *flags,
            *["--advertise-host", "localhost"],
            env={"TALLYD_CLUSTER_SECRET": "a secret for tests alone"},
        )
        self.running.append(self.enter_context(server))
        return server

    def found(self) -> None:
        for port in self.founders:
            self.start(port)
        self.settle()

    def settle(self) -> None:
        def is_settled(node: Server) -> bool:
            return json.loads(node.ask("cluster")[0].split(" ", 1)[1])["is_settled"]

        eventually(lambda: all(map(is_settled, self.running)))

    def connect(self, suffix: str = "") -> Cluster:
        """It is told of the first node alone."""
        timeouts = ClusterTimeoutOptions(
            kv_timeout=PATIENCE, kv_durable_timeout=PATIENCE, bootstrap_timeout=PATIENCE
        )
        login = PasswordAuthenticator("anyone", "anything")
        cluster = Cluster(
            f"couchbase://localhost:{self.running[0].port}{suffix}",
            ClusterOptions(login, timeout_options=timeouts),
        )
        self.callback(cluster.close)
        return cluster

    def ports(self) -> set[int]:
        return {node.port for node in self.running}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Nodes]:
    """Shared by the tests that leave every node running."""
    with Nodes(tmp_path_factory) as nodes:
        nodes.found()
        yield nodes


@pytest.fixture
def own_nodes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Nodes]:
    with Nodes(tmp_path_factory) as nodes:
        nodes.found()
        yield nodes


def items_of(cluster: Cluster) -> Collection:
    return cluster.bucket("default").default_collection()


def reached(cluster: Cluster) -> set[int]:
    """The data ports that the SDK has connections to."""
    report = cluster.bucket("default").ping(service_types=[ServiceType.KeyValue])
    endpoints = report.endpoints[ServiceType.KeyValue]
    return {int(it.remote.rsplit(":", 1)[1]) for it in endpoints if it.remote}


@contextmanager
def counting(items: Collection) -> Iterator[list[str]]:
    """Counts and reads meanwhile. Gives the keys of the increments that were cut off."""
    cut_off: list[str] = []
    is_over = False

    def count(key: str) -> None:
        least = most = 0
        is_last = False
        while not is_last:
            is_last = is_over
            most += 1
            try:
                assert least < items.binary().increment(key).content <= most
                least += 1
            except errors.RequestCanceledException:
                cut_off.append(key)
            assert least <= items.get(key).value <= most
            time.sleep(0.05)

    keys = KEYS[::5]
    for key in keys:
        items.upsert(key, 0)
    with ThreadPoolExecutor(len(keys)) as pool:
        counts = pool.map(count, keys)
        try:
            yield cut_off
        finally:
            is_over = True
        list(counts)


@pytest.mark.parametrize("suffix", ["", "?network=loopback"])
def test_it_finds_every_node(nodes: Nodes, suffix: str) -> None:
    cluster = nodes.connect(suffix)
    assert items_of(cluster).upsert_multi(dict.fromkeys(KEYS, 1)).all_ok
    eventually(lambda: reached(cluster) == nodes.ports())


def test_management(nodes: Nodes) -> None:
    cluster = nodes.connect()
    assert len(cluster.cluster_info().nodes) == 3
    manage_a_bucket(cluster, replicas=2)


def test_the_rust_sdk(nodes: Nodes) -> None:
    run_the_rust_sdk(nodes.running[0].port, "anyone", "anything")


def test_replica_reads(nodes: Nodes) -> None:
    items = items_of(nodes.connect())
    everywhere = ClientDurability(ReplicateTo.TWO, PersistTo.NONE)
    for key in KEYS[:6]:
        cas = items.upsert(key, {"key": key}, durability=everywhere).cas
        copies = list(items.get_all_replicas(key))
        assert sorted(copy.is_replica for copy in copies) == [False, True, True]
        assert [(it.value, it.cas) for it in copies] == [({"key": key}, cas)] * 3
        parts = items.lookup_in_all_replicas(key, [SD.get("key")])
        assert [part.content_as[str](0) for part in parts] == [key] * 3
        assert items.get_any_replica(key).value == {"key": key}
    with pytest.raises(errors.DocumentUnretrievableException):
        items.get_any_replica("absent")


@pytest.mark.parametrize(
    "durability",
    [
        ServerDurability(DurabilityLevel.MAJORITY),
        ServerDurability(DurabilityLevel.MAJORITY_AND_PERSIST_TO_ACTIVE),
        ServerDurability(DurabilityLevel.PERSIST_TO_MAJORITY),
        ClientDurability(ReplicateTo.TWO, PersistTo.TWO),
    ],
)
def test_durability(
    nodes: Nodes, durability: ServerDurability | ClientDurability
) -> None:
    items, durably = items_of(nodes.connect()), {"durability": durability}
    items.insert("durable", {"n": 1}, **durably)
    items.mutate_in("durable", [SD.upsert("n", 2)], **durably)
    assert items.get("durable").value == {"n": 2}
    items.remove("durable", **durably)
    counted = items.binary().increment("durable", initial=SignedInt64(7), **durably)
    assert counted.content == 7
    items.remove("durable", **durably)


def test_scans_and_queries_cover_every_node(nodes: Nodes) -> None:
    cluster = nodes.connect()
    documents = {f"scanned::{number}": {"n": number} for number in range(200)}
    assert items_of(cluster).upsert_multi(documents).all_ok
    found = items_of(cluster).scan(PrefixScan("scanned::"), concurrency=8)
    assert sorted((it.id, it.content_as[dict]) for it in found) == sorted(
        documents.items()
    )
    statement = "SELECT RAW SUM(n) FROM default WHERE META().id LIKE 'scanned::%'"
    for _ in nodes.running:
        assert list(cluster.query(statement)) == [sum(range(200))]
    # One node prepares it, and the SDK sends its name to the others.
    for _ in range(2 * len(nodes.running)):
        assert list(cluster.query(statement, adhoc=False)) == [sum(range(200))]


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_losing_the_first_node_fails_only_the_writes_in_flight(
    own_nodes: Nodes, end: signal.Signals
) -> None:
    cluster = own_nodes.connect()
    with counting(items_of(cluster)) as cut_off:
        own_nodes.running.pop(0).process.send_signal(end)
        time.sleep(0.5)
    assert len(cut_off) == len(set(cut_off))
    eventually(lambda: reached(cluster) == own_nodes.ports())
    assert list(cluster.query("SELECT RAW COUNT(*) FROM default")) == [12]


def test_a_node_joins_with_no_error(own_nodes: Nodes) -> None:
    cluster = own_nodes.connect()
    with counting(items_of(cluster)) as cut_off:
        own_nodes.start(free_port())
        own_nodes.settle()
    assert cut_off == []
    eventually(lambda: reached(cluster) == own_nodes.ports())


def test_a_replica_is_read_with_no_majority_and_a_rescue_is_followed(
    own_nodes: Nodes,
) -> None:
    cluster = own_nodes.connect()
    items, survivor = items_of(cluster), own_nodes.running[0]
    status = json.loads(survivor.ask("cluster")[0].split(" ", 1)[1])
    groups = status["groups"][1:]
    followed = [it["leader"] != status["this_node"] for it in groups]
    everywhere = ClientDurability(ReplicateTo.TWO, PersistTo.NONE)
    for key in KEYS:
        token = items.upsert(key, 1, durability=everywhere).mutation_token()
        if followed[token.partition_id * len(groups) // 1024]:
            break
    while len(own_nodes.running) > 1:
        own_nodes.running.pop().kill()
    assert items.get_any_replica(key).value == 1

    eventually(lambda: "WOULD_RECOVER" in survivor.ask("cluster recover")[0])
    assert survivor.ask("cluster recover confirm")[0].startswith("RECOVERED")
    assert items.upsert_multi(dict.fromkeys(KEYS, 2)).all_ok
    with pytest.raises(errors.DurabilityImpossibleException):
        items.upsert(key, 3, durability=ServerDurability(DurabilityLevel.MAJORITY))
    assert items.get(key).value == 2
