"""The layout protocol's batches and listings."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.batches import batch_in
from harness.direct import DirectClient
from harness.objects import KIB, MIB, Upload, assert_same, etag_of, random_bytes

ODD_KEYS = ['"quoted" \\ back', "\x01\t\r\n\x7f", "+ %2F & <a>", "é/😀/\ufffe", "/", "k" * 1024]


@pytest.fixture
def direct(bucket):
    return DirectClient(bucket)


def batch(direct, keys):
    return batch_in(direct.call("batch", bucket=direct.bucket.name, keys=keys))


def listing(direct, **fields):
    return batch_in(direct.call("list", bucket=direct.bucket.name, **fields))


def put_segments(direct, key, count):
    """An object of so many small segments, and so of a long layout."""
    reservation = direct.reserve(key, 64 * KIB)
    for _ in range(count - 1):
        reservation.extend(bytes=64 * KIB)
    assert direct.call("commit", **reservation.write(bytes(count * 64 * KIB))).status == 200


def test_a_batch_has_the_layouts_that_its_keys_have_alone(gateway, bucket, direct):
    objects = {f"size-{size}": random_bytes(size) for size in [0, 1, 110 * KIB, 2 * MIB + 1]}
    for key, data in objects.items():
        bucket.put(key, data)
    parts = [random_bytes(5 * MIB), random_bytes(10)]
    bucket.put_parts("parts", parts)
    objects["parts"] = b"".join(parts)
    sent = gateway.payload_bytes()
    for reply in batch(direct, sorted(objects)), listing(direct):
        assert [found["key"] for found in reply["objects"]] == sorted(objects)
        for found in reply["objects"]:
            alone, head = direct.layout(found["key"]), bucket.head(found["key"])
            assert all(found[name] == alone[name] for name in ["row", "size", "pieces"])
            assert all(reply[name] == alone[name] for name in ["cluster", "epoch", "bucket_id", "lease_ms"])
            assert (found["etag"], found["modified_ms"]) == (head["ETag"], head["LastModified"].timestamp() * 1000)
            assert_same(direct.read(found), objects[found["key"]])
    assert gateway.payload_bytes() == sent


@pytest.mark.parametrize("route", ["batch", "list"])
def test_a_client_may_ask_for_the_objects_without_base64(gateway, bucket, direct, route):
    bucket.put("line\nfeed", b"data")
    message, raw_type = {"bucket": bucket.name, "keys": ["line\nfeed"]}, "application/x-crowfly-batch"
    body = json.dumps(message).encode()
    reply = gateway.request("POST", f"/_crowfly/v1/{route}", body=body, headers={"accept": raw_type})
    assert reply.headers["content-type"] == raw_type
    fields, objects = reply.body.split(b"\n", 1)
    usual = direct.call(route, **message).json()
    assert objects == base64.b64decode(usual.pop("objects"))
    assert json.loads(fields) | {"feed": 0} == usual | {"feed": 0}


def test_a_copy_of_a_range_has_its_place_in_the_sources_blob(bucket, direct):
    bucket.put("source", b"0123456789")
    names = Upload(bucket, "copy").names
    part = bucket.upload_part_copy(
        PartNumber=1, CopySource=f"{bucket.name}/source", CopySourceRange="bytes=3-6", **names
    )
    parts = [{"PartNumber": 1, "ETag": part["CopyPartResult"]["ETag"]}]
    bucket.complete_multipart_upload(MultipartUpload={"Parts": parts}, **names)
    assert direct.read(batch(direct, ["copy"])["objects"][0]) == b"3456"


def test_any_key_survives_and_keys_may_repeat_or_be_missing(bucket, direct):
    for key in ODD_KEYS:
        direct.put(key, key.encode())
    keys = [*ODD_KEYS, "missing", *ODD_KEYS]
    objects = batch(direct, keys)["objects"]
    assert [found["key"] for found in objects] == keys
    missing = objects.pop(len(ODD_KEYS))
    assert (missing["etag"], missing["pieces"]) == ("", None)
    assert all(direct.read(found) == found["key"].encode() for found in objects)
    assert [found["key"] for found in listing(direct)["objects"]] == sorted(ODD_KEYS, key=str.encode)
    assert listing(direct, delimiter="😀")["common_prefixes"] == ["é/😀"]
    assert batch(direct, [])["objects"] == []


def test_the_longest_request_is_taken(direct):
    assert len(batch(direct, ["\x01" * 1024] * 1000)["objects"]) == 1000


def test_a_batch_is_one_snapshot_that_its_feed_number_describes(bucket, direct):
    bucket.put("key", b"0")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [bucket.put("key", b"%d" % n) for n in range(30)])
        replies = [batch(direct, ["key"] * 300)]
        while not writing.done():
            replies.append(batch(direct, ["key"] * 300))
        writing.result()
    bucket.put("key", b"last")
    for reply in replies:
        (row,) = {found["row"] for found in reply["objects"]}
        assert direct.renew(reply)["changed"][0] == row


def test_a_page_has_at_most_a_thousand_entries(bucket, direct):
    def put(number):
        assert bucket.request("PUT", f"{number:04}").status == 200

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, range(1001)))
    first = listing(direct, max_keys=5000)
    assert len(first["objects"]) == 1000 and first == listing(direct) | {"feed": first["feed"]}
    last = listing(direct, continuation_token=first["next_continuation_token"], start_after="0000")
    assert [(found["key"], found["etag"]) for found in last["objects"]] == [("1000", etag_of(b""))]
    assert "next_continuation_token" not in last


def test_long_layouts_and_those_past_the_budget_are_left_out(bucket, direct):
    put_segments(direct, "long", 250)
    put_segments(direct, "middling", 100)
    bucket.put("short", b"data")
    long, short = batch(direct, ["long", "short"])["objects"]
    assert (long["size"], long["pieces"], direct.read(short)) == (250 * 64 * KIB, None, b"data")

    sizes = [found["layout_bytes"] for found in batch(direct, ["middling"] * 1000)["objects"]]
    fitting = MIB // sizes[0]
    assert fitting < 1000 and sizes == [sizes[0]] * fitting + [0] * (1000 - fitting)


@pytest.mark.parametrize(
    ("route", "fields", "error"),
    [
        ("batch", {}, (400, "MalformedJSON")),
        ("batch", {"keys": "key"}, (400, "MalformedJSON")),
        ("batch", {"keys": [1]}, (400, "MalformedJSON")),
        ("batch", {"keys": ["\ud800"]}, (400, "MalformedJSON")),
        ("batch", {"keys": [""]}, (400, "InvalidArgument")),
        ("batch", {"keys": ["a\0b"]}, (400, "InvalidArgument")),
        ("batch", {"keys": ["k" * 1025]}, (400, "KeyTooLongError")),
        ("batch", {"keys": ["k"] * 1001}, (400, "InvalidArgument")),
        ("batch", {"keys": ["k"], "bucket": "no-such-bucket"}, (404, "NoSuchBucket")),
        ("batch", {"keys": ["k"], "bucket": "a\0b"}, (400, "InvalidArgument")),
        ("list", {"bucket": "no-such-bucket"}, (404, "NoSuchBucket")),
        ("list", {"bucket": None}, (400, "MalformedJSON")),
        ("list", {"max_keys": -1}, (400, "MalformedJSON")),
        ("list", {"max_keys": 2**32}, (400, "MalformedJSON")),
        ("list", {"continuation_token": "not a token"}, (400, "InvalidArgument")),
        ("list", {"prefix": "a\0"}, (400, "InvalidArgument")),
        ("list", {"delimiter": "d" * 40_000}, (400, "InvalidArgument")),
    ],
)
def test_a_bad_request_is_refused(bucket, direct, route, fields, error):
    assert direct.call(route, **{"bucket": bucket.name} | fields).error == error
