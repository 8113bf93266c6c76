"""Reaches a server through a port mapping. Takes the published data port."""

import sys
from datetime import timedelta

from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.options import ClusterOptions

login = ClusterOptions(PasswordAuthenticator("app", "secret"))
cluster = Cluster(f"couchbase://127.0.0.1:{sys.argv[1]}", login)
cluster.wait_until_ready(timedelta(seconds=10))
collection = cluster.bucket("default").default_collection()
collection.upsert("from-the-sdk", {"n": 1})
assert collection.get("from-the-sdk").value == {"n": 1}
cluster.close()
