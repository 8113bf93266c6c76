"""SQL++ through the SDK."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from couchbase import exceptions as errors
from couchbase.n1ql import QueryScanConsistency, QueryStatus
from couchbase.options import QueryOptions

FEED = """SELECT up.body, up.postedDate, { 'id': META(u).id, u.name} AS `user`
  FROM `sqltocb` up JOIN `sqltocb` u ON KEYS up.`user`
  WHERE up.type = 'Update' ORDER BY STR_TO_MILLIS(up.postedDate) DESC LIMIT 10;"""


def rows(cluster, statement, **options):
    return list(cluster.query(statement, QueryOptions(**options)))


def test_a_join_ordered_by_dates_in_different_zones(start):
    cluster = start("--bucket", "sqltocb").cluster()
    documents = cluster.bucket("sqltocb").default_collection()
    documents.upsert("u1", {"type": "User", "name": "Ada"})
    documents.binary().increment("counter")
    dates = {
        "later": "2017-02-02T16:19:45.2792288-05:00",
        "earlier": "2017-02-02T20:00:00Z",
    }
    for body, date in dates.items():
        update = {"type": "Update", "body": body, "postedDate": date, "user": "u1"}
        documents.upsert(body, update)
    assert rows(cluster, FEED) == [
        {"body": body, "postedDate": date, "user": {"id": "u1", "name": "Ada"}}
        for body, date in dates.items()
    ]


def test_an_index_sees_the_write_before(start):
    cluster = start("--bucket", "SocialMedia").cluster()
    assert not rows(cluster, "CREATE INDEX IX_Name ON `SocialMedia` (Name) USING GSI;")
    cluster.bucket("SocialMedia").default_collection().upsert("k", {"Name": "Ada"})
    find = "SELECT RAW META().id FROM SocialMedia WHERE Name = 'Ada'"
    assert rows(cluster, find) == ["k"]
    assert "IX_Name" in str(rows(cluster, f"EXPLAIN {find}"))


def test_whole_documents_among_other_values(server, cluster, collection):
    address = {"type": "address", "city": "Oslo"}
    collection.upsert("a", address)
    assert server.ask("set raw 0 0 4", "{not") == ["STORED"]
    statement = "SELECT d.* FROM `default` d WHERE d.type = 'address'"
    consistency = QueryScanConsistency.REQUEST_PLUS
    assert rows(cluster, statement, scan_consistency=consistency) == [address]
    scope = cluster.bucket("default").default_scope()
    assert list(scope.query("SELECT RAW city FROM _default USE KEYS 'a'")) == ["Oslo"]


@pytest.mark.parametrize("adhoc", [True, False])
def test_parameters(cluster, adhoc):
    for value in [2**63 - 1, "é\"'", {"a": [None, 1.5]}]:
        options = {"adhoc": adhoc, "positional_parameters": [value]}
        assert rows(cluster, "SELECT $1 AS v", **options) == [{"v": value}]
        options = {"adhoc": adhoc, "named_parameters": {"v": value}}
        assert rows(cluster, "SELECT $v AS v", **options) == [{"v": value}]


def test_metadata(cluster, collection):
    upsert = "UPSERT INTO default (KEY, VALUE) VALUES ('a', 1), ('b', 2) RETURNING 1"
    result = cluster.query(upsert, QueryOptions(metrics=True, client_context_id="c"))
    assert len(list(result)) == 2
    metadata = result.metadata()
    assert metadata.status() == QueryStatus.SUCCESS
    assert metadata.client_context_id() == "c"
    metrics = metadata.metrics()
    assert (metrics.result_count().value, metrics.mutation_count().value) == (2, 2)
    assert metrics.elapsed_time() >= metrics.execution_time() > timedelta(0)
    assert collection.get("b").value == 2


def test_a_streamed_result(cluster):
    numbers = list(range(50_000))
    options = {"positional_parameters": [numbers]}
    assert rows(cluster, "SELECT RAW n FROM $1 n", **options) == numbers


@pytest.mark.parametrize(
    ("statement", "exception"),
    [
        ("SELEC 1", errors.ParsingFailedException),
        ("SELECT * FROM absent", errors.KeyspaceNotFoundException),
        ("SELECT * FROM default.shop.carts", errors.ScopeNotFoundException),
        ("DROP INDEX absent ON default", errors.QueryIndexNotFoundException),
        (
            "INSERT INTO default (KEY, VALUE) VALUES ('k', 2)",
            errors.DocumentExistsException,
        ),
    ],
)
def test_errors(cluster, collection, statement, exception):
    collection.upsert("k", 1)
    with pytest.raises(exception):
        rows(cluster, statement)


def test_read_only(cluster, collection):
    collection.upsert("k", 1)
    with pytest.raises(errors.CouchbaseException, match="read-only"):
        rows(cluster, "DELETE FROM default", read_only=True)
    assert collection.exists("k").exists


def test_a_timeout(cluster):
    endless = "SELECT COUNT(*) FROM $1 a UNNEST $1 b UNNEST $1 c UNNEST $1 d"
    options = {"positional_parameters": [list(range(1000))]}
    # Whichever of the server and the SDK gives up first names it.
    timeouts = (errors.UnAmbiguousTimeoutException, errors.AmbiguousTimeoutException)
    with pytest.raises(timeouts):
        rows(cluster, endless, timeout=timedelta(seconds=1), **options)


def test_the_index_manager(start):
    indexes = start().cluster().query_indexes()
    indexes.create_primary_index("default")
    indexes.create_index("default", "by_host", ["host", "time"])
    with pytest.raises(errors.QueryIndexAlreadyExistsException):
        indexes.create_index("default", "by_host", ["host"])
    indexes.create_index("default", "by_host", ["host"], ignore_if_exists=True)
    indexes.create_index("default", "later", ["n"], deferred=True)
    assert indexes.get_all_indexes("default")[-1].state == "deferred"
    indexes.build_deferred_indexes("default")
    indexes.watch_indexes("default", ["later"], timeout=timedelta(seconds=30))
    listed = indexes.get_all_indexes("default")
    assert {(index.name, index.is_primary, index.state) for index in listed} == {
        ("#primary", True, "online"),
        ("by_host", False, "online"),
        ("later", False, "online"),
    }
    indexes.drop_index("default", "by_host")
    with pytest.raises(errors.QueryIndexNotFoundException):
        indexes.drop_index("default", "by_host")
    indexes.drop_primary_index("default")
    assert [index.name for index in indexes.get_all_indexes("default")] == ["later"]


def test_merge_counts_from_many_threads(cluster, collection):
    count = """MERGE INTO default t USING $1 k ON KEY k
      WHEN MATCHED THEN UPDATE SET t.n = t.n + 1
      WHEN NOT MATCHED THEN INSERT {"n": 1}"""
    keys = [f"k{number}" for number in range(5)]
    with ThreadPoolExecutor(4) as pool:
        options = {"adhoc": False, "positional_parameters": [keys]}
        list(pool.map(lambda _: rows(cluster, count, **options), range(20)))
    assert [collection.get(key).value for key in keys] == [{"n": 20}] * 5


def test_a_prepared_statement_outlives_a_restart(start):
    server = start()
    cluster = server.cluster()
    options = {"adhoc": False, "positional_parameters": [7]}
    assert rows(cluster, "SELECT RAW $1", **options) == [7]
    server.restart()
    # The SDK may learn only from using its connection that it was closed.
    with suppress(errors.RequestCanceledException):
        rows(cluster, "SELECT 1")
    assert rows(cluster, "SELECT RAW $1", **options) == [7]


def test_named_statements(cluster):
    assert rows(cluster, "PREPARE twice AS SELECT RAW 2 * $n")
    assert rows(cluster, "EXECUTE twice", named_parameters={"n": 4}) == [8]
    with pytest.raises(errors.CouchbaseException, match="No such prepared statement"):
        rows(cluster, "EXECUTE absent")
