"""Writes to a pool whose room is in space that is not yet free."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import Command
from harness.direct import DirectClient, reserving
from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.pool import PATHS
from harness.process import wait_until
from harness.target import target_flags
from harness.tenants import call, new_key, new_tenant

FULL = 507, "InsufficientStorage"


def with_retired_space(gateway, size):
    bucket = Bucket(gateway)
    bucket.put("deleted", bytes(size))
    bucket.delete_object(Key="deleted")
    return bucket


@pytest.mark.parametrize("how", ["plain", "file", "stream", "batch"])
def test_a_write_waits_for_deleted_space(start_gateway, work, how):
    gateway = start_gateway("--lease", "1s", "--embedded-size", "64MiB")
    crowfly, data = Command(gateway, work), random_bytes(40 * MIB)
    (work / "file").write_bytes(data)
    bucket = with_retired_space(gateway, 50 * MIB)
    if how == "batch":
        assert len(DirectClient(bucket).reserve_batch(*[MIB] * 40).segments) == 40
        return
    if how == "plain":
        bucket.put("key", data)
    else:
        source, feed = ("file", b"") if how == "file" else ("-", data)
        crowfly("cp", source, bucket.uri("key"), "--path", "direct", feed=feed)
    assert_same(bucket.get("key"), data)


@pytest.mark.parametrize("path", PATHS)
def test_a_write_does_not_wait_for_a_snapshot_to_fall_due(start_pool, path):
    pool = start_pool("abc", "--snapshot-every", "1h", size="32MiB")
    pool.put("kept", 10 * MIB)
    pool.put("deleted", 16 * MIB)
    pool.crowfly("admin", "snapshot")
    pool.bucket.delete_object(Key="deleted")
    del pool.stored["deleted"]
    pool.put("new", 38 * MIB, path)
    assert pool.gateway.status()["snapshot"]["whole"]
    pool.assert_sound()


def test_a_write_that_has_waited_long_enough_is_told_how_much_returns_and_when(start_gateway):
    gateway = start_gateway("--lease", "100s", "--embedded-size", "32MiB")
    bucket = with_retired_space(gateway, 25 * MIB)
    retired, asked = gateway.space("retired"), reserving(bucket, "key", 6 * MIB)
    with ThreadPoolExecutor() as threads:
        waiting = [
            threads.submit(bucket.request, "PUT", "key", body=bytes(6 * MIB)),
            threads.submit(call, gateway, "reserve", **asked),
        ]
        # Neither what can never fit, nor what the writer can do without, waits.
        assert call(gateway, "reserve", **asked | {"bytes": 31 * MIB}).error == FULL
        body, optional = json.dumps(asked).encode(), {"prefer": "wait=0"}
        assert gateway.request("POST", "/_crowfly/v1/reserve", body=body, headers=optional).error == FULL
        assert not any(one.done() for one in waiting)
    for reply in (one.result() for one in waiting):
        assert reply.error == (503, "SlowDown")
        told = re.search(r"(\d+) bytes of deleted .* in about (\d+) s", reply.text("Message"))
        assert int(told[1]) == retired and told[2] == reply.headers["retry-after"] and 60 < int(told[2]) <= 101
    assert bucket.keys() == []


def test_a_write_that_waits_does_not_hold_up_a_stop(start_gateway):
    gateway = start_gateway("--embedded-size", "16MiB")
    bucket = with_retired_space(gateway, (23 if gateway.status()["journal"]["on"] else 26) * MIB // 2)
    before = gateway.payload_bytes()
    with ThreadPoolExecutor() as threads:
        put = threads.submit(bucket.request, "PUT", "key", body=bytes(MIB + 1))
        wait_until(lambda: gateway.payload_bytes() >= before + MIB, "it has begun")
        gateway.stop()
        assert put.result().error == (503, "ServiceUnavailable")


@pytest.mark.sqlite_only  # Which has no journal to keep room for.
def test_a_direct_write_gets_the_space_that_the_gateway_had_set_aside(start_gateway):
    gateway = start_gateway("--embedded-size", "64MiB")
    bucket = Bucket(gateway)
    while gateway.space("reserved") < MIB:
        bucket.put(f"{gateway.space('live')}", bytes(100_000))
    DirectClient(bucket).reserve("key", gateway.space("free") + MIB // 2)


def test_another_pools_reservations_do_not_count_as_room(start_gateway, start_target, work):
    gateway = start_gateway(*target_flags([start_target(size="256MiB", jbof="a")]))
    root = Command(gateway, work)
    root("admin", "pool", "create", "small", "--jbof", "b")
    root("admin", "add", start_target(size="16MiB").url + "?jbof=b")
    bucket = Bucket(new_key(gateway, new_tenant(gateway, pool="small"), direct="write"))
    assert call(gateway, "reserve", **reserving(Bucket(gateway), "key", 200 * MIB)).status == 200
    asked = reserving(bucket, "key", MIB)
    assert call(bucket.gateway, "reserve", **asked, expected_bytes=100 * MIB).error == FULL
    assert call(bucket.gateway, "reserve", **asked, expected_bytes=10 * MIB).status == 200
