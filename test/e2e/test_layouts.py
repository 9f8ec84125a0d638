"""Reading by the layout protocol."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator, ValidationError

from harness.direct import SCHEMA, DirectClient, shards_of, validated
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, etag_of, random_bytes
from harness.process import ROOT, wait_until


@pytest.fixture
def direct(bucket):
    return DirectClient(bucket)


@pytest.mark.parametrize("size", [0, 1, 5000, 64 * KIB, MIB, MIB + 1, 66 * MIB])
def test_the_blocks_of_a_layout_hold_the_object(gateway, bucket, direct, size):
    data = random_bytes(size)
    bucket.put("key", data)
    sent = gateway.payload_bytes()
    layout = direct.layout("key")
    assert (layout["size"], layout["lease_ms"]) == (size, 30_000)
    assert_same(direct.read(layout), data)
    assert gateway.payload_bytes() == sent


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_layout_comes_with_the_objects_headers_in_place_of_its_bytes(bucket, direct, method):
    bucket.put("key", b"data", Metadata={"a": "1"})
    reply = direct.ask("key", method, headers={"x-crowfly-layout": "7, 1"})
    assert (reply.status, reply.body, reply.headers["cache-control"]) == (200, b"", "no-store")
    assert (reply.headers["etag"], reply.headers["x-amz-meta-a"]) == (etag_of(b"data"), "1")
    assert direct.read(json.loads(reply.headers["x-crowfly-layout"])) == b"data"


@pytest.mark.parametrize("block_size", [512, 4096])
def test_a_large_object_is_striped_over_every_target(start_cluster, block_size):
    bucket, targets = start_cluster(block_sizes=[block_size] * 3)
    direct, data, chance = DirectClient(bucket, targets), random_bytes(10 * MIB + 123), random.Random(1)
    bucket.put("key", data)
    layout = direct.layout("key")
    assert {shard["device"] for shard in shards_of(layout)} == set(direct.devices) and len(direct.devices) == 3
    assert_same(direct.read(layout), data)
    assert_same(bucket.get("key"), data)
    for _ in range(10):
        first, last = sorted(chance.sample(range(len(data)), 2))
        assert_same(bucket.get("key", Range=f"bytes={first}-{last}"), data[first : last + 1])


def test_a_layout_covers_exactly_the_range_or_part(bucket, direct):
    parts = [random_bytes(5 * MIB + 1), random_bytes(70_000)]
    bucket.put_parts("key", parts)
    layout = direct.layout("key", headers={"range": f"bytes={5 * MIB - 9}-{5 * MIB + 10}"})
    assert (layout["size"], layout["pieces"][0]["object_offset"]) == (5 * MIB + 70_001, 5 * MIB - 9)
    assert direct.read(layout) == parts[0][-10:] + parts[1][:10]
    assert_same(direct.read(direct.layout("key", query={"partNumber": 2})), parts[1])


def test_conditions_and_errors_are_those_of_s3(bucket, direct):
    bucket.put("key", b"data")
    for key, headers, status in [
        ("missing", {}, 404),
        ("key", {"if-match": '"other"'}, 412),
        ("key", {"if-none-match": "*"}, 304),
        ("key", {"range": "bytes=4-"}, 416),
    ]:
        reply = direct.ask(key, headers=headers)
        assert reply.status == status and "x-crowfly-layout" not in reply.headers


def test_a_long_layout_comes_in_the_body(bucket, direct):
    data = random_bytes(5 * MIB)
    bucket.put("source", data)
    upload, source = Upload(bucket, "key"), f"{bucket.name}/source"
    copies = [bucket.upload_part_copy(PartNumber=n, CopySource=source, **upload.names) for n in range(1, 21)]
    upload.complete([{"PartNumber": n, "ETag": copy["CopyPartResult"]["ETag"]} for n, copy in enumerate(copies, 1)])
    for method in ("HEAD", "GET"):
        assert validated(json.loads(direct.ask("key", method).headers["x-crowfly-layout"]))["in_body"]
    layout = direct.layout("key")
    assert sum(piece["length"] for piece in layout["pieces"]) == layout["size"] == 100 * MIB
    assert_same(direct.read(layout | {"pieces": layout["pieces"][-1:]}), data[-layout["pieces"][-1]["length"] :])


def test_without_a_common_version_the_reply_is_plain_s3(bucket, direct):
    bucket.put("key", b"data")
    reply = direct.ask("key", headers={"x-crowfly-layout": "2, 11"})
    assert reply.body == b"data" and reply.headers["x-crowfly-declined"] and "x-crowfly-layout" not in reply.headers


@pytest.mark.parametrize("config", [{}, {"signature_version": "s3v4"}], ids=["SigV2", "SigV4"])
def test_a_presigned_url_does_not_give_a_layout_away(gateway, bucket, config):
    bucket.put("key", b"data")
    url = gateway.new_s3(**config).generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": "key"})
    host, target = url.removeprefix("http://").split("/", 1)
    reply = gateway.send(f"GET /{target} HTTP/1.1\r\nHost: {host}\r\nx-crowfly-layout: 1\r\n\r\n".encode())
    assert reply.body == b"data" and reply.headers["x-crowfly-declined"] and "x-crowfly-layout" not in reply.headers


def test_a_stamp_confirms_a_layout_until_the_object_changes(bucket, direct):
    bucket.put("key", b"same")
    have = {"x-crowfly-have": direct.layout("key")["stamp"]}
    confirmed = direct.layout("key", headers=have)
    assert confirmed["unchanged"] and "pieces" not in confirmed
    bucket.put("key", b"same")
    assert direct.read(direct.layout("key", headers=have)) == b"same"


def test_a_renewal_names_the_rows_of_its_bucket_that_changed(gateway, bucket, direct):
    keys, other = ["replaced", "deleted", "batch", "copied over", "completed over", "kept"], Bucket(gateway)
    for key in keys:
        bucket.put(key, b"old")
    layouts = [direct.layout(key) for key in keys]
    assert direct.renew(layouts[0])["changed"] == []

    bucket.put("replaced", b"new")
    bucket.delete_object(Key="deleted")
    bucket.delete_objects(Delete={"Objects": [{"Key": "batch"}]})
    bucket.copy_object(Key="copied over", CopySource=f"{bucket.name}/kept")
    bucket.put_parts("completed over", [b"new"])
    for _ in range(2):
        other.put("key", b"elsewhere")
    renewal = direct.renew(layouts[0])
    assert (sorted(renewal["changed"]), renewal["drop"]) == (sorted(layout["row"] for layout in layouts[:-1]), False)
    assert direct.renew(layouts[0] | {"feed": renewal["feed"]})["changed"] == []


def test_a_renewal_lists_at_most_ten_thousand_rows(bucket, direct):
    bucket.put("key", b"")
    layout, replace = direct.layout("key"), bytes(bucket.signed("PUT", "key"))

    def replace_many(count):
        with bucket.gateway.connect() as connection:
            return {connection.exchange(replace).status for _ in range(count)}

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(replace_many, [500] * 20)) == [{200}] * 20
    assert len(direct.renew(layout)["changed"]) == 10_000
    replace_many(1)
    assert direct.renew(layout)["drop"]


def test_a_bucket_made_again_renews_nothing_of_the_old_one(gateway, bucket, direct):
    bucket.put("key", b"old")
    old = direct.layout("key")
    bucket.delete_object(Key="key")
    bucket.delete_bucket()
    Bucket(gateway, bucket.name).put("key", b"new")
    new = direct.layout("key")
    assert new["bucket_id"] != old["bucket_id"] and new["row"] != old["row"]
    assert direct.renew(old)["drop"]


def test_a_restart_raises_the_epoch_and_keeps_the_layouts(start_gateway):
    bucket = Bucket(start_gateway())
    bucket.put("key", b"data")
    direct = DirectClient(bucket)
    before = direct.layout("key")
    bucket.gateway.restart()
    after = direct.layout("key")
    assert direct.device_list()["epoch"] == after["epoch"] > before["epoch"]
    assert (after["cluster"], after["pieces"]) == (before["cluster"], before["pieces"])


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted with a shorter lease"])
def test_deleted_blocks_are_kept_for_a_whole_lease_and_then_freed(start_gateway, restart):
    gateway = start_gateway("--lease", "3s")
    bucket = Bucket(gateway)
    bucket.put("key", random_bytes(MIB))
    direct, asked = DirectClient(bucket), time.monotonic()
    layout = direct.layout("key")
    bucket.delete_object(Key="key")
    if restart:
        gateway.flags = ["--lease", "1s"]
        gateway.restart()
    wait_until(lambda: gateway.space("retired") + gateway.space("live") == 0, "the blocks are free")
    assert time.monotonic() - asked >= 3
    assert direct.hold("key", layout).error == (410, "LayoutExpired")


def test_holds_keep_a_deleted_object_readable_past_its_lease(start_gateway):
    gateway = start_gateway("--lease", "2s")
    bucket, data = Bucket(gateway), random_bytes(MIB)
    direct = DirectClient(bucket)
    bucket.put("held", data)
    layout = direct.layout("held")
    bucket.delete_object(Key="held")

    def only_the_held_blocks_are_retired():
        assert validated(direct.hold("held", layout).json(), "hold")["lease_ms"] == 2000
        return gateway.space("retired") == MIB

    # Each of these is deleted later than the held object, and freed while that stays.
    for _ in range(2):
        bucket.put("other", random_bytes(2 * MIB))
        bucket.delete_object(Key="other")
        wait_until(only_the_held_blocks_are_retired, "the other object's blocks are free")
    assert_same(direct.read(layout), data)
    wait_until(lambda: gateway.space("retired") == 0, "the held blocks are free")


def test_a_hold_fails_for_a_blob_or_generation_that_is_not_there(bucket, direct):
    bucket.put("key", b"data")
    (piece,) = direct.layout("key")["pieces"]
    assert direct.hold("key", {"pieces": [piece]}).status == 200
    for wrong in ({"blob": "0" * 32}, {"generation": 2}):
        assert direct.hold("key", {"pieces": [piece, piece | wrong]}).error == (410, "LayoutExpired")


def test_the_schema_takes_the_manuals_example_and_refuses_broken_layouts():
    Draft202012Validator.check_schema(SCHEMA)
    example = (
        (ROOT / "docs/reference/protocol.md").read_text().split("```json")[1].split("```")[0].replace("…", "0" * 28)
    )
    validated(json.loads(example))
    for right, wrong in [
        ('"first_block": 256', '"first_block": 255'),
        ('"crc32c"', '"other"'),
        ('"pieces"', '"other"'),
        ('"version": 1', '"version": 2'),
        ('"chunk": 65536', '"chunk": 65537'),
    ]:
        with pytest.raises(ValidationError):
            validated(json.loads(example.replace(right, wrong)))
