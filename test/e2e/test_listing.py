import random
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote_plus

import pytest

from harness.objects import Bucket, Upload, etag_of


def fill(bucket, keys):
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda key: bucket.request("PUT", key, body=key.encode()).status, keys)) == {200}


def expected_entries(keys, prefix, delimiter, after):
    """Pairs of a name and whether it is a common prefix, in S3's order."""
    entries = set()
    for key in keys:
        if key.startswith(prefix):
            head, found, _ = key[len(prefix) :].partition(delimiter) if delimiter else (None, "", None)
            entries.add((prefix + head + delimiter, True) if found else (key, False))
    return sorted((entry for entry in entries if entry[0].encode() > after.encode()), key=lambda e: e[0].encode())


def entries_of(page):
    keys = [(entry["Key"], False) for entry in page.get("Contents", [])]
    prefixes = [(entry["Prefix"], True) for entry in page.get("CommonPrefixes", [])]
    assert all(names == sorted(names, key=lambda entry: entry[0].encode()) for names in (keys, prefixes))
    return sorted(keys + prefixes, key=lambda entry: entry[0].encode())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("operation", "start"), [("list_objects", "Marker"), ("list_objects_v2", "StartAfter")])
def test_listings_agree_with_a_model(bucket, seed, operation, start):
    chance = random.Random(seed)
    alphabet = ["a", "a", "b", "/", "/", "-", "0", "Z", " ", "+", "%", "é", "\uff5e", "\U0010ffff"]

    def word(least, most):
        return "".join(chance.choices(alphabet, k=chance.randint(least, most)))

    keys = sorted({word(1, 5) for _ in range(120)})
    fill(bucket, keys)
    for _ in range(30):
        prefix = chance.choice(["", word(1, 1), chance.choice(keys)[:2]])
        delimiter = chance.choice(["", "/", "/", "a", "a/", "é", "\U0010ffff"])
        after, size = chance.choice(["", "", word(1, 3), chance.choice(keys)]), chance.choice([1, 3, 10, 1000])
        # Whether a common prefix is listed when the start lies inside it is not documented.
        if delimiter and after.startswith(prefix) and delimiter in after[len(prefix) :]:
            after = ""
        asked = {"Bucket": bucket.name, "Prefix": prefix, "Delimiter": delimiter, start: after}
        pages = bucket.gateway.s3.get_paginator(operation).paginate(**asked, PaginationConfig={"PageSize": size})
        expected = expected_entries(keys, prefix, delimiter, after)
        expected_pages = [expected[i : i + size] for i in range(0, len(expected), size)] or [[]]
        assert [entries_of(page) for page in pages] == expected_pages, (asked, size)


def test_keys_come_in_utf8_byte_order(bucket):
    fill(bucket, ["é", "a0", "a/b", "a-b", "Z", "a"])
    assert bucket.keys() == ["Z", "a", "a-b", "a/b", "a0", "é"]
    assert [name for name, _ in entries_of(bucket.list_objects_v2(Delimiter="/"))] == ["Z", "a", "a-b", "a/", "a0", "é"]


def test_a_page_that_ends_on_a_common_prefix_is_followed_by_what_is_after_it(bucket):
    fill(bucket, ["a", "dir/1", "dir/2", "dir/3", "z"])
    first = bucket.list_objects_v2(Delimiter="/", MaxKeys=2)
    assert (entries_of(first), first["KeyCount"], first["IsTruncated"]) == ([("a", False), ("dir/", True)], 2, True)
    second = bucket.list_objects_v2(Delimiter="/", ContinuationToken=first["NextContinuationToken"])
    assert (entries_of(second), second["IsTruncated"]) == ([("z", False)], False)
    assert bucket.list_objects(Delimiter="/", MaxKeys=2)["NextMarker"] == "dir/"


def test_an_entry_describes_its_object(bucket):
    bucket.put("key", b"data")
    (entry,) = bucket.list_objects_v2()["Contents"]
    assert (entry["Size"], entry["ETag"], entry["StorageClass"]) == (4, etag_of(b"data"), "STANDARD")
    assert "Owner" not in entry
    assert bucket.list_objects_v2(FetchOwner=True)["Contents"][0]["Owner"]["ID"]
    assert bucket.list_objects()["Contents"][0]["Owner"]["ID"]


def test_a_page_has_at_most_a_thousand_keys(gateway):
    bucket, keys = Bucket(gateway), [f"{number:04}" for number in range(1003)]
    fill(bucket, keys)
    for asked in ({}, {"MaxKeys": 5000}):
        page = bucket.list_objects_v2(**asked)
        assert (page["KeyCount"], page["IsTruncated"]) == (1000, True)
    assert bucket.keys() == keys
    bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in keys[:1000]]})
    assert bucket.keys() == keys[1000:]


def test_a_page_of_no_keys_is_not_truncated(bucket):
    bucket.put("key", b"")
    page = bucket.list_objects_v2(MaxKeys=0)
    assert (page["KeyCount"], page["IsTruncated"]) == (0, False)


def test_without_url_encoding_keys_are_escaped_as_xml(bucket):
    keys = ["<a>&amp;", "a b+%", "a\rb", "é"]
    fill(bucket, keys)
    assert bucket.request("GET", query={"list-type": 2}).texts("Key") == sorted(keys)


@pytest.mark.parametrize(
    "query",
    [{"max-keys": "many"}, {"max-keys": -1}, {"encoding-type": "rot13"}, {"continuation-token": "!"}],
    ids=str,
)
def test_a_bad_parameter_is_refused(bucket, query):
    assert bucket.request("GET", query={"list-type": 2} | query).error == (400, "InvalidArgument")


@pytest.mark.parametrize(("version", "start"), [({}, "Marker"), ({"list-type": 2}, "StartAfter")], ids=["1", "2"])
def test_url_encoding_covers_every_name_in_a_listing(bucket, version, start):
    fill(bucket, ["é+%41 0", "é+%41 a+", "é+%41 b&+c", "é+%41 z"])
    query = {"prefix": "é+%41", "delimiter": "&+", "max-keys": 2, "encoding-type": "url"}
    reply = bucket.request("GET", query=query | version | {"start-after" if version else "marker": "é+%41 0"})
    expected = {"Key": ["é+%41 a+"], "Prefix": ["é+%41", "é+%41 b&+"], "Delimiter": ["&+"], start: ["é+%41 0"]}
    expected |= {} if version else {"NextMarker": ["é+%41 b&+"]}
    assert {name: sorted(map(unquote_plus, reply.texts(name))) for name in expected} == expected
    assert reply.body.isascii() and reply.text("EncodingType") == "url"


def test_a_listing_leaves_out_what_was_not_asked_for(bucket):
    bucket.put("a%2Fb", b"")
    reply = bucket.request("GET", query={"list-type": 2, "delimiter": ""})
    assert (reply.text("Key"), reply.text("Prefix"), reply.text("MaxKeys")) == ("a%2Fb", "", "1000")
    for name in ("EncodingType", "Delimiter", "CommonPrefixes", "StartAfter", "NextContinuationToken"):
        assert reply.texts(name) == []


def test_a_prefix_is_plain_text(bucket):
    keys = ["A/1", "a%/1", "a*/1", "a/1", "a?/1", "a[b]/1", "a_/1", "ab/1"]
    fill(bucket, keys)
    for key in keys:
        assert entries_of(bucket.list_objects_v2(Prefix=key[:-1])) == [(key, False)]


def test_a_folder_marker_is_a_prefix_from_above_and_a_key_from_inside(bucket):
    fill(bucket, ["dir", "dir/", "dir//", "dir/x", "only/"])
    assert entries_of(bucket.list_objects_v2(Delimiter="/")) == [("dir", False), ("dir/", True), ("only/", True)]
    inside = bucket.list_objects_v2(Delimiter="/", Prefix="dir/")
    assert entries_of(inside) == [("dir/", False), ("dir//", True), ("dir/x", False)]


def test_a_prefix_lasts_only_while_an_object_is_under_it(bucket):
    bucket.put("deleted/deep/key", b"")
    bucket.delete_object(Key="deleted/deep/key")
    Upload(bucket, "unfinished/key").put(1, b"data")
    assert bucket.list_objects_v2(Delimiter="/")["KeyCount"] == 0


def test_a_token_wins_over_start_after_and_outlives_its_key(bucket):
    fill(bucket, "abcde")
    token = bucket.list_objects_v2(MaxKeys=2)["NextContinuationToken"]
    bucket.delete_objects(Delete={"Objects": [{"Key": "b"}, {"Key": "c"}]})
    page = bucket.list_objects_v2(ContinuationToken=token, StartAfter="d")
    assert (entries_of(page), page["ContinuationToken"]) == ([("d", False), ("e", False)], token)
