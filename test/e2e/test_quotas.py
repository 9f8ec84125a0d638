import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.command import Command
from harness.direct import DirectClient, reserving
from harness.objects import KIB, MIB, Bucket, Upload, random_bytes, refused
from harness.process import PATIENCE_S, wait_until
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


def test_parts_and_old_versions_count_until_they_are_gone_and_a_reservation_once_it_commits(start_gateway, work):
    gateway = start_gateway()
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
    assert usage(gateway, parent) == (600, 2)
    assert direct.call("extend", blob=reservation.blob, bytes=1).error == FULL
    # It was granted a whole chunk.
    assert direct.call("commit", **reservation.write(bytes(401))).error == FULL
    bucket.put("more", b"x")
    assert direct.call("commit", **reservation.write(bytes(400))).error == FULL
    assert direct.call("commit", **reservation.write(bytes(399))).status == 200
    assert usage(gateway, parent) == (1000, 4)
    assert "no problems" in Command(gateway, work)("admin", "check")

    bucket.abort_multipart_upload(**upload.names)
    bucket.delete_object(Key="key", VersionId=old)
    gateway.restart()
    assert usage(gateway, parent) == (600, 3)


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


def test_open_streams_that_fit_together_are_all_stored_and_keep_nobody_out(gateway, work):
    bucket, parent = limited(gateway, "tenant", quota_bytes=100 * MIB)
    team, data = Command(bucket.gateway, work), random_bytes(2 * MIB + 1)
    before = gateway.metric("crowfly_gateway_requests_total", operation="Reserve", status=200)
    with ExitStack() as stack:
        writers = [stack.enter_context(team.start("cp", "-", bucket.uri(f"{n}"), "--path", "direct")) for n in range(8)]
        for writer in writers:
            writer.stdin.write(data)
            writer.stdin.flush()
        wait_until(
            lambda: gateway.metric("crowfly_gateway_requests_total", operation="Reserve", status=200) == before + 8,
            "each has its reservation",
        )
        bucket.put("the rest", bytes(100 * MIB - 8 * len(data)))
        assert [writer.communicate(timeout=PATIENCE_S)[1] for writer in writers] == [b""] * 8
    assert usage(gateway, parent) == (100 * MIB, 9)


@pytest.mark.parametrize("source", ["file", "-"])
def test_a_direct_overwrite_needs_room_only_for_its_growth(gateway, work, source):
    bucket, parent = limited(gateway, "tenant", quota_bytes=100 * MIB, quota_objects=1)
    data = random_bytes(60 * MIB)
    (work / "file").write_bytes(data)
    bucket.put("key", bytes(60 * MIB))
    DirectClient(bucket).reserve("key", 32 * MIB, expected_bytes=60 * MIB)  # As a writer that was killed leaves it.
    Command(bucket.gateway, work)("cp", source, bucket.uri("key"), "--path", "direct", feed=data * (source == "-"))
    assert usage(gateway, parent) == (60 * MIB, 1)
    assert bucket.get("key", Range="bytes=-100") == data[-100:]


def test_a_batch_needs_no_room_for_its_padding_or_for_what_it_replaces(gateway):
    bucket, parent = limited(gateway, "tenant", quota_bytes=30)
    direct = DirectClient(bucket)

    def put_batch(size):
        reservation = direct.reserve_batch(3 * 4 * KIB)
        objects = reservation.write_batch([(key, bytes(size)) for key in "abc"])
        return direct.call("commit-batch", blob=reservation.blob, objects=objects)

    assert [put_batch(10).status, put_batch(10).status, put_batch(11).error] == [200, 200, FULL]
    assert usage(gateway, parent) == (30, 3)


@pytest.mark.parametrize("level", ["tenant", "subtenant", "bucket"])
@pytest.mark.parametrize("how", ["far ahead", "in small steps", "in batches", "by asking again"])
def test_reservations_cannot_hold_more_than_three_quotas(gateway, level, how):
    bucket, _ = limited(gateway, level, quota_bytes=20 * MIB)
    direct, before = DirectClient(bucket), gateway.space("reserved")
    first = direct.reserve("key", MIB)
    route, message = {
        "far ahead": ("reserve", reserving(bucket, "key", 6 * MIB)),
        "in small steps": ("reserve", reserving(bucket, "key", 4 * MIB)),
        "in batches": ("reserve-batch", {"bucket": bucket.name, "runs": [MIB] * 4}),
        "by asking again": ("extend", {"blob": first.blob, "offset": MIB, "bytes": 4 * MIB}),
    }[how]
    replies = [direct.call(route, **message) for _ in range(16)]
    assert replies[0].status == 200 and replies[-1].error == FULL
    assert gateway.space("reserved") - before <= (20 if how == "far ahead" else 60) * MIB
    for blob in {first.blob} | {reply.json()["blob"] for reply in replies if reply.status == 200}:
        assert direct.call("release", blob=blob, in_doubt=[]).status == 204
    direct.reserve("key", 20 * MIB).release()
