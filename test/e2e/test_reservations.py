"""Writing by the layout protocol."""

import copy
from email.header import decode_header

import pytest

from harness.direct import BLOCK, DirectClient, reserving, shards_of
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, checksum, random_bytes
from harness.process import wait_until

ENDED = (410, "ReservationEnded")


@pytest.fixture
def direct(bucket):
    return DirectClient(bucket)


@pytest.fixture
def striped(start_cluster):
    return DirectClient(*start_cluster())


def bytes_on(device, shards):
    return sum(shard["blocks"] * BLOCK for shard in shards if shard["device"] == device)


def space_by_device(gateway, state):
    return {device["id"]: device[f"{state}_bytes"] for device in gateway.status()["devices"]}


def test_what_a_client_writes_itself_is_an_ordinary_object(striped):
    bucket = striped.bucket
    for size in (0, 1, 64 * KIB + 1, MIB + 1, 7 * MIB + 5):
        data, received = random_bytes(size), striped.gateway.payload_bytes()
        etag = striped.put("key", data, **{"content-type": "text/csv", "x-amz-meta-a": "1"})
        assert striped.gateway.payload_bytes() == received
        reply = bucket.get_object(Key="key", ChecksumMode="ENABLED")
        assert (reply["ETag"], reply["ContentType"], reply["Metadata"]) == (etag, "text/csv", {"a": "1"})
        assert reply["ChecksumCRC32C"] == checksum("CRC32C", data)
        assert_same(reply["Body"].read(), data)
    striped.gateway.assert_extents_partition_devices()


def test_a_stream_extends_its_reservation_and_the_rest_is_freed(striped):
    data, reservation = random_bytes(3 * MIB + 77), striped.reserve("key", 2 * MIB)
    for _ in range(2):
        reservation.extend(bytes=4 * MIB)
    message = reservation.write(data)
    assert striped.bucket.keys() == []
    assert striped.call("commit", **message).status == 200
    assert_same(striped.bucket.get("key"), data)
    used = sum(shard["blocks"] * BLOCK for shard in shards_of(striped.layout("key")))
    assert [striped.gateway.space(state) for state in ("live", "reserved", "quarantined")] == [used, 0, 0]


def test_a_part_is_written_like_an_object(bucket, direct):
    upload, data = Upload(bucket, "key", ChecksumAlgorithm="CRC32C", ChecksumType="FULL_OBJECT"), random_bytes(5 * MIB)
    reservation = direct.reserve("key", len(data), upload_id=upload.id, part_number=1)
    etag = direct.call("commit", **reservation.write(data)).json()["etag"]
    assert bucket.keys() == []
    result = upload.complete([{"PartNumber": 1, "ETag": etag}, upload.put(2, b"tail")])
    assert result["ChecksumCRC32C"] == checksum("CRC32C", data + b"tail")
    assert_same(bucket.get("key"), data + b"tail")


@pytest.mark.parametrize(
    ("fields", "errors"),
    [
        ({"bucket": "no-such-bucket"}, [(404, "NoSuchBucket")]),
        ({"upload_id": "x", "part_number": 1}, [(404, "NoSuchUpload")]),
        ({"key": "k" * 1025}, [(400, "KeyTooLongError")]),
        ({"key": ""}, [(400, "InvalidArgument"), (400, "InvalidRequest")]),
        ({"writes_parity": False}, [(403, "AccessDenied")]),
        ({"bytes": 1 << 39}, [(507, "InsufficientStorage")]),
        ({"bytes": (1 << 40) + 1}, [(400, "EntityTooLarge")]),
        ({"bytes": (1 << 63) - 1}, [(400, "EntityTooLarge")]),
    ],
    ids=["bucket", "upload", "long key", "no key", "no parity", "over the pool", "over a blob", "near overflow"],
)
def test_a_reservation_that_could_not_be_committed_is_refused(bucket, direct, fields, errors):
    assert direct.call("reserve", **reserving(bucket, "key", 1) | fields).error in errors
    direct.put("key", b"there is still room")


def test_a_commit_sent_again_gets_the_first_result_and_writes_nothing(start_gateway):
    bucket = Bucket(start_gateway())
    direct = DirectClient(bucket)
    reservation = direct.reserve("key", 5)
    message = reservation.write(b"first")
    first = direct.call("commit", **message).json()
    reservation.release(in_doubt=direct.devices)
    assert (bucket.get("key"), bucket.gateway.space("quarantined")) == (b"first", 0)

    bucket.put("key", b"second")
    assert direct.call("commit", **message).json() == first
    bucket.gateway.kill()
    bucket.gateway.start()
    assert direct.call("commit", **message).json() == first
    assert bucket.get("key") == b"second"


def test_a_refused_commit_leaves_the_reservation_live(bucket, direct):
    bucket.put("key", b"old")
    message = direct.reserve("key", 3).write(b"new")
    for headers, error in [
        ({"if-none-match": "*"}, (412, "PreconditionFailed")),
        ({"x-amz-meta-a": "x" * 2048}, (400, "MetadataTooLarge")),
        ({"x-amz-meta-a\r\nx-added": "1"}, (400, "InvalidArgument")),
        ({"content-type": "a\r\nx-added: 1"}, (400, "InvalidArgument")),
        ({"x-amz-server-side-encryption": "aws:kms"}, (501, "NotImplemented")),
    ]:
        assert direct.call("commit", **message, headers=headers).error == error
    assert bucket.get("key") == b"old"
    assert direct.call("commit", **message, headers={"if-match": bucket.head("key")["ETag"]}).status == 200
    assert bucket.get("key") == b"new"


def test_a_line_break_in_metadata_comes_back_encoded(bucket, direct):
    direct.put("key", b"data", **{"x-amz-meta-a": "1\r\nx-added: 1"})
    headers = bucket.request("HEAD", "key").headers
    assert "x-added" not in headers and decode_header(headers["x-amz-meta-a"]) == [(b"1\r\nx-added: 1", "utf-8")]


def test_a_commit_may_name_only_the_reservations_own_blocks(striped):
    bucket, kept, data = striped.bucket, random_bytes(3 * MIB, seed=1), random_bytes(6 * MIB)
    bucket.put("live", kept)
    live, anothers = shards_of(striped.layout("live"))[0], striped.reserve("other", 3 * MIB).shards()[0]
    reservation = striped.reserve("key", 3 * MIB)
    reservation.extend(bytes=3 * MIB)
    message = reservation.write(data)
    own, later = message["segments"][0]["shards"][0], message["segments"][-1]["shards"][0]

    def place(shard):
        return {"device": shard["device"], "first_block": shard["first_block"]}

    for why, change in {
        "live blocks": place(live),
        "another reservation's": place(anothers),
        "the same blocks twice": place(later),
        "the label": {"first_block": 0},
        "a block early": {"first_block": own["first_block"] - 1},
        "a block late": {"first_block": own["first_block"] + 1},
        "free blocks": {"first_block": striped.devices[own["device"]]["blocks"] - 1024},
        "past the device": {"first_block": 1 << 40},
        "near overflow": {"first_block": (1 << 63) - 1},
        "too long": {"blocks": own["blocks"] + 1},
        "too short": {"blocks": own["blocks"] - 1},
        "no such device": {"device": 99},
        "too few checksums": {"crc32c": "AAAAAA=="},
    }.items():
        wrong = copy.deepcopy(message)
        wrong["segments"][0]["shards"][0] |= change
        assert striped.call("commit", **wrong).error == (400, "InvalidLayout"), why
    assert bucket.keys() == ["live"]

    assert striped.call("commit", **message).status == 200
    assert_same(bucket.get("key"), data)
    assert_same(bucket.get("live"), kept)
    striped.gateway.assert_extents_partition_devices()


def test_a_commit_needs_a_recorded_controller_on_each_device(striped):
    reservation = striped.reserve("key", 3 * MIB)
    message = reservation.write(random_bytes(3 * MIB), record=False)
    for device in striped.devices:
        assert striped.call("commit", **message).error == (400, "InvalidLayout")
        reservation.record_controllers([device])
    assert striped.call("commit", **message).status == 200


def test_a_commit_into_a_deleted_bucket_is_refused(bucket, direct):
    message = direct.reserve("key", 3).write(b"new")
    bucket.delete_bucket()
    assert direct.call("commit", **message).error == (404, "NoSuchBucket")


def test_a_release_quarantines_what_is_in_doubt_and_frees_the_rest(striped):
    gateway, reservation = striped.gateway, striped.reserve("key", 3 * MIB)
    message, doubted = reservation.write(random_bytes(3 * MIB)), reservation.shards()[1]["device"]
    for in_doubt in ([doubted], []):
        reservation.release(in_doubt)
        expected = dict.fromkeys(striped.devices, 0) | {doubted: bytes_on(doubted, reservation.shards())}
        assert (space_by_device(gateway, "quarantined"), gateway.space("reserved")) == (expected, 0)
    assert striped.call("commit", **message).error == ENDED
    assert striped.call("extend", blob=reservation.blob).error == ENDED


def test_a_reservation_that_expires_is_quarantined_where_it_had_a_controller(start_cluster):
    direct = DirectClient(*start_cluster("--lease", "2s"))
    gateway, reservation = direct.gateway, direct.reserve("key", 3 * MIB)
    used = reservation.shards()[0]
    reservation.record_controllers([used["device"]])
    message = reservation.write(random_bytes(3 * MIB), record=False)
    expected = dict.fromkeys(direct.devices, 0) | {used["device"]: bytes_on(used["device"], reservation.shards())}
    wait_until(lambda: gateway.space("reserved") == 0, "the reservation ends")
    assert space_by_device(gateway, "quarantined") == expected

    gateway.restart()
    reservation.release()
    assert space_by_device(gateway, "quarantined") == expected
    assert direct.call("extend", blob=reservation.blob).error == ENDED
    assert direct.call("commit", **message).error == ENDED

    # A write that lands late harms nothing.
    data = random_bytes(9 * MIB)
    direct.bucket.put("later", data)
    direct.write_at(used, 0, bytes(used["blocks"] * BLOCK))
    assert_same(direct.bucket.get("later"), data)
    gateway.assert_extents_partition_devices()


def test_extending_keeps_a_reservation_past_its_lease(start_gateway):
    direct = DirectClient(Bucket(start_gateway("--lease", "2s")))
    kept, younger = direct.reserve("key", MIB), direct.reserve("younger", MIB)
    younger.record_controllers()
    wait_until(lambda: kept.extend() or direct.gateway.space("quarantined"), "the younger reservation ends")
    assert direct.call("commit", **kept.write(b"data")).status == 200
    assert direct.bucket.get("key") == b"data"


def test_a_reservation_outlives_a_crash_of_the_gateway(striped):
    data = random_bytes(3 * MIB)
    message = striped.reserve("key", len(data)).write(data)
    striped.gateway.kill()
    striped.gateway.start()
    striped.bucket.put("other", random_bytes(9 * MIB))
    assert striped.call("commit", **message).status == 200
    assert_same(striped.bucket.get("key"), data)
