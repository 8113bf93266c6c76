"""lookup_in and mutate_in, and the gets that the SDK builds on them."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import couchbase.subdocument as SD
import pytest
from couchbase import exceptions as errors
from couchbase.durability import DurabilityLevel, ServerDurability
from couchbase.options import GetOptions, MutateInOptions
from couchbase.transcoder import RawBinaryTranscoder, RawJSONTranscoder

USER = {
    "name": "Zoë",
    "address": {"city": "Zürich"},
    "tags": ["a", "b"],
    "orders": [{"id": 1}],
    "visits": 5,
    "most": 2**63 - 1,
    "huge": 2**63,
    "a.b": None,
}
HOUR = timedelta(hours=1)
UPSERT = MutateInOptions(store_semantics=SD.StoreSemantics.UPSERT)
INSERT = MutateInOptions(store_semantics=SD.StoreSemantics.INSERT)


@pytest.fixture
def key():
    return f"subdoc::{uuid.uuid4()}"


@pytest.fixture
def user(collection, key):
    collection.insert(key, USER)
    return key


def answer(result, index=0):
    return result.content_as[lambda value: value](index)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def seconds_left(collection, key):
    expiry = collection.get(key, GetOptions(with_expiry=True)).expiry_time
    return expiry and expiry.timestamp() - time.time()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (SD.get("address.city"), "Zürich"),
        (SD.get("tags[-1]"), "b"),
        (SD.get("orders.[0].id"), 1),
        (SD.get("`a.b`"), None),
        (SD.get_full(), USER),
        (SD.exists("name"), True),
        (SD.exists("age"), False),
        (SD.count("tags"), 2),
        (SD.count(""), len(USER)),
    ],
    ids=repr,
)
def test_look_up(collection, user, spec, expected):
    assert answer(collection.lookup_in(user, [spec])) == expected


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        (SD.get("tags[2]"), errors.PathNotFoundException),
        (SD.get("tags.a"), errors.PathMismatchException),
        (SD.count("name"), errors.PathMismatchException),
        (SD.get("tags["), errors.PathInvalidException),
        (SD.get("[0]" * 33), errors.PathTooBigException),
        (SD.get("$document.other", xattr=True), errors.PathNotFoundException),
        (SD.get("$unknown", xattr=True), errors.CouchbaseException),
    ],
    ids=repr,
)
def test_a_failed_look_up_spares_the_others(collection, user, spec, error):
    result = collection.lookup_in(user, [SD.get("visits"), spec])
    assert answer(result, 0) == 5
    with pytest.raises(error):
        answer(result, 1)


@pytest.mark.parametrize(
    ("spec", "changed"),
    [
        (SD.insert("age", 30), {"age": 30}),
        (SD.upsert("name", {"first": "Zoë"}), {"name": {"first": "Zoë"}}),
        (SD.upsert("x.y", 1, create_parents=True), {"x": {"y": 1}}),
        (SD.replace("tags[0]", "z"), {"tags": ["z", "b"]}),
        (SD.replace("", {**USER, "age": 30}), {"age": 30}),
        (SD.remove("address.city"), {"address": {}}),
        (SD.remove("tags[-1]"), {"tags": ["a"]}),
        (SD.array_append("tags", "c", [1]), {"tags": ["a", "b", "c", [1]]}),
        (SD.array_append("x.y", 1, create_parents=True), {"x": {"y": [1]}}),
        (SD.array_prepend("tags", 1, 2), {"tags": [1, 2, "a", "b"]}),
        (SD.array_insert("tags[1]", 1, 2), {"tags": ["a", 1, 2, "b"]}),
        (SD.array_insert("tags[2]", 1), {"tags": ["a", "b", 1]}),
        (SD.array_addunique("tags", "c"), {"tags": ["a", "b", "c"]}),
        (SD.increment("likes", 2), {"likes": 2}),
        (SD.decrement("visits", 7), {"visits": -2}),
    ],
    ids=repr,
)
def test_mutate(collection, user, spec, changed):
    result = collection.mutate_in(user, [spec])
    stored = collection.get(user)
    assert (stored.value, stored.cas) == (USER | changed, result.cas)


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        (SD.insert("name", 1), errors.PathExistsException),
        (SD.upsert("x.y", 1), errors.PathNotFoundException),
        (SD.upsert("tags[0]", 1), errors.PathInvalidException),
        (SD.upsert('x":1,"admin', 1), errors.PathInvalidException),
        (SD.upsert("x", float("nan")), errors.InvalidValueException),
        (SD.upsert("x", nested(32)), errors.ValueTooDeepException),
        (SD.upsert("x" * 1025, 1), errors.InvalidArgumentException),
        (SD.upsert(".".join("x" * 33), 1), errors.PathTooBigException),
        (SD.replace("age", 1), errors.PathNotFoundException),
        (SD.remove("tags[2]"), errors.PathNotFoundException),
        (SD.array_append("address", 1), errors.PathMismatchException),
        (SD.array_prepend("x", 1), errors.PathNotFoundException),
        (SD.array_insert("tags[3]", 1), errors.PathNotFoundException),
        (SD.array_insert("tags[-1]", 1), errors.PathInvalidException),
        (SD.array_addunique("tags", "a"), errors.PathExistsException),
        (SD.array_addunique("tags", [1]), errors.InvalidValueException),
        (SD.array_addunique("orders", 1), errors.PathMismatchException),
        (SD.increment("name", 1), errors.PathMismatchException),
        (SD.increment("most", 1), errors.InvalidValueException),
        (SD.increment("huge", 1), errors.NumberTooBigException),
        (SD.increment("visits", 2**63), errors.DeltaInvalidException),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_failed_mutation_changes_nothing(collection, user, spec, error):
    before = collection.get(user)
    with pytest.raises(error):
        collection.mutate_in(user, [SD.increment("visits", 1), spec])
    after = collection.get(user)
    assert (after.value, after.cas) == (USER, before.cas)


def test_counters_answer_at_their_own_index(collection, user):
    specs = [SD.increment("visits", 1), SD.remove("name"), SD.increment("visits", 4)]
    result = collection.mutate_in(user, specs)
    assert (answer(result, 0), answer(result, 2)) == (6, 10)


def test_other_bytes_and_the_flags_are_kept(collection, key):
    raw = RawBinaryTranscoder()
    text = b'{ "z" : 1.10,\n "n" : 1 , "\\u0061": 123456789012345678901234567890 }\n'
    collection.insert(key, text, transcoder=raw)
    collection.mutate_in(key, [SD.increment("n", 9)])
    expected = text.replace(b'"n" : 1 ', b'"n" : 10 ')
    assert collection.get(key, transcoder=raw).value == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"a":1} and more', errors.DocumentNotJsonException),
        (json.dumps({"a": 1, "b": nested(32)}), errors.PathTooDeepException),
    ],
)
def test_unfit_documents(collection, key, text, error):
    collection.insert(key, text, transcoder=RawJSONTranscoder())
    with pytest.raises(error):
        answer(collection.lookup_in(key, [SD.get("a")]))
    with pytest.raises(error):
        collection.mutate_in(key, [SD.upsert("a", 2)])


def test_sixteen_specs_at_most(collection, user):
    step = SD.increment("visits", 1)
    with pytest.raises(errors.InvalidArgumentException):
        collection.mutate_in(user, [step] * 17)
    with pytest.raises(errors.InvalidArgumentException):
        collection.lookup_in(user, [SD.get("name")] * 17)
    assert answer(collection.mutate_in(user, [step] * 16), 15) == 21


def test_a_document_cannot_outgrow_the_largest_value(collection, key):
    half = "x" * (11 << 20)
    collection.insert(key, {"a": half})
    with pytest.raises(errors.CouchbaseException, match="'status_code': 3,"):
        collection.mutate_in(key, [SD.upsert("b", half)])
    assert answer(collection.lookup_in(key, [SD.count("")])) == 1
    collection.remove(key)


def test_store_semantics(collection, key):
    with pytest.raises(errors.DocumentNotFoundException):
        collection.lookup_in(key, [SD.get("a")])
    with pytest.raises(errors.DocumentNotFoundException):
        collection.mutate_in(key, [SD.upsert("a", 1)])
    collection.mutate_in(key, [SD.upsert("a.b", 1)], INSERT)
    with pytest.raises(errors.DocumentExistsException):
        collection.mutate_in(key, [SD.upsert("c", 1)], INSERT)
    collection.mutate_in(key, [SD.upsert("d.e", 2)], UPSERT)
    assert collection.get(key).value == {"a": {"b": 1}, "d": {"e": 2}}

    collection.mutate_in(key, [SD.remove("")])
    assert not collection.exists(key).exists
    collection.mutate_in(key, [SD.array_append("", 1)], UPSERT)
    assert collection.get(key).value == [1]


def test_cas_and_locks(collection, user):
    step = [SD.increment("visits", 1)]
    cas = collection.lookup_in(user, [SD.get("visits")]).cas
    collection.mutate_in(user, step, MutateInOptions(cas=cas))
    with pytest.raises(errors.CasMismatchException):
        collection.mutate_in(user, step, MutateInOptions(cas=cas))

    lock = collection.get_and_lock(user, timedelta(seconds=20)).cas
    seen = collection.lookup_in(user, [SD.get("$document.CAS", xattr=True)])
    assert seen.cas == int(answer(seen), 16) == 2**64 - 1
    with pytest.raises(errors.DocumentLockedException):
        collection.mutate_in(user, step, timeout=timedelta(milliseconds=300))
    collection.mutate_in(user, step, MutateInOptions(cas=lock))
    assert answer(collection.mutate_in(user, step)) == 8


def test_durability_and_mutation_tokens(collection, user):
    durable = MutateInOptions(durability=ServerDurability(DurabilityLevel.MAJORITY))
    first, second = (
        collection.mutate_in(user, [SD.increment("visits", 1)], durable)
        for _ in range(2)
    )
    assert answer(second) == 7
    assert (
        first.mutation_token().sequence_number < second.mutation_token().sequence_number
    )


def test_expiry_is_replaced_unless_preserved(collection, user):
    step = [SD.increment("visits", 1)]
    collection.mutate_in(user, step, MutateInOptions(expiry=HOUR))
    collection.mutate_in(user, step, MutateInOptions(preserve_expiry=True))
    assert seconds_left(collection, user) == pytest.approx(3600, abs=30)
    collection.mutate_in(user, step)
    assert seconds_left(collection, user) is None


def test_with_expiry_reads_any_value(collection, key):
    raw = RawBinaryTranscoder()
    collection.insert(key, b"\xff\x00", transcoder=raw, expiry=HOUR)
    result = collection.get(key, GetOptions(with_expiry=True, transcoder=raw))
    assert result.value == b"\xff\x00"
    assert result.expiry_time.timestamp() == pytest.approx(time.time() + 3600, abs=30)


def test_projections(collection, user):
    expected = {"name": "Zoë", "address": {"city": "Zürich"}}
    for absent in (1, 20):
        paths = ["name", "address.city", *(f"x{n}" for n in range(absent))]
        assert collection.get(user, GetOptions(project=paths)).value == expected


def test_the_document_attribute(collection, key):
    cas = collection.insert(key, 123456789).cas
    result = collection.lookup_in(key, [SD.get_full(), SD.get("$document", xattr=True)])
    assert answer(result, 0) == 123456789
    assert answer(result, 1) == {
        "CAS": f"0x{cas:016x}",
        "datatype": ["json"],
        "deleted": False,
        "exptime": 0,
        "flags": 0x02000000,
        "last_modified": str(cas // 10**9),
        "revid": str(cas),
        "seqno": f"0x{cas:016x}",
        "value_bytes": 9,
        "value_crc32c": "0xe3069283",
    }


def test_concurrent_shoppers_lose_no_update(collection, key):
    def add(item):
        specs = [SD.array_append("items", item), SD.increment("count", 1)]
        return answer(collection.mutate_in(key, specs, UPSERT), 1)

    with ThreadPoolExecutor(8) as pool:
        places = list(pool.map(add, range(400)))
    cart = collection.get(key).value
    assert cart["count"] == len(cart["items"]) == 400
    assert [cart["items"][place - 1] for place in places] == list(range(400))
