"""Headroom, giving space back, and disks that fail to sync."""

import random

import pytest

from harness.command import Command
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes, refused
from harness.process import program, wait_until
from harness.target import target_flags


def allocated(file):
    return file.stat().st_blocks * 512


@pytest.mark.parametrize("device", ["embedded", "target"])
def test_a_file_gives_freed_space_back_and_keeps_the_rest(start_gateway, start_target, device):
    target = start_target(block_size=512)
    gateway = start_gateway("--lease", "1s", *(target_flags([target]) if device == "target" else []))
    bucket, file = Bucket(gateway), target.file if device == "target" else gateway.device_file
    kept = {f"kept {number}": random_bytes(5000, seed=number) for number in range(4)}
    for key, data in kept.items():
        bucket.put(f"large before {key}", random_bytes(10 * MIB + 1))
        bucket.put(key, data)
    for number in range(200):
        bucket.put(f"small {number}", bytes(20 * KIB))
    assert allocated(file) > 43 * MIB
    bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in bucket.keys() if key not in kept]})
    wait_until(lambda: allocated(file) < MIB + gateway.space("live", "journal"), "the file has shrunk")
    assert {key: bucket.get(key) for key in bucket.keys()} == kept
    gateway.assert_extents_partition_devices()


def test_deallocation_can_be_left_for_a_later_start(start_gateway):
    gateway = start_gateway("--lease", "1s", "--deallocate", "false")
    bucket = Bucket(gateway)
    bucket.put("key", random_bytes(10 * MIB))
    bucket.delete_object(Key="key")
    wait_until(lambda: gateway.space("retired") == 0, "its blocks are free")
    bucket.put("over some of them", random_bytes(3 * MIB))
    gateway.stop()
    assert allocated(gateway.device_file) >= 10 * MIB
    del gateway.flags[-2:]
    gateway.start()
    wait_until(lambda: allocated(gateway.device_file) < 4 * MIB, "the file has shrunk")
    assert_same(bucket.get("over some of them"), random_bytes(3 * MIB))


def test_a_full_pool_still_has_room_for_repair_and_snapshots(start_pool):
    pool = start_pool("abc", size="32MiB")
    pool.put("damaged", 600 * KIB)
    for size in (2 * MIB, 16 * KIB):
        with refused(507, "InsufficientStorage"):
            for number in range(1000):
                pool.bucket.put(f"{size} {number}", bytes(size))
    (pool.work / "more").write_bytes(bytes(64 * KIB))
    assert "pool is full" in pool.crowfly.fails("cp", "more", pool.bucket.uri(), "--path", "direct")
    pool.direct.flip_a_bit(pool.segments()[0]["shards"][0], 0)
    pool.assert_all_read()
    wait_until(lambda: pool.repair()["rewritten_bytes"] == 600 * KIB, "it is mended")
    pool.crowfly("admin", "snapshot")
    pool.assert_sound()


@pytest.mark.parametrize("redundancy", ["none", "ec:2+1"])
def test_a_pool_filled_with_mixed_sizes_and_half_emptied_takes_large_objects(start_pool, redundancy):
    pool, chance, keys = start_pool("abc", "--redundancy", redundancy, size="64MiB"), random.Random(0), []
    capacity = 3 * 62 * MIB
    while pool.gateway.space("live") < 0.9 * capacity:
        keys.append(f"{len(keys)}")
        pool.bucket.put(keys[-1], bytes(chance.choice([1, 5 * KIB, 100 * KIB, 700 * KIB, 2 * MIB + 1])))
    pool.bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in keys[::2]]})
    wait_until(lambda: pool.gateway.space("retired") == 0, "their blocks are free")
    pool.fill(sizes=[18 * MIB]).assert_sound()


def test_a_full_pool_is_spread_onto_a_large_new_device_without_waiting_for_snapshots(start_pool, start_target):
    pool = start_pool("abc", size="64MiB")
    with refused(507, "InsufficientStorage"):
        for number in range(1000):
            pool.bucket.put(f"{number}", bytes(2 * MIB))
    pool.crowfly("admin", "snapshot")
    pool.crowfly("admin", "add", start_target(size="256MiB", jbof="d").url)
    wait_until(lambda: pool.device(4)["live_bytes"] > 20 * MIB, "several times the headroom has moved")
    pool.bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in pool.bucket.keys()]})
    wait_until(lambda: all(pool.device(number)["free_bytes"] > 40 * MIB for number in (1, 2, 3)), "it is free")
    pool.fill().assert_sound()


@pytest.mark.parametrize(("redundancy", "objects"), [("none", 16), ("auto", 9)])
def test_a_drain_that_cannot_fit_is_refused(start_pool, redundancy, objects):
    pool = start_pool("abc", "--redundancy", redundancy, size="32MiB")
    for number in range(objects):
        pool.bucket.put(f"{number}", bytes(4 * MIB))
    assert "have no room" in pool.crowfly.fails("admin", "drain", "1")
    for number in range(3):
        pool.bucket.delete_object(Key=f"{number}")
    pool.crowfly("admin", "drain", "1")
    wait_until(lambda: pool.device(1)["live_bytes"] == 0, "what is left fits")


def test_a_dead_device_is_drained_as_far_as_there_is_room_and_repair_says_so_until_it_is_done(start_pool):
    pool = start_pool("abc", size="32MiB")
    for number in range(9):
        pool.bucket.put(f"{number}", bytes(4 * MIB))
    pool.kill(1)
    pool.crowfly("admin", "drain", "1")
    wait_until(lambda: "Delete objects" in pool.repair().get("trouble", ""), "it runs out of room")
    assert "admin lost names" in pool.crowfly.fails("admin", "forget", "1")
    for number in range(4):
        pool.bucket.delete_object(Key=f"{number}")
    wait_until(lambda: pool.device(1)["live_bytes"] == 0, "the rest has moved")
    wait_until(lambda: "held up" not in pool.crowfly("admin", "status"), "the trouble is over")


@pytest.fixture
def failing_syncs():
    """Variables under which a sync of any file fails while one of its name and .fails exists."""
    return {"LD_PRELOAD": str(program("failing-sync.so")), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.mark.parametrize("file", ["catalog.db-wal", "device.img"])
@pytest.mark.sqlite_only
def test_after_a_failed_sync_nothing_is_acknowledged_until_a_restart(start_gateway, failing_syncs, work, file):
    gateway = start_gateway("--lease", "1s", variables=failing_syncs)
    bucket, marker = Bucket(gateway), gateway.data / f"{file}.fails"
    bucket.put("before", random_bytes(MIB))
    marker.touch()
    assert bucket.request("PUT", "during", body=b"data").status >= 500
    marker.unlink()
    for _ in range(5):
        assert bucket.request("PUT", "after", body=b"data").status >= 500
    assert_same(bucket.get("before"), random_bytes(MIB))
    crowfly = Command(gateway, work)
    assert ("device 1 failed a write" if file == "device.img" else "READ ONLY") in crowfly("admin", "status")
    gateway.kill()
    gateway.start()
    assert "failed" not in crowfly("admin", "status")
    bucket.put("restarted", b"data")
    assert set(bucket.keys()) - {"during"} == {"before", "restarted"}
    gateway.assert_extents_partition_devices()


def three_files(folder):
    flags = []
    for name in "abc":
        with (folder / name).open("wb") as device:
            device.truncate(64 * MIB)
        flags += ["--target", (folder / name).as_uri()]
    return flags


def test_writes_avoid_a_device_that_fails_them(start_gateway, failing_syncs, tmp_path):
    gateway = start_gateway(*three_files(tmp_path), variables=failing_syncs)
    bucket, data = Bucket(gateway), random_bytes(3 * MIB)
    (tmp_path / "b.fails").touch()
    statuses = [bucket.request("PUT", "first", body=data).status]

    def put_and_see_it_avoided():
        statuses.append(bucket.request("PUT", "small", body=b"x").status)
        return "device 2 failed a write" in gateway.log()

    # The failed sync takes the device down. It refuses a write only once it is back.
    wait_until(put_and_see_it_avoided, "the device is avoided")
    assert set(statuses) == {200}
    assert_same(bucket.get("first"), data)
    assert [bucket.request("PUT", f"{number}", body=data).status for number in range(8)] == [200] * 8
    assert_same(bucket.get("7"), data)


def test_the_gateway_starts_with_a_device_that_takes_no_writes(start_gateway, failing_syncs, tmp_path):
    gateway = start_gateway(*three_files(tmp_path), variables=failing_syncs)
    bucket, data = Bucket(gateway), random_bytes(3 * MIB)
    bucket.put("key", data)
    gateway.kill()
    (tmp_path / "b.fails").touch()
    gateway.start()
    assert_same(bucket.get("key"), data)
    wait_until(lambda: bucket.request("PUT", "new", body=data).status == 200, "writes avoid it")
