"""Logins, TLS, advertised ports and buckets."""

import json
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

import bmemcached
import pytest
from couchbase import exceptions as errors
from couchbase.diagnostics import PingState, ServiceType

MECHANISMS = ["SCRAM-SHA512", "SCRAM-SHA256", "SCRAM-SHA1", "PLAIN"]
# SCRAM escapes these two signs in a name.
USER, PASSWORD = "a=p,p", "sésame ouvre-toi"


@pytest.fixture
def users(tmp_path):
    (tmp_path / "users").write_text(
        f"other:word\n{USER}:{PASSWORD}\n", encoding="utf-8"
    )
    return tmp_path / "users"


def expect_working(cluster, bucket="default"):
    collection = cluster.bucket(bucket).default_collection()
    collection.upsert("k", {"n": 1})
    assert collection.get("k").value == {"n": 1}


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_only_the_right_login_works(start, users, mechanism):
    server, only = start("-Y", users), {"allowed_sasl_mechanisms": [mechanism]}
    expect_working(server.cluster(USER, PASSWORD, **only))
    for login in [(USER, "word"), ("nobody", PASSWORD)]:
        with pytest.raises(errors.AuthenticationException):
            server.cluster(*login, **only)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_with_no_users_any_login_works(start, mechanism):
    expect_working(start().cluster(allowed_sasl_mechanisms=[mechanism]))


def test_with_no_users_a_plain_client_may_log_in(server, collection):
    client = bmemcached.Client([f"127.0.0.1:{server.port}"], "anyone", "anything")
    assert client.set("k", "7")
    client.disconnect_all()
    assert collection.get("k").value == 7


@pytest.mark.parametrize("flags", [[], ["--cache"]])
def test_waiting_until_ready_and_pinging(start, flags):
    cluster = start(*flags).cluster()
    cluster.wait_until_ready(timedelta(seconds=10))
    reports = cluster.bucket("default").ping().endpoints[ServiceType.KeyValue]
    assert {report.state for report in reports} == {PingState.OK}


def test_tls(start, users, tmp_path):
    key, chain = tmp_path / "key.pem", tmp_path / "chain.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tallyd"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", chain], check=True)
    server = start("-Y", users, "--tls-cert", chain, "--tls-key", key)
    cluster = server.cluster(USER, PASSWORD, scheme="couchbases", cert_path=str(chain))
    cluster.wait_until_ready(timedelta(seconds=10))
    expect_working(cluster)


@contextmanager
def forwarding(listener, port):
    """A port mapping. Yields all that clients have sent through it."""
    sent = bytearray()

    def copy(source, sink, record):
        with suppress(OSError):
            while chunk := source.recv(65536):
                record += chunk
                sink.sendall(chunk)

    def accept():
        with suppress(OSError):
            while True:
                outer = sockets.enter_context(listener.accept()[0])
                inner = sockets.enter_context(
                    socket.create_connection(("127.0.0.1", port))
                )
                for way in [(outer, inner, sent), (inner, outer, bytearray())]:
                    threading.Thread(target=copy, args=way, daemon=True).start()

    with ExitStack() as sockets:
        threading.Thread(target=accept, daemon=True).start()
        yield sent


def test_advertised_ports_are_the_ones_used(start):
    with (
        socket.create_server(("127.0.0.1", 0)) as data,
        socket.create_server(("127.0.0.1", 0)) as http,
    ):
        port, http_port = data.getsockname()[1], http.getsockname()[1]
        server = start("--advertise-port", port, "--advertise-http-port", http_port)
        with (
            forwarding(data, server.port) as to_data,
            forwarding(http, server.http_port) as to_http,
        ):
            cluster = server.cluster(port=port)
            cluster.wait_until_ready(timedelta(seconds=10))
            cluster.bucket("default").default_collection().upsert("mapped", 1)
            assert b"mapped" in to_data
            assert b"GET /admin/ping" in to_http
            server.kill()


def test_buckets_are_separate(start):
    server = start("--bucket", "events", "--bucket", "users")
    cluster = server.cluster()
    events, users = (
        cluster.bucket(name).default_collection() for name in ["events", "users"]
    )
    events.upsert("k", 1)
    users.upsert("k", 2)
    assert server.ask("get k", "bucket users", "flush_all") == ["END", "OK", "OK"]
    assert events.get("k").value == 1
    assert not users.exists("k").exists


def test_a_bucket_comes_and_goes_under_a_client(start):
    server = start()

    def http(method, name="late"):
        return server.request(method, f"/api/buckets/{name}")[0]

    with pytest.raises(errors.BucketNotFoundException):
        server.collection("late")
    assert http("PUT") == 201
    late = server.collection("late")
    late.upsert("old", 1)
    buckets = json.loads(server.request("GET", "/api/buckets")[1])["buckets"]
    assert [(b["name"], b["items"]) for b in buckets] == [("default", 0), ("late", 1)]
    assert (http("PUT"), http("PUT", ".late"), http("DELETE", "default")) == (
        409,
        400,
        400,
    )
    assert (http("DELETE"), http("DELETE")) == (204, 404)
    with pytest.raises(errors.BucketNotFoundException):
        late.upsert("new", 1)
    assert http("PUT") == 201
    late.upsert("new", 1)
    assert not late.exists("old").exists


def test_advertising_port_0_names_the_real_one(start):
    expect_working(start("--advertise-port", 0, "--advertise-http-port", 0).cluster())
