"""Devices that fill up, are damaged or go away while the gateway serves."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import Command
from harness.direct import BLOCK, DirectClient, blocks_for, shard_bytes, shards_of
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, etag_of, random_bytes, refused
from harness.process import PATIENCE_S, suspend, wait_until

DATA = random_bytes(6 * MIB + 1)


def test_a_full_pool_refuses_writes_and_recovers(start_cluster):
    bucket, _ = start_cluster("--lease", "1s", size="8MiB")
    gateway, stored = bucket.gateway, {}
    with refused(507, "InsufficientStorage"):
        bucket.put("too large", random_bytes(19 * MIB))
    for size in (MIB, 64 * KIB, 1):
        with refused(507, "InsufficientStorage"):
            for _ in range(1000):
                data = random_bytes(size, seed=len(stored))
                bucket.put(f"{len(stored):04}", data)
                stored[f"{len(stored):04}"] = data
    assert gateway.space("live") > 13 * MIB  # The rest is kept for the journal, whose share comes and goes.
    new = bytes(2 * MIB)
    for write in (lambda: bucket.put("0000", new), lambda: Upload(bucket, "key").put(1, new)):
        with refused(507, "InsufficientStorage"):
            write()
    assert {key: etag_of(bucket.get(key)) for key in bucket.keys()} == {k: etag_of(v) for k, v in stored.items()}

    # Every other object, so that the free space is in pieces.
    for key in list(stored)[::2]:
        bucket.delete_object(Key=key)
    wait_until(lambda: gateway.space("retired") == 0, "the deleted blocks are free")
    data = DATA[3 * MIB :]  # Larger than any piece, and it leaves room for the journal's share to grow.
    bucket.put("key", data)
    assert_same(bucket.get("key"), data)
    gateway.assert_extents_partition_devices()


def assert_fails_without_wrong_bytes(bucket, data):
    reply = bucket.request("GET", "key")
    if reply.status == 200:
        assert reply.is_cut_short
        assert_same(reply.body, data[: len(reply.body)])
    else:
        assert reply.error == (500, "InternalError")


@pytest.fixture(params=["embedded", "targets"])
def direct(request, start_gateway, start_cluster):
    return DirectClient(Bucket(start_gateway())) if request.param == "embedded" else DirectClient(*start_cluster())


def test_a_flipped_bit_in_the_data_gives_an_error(direct):
    bucket = direct.bucket
    for size, where in [(100, "first"), (200 * KIB, "last"), (12 * MIB, "first"), (12 * MIB + 9, "last")]:
        data = random_bytes(size)
        bucket.put("key", data)
        segments = direct.layout("key")["pieces"][0]["segments"]
        segment, index = (segments[0], 0) if where == "first" else (segments[-1], len(segments[-1]["shards"]) - 1)
        damage = segment["shards"][index], 0 if where == "first" else shard_bytes(segment, index) - 1
        direct.flip_a_bit(*damage)
        assert_fails_without_wrong_bytes(bucket, data)
        if where == "first":
            assert bucket.request("GET", "key", headers={"range": "bytes=50-60"}).error == (500, "InternalError")
        else:
            assert bucket.get("key", Range="bytes=50-60") == data[50:61]
        direct.flip_a_bit(*damage)
        assert_same(bucket.get("key"), data)


def test_a_flipped_bit_in_a_checksum_table_gives_an_error(direct):
    direct.bucket.put("key", DATA)
    segment = direct.layout("key")["pieces"][0]["segments"][0]
    assert "table_sha256" in segment["shards"][0]
    direct.flip_a_bit(segment["shards"][0], blocks_for(shard_bytes(segment, 0)) * BLOCK + 5)
    direct.gateway.restart()  # A table that it has verified before may be in its cache.
    assert_fails_without_wrong_bytes(direct.bucket, DATA)


def test_damaged_bytes_are_not_copied_under_a_new_checksum(start_gateway):
    direct = DirectClient(Bucket(start_gateway()))
    bucket = direct.bucket
    bucket.put("key", b"data")
    direct.flip_a_bit(shards_of(direct.layout("key"))[0], 0)
    with refused(500, "InternalError"):
        bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/key", ChecksumAlgorithm="SHA256")
    assert bucket.keys() == ["key"]


def reachable(gateway):
    return [device["reachable"] for device in gateway.status()["devices"]].count(True)


def test_the_gateway_rides_out_a_targets_restart(start_cluster):
    bucket, targets = start_cluster("--device-timeout", "2s")
    bucket.put("key", DATA)
    one_byte_of_each = [{"range": f"bytes={unit * MIB}-{unit * MIB}"} for unit in range(3)]
    targets[1].kill()
    errors = sorted(bucket.request("GET", "key", headers=headers).error for headers in one_byte_of_each)
    assert errors == [(206, None), (206, None), (503, "ServiceUnavailable")]
    assert bucket.keys() == ["key"]
    wait_until(lambda: reachable(bucket.gateway) == 2, "the status shows the loss")

    targets[1].start()
    wait_until(lambda: all(bucket.request("GET", "key", headers=h).status == 206 for h in one_byte_of_each), "it reads")
    assert_same(bucket.get("key"), DATA)
    wait_until(lambda: reachable(bucket.gateway) == 3, "the status shows the return")
    bucket.put("after", DATA)
    assert_same(bucket.get("after"), DATA)
    bucket.gateway.assert_extents_partition_devices()


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_flush_after_a_targets_restart_does_not_vouch_for_the_writes_before_it(start_cluster, work, path):
    bucket, (target,) = start_cluster(block_sizes=[4096])
    bucket.put("key", b"old")
    data, gateway = random_bytes(12 * MIB), bucket.gateway

    def restart_and_lose_what_was_written():
        wait_until(lambda: data[:MIB] in target.file.read_bytes(), "it has been written")
        target.kill()
        with target.file.open("r+b") as device:
            device.seek(device.read().index(data[:MIB]))
            device.write(bytes(MIB))
        target.start()
        wait_until(lambda: bucket.request("GET", "key").status == 200, "the target answers")

    if path == "direct":
        with Command(gateway, work).start("cp", "-", bucket.uri("key"), "--path", path) as child:
            child.stdin.write(data[:-1])
            child.stdin.flush()
            restart_and_lose_what_was_written()
            child.communicate(data[-1:], PATIENCE_S)
        assert child.returncode == 1
    else:
        request = bucket.signed("PUT", "key", body=data)
        with gateway.connect() as connection:
            connection.send(request.head() + data[:-1])
            restart_and_lose_what_was_written()
            connection.send(data[-1:])
            assert connection.read_reply().error == (503, "ServiceUnavailable")
    assert bucket.get("key") == b"old"


def test_a_hung_target_fails_a_write_into_quarantine_and_holds_up_nothing_else(start_cluster):
    bucket, (target,) = start_cluster("--device-timeout", "2s", "--threads", "1", block_sizes=[4096])
    bucket.put("key", b"old")
    suspend(target.process)
    with ThreadPoolExecutor(1) as pool:
        put = pool.submit(bucket.request, "PUT", "key", body=b"new")
        assert bucket.keys() == ["key"] and not put.done()
        assert put.result().error == (503, "ServiceUnavailable")
    wait_until(lambda: bucket.gateway.space("quarantined") > 0, "the write's blocks are quarantined")
    target.signal(signal.SIGCONT)
    wait_until(lambda: bucket.request("GET", "key").status == 200, "the target answers")
    assert bucket.get("key") == b"old"
    wait_until(lambda: bucket.gateway.space("quarantined") == 0, "it has dropped the controller that was closed")
    bucket.gateway.assert_extents_partition_devices()


def test_a_target_that_comes_back_with_another_disk_is_not_used(start_cluster):
    bucket, (target,) = start_cluster("--device-timeout", "2s", block_sizes=[4096], size="16MiB")
    bucket.put("key", b"old")
    target.stop()
    target.file.unlink()
    target.start()
    for method, body in [("GET", b""), ("PUT", b"new"), ("PUT", b"new")]:
        assert bucket.request(method, "key", body=body).error == (503, "ServiceUnavailable")
    assert_same(target.file.read_bytes(), bytes(16 * MIB))


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_a_write_to_a_namespace_that_became_another_drive_is_not_acknowledged(start_cluster, work, path):
    bucket, [target] = start_cluster(block_sizes=[4096])
    data = random_bytes(40 * MIB)
    with Command(bucket.gateway, work).start("cp", "-", bucket.uri("key"), "--path", path) as writer:
        writer.stdin.write(data)
        with target.file.open("r+b") as drive:
            first_label = drive.read(4096)
            for label in (0, target.file.stat().st_size - 4096):
                drive.seek(label)
                drive.write(bytes(4096))
        _, errors = writer.communicate(b"the end", 120)
    assert writer.returncode == 1 and b"label" in errors
    with target.file.open("r+b") as drive:
        drive.write(first_label)
    wait_until(lambda: bucket.gateway.probe("ready")[0] == 200, "it has its device back")
    assert bucket.keys() == []
