"""What tallyd lacks fails with an error of its own, and never with a timeout."""

import couchbase.subdocument as SD
import pytest
from couchbase import exceptions as errors


def test_replica_reads_find_only_the_active_copy(collection):
    collection.upsert("k", 1)
    assert collection.get_any_replica("k").value == 1
    assert [copy.is_replica for copy in collection.get_all_replicas("k")] == [False]
    with pytest.raises(errors.DocumentUnretrievableException):
        collection.get_any_replica("absent")
    assert (
        collection.lookup_in_any_replica("k", [SD.get_full()]).content_as[int](0) == 1
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda cluster: cluster.search_indexes().get_all_indexes(),
        lambda cluster: list(cluster.analytics_query("SELECT 1")),
    ],
)
def test_other_services(cluster, call):
    with pytest.raises(errors.ServiceUnavailableException):
        call(cluster)
