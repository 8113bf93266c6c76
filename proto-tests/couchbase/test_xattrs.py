"""Extended attributes, as the SDK spells them."""

import couchbase.subdocument as SD
import pytest
from couchbase import exceptions as errors
from couchbase.options import LookupInOptions


def xattr(collection, path, *options):
    found = collection.lookup_in("k", [SD.get(path, xattr=True)], *options)
    return found.content_as[lambda value: value](0)


def test_they_are_beside_the_value_and_outlive_it(collection):
    collection.upsert("k", {"n": 1})
    specs = [
        SD.upsert("n", 2),
        SD.upsert("audit.by", "ann", xattr=True, create_parents=True),
        SD.upsert("audit.at", SD.MutationMacro.cas(), xattr=True),
    ]
    cas = collection.mutate_in("k", specs).cas
    assert collection.get("k").value == {"n": 2}
    collection.upsert("k", [])
    at = "0x" + cas.to_bytes(8, "little").hex()
    assert xattr(collection, "audit") == {"by": "ann", "at": at}


def test_a_system_attribute_outlives_the_item(collection):
    collection.upsert("k", {})
    collection.mutate_in("k", [SD.upsert("_sync", 1, xattr=True)])
    collection.remove("k")
    assert not collection.exists("k").exists
    with pytest.raises(errors.DocumentNotFoundException):
        xattr(collection, "_sync")
    assert xattr(collection, "_sync", LookupInOptions(access_deleted=True)) == 1


@pytest.mark.parametrize("path", ["#a", "a_name_too_long_"])
def test_a_name_that_cannot_be_written(collection, path):
    cas = collection.upsert("k", {}).cas
    with pytest.raises(errors.InvalidArgumentException):
        collection.mutate_in("k", [SD.upsert(path, 1, xattr=True)])
    assert collection.get("k").cas == cas
