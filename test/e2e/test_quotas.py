import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import Command
from harness.direct import DirectClient
from harness.objects import KIB, MIB, Bucket, Upload, random_bytes, refused
from harness.process import wait_until
from harness.tenants import admin, new_key, new_tenant, usage
from harness.versions import set_versioning

FULL = 403, "QuotaExceeded"


def limited(gateway, level, **quota):
    """A subtenant's bucket, and the tenant above it."""
    parent = new_tenant(gateway, **(quota if level == "tenant" else {}))
    key = new_key(gateway, new_tenant(gateway, parent, **(quota if level == "subtenant" else {})), direct="write")
    bucket = Bucket(key)
    if level == "bucket":
        admin(gateway, "set-quota", bucket=bucket.name, **quota)
    return bucket, parent


@pytest.mark.parametrize("level", ["tenant", "subtenant", "bucket"])
@pytest.mark.parametrize("unit", ["bytes", "objects"])
def test_a_quota_is_filled_exactly_by_writers_on_both_paths_at_once(gateway, crowfly, work, level, unit):
    size, room = 100 * KIB + 1, 9
    bucket, parent = limited(gateway, level, **{f"quota_{unit}": room * (size if unit == "bytes" else 1)})
    (work / "file").write_bytes(random_bytes(size))
    team = Command(bucket.gateway, work)

    def write(number):
        if number % 2:
            reply = bucket.request("PUT", str(number), body=bytes(size))
            return reply.status == 200 or reply.error[1]
        with team.start("cp", "file", bucket.uri(str(number)), "--path", "direct", stdin=subprocess.DEVNULL) as child:
            errors = child.communicate()[1]
        return child.returncode == 0 or (b"QuotaExceeded" in errors and "QuotaExceeded")

    with ThreadPoolExecutor(24) as threads:
        outcomes = list(threads.map(write, range(24)))
    assert (outcomes.count(True), outcomes.count("QuotaExceeded"), len(bucket.keys())) == (room, 24 - room, room)
    assert usage(gateway, parent) == usage(gateway, bucket.gateway.tenant) == (room * size, room)


def test_subtenants_share_their_parents_quota(gateway):
    bucket, parent = limited(gateway, "tenant", quota_bytes=10)
    bucket.put("key", bytes(6))
    with refused(*FULL) as caught:
        Bucket(new_key(gateway, new_tenant(gateway, parent))).put("key", bytes(5))
    assert f"tenant {parent} has a quota of 10 bytes, and uses 6" in str(caught.value)


def test_whoever_is_over_a_quota_can_still_replace_complete_and_delete(gateway, crowfly):
    bucket, parent = limited(gateway, "bucket", quota_bytes=MIB)
    bucket.put("key", bytes(500 * KIB))
    upload = Upload(bucket, "parts")
    parts = [upload.put(1, bytes(100))]
    crowfly("admin", "quota", bucket.uri(), "--quota", "1")
    bucket.put("key", bytes(400 * KIB))
    upload.complete(parts)
    for grow in (
        lambda: bucket.put("key", bytes(400 * KIB + 1)),
        lambda: bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/parts"),
    ):
        with refused(*FULL):
            grow()
    bucket.delete_object(Key="key")
    assert usage(gateway, parent) == (100, 1)
    assert crowfly.json("admin", "quota", bucket.uri(), "--quota", "none")[0].keys().isdisjoint({"quota_bytes"})
    bucket.put("key", bytes(2 * MIB))


def test_parts_old_versions_and_reservations_count_until_they_are_gone(start_gateway, work):
    gateway = start_gateway("--lease", "2s")
    bucket, parent = limited(gateway, "tenant", quota_bytes=1000)
    set_versioning(bucket, "Enabled")
    old = bucket.put("key", bytes(100))["VersionId"]
    bucket.put("key", bytes(200))
    bucket.delete_object(Key="key")
    upload = Upload(bucket, "parts")
    upload.put(1, bytes(600))
    upload.put(1, bytes(300))
    direct = DirectClient(bucket)
    reservation = direct.reserve("direct", 400)
    assert usage(gateway, parent) == (1000, 3)
    assert (
        bucket.request("PUT", "more", body=b"x").error
        == direct.call("extend", blob=reservation.blob, bytes=1).error
        == FULL
    )
    # It was granted a whole chunk.
    assert direct.call("commit", **reservation.write(bytes(401))).error == FULL
    assert "no problems" in Command(gateway, work)("admin", "check")

    wait_until(lambda: usage(gateway, parent) == (600, 2), "the reservation lapses")
    bucket.abort_multipart_upload(**upload.names)
    bucket.delete_object(Key="key", VersionId=old)
    gateway.restart()
    assert usage(gateway, parent) == (200, 1)


def test_a_bucket_that_is_deleted_takes_its_reservations_and_parts_out_of_the_count(gateway, crowfly):
    bucket, parent = limited(gateway, "tenant", quota_bytes=MIB)
    Upload(bucket, "parts").put(1, b"part")
    reservation = DirectClient(bucket).reserve("key", 50)
    bucket.delete_bucket()
    assert usage(gateway, parent) == (0, 0)
    reservation.release()
    assert usage(gateway, parent) == (0, 0)


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_stream_of_unknown_length_can_use_the_last_byte(gateway, work, path):
    bucket, parent = limited(gateway, "tenant", quota_bytes=3 * MIB + 7)
    team = Command(bucket.gateway, work)
    assert "QuotaExceeded" in team.fails("cp", "-", bucket.uri("long"), "--path", path, feed=bytes(3 * MIB + 8))
    team("cp", "-", bucket.uri("long"), "--path", path, feed=bytes(3 * MIB))
    team("cp", "-", bucket.uri("short"), "--path", path, feed=bytes(7))
    assert usage(gateway, parent) == (3 * MIB + 7, 2)


def test_uploads_that_never_end_cannot_hold_more_than_the_quota(gateway):
    bucket, _ = limited(gateway, "tenant", quota_bytes=3 * MIB)
    request = bucket.signed("PUT", "key", body=bytes(2 * MIB), headers={"expect": "100-continue"})

    def is_asked_for_its_body(connection):
        connection.send(request.head())
        return connection.read_reply().status == 100

    with gateway.connect() as first, gateway.connect() as second:
        assert is_asked_for_its_body(first) and not is_asked_for_its_body(second)
    wait_until(lambda: bucket.request("PUT", "key", body=bytes(2 * MIB)).status == 200, "the first is given up")
